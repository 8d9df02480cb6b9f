/* Exact kernel ridge at every mu from one eigendecomposition: Q = V diag(1 / (e + lambda)) V'. */
#include "solvers/methods/kernel_ridge/kernel_ridge.h"
#include "solvers/select/closed_form.h"

#include <math.h>

/* The library's own candidates for lambda, as multiples of the largest eigenvalue: at least down to
 * WEAKEST, and on past the smallest eigenvalue as far as rounding allows. More of them find the
 * best mu more closely, at n^2 flops each. */
enum { CANDIDATES = 65, CANDIDATES_A_DECADE = 4 };
static const double STRONGEST = 1e2, WEAKEST = 1e-10, LEAST_SHARE_OF_TRACE = 1e-14;

/* Candidates, and squared eigenvectors, that are held at once: memory against reads of V. */
enum { CANDIDATES_AT_ONCE = 33, SQUARED_COLUMNS = 64 };

typedef struct eigen_state {
    phi_kernel_ridge ridge;
    bool stores;
    phi_array matrix;  /* W K W, and then its eigenvectors */
    phi_array vectors; /* V: those, less the one along `unit` */
    double *values;    /* host: e, ascending */
    /* A column for each candidate in hand, or for each output */
    phi_array inverses, rotated; /* 1 / (e + lambda), and work space */
    double *host_inverses;
    /* For scoring */
    phi_kernel_scores scores;
    phi_array solutions, diagonals, squares;
} eigen_state;

/* `held` is as in phi_work: with more of it, a backend may take a slower route in less memory. */
static phi_factorisation price_beside(const phi_operator *features, double held)
{
    const phi_problem *problem = features->problem;
    const int64_t n = features->width;
    phi_work work = phi_algebra(PHI_OP_EIGEN, PHI_F64, n, n, 0);
    work.held = held - phi_kernel_setup_bytes(problem);
    const int64_t candidates = problem->mu ? 1 : CANDIDATES;
    phi_price price = phi_price_of(problem->context, work);
    price = phi_price_plus(price, (double)problem->outputs + 1,
                           phi_algebra_price(problem, PHI_OP_GEMM, PHI_F64, n, n, candidates));
    price =
        phi_price_plus(price, 2 * phi_refining_products(PHI_F64),
                       phi_algebra_price(problem, PHI_OP_GEMM, PHI_F64, n, n, problem->outputs));
    return (phi_factorisation){PHI_F64, price};
}

static phi_factorisation quickest_price(const phi_operator *features)
{
    return price_beside(features,
                        sizeof(double) * (double)features->width * (double)features->width);
}

static void plan_eigen(const phi_operator *features, phi_plan *plan)
{
    if (features->problem->options.loss != PHI_LOSS_SQUARE) {
        plan->obstacle = "needs the square loss";
        return;
    }
    bool stores;
    phi_price price = phi_factorisation_price(features, quickest_price(features), &stores);
    const phi_price least =
        phi_factorisation_price(features, price_beside(features, INFINITY), &stores);
    if (isfinite(price.workspace)) price.workspace = fmin(price.workspace, least.workspace);
    plan->polishes = true;
    phi_kernel_ridge_offer(features, price, true, plan);
}

static phi_status allocate(void *state, phi_task *task)
{
    eigen_state *self = state;
    phi_context *context = task->context;
    const int64_t size = task->features->width;
    const int64_t candidates =
        task->problem->mu ? phi_min(task->count, CANDIDATES_AT_ONCE) : CANDIDATES_AT_ONCE;
    const int64_t columns = phi_max(candidates, task->count);
    phi_drop_preconditioner(task);
    PHI_TRY(phi_kernel_ridge_allocate(task, false, &self->ridge));
    PHI_TRY(PHI_NEW_HOST(context, size, &self->values));
    PHI_TRY(phi_new_array(context, size, columns, &self->inverses));
    PHI_TRY(phi_new_array(context, size, columns, &self->rotated));
    PHI_TRY(PHI_NEW_HOST(context, size * columns, &self->host_inverses));
    PHI_TRY(phi_kernel_scores_allocate(task, candidates, &self->scores));
    PHI_TRY(phi_new_array(context, size, candidates, &self->solutions));
    PHI_TRY(phi_new_array(context, size, candidates, &self->diagonals));
    PHI_TRY(phi_new_array(context, size, phi_min(SQUARED_COLUMNS, size), &self->squares));
    phi_make_room_for_factor(task, quickest_price(task->features), &self->stores);
    return phi_new_array(context, size, size, &self->matrix);
}

