/* A working set of sparse columns, stored by columns on the host. A variable's slope, and a change
 * of it, then each cost one visit to its column's cells (Yuan, Ho and Lin 2012).
 *
 * For a vector v of variables with scores q = A v, it keeps products = h q and, for the softmax,
 * each row's mean score, sum h q / sum h. Then H v = A' (products - h means). */
#include "solvers/methods/proximal/hessian.h"

/* The price of one visit to a cell. */
static const double CELL_SECONDS = 5e-10;
/* Sweeps go on while more than this share of the variables that move change the face. Fewer hand
 * wrong faces to the conjugate gradients, and more converge slowly on the right one. */
static const double UNSETTLED_SHARE = 0.005;
/* Only one sweep in a few visits the variables that are 0. */
enum { MOST_SWEEPS = 30, WHOLE_SWEEP_EVERY = 3 };

enum { ORDER_STREAM = 0x11a550 };

static int64_t rows_of(const phi_working_columns *set)
{
    return set->curvatures.rows;
}

static int64_t cells_of(const phi_working_columns *set)
{
    return set->columns.rows.cells + rows_of(set);
}

bool phi_sparse_serves(const phi_working_columns *set)
{
    const phi_columns *columns = &set->columns;
    if (set->sparse.starts) return true;
    if (!columns->held || columns->rows.x.layout != PHI_CSR || set->context->group.ranks > 1)
        return false;
    const double bytes = (double)cells_of(set) * (sizeof(double) + sizeof(int32_t)) +
                         2 * (double)(rows_of(set) * (set->outputs + 1)) * sizeof(double);
    return bytes <= phi_spare_bytes(set->context, PHI_MEMORY_HOST);
}

double phi_sparse_product_seconds(const phi_working_columns *set)
{
    const double outputs_a_column = (double)set->sub.size / (double)(set->columns.count + 1);
    return 2 * CELL_SECONDS *
           ((double)cells_of(set) * outputs_a_column + (double)(rows_of(set) * set->outputs));
}

/* A counting sort. Each start is moved to its column's end, and so becomes that of the next. */
static void transpose(const phi_columns *columns, int64_t rows, phi_sparse_columns *sparse)
{
    int64_t *next = sparse->starts + 1;
    const int32_t cells = columns->starts[rows];
    for (int32_t at = 0; at < cells; at++) next[columns->indices[at] + 1]++;
    for (int64_t j = 1; j <= columns->count; j++) next[j] += next[j - 1];
    for (int32_t i = 0; i < rows; i++) {
        for (int32_t at = columns->starts[i]; at < columns->starts[i + 1]; at++) {
            const int64_t to = next[columns->indices[at]]++;
            sparse->rows[to] = i;
            sparse->values[to] = columns->values[at];
        }
        sparse->rows[cells + i] = i;
        sparse->values[cells + i] = 1;
    }
    next[columns->count] = cells + rows;
}

static phi_status create(phi_working_columns *set)
{
    phi_sparse_columns *sparse = &set->sparse;
    phi_arena *arena = set->columns.arena;
    const int64_t rows = rows_of(set), scores = rows * set->outputs;
    PHI_TRY(phi_host_block(arena, PHI_I32, cells_of(set), (void *)&sparse->rows));
    PHI_TRY(phi_host_block(arena, PHI_F64, cells_of(set), (void *)&sparse->values));
    PHI_TRY(phi_host_block(arena, PHI_F64, scores, (void *)&sparse->curvatures));
    PHI_TRY(phi_host_block(arena, PHI_F64, scores, (void *)&sparse->products));
    if (set->outputs > 1) PHI_TRY(PHI_ARENA_NEW(arena, rows, &sparse->inverse_totals));
    if (set->outputs > 1) PHI_TRY(PHI_ARENA_NEW(arena, rows, &sparse->means));
    PHI_TRY(PHI_ARENA_NEW(arena, set->columns.count + 2, &sparse->starts));
    transpose(&set->columns, rows, sparse);
    sparse->random = phi_random_of(set->columns.features->problem->options.seed, ORDER_STREAM);
    return PHI_OK;
}

/* A variable's cells, and its output's part of the arrays. */
typedef struct variable {
    int64_t count;
    const int32_t *rows;
    const double *values, *curvatures;
    double *products;
} variable;

static inline variable variable_of(const phi_working_columns *set, int64_t j)
{
    const phi_sparse_columns *sparse = &set->sparse;
    const int64_t output = set->outputs == 1 ? 0 : set->cells[j] / set->coefficients.rows;
    const int64_t *start = sparse->starts + set->cells[j] - output * set->coefficients.rows;
    return (variable){start[1] - start[0], sparse->rows + *start, sparse->values + *start,
                      sparse->curvatures + output * rows_of(set),
                      sparse->products + output * rows_of(set)};
}

