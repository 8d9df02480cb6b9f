/* One sweep of dual coordinate descent (Hsieh et al. 2008). For each row i in turn,
 *
 *     a_i' = the maximiser of the dual in a_i alone,  w += rate s_i (a_i' - a_i) x_i,
 *
 * where s_i is the row's weight. Its score moves by q_ii = rate s_i |x_i|^2 for each unit of a_i.
 * Each step depends on those before it, so each sweep runs on one thread. */
#include "core/scalar_math.h"
#include "host/host.h"

#include <float.h>
#include <stdatomic.h>

enum {
    /* How far ahead a row's scalars are prefetched: enough to cover the latency of memory. */
    PREFETCH_ROWS = 8,
    /* Doubles in a cache line. */
    LINE_CELLS = 8,
    /* Of the next row, prefetched at once. The rest are spread over the current dot product. */
    FIRST_CELLS = 32,
    /* A safeguard: a row that has not converged by then is left unchanged. */
    MAX_LOGISTIC_STEPS = 40
};

/* Newton's method stops at a correction of the score below this. A smaller one gives more exact
 * steps, for more exponentials. */
static const double LINEAR_MOVE = 0.25;

#define SPECIALISED static inline __attribute__((always_inline))

/* The storage format. It is a compile-time constant in each specialisation of the sweep. */
typedef struct storage {
    phi_type type, index_type;
    bool sparse;
} storage;

typedef struct row {
    storage form;
    const void *values, *columns;
    int64_t length;
} row;

SPECIALISED row row_of(const phi_matrix *x, storage form, int64_t i)
{
    const int64_t start =
        form.sparse ? phi_index_at(x->row_starts, form.index_type, i) : i * x->stride;
    row cells = {form, (const char *)x->values + start * phi_type_bytes(form.type),
                 x->column_indices, x->columns};
    if (form.sparse) {
        cells.columns = (const char *)x->column_indices + start * phi_type_bytes(form.index_type);
        cells.length = phi_index_at(x->row_starts, form.index_type, i + 1) - start;
    }
    return cells;
}

SPECIALISED double value_at(row cells, int64_t k)
{
    return phi_value_at(cells.values, cells.form.type, k);
}

SPECIALISED int64_t column_at(row cells, int64_t k)
{
    return cells.form.sparse ? phi_index_at(cells.columns, cells.form.index_type, k) : k;
}

SPECIALISED void prefetch_cell(row cells, int64_t k)
{
    __builtin_prefetch((const char *)cells.values + k * phi_type_bytes(cells.form.type));
    if (cells.form.sparse)
        __builtin_prefetch((const char *)cells.columns + k * phi_type_bytes(cells.form.index_type));
}

/* Rows come in random order, which defeats hardware prefetching, so `next` is prefetched here. */
SPECIALISED double row_dot(row cells, row next, const double *coefficients)
{
    double sums[4] = {0};
    int64_t k = 0;
    for (; k + LINE_CELLS <= cells.length; k += LINE_CELLS) {
        prefetch_cell(next, FIRST_CELLS + k);
#pragma GCC unroll 8
        for (int j = 0; j < LINE_CELLS; j++)
            sums[j % 4] += value_at(cells, k + j) * coefficients[column_at(cells, k + j)];
    }
    for (; k < cells.length; k++) sums[0] += value_at(cells, k) * coefficients[column_at(cells, k)];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

SPECIALISED double squared_length(row cells, const double *scale)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t k = 0; k < cells.length; k++) {
        const double value = value_at(cells, k) * (scale ? scale[column_at(cells, k)] : 1);
        sum += value * value;
    }
    return sum;
}