/* With q = `unit`, a = (I - q q') a (I - q q') + top q q', so that q is the last eigenvector. */
static phi_status deflate(const phi_kernel_system *system, phi_array a, phi_array update)
{
    phi_context *context = system->task->context;
    const double top = system->trace > 0 ? 2 * system->trace : 1;
    const phi_array q = system->unit, product = phi_column(system->scalars, 0);
    double curvature = 0;
    PHI_RUN(context, fill_upper, a, true);
    PHI_RUN(context, gemm, update, 1, a, q, 0);
    PHI_RUN(context, dots, product, update, q);
    PHI_TRY(phi_download(context, &curvature, product));
    PHI_RUN(context, combine, update, 1, update, -(curvature + top) / 2, q);
    PHI_RUN(context, gemm, a, -1, update, phi_transposed(q), 1);
    PHI_RUN(context, gemm, a, -1, q, phi_transposed(update), 1);
    return PHI_OK;
}

static phi_status decompose(eigen_state *self)
{
    phi_kernel_system *system = &self->ridge.system;
    phi_context *context = system->task->context;
    const phi_array spare = phi_column(self->solutions, 0);
    const int64_t size = spare.rows, rank = size - (system->unit.values != NULL);
    PHI_TRY(phi_begin_factorising(system, self->stores));
    PHI_TRY(phi_weighted_triangle(&system->matrix, 0, 0, self->matrix));
    if (system->unit.values) PHI_TRY(deflate(system, self->matrix, spare));
    PHI_RUN(context, eigen, self->matrix, spare);
    PHI_TRY(phi_download(context, self->values, spare));
    for (int64_t j = 0; j < size; j++) self->values[j] = fmax(self->values[j], 0);
    self->vectors = phi_column_range(self->matrix, 0, rank);
    self->inverses.rows = self->rotated.rows = rank;
    return PHI_OK;
}

/* Make `inverses` for these values of mu. */
static phi_status invert(eigen_state *self, const double *mu, int64_t count)
{
    const phi_task *task = self->ridge.system.task;
    const int64_t rank = self->vectors.columns;
    for (int64_t k = 0; k < count; k++)
        for (int64_t j = 0; j < rank; j++)
            self->host_inverses[k * rank + j] =
                1 / (self->values[j] + mu[k] * task->problem->moments.total_weight);
    self->inverses.columns = self->rotated.columns = count;
    return phi_upload(task->context, self->inverses, self->host_inverses);
}

/* The trace, the determinant and the diagonal of each candidate's Q. */
static phi_status measure_inverses(eigen_state *self, phi_array diagonals)
{
    phi_context *context = self->ridge.system.task->context;
    const int64_t rank = self->vectors.columns;
    for (int64_t k = 0; k < diagonals.columns; k++) {
        struct phi_inverse_sums sums = {0};
        for (int64_t j = 0; j < rank; j++) {
            sums.trace += self->host_inverses[k * rank + j];
            sums.log_determinant -= log(self->host_inverses[k * rank + j]);
        }
        self->scores.sums[k] = sums;
    }
    PHI_RUN(context, fill, diagonals, 0);
    for (int64_t first = 0; first < rank; first += self->squares.columns) {
        const int64_t count = phi_min(self->squares.columns, rank - first);
        const phi_array some = phi_column_range(self->vectors, first, count);
        const phi_array squares = phi_column_range(self->squares, 0, count);
        PHI_RUN(context, map, PHI_MAP_PRODUCT, squares, some, some);
        PHI_RUN(context, gemm, diagonals, 1, squares, phi_row_range(self->inverses, first, count),
                1);
    }
    return PHI_OK;
}

/* With no curve to draw, an output is scored only at its own mu. */
static bool wants_scores(const phi_task *task, int64_t k, const double *mu, int64_t count)
{
    bool wanted = task->problem->options.criterion != PHI_CRITERION_AUTO;
    for (int64_t i = 0; i < count; i++) wanted |= mu[i] == task->mu[k];
    return wanted;
}

