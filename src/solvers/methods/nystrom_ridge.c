/* Nystrom ridge: conjugate gradients on H = A' diag(s) A + lambda I (the intercept has no lambda),
 * preconditioned by B, the same matrix from a sample of the rows. For the residual g of those
 * equations, S (P - min P) = |g|^2 in the norm of inverse(H). Two bounds hold on that norm:
 *
 *     |g|^2 <= g_b^2 / S + |g_w - g_b m|^2 / lambda, with m the mean of the features;
 *     |B z|^2 <= z' B z / share for any z, since H is at least that share of B.
 *
 * The first is the duality gap. The second is tighter: it takes for z what the preconditioner makes
 * of g, and leaves to the first only g - B z, so that the factor need not be trusted. */
#include "solvers/linalg/old_refinement.h"
#include "solvers/operators/nystrom/nystrom.h"

#include <float.h>
#include <math.h>

enum { MOST_F32_STEPS = 150 };

typedef struct nystrom_ridge {
    const phi_nystrom *fit;
    phi_context *context;
    phi_old_refinement refinement;
    int64_t first, count;
    double lambda;
    phi_cholesky inverse; /* of B; or with no factor, the identity */
    /* With an intercept, these have one more column, in which a certificate finds m. */
    phi_array raw, sums, squares, targets;
    phi_array means;
    phi_sample_room sample_room;
    double *dots, *bounds; /* host: one for each column of those */
} nystrom_ridge;

static bool has_intercept(const nystrom_ridge *ridge)
{
    return ridge->fit->problem->options.intercept;
}

static phi_array without_intercept(const nystrom_ridge *ridge, phi_array a)
{
    return phi_row_range(a, 0, ridge->fit->width);
}

static phi_status download_dots(const nystrom_ridge *ridge, phi_array a, phi_array b)
{
    PHI_RUN(ridge->context, dots, ridge->refinement.cg.scalars, a, b);
    return phi_download(ridge->context, ridge->dots, ridge->refinement.cg.scalars);
}

/* Add the penalty's part of H v to the rows' part. */
static phi_status add_penalty(nystrom_ridge *ridge, phi_array v, phi_array sums)
{
    const phi_array penalised = without_intercept(ridge, sums);
    PHI_RUN(ridge->context, combine, penalised, 1, penalised, ridge->lambda,
            without_intercept(ridge, v));
    if (!has_intercept(ridge))
        PHI_RUN(ridge->context, fill, phi_row_range(sums, penalised.rows, 1), 0);
    return PHI_OK;
}

static phi_status apply_matrix(void *state, phi_array in, phi_array out)
{
    nystrom_ridge *ridge = state;
    const phi_nystrom *fit = ridge->fit;
    const phi_array raw = phi_column_range(ridge->raw, 0, ridge->count);
    PHI_TRY(phi_nystrom_to_raw(fit, in, raw));
    PHI_RUN(ridge->context, fill, out, 0);
    phi_sweep sweep = phi_problem_sweep(fit->problem);
    while (phi_nystrom_next(fit, &sweep))
        PHI_TRY(phi_kernel_normal(&fit->values, &sweep.rows, &fit->columns, sweep.weights, raw,
                                  phi_no_array(), ridge->refinement.arithmetic, out,
                                  phi_no_array()));
    PHI_TRY(phi_nystrom_end_sweep(fit, &sweep, out));
    phi_count_passes(ridge->refinement.reports, ridge->count, 1);
    return add_penalty(ridge, in, out);
}

static phi_status apply_inverse(void *state, phi_array in, phi_array out)
{
    nystrom_ridge *ridge = state;
    const int64_t unknowns = ridge->inverse.factor.rows;
    PHI_RUN(ridge->context, copy, out, in);
    if (unknowns == 0) return PHI_OK;
    return phi_cholesky_solve(&ridge->inverse, phi_row_range(in, 0, unknowns),
                              phi_row_range(out, 0, unknowns));
}

/* ---- The certificate */

