/* The subproblem with its Hessian as a whole matrix.
 *
 * Coordinate descent finds a face. If it is slow to finish, a Cholesky factor gives the least point
 * of that face: the step stops at the first variable that reaches 0, which leaves the face and the
 * factor, until a whole step is possible. That is an active-set method, so it is exact however
 * badly the columns are conditioned. */
#include "solvers/methods/proximal/hessian.h"

#include <float.h>

/* The price of one cell of the matrix in a loop on the host, which is bound by the cache. */
static const double CELL_SECONDS = 4e-10;
/* What a subproblem is priced at, beside the matrix and one factor: so many sweeps. */
static const double USUAL_SWEEPS = 20;
/* After so many faces the step is taken as it is. More save gradients, and delay a new set. */
enum { MOST_FACES = 30 };
/* The shares of the diagonal that are added, in turn, to a face that rounding leaves indefinite. */
static const double FIRST_JITTER = 1e-13, JITTER_GROWTH = 100;

static phi_backend *host_of(const phi_working_columns *set)
{
    phi_backend *backend = &set->context->backend;
    return backend->traits.memory == PHI_MEMORY_HOST ? backend : backend->host;
}

static double factor_seconds(const phi_working_columns *set, int64_t size)
{
    const phi_work work = phi_algebra(PHI_OP_CHOLESKY, PHI_F64, size, size, 0);
    return host_of(set)->ops->price(host_of(set), &work).seconds +
           3 * CELL_SECONDS * (double)size * (double)size;
}

/* With one output on the CPU, the Gram matrix is the Hessian. */
static bool shares_sums(const phi_working_columns *set)
{
    return set->outputs == 1 && set->context->backend.traits.memory == PHI_MEMORY_HOST;
}

static bool fits(const phi_working_columns *set)
{
    const phi_memory memory = set->context->backend.traits.memory;
    const double sums = shares_sums(set) ? 0 : pow((double)set->coefficients.rows, 2);
    const double on_host =
        2 * pow((double)set->sub.size + 1, 2) + (memory == PHI_MEMORY_HOST ? sums : 0);
    return sums * sizeof(double) <= phi_spare_bytes(set->context, memory) &&
           on_host * sizeof(double) <= phi_spare_bytes(set->context, PHI_MEMORY_HOST);
}

double phi_gram_seconds(const phi_working_columns *set)
{
    if (!set->dense.factor && !fits(set)) return INFINITY;
    const double cells = pow((double)set->sub.size, 2), outputs = (double)set->outputs;
    const double gram = phi_columns_seconds(&set->columns, PHI_OP_GRAM, PHI_F64, 0);
    const double forming = outputs * (outputs + 1) / 2 * gram + 4 * CELL_SECONDS * cells;
    return (set->dense.formed ? 0 : forming) + USUAL_SWEEPS * CELL_SECONDS * cells / 2 +
           factor_seconds(set, set->sub.size / 2 + 1);
}

/* ---- Forming the matrix */

static phi_status allocate(phi_working_columns *set)
{
    phi_dense_hessian *dense = &set->dense;
    phi_arena *arena = set->columns.arena;
    const int64_t size = set->sub.size, order = set->coefficients.rows;
    PHI_TRY(phi_arena_array(arena, PHI_F64, order, order, &dense->sums));
    dense->matrix = dense->sums.values;
    if (!shares_sums(set))
        PHI_TRY(phi_host_block(arena, PHI_F64, size * size, (void *)&dense->matrix));
    return phi_host_block(arena, PHI_F64, (size + 1) * size, (void *)&dense->factor);
}

/* The block of two outputs, from the Gram matrix of all the set's columns, which is on the host. */
static void fill_block(phi_working_columns *set, int64_t a, int64_t b, const double *sums)
{
    const int64_t size = set->sub.size, order = set->coefficients.rows;
    int64_t *of_b = set->sub.face, count = 0;
    for (int64_t j = 0; j < size; j++)
        if (set->cells[j] / order == b) of_b[count++] = j;
    for (int64_t i = 0; i < size; i++) {
        if (set->cells[i] / order != a) continue;
        const double *column = sums + (set->cells[i] - a * order) * order;
        for (const int64_t *j = of_b; j < of_b + count; j++) {
            const double value = column[set->cells[*j] - b * order];
            set->dense.matrix[i * size + *j] = set->dense.matrix[*j * size + i] =
                a == b ? value : -value;
        }
    }
}