static phi_status score(void *state, const double *mu, int64_t count, phi_curve_point *points)
{
    eigen_state *self = state;
    const phi_kernel_system *system = &self->ridge.system;
    const phi_task *task = system->task;
    const phi_array projections =
        phi_row_range(self->ridge.refinement.cg.product, 0, self->vectors.columns);
    phi_kernel_scores_start(system, &self->scores);
    PHI_RUN(task->context, gemm, projections, 1, phi_transposed(self->vectors), system->targets, 0);
    for (int64_t first = 0; first < count; first += self->solutions.columns) {
        const int64_t some = phi_min(self->solutions.columns, count - first);
        const phi_array u = phi_column_range(self->solutions, 0, some);
        const phi_array diagonals = phi_column_range(self->diagonals, 0, some);
        PHI_TRY(invert(self, mu + first, some));
        PHI_TRY(measure_inverses(self, diagonals));
        for (int64_t k = 0; k < task->count; k++) {
            if (!wants_scores(task, k, mu + first, some)) continue;
            PHI_RUN(task->context, map, PHI_MAP_PRODUCT, self->rotated, self->inverses,
                    phi_repeated(phi_column(projections, k), self->inverses));
            PHI_RUN(task->context, gemm, u, 1, self->vectors, self->rotated, 0);
            PHI_TRY(phi_kernel_scores_of(system, &self->scores, phi_column(system->targets, k), u,
                                         diagonals, points + k * count + first));
        }
    }
    return PHI_OK;
}

static phi_scorer scorer_of(eigen_state *self)
{
    const phi_kernel_system *system = &self->ridge.system;
    const int64_t rank = self->vectors.columns;
    const double top = rank > 0 ? self->values[rank - 1] : 0;
    /* Where the intercept explains all of K, only its rounding errors are left, and the weakest
     * candidate must stay above them. */
    const double rounding = LEAST_SHARE_OF_TRACE * system->trace;
    const double unit = rounding > 0 ? fmax(top, rounding / WEAKEST) : 1;
    const double interpolating = self->values[0] / (100 * (double)system->training->size);
    const double low = fmin(fmax(interpolating, rounding), WEAKEST * unit);
    const int64_t steps =
        lround(fmin(CANDIDATES_A_DECADE * log10(STRONGEST * unit / low), CANDIDATES - 1));
    const double strongest = STRONGEST * unit / system->task->problem->moments.total_weight;
    return (phi_scorer){.strongest = strongest,
                        .weakest = strongest * pow(10, (double)-steps / CANDIDATES_A_DECADE),
                        .count = steps + 1,
                        .score = score,
                        .state = self};
}

static phi_status apply_inverse(void *state, phi_array in, phi_array out)
{
    const eigen_state *self = state;
    phi_context *context = self->ridge.system.task->context;
    PHI_RUN(context, gemm, self->rotated, 1, phi_transposed(self->vectors), in, 0);
    PHI_RUN(context, map, PHI_MAP_PRODUCT, self->rotated, self->rotated, self->inverses);
    PHI_RUN(context, gemm, out, 1, self->vectors, self->rotated, 0);
    return PHI_OK;
}

static phi_status step_eigen(void *state, phi_task *task, phi_step *step)
{
    eigen_state *self = state;
    phi_kernel_ridge *ridge = &self->ridge;
    if (ridge->inverse.apply) return phi_refinement_step(&ridge->refinement, task, step);
    PHI_TRY(decompose(self));
    const phi_scorer scorer = scorer_of(self);
    PHI_TRY(phi_choose_penalties(task, &scorer));
    PHI_TRY(phi_kernel_system_load_mu(&ridge->system));
    PHI_TRY(invert(self, task->mu, task->count));
    PHI_TRY(phi_kernel_ridge_set_inverse(ridge, (phi_linear_map){apply_inverse, self}));
    return phi_kernel_ridge_solve(ridge, PHI_F64, step);
}

const phi_method phi_kernel_eigen = {.solver = PHI_SOLVER_EIGEN,
                                     .operators = PHI_OPERATOR_KERNEL,
                                     .memory = "diagonalising the kernel matrix",
                                     .state_bytes = sizeof(eigen_state),
                                     .plan = plan_eigen,
                                     .allocate = allocate,
                                     .start = phi_kernel_ridge_start,
                                     .step = step_eigen,
                                     .certify = phi_kernel_ridge_certify};