/* sums = A' diag(s) (A solution - y), and the squares of those residuals on the host. */
static phi_status sweep_residuals(nystrom_ridge *ridge, phi_type arithmetic)
{
    const phi_nystrom *fit = ridge->fit;
    phi_context *context = ridge->context;
    PHI_TRY(phi_nystrom_to_raw(fit, ridge->refinement.cg.solution,
                               phi_column_range(ridge->raw, 0, ridge->count)));
    PHI_RUN(context, fill, ridge->sums, 0);
    PHI_RUN(context, fill, ridge->squares, 0);
    phi_sweep sweep = phi_problem_sweep(fit->problem);
    sweep.max_rows = ridge->targets.rows;
    while (phi_nystrom_next(fit, &sweep)) {
        const phi_array targets = phi_row_range(ridge->targets, 0, sweep.rows.count);
        PHI_RUN(context, copy, phi_column_range(targets, 0, ridge->count),
                phi_column_range(phi_sweep_targets(&sweep), ridge->first, ridge->count));
        PHI_TRY(phi_kernel_normal(&fit->values, &sweep.rows, &fit->columns, sweep.weights,
                                  ridge->raw, targets, arithmetic, ridge->sums, ridge->squares));
    }
    PHI_TRY(phi_nystrom_end_sweep(fit, &sweep, ridge->sums));
    phi_count_passes(ridge->refinement.reports, ridge->count, 1);
    PHI_TRY(phi_sum_ranks(context, ridge->squares));
    return phi_download(context, ridge->dots, ridge->squares);
}

/* dots = the first bound on the vectors in cg.product, over S. It spoils them. */
static phi_status bound_by_duality(nystrom_ridge *ridge)
{
    phi_context *context = ridge->context;
    const phi_array g = ridge->refinement.cg.product, centred = without_intercept(ridge, g);
    const phi_array last = phi_row_range(g, centred.rows, 1);
    const double total = ridge->fit->problem->moments.total_weight;
    if (has_intercept(ridge))
        PHI_RUN(context, gemm, centred, -1 / total, without_intercept(ridge, ridge->means), last,
                1);
    PHI_RUN(context, combine, centred, 1 / sqrt(ridge->lambda) / sqrt(total), centred, 0,
            phi_no_array());
    PHI_RUN(context, combine, last, 1 / total, last, 0, phi_no_array());
    return download_dots(ridge, g, g);
}

static phi_status find_duality_gaps(nystrom_ridge *ridge)
{
    PHI_RUN(ridge->context, copy, ridge->refinement.cg.product, ridge->refinement.cg.residual);
    PHI_TRY(bound_by_duality(ridge));
    for (int64_t k = 0; k < ridge->count; k++)
        ridge->refinement.standings[k].excess = ridge->dots[k];
    return PHI_OK;
}

/* The second bound, over S, from z' B z. */
static double bound_by_sample(const nystrom_ridge *ridge, double energy)
{
    if (!ridge->inverse.factor.values || !(energy > 0)) return INFINITY;
    return energy / ridge->fit->setup->share / ridge->fit->problem->moments.total_weight;
}

static phi_status tighten(nystrom_ridge *ridge)
{
    const phi_cg *cg = &ridge->refinement.cg;
    phi_standing *standings = ridge->refinement.standings;
    bool pays = false;
    for (int64_t k = 0; k < ridge->count; k++) {
        const double allowed = ridge->fit->problem->options.tolerance * standings[k].objective;
        pays |=
            standings[k].excess > allowed && bound_by_sample(ridge, cg->energy[k]) <
                                                 fmin(standings[k].excess, standings[k].objective);
    }
    PHI_TRY(phi_share_host(ridge->context, &pays, sizeof pays));
    if (!pays) return PHI_OK;
    PHI_TRY(phi_nystrom_sample_product(ridge->fit, &ridge->sample_room, cg->preconditioned,
                                       cg->product));
    PHI_TRY(add_penalty(ridge, cg->preconditioned, cg->product));
    PHI_TRY(download_dots(ridge, cg->preconditioned, cg->product));
    for (int64_t k = 0; k < ridge->count; k++)
        ridge->bounds[k] = bound_by_sample(ridge, ridge->dots[k]);
    PHI_RUN(ridge->context, combine, cg->product, 1, cg->residual, -1, cg->product);
    PHI_TRY(bound_by_duality(ridge));
    for (int64_t k = 0; k < ridge->count; k++)
        standings[k].excess =
            fmin(standings[k].excess, pow(sqrt(ridge->bounds[k]) + sqrt(ridge->dots[k]), 2));
    return PHI_OK;
}

/* The steps fit the rounding of the kernel values too, so the residual does not show it. */
static phi_status add_rounding(nystrom_ridge *ridge)
{
    const phi_array raw = phi_column_range(ridge->raw, 0, ridge->count);
    PHI_TRY(phi_download(ridge->context, ridge->bounds, phi_row_range(raw, ridge->fit->width, 1)));
    PHI_TRY(download_dots(ridge, without_intercept(ridge, raw), without_intercept(ridge, raw)));
    for (int64_t k = 0; k < ridge->count; k++) {
        phi_standing *standing = &ridge->refinement.standings[k];
        standing->hidden =
            pow(phi_nystrom_score_error(ridge->fit, ridge->dots[k], ridge->bounds[k]), 2);
        standing->excess += standing->hidden;
    }
    return PHI_OK;
}

