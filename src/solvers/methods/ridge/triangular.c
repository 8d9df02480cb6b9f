/* Ridge by a triangular factor L L' = C + mu I: from Cholesky where the columns allow, else QR. */
#include "core/random.h"
#include "solvers/methods/ridge/ridge.h"

#include <math.h>

/* Forming C costs digits as the square of L's condition number, columns scaled. Past this, QR. */
static const double worst_condition = 1e6;
/* Past this, least squares is refined by precise residuals: users read each coefficient. */
static const double precise_condition = 1e3;
enum { POWER_STEPS = 3 };

typedef struct triangular_factor {
    phi_context *context;
    phi_array lower;
} triangular_factor;

static phi_status apply_inverse(void *state, phi_array in, phi_array out)
{
    const triangular_factor *factor = state;
    if (out.values != in.values) PHI_RUN(factor->context, copy, out, in);
    PHI_RUN(factor->context, solve_triangular, factor->lower, false, out);
    PHI_RUN(factor->context, solve_triangular, factor->lower, true, out);
    return PHI_OK;
}

/* By inverse iteration on the matrix scaled to a unit diagonal, whose norm is at most d. */
static phi_status estimate_condition(triangular_factor *factor, phi_array norms, double *condition)
{
    phi_context *context = factor->context;
    double *start = NULL, lengths[POWER_STEPS];
    PHI_TRY(PHI_NEW_HOST(context, norms.rows, &start));
    phi_random random = phi_random_of(0, 0);
    for (int64_t j = 0; j < norms.rows; j++) start[j] = phi_random_normal(&random);
    phi_array probe, squares;
    PHI_TRY(phi_new_copy(context, phi_host_array(start, norms.rows, 1), &probe));
    PHI_TRY(phi_new_array(context, 1, POWER_STEPS, &squares));
    for (int step = 0; step < POWER_STEPS; step++) {
        PHI_RUN(context, map, PHI_MAP_PRODUCT, probe, probe, norms);
        PHI_TRY(apply_inverse(factor, probe, probe));
        PHI_RUN(context, map, PHI_MAP_PRODUCT, probe, probe, norms);
        PHI_RUN(context, dots, phi_column(squares, step), probe, probe);
    }
    PHI_TRY(phi_download(context, lengths, squares));
    const double inverse_norm = sqrt(lengths[POWER_STEPS - 1] / lengths[POWER_STEPS - 2]);
    *condition = sqrt((double)norms.rows * inverse_norm);
    return PHI_OK;
}

static phi_status factorise(triangular_factor *factor, double mu, double *condition)
{
    phi_context *context = factor->context;
    const phi_array diagonal = phi_diagonal(factor->lower);
    phi_array norms;
    PHI_TRY(phi_new_array(context, diagonal.rows, 1, &norms));
    PHI_RUN(context, combine, diagonal, 1, diagonal, mu, phi_no_array());
    PHI_RUN(context, map, PHI_MAP_ROOT, norms, diagonal, phi_no_array());
    bool factored = false;
    PHI_RUN(context, cholesky, factor->lower, &factored);
    if (factored) PHI_TRY(estimate_condition(factor, norms, condition));
    if (!factored || isnan(*condition)) *condition = INFINITY;
    return phi_reduce_host(context, condition, 1, PHI_REDUCE_MAX);
}

/* Factorise the normal equations and, if they are conditioned well enough, solve for the slopes. */
static phi_status solve_normal_equations(phi_ridge *ridge, triangular_factor *factor,
                                         double *condition)
{
    *factor = (triangular_factor){.context = ridge->context};
    PHI_TRY(phi_new_array(ridge->context, ridge->columns, ridge->columns, &factor->lower));
    PHI_TRY(ridge->source->covariance(ridge, factor->lower, ridge->gradient));
    PHI_TRY(factorise(factor, ridge->model->reports[0].mu, condition));
    if (*condition > worst_condition) return PHI_OK;
    ridge->solver = PHI_SOLVER_CHOLESKY;
    return apply_inverse(factor, ridge->gradient, phi_ridge_slopes(ridge));
}

phi_status phi_ridge_by_cholesky(phi_ridge *ridge, bool *solved)
{
    const phi_arena_block *mark = ridge->context->scratch.newest;
    triangular_factor factor;
    double condition = INFINITY;
    PHI_TRY(solve_normal_equations(ridge, &factor, &condition));
    *solved = condition <= worst_condition;
    ridge->precise = ridge->model->reports[0].mu == 0 && condition > precise_condition;
    if (*solved) PHI_TRY(phi_ridge_refine(ridge, (phi_linear_map){apply_inverse, &factor}));
    phi_arena_rewind(&ridge->context->scratch, mark);
    return PHI_OK;
}