/* The coefficients are those of the raw columns, so a scale counts twice. */
SPECIALISED void add_row(row cells, const double *scale, double factor, double *coefficients)
{
    if (scale) {
        for (int64_t k = 0; k < cells.length; k++) {
            const int64_t j = column_at(cells, k);
            coefficients[j] += factor * scale[j] * (scale[j] * value_at(cells, k));
        }
        return;
    }
    int64_t k = 0;
    for (; k + 4 <= cells.length; k += 4) {
        /* No column comes twice, so all four may be read before any is written. */
        int64_t at[4];
        double sums[4];
        for (int j = 0; j < 4; j++) at[j] = column_at(cells, k + j);
        for (int j = 0; j < 4; j++) sums[j] = coefficients[at[j]] + factor * value_at(cells, k + j);
        for (int j = 0; j < 4; j++) coefficients[at[j]] = sums[j];
    }
    for (; k < cells.length; k++) coefficients[column_at(cells, k)] += factor * value_at(cells, k);
}

/* The coordinate maximiser for a piecewise quadratic loss (loss.h) with residual r:
 *
 *     a' = clip(soft_threshold(r + q_ii a, epsilon) / (q_ii + smoothing), low, high)
 */
static inline double quadratic_step(const phi_loss_shape *loss, double r, double a, double q_ii)
{
    const double curvature = q_ii + loss->smoothing, z = r + q_ii * a;
    if (curvature == 0) return kinked_terms(loss, r).dual;
    return real_clip((z - real_clip(z, -loss->epsilon, loss->epsilon)) / curvature, loss->low,
                     loss->high);
}

static inline double logistic_dual(double margin)
{
    return 1 / (1 + exp(margin));
}

/* For the logistic loss at margin u, solve
 *
 *     a' = 1 / (1 + exp(u + move)),  move = q_ii (a' - a).
 *
 * Newton's method converges monotonically from the inflection, or from between it and the root. */
static inline double logistic_step(double u, double a, double optimal, double q_ii)
{
    double move = 0;
    for (int step = 0; step < MAX_LOGISTIC_STEPS; step++) {
        const double curvature = optimal * (1 - optimal);
        const double correction = (q_ii * (optimal - a) - move) / (1 + q_ii * curvature);
        if (fabs(correction) <= LINEAR_MOVE)
            return real_clip(optimal - curvature * correction, 0, 1);
        const bool crosses = (u + move) * (u + move + correction) < 0;
        move = crosses ? -u : move + correction;
        optimal = logistic_dual(u + move);
    }
    return a;
}

/* Estimates of the loss, within a factor of 1.4, and of the row's duality gap. Neither needs a
 * logarithm. */
static inline void record_logistic(phi_dual_row *record, double weight, double u, double a,
                                   double optimal)
{
    record->loss += weight * (real_max(-u, 0) + real_min(optimal, 1 - optimal));
    record->slack +=
        weight * (optimal - a) * (optimal - a) / ((optimal + a) * (2 - optimal - a) / 2 + DBL_MIN);
}

/* Record the row's loss and duality gap. Returns whether its dual variable is already optimal. */
static inline bool record_quadratic(phi_dual_row *record, double weight, const phi_loss_shape *loss,
                                    double r, double a)
{
    const double best = quadratic_step(loss, r, a, 0), value = family_value(loss, r, best);
    record->loss += weight * value;
    record->slack += weight * (value - family_value(loss, r, a));
    return best == a;
}

SPECIALISED void visit(const phi_rows *rows, storage form, const phi_row_function *function,
                       int64_t i, int64_t following, phi_dual_sweep *sweep)
{
    const phi_loss_shape *loss = &function->loss;
    const double weight = function->weights ? function->weights[i] : 1;
    if (weight == 0) return;
    const row cells = row_of(&rows->x, form, i);
    phi_dual_row *record = &sweep->records[i];
    double *intercept = &sweep->coefficients[rows->x.columns];
    const double target = function->targets[i];
    const double sign = !loss->margin || target == function->positive ? 1 : -1;
    const double u =
        sign *
        (row_dot(cells, row_of(&rows->x, form, following), sweep->coefficients) + *intercept);
    const double r = (loss->margin ? loss->kink : target) - u, a = sign * sweep->duals[i];

    const bool logistic = loss->form == PHI_FORM_LOGISTIC;
    const double optimal = logistic ? logistic_dual(u) : 0;
    if (logistic)
        record_logistic(record, weight, u, a, optimal);
    else if (record_quadratic(record, weight, loss, r, a))
        return;

    if (record->squared_length == 0) record->squared_length = squared_length(cells, rows->scale);
    const double q_ii = sweep->rate * weight * (record->squared_length + sweep->intercept_weight);
    const double next =
        logistic ? logistic_step(u, a, optimal, q_ii) : quadratic_step(loss, r, a, q_ii);
    const double conjugate_curvature =
        logistic ? 4 / ((next + a) * (2 - next - a) + DBL_MIN) : loss->smoothing;
    const double change = sweep->rate * weight * sign * (next - a);
    record->gain += weight * (next - a) * (next - a) * (q_ii + conjugate_curvature) / 2;
    sweep->duals[i] = sign * next;
    sweep->imbalance += change;
    *intercept += sweep->intercept_weight * change;
    add_row(cells, rows->scale, change, sweep->coefficients);
}

