/* Ridge by QR, which is right at any scales of the columns. With a square root F F' = C and F t =
 * c,
 *
 *     [F' t; sqrt(mu) I 0; N 0] = Q [L' u; 0 *],    L' w = u,
 *
 * where the rows N span the null space of F'. They change no residual, and leave the least norm.
 *
 * Very wide rows get a small square F in an orthonormal basis that keeps the largest columns as
 * they are, and rotates only the rest. */
#include "solvers/linalg/cholesky.h"
#include "solvers/linalg/svd.h"
#include "solvers/methods/ridge/ridge.h"
#include "solvers/select/eigenvalues.h"
#include "solvers/select/ridge_path.h"

#include <math.h>
#include <stdlib.h>

typedef struct qr_system {
    phi_ridge ridge;
    phi_context *context;
    phi_array basis;       /* d x m; no array for the identity */
    phi_root root;         /* m x m, in that basis */
    phi_array norms;       /* m x 1: what each row of that root is rounded beside */
    phi_array coordinates; /* m x k */
    phi_array *lowers;     /* host: each target's L, shared at equal mu */
} qr_system;

/* It also solves at the mu that a spectrum has chosen, or was forced to try, and cannot resolve. */
static void plan(const phi_operator *features, phi_plan *plan)
{
    const phi_problem *problem = features->problem;
    plan->only_takes_over = problem->options.solver == PHI_SOLVER_EIGEN ||
                            (problem->options.solver == PHI_SOLVER_AUTO &&
                             problem->options.criterion != PHI_CRITERION_AUTO);
    if (plan->only_takes_over ? !phi_ridge_plan_scoring(problem, plan)
                              : !phi_ridge_plan(problem, PHI_SOLVER_QR, plan))
        return;
    plan->seconds = INFINITY;
    plan->workspace = phi_root_workspace(problem);
}

typedef struct sized_column {
    double size; /* first, so that these sort as doubles */
    int64_t column;
} sized_column;

/* Make the first n vectors of the basis the largest columns, and `mask` 0 at those. */
static phi_status keep_largest(const qr_system *self, phi_array factor, sized_column *sorted,
                               phi_array mask)
{
    phi_context *context = self->context;
    const int64_t d = factor.rows;
    double *sizes = self->ridge.gap.raw;
    PHI_RUN(context, dots, phi_transposed(mask), phi_transposed(factor), phi_transposed(factor));
    PHI_TRY(phi_download(context, sizes, mask));
    for (int64_t j = 0; j < d; j++) sorted[j] = (sized_column){sizes[j], j};
    qsort(sorted, (size_t)d, sizeof *sorted, phi_compare_doubles);
    PHI_RUN(context, fill, mask, 1);
    for (int64_t i = 0; i < factor.columns; i++) {
        const int64_t j = sorted[d - 1 - i].column;
        PHI_RUN(context, fill, phi_block(self->basis, j, i, 1, 1), 1);
        PHI_RUN(context, fill, phi_row_range(mask, j, 1), 0);
    }
    PHI_RUN(context, gemm, self->norms, 1, phi_transposed(self->basis),
            self->ridge.covariance.norms, 0);
    return PHI_OK;
}

/* The other n vectors span the rest of the columns, and are exactly 0 at the largest. */
static phi_status fill_basis(const qr_system *self, phi_array factor)
{
    phi_context *context = self->context;
    const int64_t n = factor.columns;
    const phi_array rest = phi_column_range(self->basis, n, n);
    sized_column *sorted = NULL;
    phi_array mask;
    phi_svd svd;
    PHI_TRY(PHI_NEW_HOST(context, factor.rows, &sorted));
    PHI_TRY(phi_new_array(context, factor.rows, 1, &mask));
    if (context->backend.counting) return phi_svd_of(context, rest, phi_no_array(), &svd);
    PHI_TRY(keep_largest(self, factor, sorted, mask));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, rest, factor, phi_repeated(mask, rest));
    PHI_TRY(phi_svd_of(context, rest, phi_no_array(), &svd));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, rest, svd.left, phi_repeated(mask, rest));
    PHI_RUN(context, fill, phi_row_range(self->norms, n, n),
            svd.host_values[0] > 0 ? svd.host_values[0] : 1);
    return PHI_OK;
}

/* Pad a root of n < d columns with zeros, in the smaller basis if there is one. */
static phi_status make_square(qr_system *self)
{
    phi_context *context = self->context;
    const phi_root wide = self->root;
    const int64_t d = wide.factor.rows, n = wide.factor.columns, size = phi_min(d, 2 * n);
    if (size < d) {
        PHI_TRY(phi_new_zeros(context, d, size, &self->basis));
        PHI_TRY(phi_new_array(context, size, 1, &self->norms));
        const phi_arena_block *mark = context->scratch.newest;
        PHI_TRY(fill_basis(self, wide.factor));
        phi_arena_rewind(&context->scratch, mark);
    }
    PHI_TRY(phi_new_zeros(context, size, size, &self->root.factor));
    PHI_TRY(phi_new_zeros(context, size, wide.targets.columns, &self->root.targets));
    if (context->backend.counting) return PHI_OK;
    const phi_array filled = phi_column_range(self->root.factor, 0, n);
    if (size < d)
        PHI_RUN(context, gemm, filled, 1, phi_transposed(self->basis), wide.factor, 0);
    else
        PHI_RUN(context, copy, filled, wide.factor);
    PHI_RUN(context, copy, phi_row_range(self->root.targets, 0, n), wide.targets);
    return PHI_OK;
}