static phi_status certify(void *state)
{
    nystrom_ridge *ridge = state;
    phi_cg *cg = &ridge->refinement.cg;
    phi_standing *standings = ridge->refinement.standings;
    const double total = ridge->fit->problem->moments.total_weight;
    const phi_array w = without_intercept(ridge, cg->solution);
    const phi_array gradient = phi_column_range(ridge->sums, 0, ridge->count);
    /* At w = 0 the scores are exact in any arithmetic, and the objective is its own bound. */
    phi_type arithmetic = ridge->refinement.moved ? PHI_F64 : ridge->refinement.arithmetic;
    PHI_TRY(sweep_residuals(ridge, arithmetic));
    if (arithmetic == PHI_F32 && !isfinite(ridge->dots[0])) { /* a kernel value overflowed it */
        arithmetic = ridge->refinement.arithmetic = PHI_F64;
        PHI_TRY(sweep_residuals(ridge, arithmetic));
    }
    for (int64_t k = 0; k < ridge->count; k++) standings[k].risk = ridge->dots[k] / total;
    PHI_TRY(download_dots(ridge, w, w));
    for (int64_t k = 0; k < ridge->count; k++) {
        standings[k].objective = standings[k].risk + ridge->lambda / total * ridge->dots[k];
        if (!isfinite(standings[k].objective))
            return phi_fail(PHI_ERROR_RANGE, "the objective overflows: rescale the data");
    }
    PHI_TRY(add_penalty(ridge, cg->solution, gradient));
    PHI_RUN(ridge->context, combine, cg->residual, -1, gradient, 0, phi_no_array());
    PHI_TRY(phi_cg_start(cg));
    for (int64_t k = 0; k < ridge->count; k++) standings[k].excess = standings[k].objective;
    if (arithmetic == PHI_F32) return PHI_OK;
    PHI_TRY(find_duality_gaps(ridge));
    PHI_TRY(tighten(ridge));
    return add_rounding(ridge);
}

static phi_status estimate(void *state)
{
    nystrom_ridge *ridge = state;
    const phi_cg *cg = &ridge->refinement.cg;
    const double total = ridge->fit->problem->moments.total_weight;
    PHI_TRY(find_duality_gaps(ridge));
    for (int64_t k = 0; k < ridge->count; k++) {
        phi_standing *standing = &ridge->refinement.standings[k];
        standing->objective =
            fmax(standing->objective - cg->decrease[k] / total, DBL_EPSILON * standing->objective);
        standing->excess = fmin(standing->excess, bound_by_sample(ridge, cg->energy[k]));
    }
    return PHI_OK;
}

static phi_status keep(void *state, int64_t column)
{
    const nystrom_ridge *ridge = state;
    return phi_download(
        ridge->context,
        phi_column(phi_model_array(ridge->fit->model), ridge->first + column).values,
        phi_column(ridge->raw, column));
}

/* ---- Outputs that share a mu */

static phi_status start(nystrom_ridge *ridge)
{
    const phi_nystrom *fit = ridge->fit;
    const phi_problem *problem = fit->problem;
    const phi_array solution = ridge->refinement.cg.solution;
    const int64_t offset = problem->data->columns + ridge->first;
    for (int64_t k = 0; k < ridge->count; k++) {
        const double mean = problem->moments.means[offset + k];
        const double size =
            hypot(problem->moments.deviations[offset + k], has_intercept(ridge) ? 0 : mean);
        ridge->refinement.standings[k].objective_at_zero = size * size;
        ridge->dots[k] = has_intercept(ridge) ? mean : 0;
    }
    if (!problem->warm_start)
        return phi_upload(ridge->context, phi_row_range(solution, fit->width, 1), ridge->dots);
    ridge->refinement.moved = true;
    PHI_RUN(ridge->context, copy, solution,
            phi_column_range(fit->starts, ridge->first, ridge->count));
    return PHI_OK;
}

static phi_status equip(nystrom_ridge *ridge)
{
    phi_context *context = ridge->context;
    const int64_t size = ridge->fit->width + 1, columns = ridge->count + has_intercept(ridge);
    PHI_TRY(phi_cg_create(context, size, ridge->count, (phi_linear_map){apply_matrix, ridge},
                          (phi_linear_map){apply_inverse, ridge}, &ridge->refinement.cg));
    PHI_TRY(phi_new_zeros(context, size, columns, &ridge->raw));
    PHI_TRY(phi_new_array(context, size, columns, &ridge->sums));
    PHI_TRY(phi_new_array(context, 1, columns, &ridge->squares));
    PHI_TRY(phi_new_zeros(context, phi_nystrom_block_rows(ridge->fit->problem), columns,
                          &ridge->targets));
    PHI_TRY(phi_sample_room_new(ridge->fit, ridge->count, &ridge->sample_room));
    PHI_TRY(PHI_NEW_HOST(context, columns, &ridge->dots));
    PHI_TRY(PHI_NEW_HOST(context, columns, &ridge->bounds));
    PHI_TRY(PHI_NEW_HOST(context, ridge->count, &ridge->refinement.standings));
    if (!has_intercept(ridge)) return PHI_OK;
    ridge->means = phi_column(ridge->sums, ridge->count);
    PHI_RUN(context, fill, phi_block(ridge->raw, size - 1, ridge->count, 1, 1), 1);
    return PHI_OK;
}