/* Find the next step, and the worst gap that the factor foresees. It proves nothing. */
static phi_status foresee_gap(phi_ridge *ridge, triangular_factor *factor, double *gap)
{
    const phi_array decrements = phi_row_range(ridge->figures, 0, 1);
    PHI_TRY(apply_inverse(factor, ridge->gradient, ridge->step));
    PHI_RUN(ridge->context, dots, decrements, ridge->gradient, ridge->step);
    PHI_TRY(phi_download(ridge->context, ridge->host_figures, decrements));
    *gap = 0;
    for (int64_t k = 0; k < ridge->targets; k++)
        *gap = fmax(
            *gap, phi_relative_gap(ridge->host_figures[k], ridge->model->reports[k].objective, 0));
    return phi_share_host(ridge->context, gap, sizeof *gap);
}

static phi_status refine_roughly(phi_ridge *ridge, triangular_factor *factor, double most_passes,
                                 bool *solved)
{
    const phi_array slopes = phi_ridge_slopes(ridge);
    double earlier = INFINITY, gap = INFINITY;
    for (int64_t pass = 1;; pass++) {
        bool gaining = false;
        ridge->iterations++;
        /* The bound by 1 / mu sees only the largest columns, so it must not choose the iterate. */
        for (int64_t k = 0; k < ridge->targets; k++) ridge->excess[k] = NAN;
        PHI_TRY(phi_ridge_fit_intercepts(ridge));
        PHI_TRY(phi_ridge_certify(ridge, (phi_linear_map){NULL, NULL}, &gaining));
        PHI_TRY(foresee_gap(ridge, factor, &gap));
        *solved = ridge->problem->watch->cancelled ||
                  (gap <= PHI_FACTORISED_GAP && phi_ridge_finished(ridge));
        const double left = most_passes - (double)pass, pace = gap / earlier;
        if (*solved || left < 1 || !(pace < 1 && gap * pow(pace, left) <= PHI_FACTORISED_GAP))
            return PHI_OK;
        earlier = gap;
        PHI_RUN(ridge->context, combine, slopes, 1, slopes, 1, ridge->step);
    }
}

phi_status phi_ridge_try_rough_cholesky(phi_ridge *ridge, double most_passes, bool *solved)
{
    const phi_arena_block *mark = ridge->context->scratch.newest;
    triangular_factor factor;
    double condition = INFINITY;
    *solved = false;
    ridge->rough = true;
    PHI_TRY(solve_normal_equations(ridge, &factor, &condition));
    ridge->rough = false;
    if (condition <= worst_condition) PHI_TRY(refine_roughly(ridge, &factor, most_passes, solved));
    phi_arena_rewind(&ridge->context->scratch, mark);
    return PHI_OK;
}

phi_status phi_ridge_add_penalty(phi_ridge *ridge, double mu, const phi_singular_parts *scaled,
                                 const phi_ridge_root *root)
{
    phi_context *context = ridge->context;
    const int64_t d = root->factor.rows, k = ridge->targets, nullity = d - scaled->rank;
    phi_array stack;
    PHI_TRY(phi_new_zeros(context, d + phi_max(d + nullity, k), d + k, &stack));
    const phi_array factor = phi_transposed(phi_block(stack, 0, 0, d, d)),
                    targets = phi_block(stack, 0, d, d, k);
    PHI_RUN(context, copy, factor, root->factor);
    PHI_RUN(context, copy, targets, root->targets);
    PHI_RUN(context, fill, phi_diagonal(phi_block(stack, d, 0, d, d)), sqrt(mu));
    if (nullity > 0)
        PHI_TRY(phi_ridge_null_rows(ridge, root, scaled, phi_block(stack, 2 * d, 0, nullity, d)));
    PHI_RUN(context, qr, stack);
    PHI_RUN(context, copy, root->factor, factor);
    PHI_RUN(context, copy, root->targets, targets);
    return PHI_OK;
}

phi_status phi_ridge_by_root(phi_ridge *ridge)
{
    phi_ridge_root root;
    phi_singular_parts scaled;
    bool shared = true;
    const double mu = phi_ridge_least_mu(ridge, &shared);
    ridge->solver = PHI_SOLVER_QR;
    ridge->precise = true;
    PHI_TRY(ridge->source->root(ridge, &root));
    PHI_TRY(phi_ridge_rank(ridge, &root, &scaled));
    if (root.factor.columns < ridge->columns || !shared) {
        phi_ridge_spectrum spectrum;
        PHI_TRY(phi_ridge_spectrum_of_root(ridge, &root, scaled.rank, &spectrum));
        return phi_ridge_by_spectrum(&spectrum);
    }
    PHI_TRY(phi_ridge_add_penalty(ridge, mu, &scaled, &root));
    triangular_factor factor = {ridge->context, root.factor};
    PHI_RUN(ridge->context, copy, phi_ridge_slopes(ridge), root.targets);
    PHI_RUN(ridge->context, solve_triangular, factor.lower, true, phi_ridge_slopes(ridge));
    return phi_ridge_refine(ridge, (phi_linear_map){apply_inverse, &factor});
}