/* Factorise at the mu of target `first`, and solve for every target that has the same. */
static phi_status solve_at_mu(const qr_system *self, const phi_svd *scaled, const double *mu,
                              int64_t first, phi_array stack)
{
    phi_context *context = self->context;
    const int64_t m = stack.columns - self->coordinates.columns, k = self->coordinates.columns;
    const phi_array factor = phi_transposed(phi_block(stack, 0, 0, m, m));
    const phi_array targets = phi_block(stack, 0, m, m, k), lower = self->lowers[first];
    PHI_RUN(context, fill, stack, 0);
    PHI_RUN(context, copy, factor, self->root.factor);
    PHI_RUN(context, copy, targets, self->root.targets);
    PHI_RUN(context, fill, phi_diagonal(phi_block(stack, m, 0, m, m)), sqrt(mu[first]));
    PHI_TRY(phi_null_rows(context, scaled, phi_block(stack, 2 * m, 0, m - scaled->rank, m)));
    PHI_RUN(context, qr, stack);
    PHI_RUN(context, copy, lower, factor);
    PHI_RUN(context, solve_triangular, lower, true, targets);
    for (int64_t target = first; target < k; target++) {
        if (mu[target] != mu[first]) continue;
        self->lowers[target] = lower;
        PHI_RUN(context, copy, phi_column(self->coordinates, target), phi_column(targets, target));
    }
    return PHI_OK;
}

/* How many different penalties the targets may have. */
static int64_t count_penalties(const phi_problem *problem)
{
    if (!problem->mu) return phi_min(problem->outputs, phi_ridge_most_candidates(problem));
    int64_t count = 0;
    for (int64_t k = 0; k < problem->outputs; k++) {
        int64_t first = 0;
        while (problem->mu[first] != problem->mu[k]) first++;
        count += first == k;
    }
    return count;
}

/* While bytes are being counted, it only takes its memory, for a root of rank 0. */
static phi_status factorise(qr_system *self, const phi_task *task)
{
    phi_context *context = self->context = task->context;
    const int64_t k = task->count;
    PHI_TRY(phi_covariance_root(&self->ridge.covariance, &self->root));
    self->norms = self->ridge.covariance.norms;
    if (self->root.factor.columns < self->root.factor.rows) PHI_TRY(make_square(self));
    const int64_t m = self->root.factor.rows;
    phi_array factors, stack;
    phi_svd scaled;
    PHI_TRY(phi_new_array(context, m, k, &self->coordinates));
    PHI_TRY(phi_new_array(context, m, m * count_penalties(task->problem), &factors));
    PHI_TRY(PHI_NEW_HOST(context, k, &self->lowers));
    const phi_arena_block *mark = context->scratch.newest;
    PHI_TRY(phi_svd_of(context, self->root.factor, self->norms, &scaled));
    PHI_TRY(phi_find_rank(context, self->root.noise, &scaled));
    const int64_t nullity = context->backend.counting ? m : m - scaled.rank;
    PHI_TRY(phi_new_array(context, m + phi_max(m + nullity, k), m + k, &stack));
    if (context->backend.counting) PHI_TRY(phi_null_rows(context, &scaled, self->root.factor));
    for (int64_t target = 0, used = 0; !context->backend.counting && target < k; target++) {
        if (self->lowers[target].values) continue;
        self->lowers[target] = phi_column_range(factors, m * used++, m);
        PHI_TRY(solve_at_mu(self, &scaled, task->mu, target, stack));
    }
    phi_arena_rewind(&context->scratch, mark);
    return PHI_OK;
}

/* out = basis coordinates. */
static phi_status expand(const qr_system *self, phi_array out)
{
    if (self->basis.values)
        PHI_RUN(self->context, gemm, out, 1, self->basis, self->coordinates, 0);
    else
        PHI_RUN(self->context, copy, out, self->coordinates);
    return PHI_OK;
}

static phi_status apply_inverse(void *state, phi_array in, phi_array out)
{
    const qr_system *self = state;
    if (self->basis.values)
        PHI_RUN(self->context, gemm, self->coordinates, 1, phi_transposed(self->basis), in, 0);
    else
        PHI_RUN(self->context, copy, self->coordinates, in);
    for (int64_t first = 0, end = 0; first < in.columns; first = end) {
        while (end < in.columns && self->lowers[end].values == self->lowers[first].values) end++;
        PHI_TRY(phi_solve_factored(self->context, self->lowers[first],
                                   phi_column_range(self->coordinates, first, end - first)));
    }
    return expand(self, out);
}

static phi_status allocate(void *state, phi_task *task)
{
    phi_ridge *ridge = state;
    PHI_TRY(phi_ridge_allocate(state, task));
    if (!task->context->backend.counting) return PHI_OK;
    PHI_TRY(factorise(state, task));
    return phi_covariance_sum_precisely(&ridge->covariance, phi_no_array());
}

static phi_status step(void *state, phi_task *task, phi_step *step)
{
    phi_ridge *ridge = state;
    if (ridge->refines) return phi_refinement_step(&ridge->refinement, task, step);
    PHI_TRY(factorise(state, task));
    PHI_TRY(expand(state, phi_ridge_first_solution(ridge)));
    ridge->gap.inverse = (phi_linear_map){apply_inverse, state};
    ridge->gap.exact = ridge->gap.precise = true;
    return phi_ridge_begin_refining(ridge, task, step);
}

const phi_method phi_ridge_qr = {.solver = PHI_SOLVER_QR,
                                 .operators = PHI_OPERATOR_ROWS | PHI_OPERATOR_MOMENTS,
                                 .memory = "a square root of the covariance",
                                 .state_bytes = sizeof(qr_system),
                                 .plan = plan,
                                 .allocate = allocate,
                                 .start = phi_ridge_start,
                                 .step = step,
                                 .certify = phi_ridge_certify};