/* One try, with the set-up's sample. *settled is false if another may yet do better. */
static phi_status refine(nystrom_ridge *ridge, phi_type arithmetic, bool *settled)
{
    phi_old_refinement *refinement = &ridge->refinement;
    const phi_arena_block *mark = ridge->context->scratch.newest;
    refinement->arithmetic = arithmetic;
    refinement->abandoned = false;
    PHI_TRY(phi_nystrom_affordable_steps(ridge->fit, arithmetic, &refinement->affordable_steps));
    if (refinement->affordable_steps == 0 && arithmetic == PHI_F32)
        refinement->affordable_steps = MOST_F32_STEPS;
    PHI_TRY(phi_nystrom_precondition(ridge->fit, ridge->lambda, ridge->count, &ridge->inverse));
    *settled = arithmetic == PHI_F64 || ridge->inverse.factor.values;
    if (*settled) PHI_TRY(phi_refine(refinement));
    for (int64_t k = 0; k < ridge->count; k++)
        if (refinement->reports[k].stop == PHI_STOP_ROUNDING) *settled = false;
    phi_arena_rewind(&ridge->context->scratch, mark);
    return PHI_OK;
}

static phi_status certify_only(nystrom_ridge *ridge, bool *settled)
{
    *settled = true;
    ridge->inverse.factor = phi_no_array();
    ridge->refinement.arithmetic = PHI_F64;
    return phi_refine(&ridge->refinement);
}

/* Take larger samples for as long as the steps look dearer. */
static phi_status solve_in(nystrom_ridge *ridge, phi_type arithmetic, bool *settled)
{
    const phi_watch *watch = ridge->fit->problem->watch;
    bool larger = false;
    do {
        if (!watch->cancelled)
            PHI_TRY(phi_nystrom_sample(ridge->fit, ridge->first, arithmetic, larger));
        if (watch->cancelled) return certify_only(ridge, settled);
        PHI_TRY(refine(ridge, arithmetic, settled));
        larger = !*settled && ridge->refinement.abandoned && ridge->fit->setup->threshold > 0;
    } while (larger);
    return PHI_OK;
}

static phi_status solve_in_turn(nystrom_ridge *ridge, bool narrow_first)
{
    bool settled = false;
    if (narrow_first) PHI_TRY(solve_in(ridge, PHI_F32, &settled));
    return settled ? PHI_OK : solve_in(ridge, PHI_F64, &settled);
}

static phi_status solve_run(const phi_nystrom *fit, int64_t first, int64_t count)
{
    static const phi_refinement_ops ops = {certify, estimate, keep};
    phi_report *reports = fit->model->reports + first;
    nystrom_ridge ridge = {.fit = fit,
                           .context = fit->context,
                           .first = first,
                           .count = count,
                           .lambda = reports->mu * fit->problem->moments.total_weight,
                           .refinement = {.problem = fit->problem,
                                          .ops = &ops,
                                          .state = &ridge,
                                          .first_output = first,
                                          .reports = reports}};
    bool narrow = phi_nystrom_f32_serves(fit, ridge.lambda), settled = false, abandoned = false;
    PHI_TRY(phi_share_host(fit->context, &narrow, sizeof narrow));
    PHI_TRY(equip(&ridge));
    PHI_TRY(start(&ridge));
    PHI_TRY(PHI_INTERRUPTIBLE(fit->problem, solve_in_turn(&ridge, narrow), &abandoned));
    return abandoned ? certify_only(&ridge, &settled) : PHI_OK;
}

phi_status phi_nystrom_by_cg(const phi_nystrom *fit)
{
    phi_model *model = fit->model;
    phi_open_reports(model->reports, model->outputs, PHI_SOLVER_CG);
    for (int64_t first = 0, count = 0; first < model->outputs; first += count) {
        const phi_arena_block *mark = fit->context->scratch.newest;
        count = phi_same_mu_run(model, first);
        PHI_TRY(solve_run(fit, first, count));
        phi_arena_rewind(&fit->context->scratch, mark);
    }
    return PHI_OK;
}