static phi_status form_block(phi_working_columns *set, int64_t a, int64_t b)
{
    phi_dense_hessian *dense = &set->dense;
    const double *weights;
    PHI_TRY(phi_pair_weights(set, a, b, &weights));
    PHI_TRY(phi_columns_gram(&set->columns, weights, PHI_F64, dense->sums));
    PHI_RUN(set->context, fill_upper, dense->sums, true);
    if (shares_sums(set)) return PHI_OK;
    PHI_TRY(
        phi_download(set->context, set->outputs == 1 ? dense->matrix : dense->factor, dense->sums));
    if (set->outputs > 1) fill_block(set, a, b, dense->factor);
    return PHI_OK;
}

phi_status phi_gram_form(phi_working_columns *set)
{
    phi_dense_hessian *dense = &set->dense;
    const int64_t size = set->sub.size;
    if (!dense->factor) PHI_TRY(allocate(set));
    for (int64_t a = 0; !dense->formed && a < set->outputs; a++)
        for (int64_t b = 0; b <= a; b++) PHI_TRY(form_block(set, a, b));
    dense->formed = true;
    for (int64_t j = 0; j < size; j++) set->sub.diagonal[j] = dense->matrix[j * size + j];
    return PHI_OK;
}

/* ---- Coordinate descent */

static void move_variable(phi_working_columns *set, int64_t j, double value)
{
    phi_subproblem *sub = &set->sub;
    const double move = value - sub->trial[j];
    sub->trial[j] = value;
    phi_add_multiple(sub->slope, move, set->dense.matrix + j * sub->size, sub->size);
    sub->slope[j] += move * sub->damping[j];
}

/* Returns how many variables moved. *changed says whether the face did. */
static int64_t sweep(phi_working_columns *set, bool *changed)
{
    phi_subproblem *sub = &set->sub;
    int64_t moved = 0;
    for (int64_t j = 0; j < sub->size; j++) {
        const double value = phi_best_coordinate(sub, j, sub->slope[j]);
        if (value == sub->trial[j]) continue;
        *changed |= phi_changes_face(sub, j, value);
        move_variable(set, j, value);
        moved++;
    }
    return moved;
}

/* ---- The least point of a face */

/* L L' = the face's part of the matrix. Below L is the row y, with L y = minus the gradient. */
typedef struct face_factor {
    int64_t size;
    double *cells;
    double *values; /* of the face's variables */
    double *kept;   /* 0 for those that have left it */
} face_factor;

static double *column_of(const face_factor *face, int64_t j)
{
    return face->cells + j * (face->size + 1);
}

static phi_status factorise(phi_working_columns *set, const face_factor *face, double jitter,
                            bool *factored)
{
    const phi_subproblem *sub = &set->sub;
    for (int64_t j = 0; j < face->size; j++) {
        const double *from = set->dense.matrix + sub->face[j] * sub->size;
        double *column = column_of(face, j);
        column[j] = (1 + jitter) * sub->diagonal[sub->face[j]];
        for (int64_t i = j + 1; i < face->size; i++) column[i] = from[sub->face[i]];
    }
    const phi_array whole = phi_host_array(face->cells, face->size + 1, face->size);
    return host_of(set)->ops->cholesky(host_of(set), phi_row_range(whole, 0, face->size), factored);
}

static void solve_forward(const phi_subproblem *sub, const face_factor *face)
{
    double *y = sub->step;
    for (int64_t j = 0; j < face->size; j++) {
        const int64_t own = sub->face[j];
        y[j] = -(sub->slope[own] + copysign(sub->thresholds[own], sub->trial[own]));
    }
    for (int64_t j = 0; j < face->size; j++) {
        double *column = column_of(face, j);
        column[face->size] = y[j] / column[j];
        phi_add_multiple(y + j + 1, -column[face->size], column + j + 1, face->size - j - 1);
    }
}