/* Prefetch the row's start, target, dual variable and record. */
SPECIALISED void prefetch_row_scalars(const phi_rows *rows, storage form,
                                      const phi_row_function *function, int64_t i,
                                      const phi_dual_sweep *sweep)
{
    if (form.sparse)
        __builtin_prefetch((const char *)rows->x.row_starts + i * phi_type_bytes(form.index_type));
    __builtin_prefetch(function->targets + i);
    __builtin_prefetch(sweep->duals + i);
    __builtin_prefetch(sweep->records + i);
}

SPECIALISED void sweep_rows(const phi_rows *rows, storage form, const phi_row_function *function,
                            phi_dual_sweep *shared)
{
    phi_dual_sweep sweep = *shared; /* a local copy, free of aliasing */
    const phi_row_function own = *function;
    for (int64_t k = 0; k < sweep.visits; k++) {
        const int64_t last = sweep.visits - 1;
        prefetch_row_scalars(rows, form, &own, sweep.order[phi_min(k + PREFETCH_ROWS, last)],
                             &sweep);
        const row later = row_of(&rows->x, form, sweep.order[phi_min(k + PREFETCH_ROWS / 2, last)]);
        for (int64_t at = 0; at < FIRST_CELLS; at += LINE_CELLS) prefetch_cell(later, at);
        visit(rows, form, &own, sweep.order[k], sweep.order[phi_min(k + 1, last)], &sweep);
    }
    *shared = sweep;
}

SPECIALISED void sweep_of_type(const phi_rows *rows, phi_type type,
                               const phi_row_function *function, phi_dual_sweep *sweep)
{
    if (rows->x.layout != PHI_CSR)
        sweep_rows(rows, (storage){type, PHI_I64, false}, function, sweep);
    else if (rows->x.index_type == PHI_I64)
        sweep_rows(rows, (storage){type, PHI_I64, true}, function, sweep);
    else
        sweep_rows(rows, (storage){type, PHI_I32, true}, function, sweep);
}

/* Sweeps are scheduled dynamically. No result depends on which part makes one. */
typedef struct sweeps_job {
    const phi_rows *rows;
    const phi_row_function *functions;
    phi_dual_sweep *sweeps;
    int count;
    atomic_int next;
} sweeps_job;

static void make_sweeps(void *argument, int part)
{
    (void)part;
    sweeps_job *job = argument;
    for (int k = job->next++; k < job->count; k = job->next++) {
        if (job->rows->x.type == PHI_F64)
            sweep_of_type(job->rows, PHI_F64, &job->functions[k], &job->sweeps[k]);
        else
            sweep_of_type(job->rows, PHI_F32, &job->functions[k], &job->sweeps[k]);
    }
}

phi_status phi_host_dual_sweeps(phi_backend *backend, const phi_rows *rows,
                                const phi_row_function *functions, phi_dual_sweep *sweeps,
                                int count)
{
    const double visit_cycles = 100 + 3 * phi_cells_per_row(&rows->x);
    double cycles = 0;
    for (int k = 0; k < count; k++) cycles += visit_cycles * (double)sweeps[k].visits;
    const phi_team team = {.parts =
                               (int)phi_min(phi_parts_for(backend, cycles), phi_max(count, 1))};
    phi_run_parts(&team, make_sweeps, &(sweeps_job){rows, functions, sweeps, count, 0});
    return PHI_OK;
}