phi_status phi_sparse_form(phi_working_columns *set)
{
    phi_sparse_columns *sparse = &set->sparse;
    if (!sparse->starts) PHI_TRY(create(set));
    PHI_TRY(phi_download(set->context, sparse->curvatures, set->curvatures));
    if (sparse->means)
        PHI_TRY(phi_download(set->context, sparse->inverse_totals, set->inverse_totals));
    for (int64_t j = 0; j < set->sub.size; j++) {
        const variable own = variable_of(set, j);
        double sum = 0;
        for (int64_t at = 0; at < own.count; at++) {
            double h = own.curvatures[own.rows[at]];
            if (sparse->means) h *= fmax(1 - h * sparse->inverse_totals[own.rows[at]], 0);
            sum += h * own.values[at] * own.values[at];
        }
        set->sub.diagonal[j] = sum;
    }
    return PHI_OK;
}

static void clear(const phi_working_columns *set)
{
    memset(set->sparse.products, 0, (size_t)(rows_of(set) * set->outputs) * sizeof(double));
    if (set->sparse.means) memset(set->sparse.means, 0, (size_t)rows_of(set) * sizeof(double));
}

/* v_j += move. */
static inline void add(const phi_sparse_columns *sparse, variable own, double move)
{
    double *restrict products = own.products;
    if (!sparse->means) {
#pragma GCC unroll 4
        for (int64_t at = 0; at < own.count; at++)
            products[own.rows[at]] += move * own.values[at] * own.curvatures[own.rows[at]];
        return;
    }
    for (int64_t at = 0; at < own.count; at++) {
        const int32_t i = own.rows[at];
        const double change = move * own.values[at] * own.curvatures[i];
        products[i] += change;
        sparse->means[i] += change * sparse->inverse_totals[i];
    }
}

/* (H v)_j. */
static inline double image_of(const phi_sparse_columns *sparse, variable own)
{
    enum { CHAINS = 4 }; /* independent sums, to hide the latency of each */
    double sums[CHAINS] = {0};
    int64_t at = 0;
    for (; !sparse->means && at + CHAINS <= own.count; at += CHAINS)
        for (int k = 0; k < CHAINS; k++)
            sums[k] += own.values[at + k] * own.products[own.rows[at + k]];
    for (; at < own.count; at++) {
        const int32_t i = own.rows[at];
        sums[0] += own.values[at] *
                   (own.products[i] - (sparse->means ? own.curvatures[i] * sparse->means[i] : 0));
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

void phi_sparse_product(phi_working_columns *set, const int64_t *list, int64_t count,
                        const double *v, double *out)
{
    clear(set);
    for (const int64_t *j = list; j < list + count; j++)
        if (v[*j] != 0) add(&set->sparse, variable_of(set, *j), v[*j]);
    for (const int64_t *j = list; j < list + count; j++)
        out[*j] = image_of(&set->sparse, variable_of(set, *j));
}

/* With v = z - w. */
static inline double slope_of(const phi_working_columns *set, int64_t j, variable own)
{
    const phi_subproblem *sub = &set->sub;
    return sub->gradient[j] + sub->damping[j] * (sub->trial[j] - sub->point[j]) +
           image_of(&set->sparse, own);
}

/* List a sweep's variables in sub->face, and count them. The order is random, since a fixed one is
 * slow on columns that are all alike (Lee and Wright 2019). */
static int64_t order_sweep(phi_working_columns *set, bool whole)
{
    phi_subproblem *sub = &set->sub;
    int64_t count = 0;
    for (int64_t j = 0; j < sub->size; j++)
        if (whole || sub->trial[j] != 0) sub->face[count++] = j;
    phi_shuffle(&set->sparse.random, sub->face, count);
    return count;
}

/* Returns whether another is worth while. */
static bool sweep(phi_working_columns *set, int64_t count)
{
    phi_subproblem *sub = &set->sub;
    phi_violations met = {0};
    double moved = 0, changed = 0;
    for (int64_t k = 0; k < count; k++) {
        const int64_t j = sub->face[k];
        const variable own = variable_of(set, j);
        const double z = sub->trial[j], slope = slope_of(set, j, own);
        const double value = phi_best_coordinate(sub, j, slope);
        if (value == z) continue;
        moved++;
        changed += phi_changes_face(sub, j, value);
        add(&set->sparse, own, value - z);
        sub->trial[j] = value;
        phi_add_violation(sub, j, phi_least_subgradient(z, slope, sub->thresholds[j]), &met);
    }
    return changed > UNSETTLED_SHARE * moved && phi_violation_excess(sub, met) > sub->goal;
}

double phi_sparse_descend(phi_working_columns *set)
{
    phi_subproblem *sub = &set->sub;
    clear(set);
    for (int64_t j = 0; j < sub->size; j++)
        if (sub->trial[j] != sub->point[j])
            add(&set->sparse, variable_of(set, j), sub->trial[j] - sub->point[j]);
    double products = 1;
    for (int sweeps = 0; sweeps < MOST_SWEEPS; sweeps++) {
        const int64_t count = order_sweep(set, sweeps % WHOLE_SWEEP_EVERY == 0);
        products += (double)count / (double)sub->size;
        if (!sweep(set, count)) break;
    }
    for (int64_t j = 0; j < sub->size; j++) sub->slope[j] = slope_of(set, j, variable_of(set, j));
    return products;
}