static void solve_backward(const face_factor *face, double *step)
{
    for (int64_t j = face->size - 1; j >= 0; j--) {
        const double *column = column_of(face, j);
        step[j] =
            face->kept[j] == 0
                ? 0
                : (column[face->size] - phi_dot(column + j + 1, step + j + 1, face->size - j - 1)) /
                      column[j];
    }
}

/* Givens rotations fold the variable's column into the later ones, and y follows. */
static void remove_variable(const face_factor *face, int64_t removed)
{
    double *restrict folded = column_of(face, removed);
    face->kept[removed] = face->values[removed] = 0;
    for (int64_t j = removed + 1; j < face->size; j++) {
        if (face->kept[j] == 0 || folded[j] == 0) continue;
        double *restrict column = column_of(face, j);
        const double length = hypot(column[j], folded[j]);
        const double cosine = column[j] / length, sine = folded[j] / length;
        for (int64_t i = j; i <= face->size; i++) {
            const double own = column[i];
            column[i] = cosine * own + sine * folded[i];
            folded[i] = cosine * folded[i] - sine * own;
        }
    }
}

/* Step as far as the signs hold. Returns the variable that stopped it, or -1. */
static int64_t step_on_face(const phi_subproblem *sub, const face_factor *face)
{
    double length = 1;
    int64_t stop = -1;
    solve_backward(face, sub->step);
    for (int64_t j = 0; j < face->size; j++) {
        const double towards_zero = sub->trial[sub->face[j]] > 0 ? -sub->step[j] : sub->step[j];
        if (sub->thresholds[sub->face[j]] == 0 || !(length * towards_zero > fabs(face->values[j])))
            continue;
        length = fabs(face->values[j]) / towards_zero;
        stop = j;
    }
    for (int64_t j = 0; j < face->size; j++) {
        face->values[j] += length * sub->step[j];
        column_of(face, j)[face->size] *= 1 - length;
    }
    return stop;
}

static phi_status solve_face(phi_working_columns *set)
{
    phi_subproblem *sub = &set->sub;
    face_factor face = {0, set->dense.factor, sub->image, sub->signs};
    for (int64_t j = 0; j < sub->size; j++) {
        if (sub->trial[j] == 0 && sub->thresholds[j] > 0) continue;
        face.values[face.size] = sub->trial[j];
        face.kept[face.size] = 1;
        sub->face[face.size++] = j;
    }
    double jitter = 0;
    for (bool factored = false; !factored;) {
        if (jitter > 1) return PHI_OK;
        PHI_TRY(factorise(set, &face, jitter, &factored));
        jitter = fmax(JITTER_GROWTH * jitter, FIRST_JITTER);
    }
    solve_forward(sub, &face);
    for (int64_t stop; (stop = step_on_face(sub, &face)) >= 0;) {
        PHI_TRY(phi_pause(&set->context->backend, CELL_SECONDS * pow((double)face.size, 2)));
        remove_variable(&face, stop);
    }
    for (int64_t j = 0; j < face.size; j++) move_variable(set, sub->face[j], face.values[j]);
    return PHI_OK;
}

static bool is_solved(const phi_subproblem *sub)
{
    return !(phi_subproblem_excess(sub) > sub->goal);
}

/* The sweeps before each face may cost as much as its factor. */
phi_status phi_gram_solve(phi_working_columns *set)
{
    phi_subproblem *sub = &set->sub;
    for (int faces = 0; faces < MOST_FACES; faces++) {
        bool changed = faces == 0;
        for (double spent = 0;;) {
            const int64_t moved = sweep(set, &changed);
            if (!changed || moved == 0 || is_solved(sub)) return PHI_OK;
            const double seconds = CELL_SECONDS * (double)moved * (double)sub->size;
            PHI_TRY(phi_pause(&set->context->backend, seconds));
            if ((spent += seconds) > factor_seconds(set, moved)) break;
        }
        PHI_TRY(solve_face(set));
        if (is_solved(sub)) break;
    }
    return PHI_OK;
}
