/* Ridge by conjugate gradients, a pass a step: for columns too many to factorise, or so well
 * conditioned that a few passes do as much. */
#include "solvers/methods/ridge/ridge.h"

#include <math.h>

/* Float32 products cost fresh starts, so they must be this many times quicker. */
static const double narrow_advantage = 1.5;
/* How far the gap can fall from a start before the recurrence parts from the true residual. */
static const double narrow_fall = 1e-10;
/* A descent that needs more is too ill-conditioned for float32. */
static const double most_narrow_steps = 200;

typedef struct iteration {
    phi_ridge *ridge;
    phi_cg cg;
    phi_array padded;    /* (d + 1) x k: a direction, with intercepts of 0 */
    phi_array diagonal;  /* d x k: of C + mu I */
    double *objectives;  /* host: as the recurrence estimates them */
    double *squares;     /* host: of the residuals */
    double aim;          /* for the gap */
    phi_type arithmetic; /* of the products, which only steer */
    bool hasty;          /* it gives up once its pace shows that the passes will run out */
} iteration;

/* With targets of 0, g is minus the matrix times the slopes. */
static phi_status apply_matrix(void *state, phi_array in, phi_array out)
{
    const iteration *self = state;
    phi_ridge *ridge = self->ridge;
    PHI_RUN(ridge->context, combine, phi_row_range(self->padded, 0, in.rows), -1, in, 0,
            phi_no_array());
    PHI_TRY(phi_ridge_scores_only(ridge, self->padded, self->arithmetic));
    return phi_ridge_gradient(ridge, self->padded, out);
}

static phi_status divide_by_diagonal(void *state, phi_array in, phi_array out)
{
    const iteration *self = state;
    PHI_RUN(self->ridge->context, map, PHI_MAP_QUOTIENT, out, in, self->diagonal);
    return PHI_OK;
}

static phi_status prepare(iteration *self)
{
    phi_ridge *ridge = self->ridge;
    phi_context *context = ridge->context;
    const int64_t d = ridge->columns, k = ridge->targets;
    phi_array norms;
    PHI_TRY(phi_ridge_column_norms(ridge, &norms));
    PHI_TRY(phi_new_zeros(context, d + 1, k, &self->padded));
    PHI_TRY(phi_new_array(context, d, k, &self->diagonal));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, norms, norms, norms);
    PHI_RUN(context, combine, self->diagonal, 1, phi_repeated(norms, self->diagonal), 1,
            phi_repeated(ridge->mu, self->diagonal));
    PHI_TRY(PHI_NEW_HOST(context, k, &self->objectives));
    PHI_TRY(PHI_NEW_HOST(context, k, &self->squares));
    return phi_cg_create(context, d, k, (phi_linear_map){apply_matrix, self},
                         (phi_linear_map){divide_by_diagonal, self}, &self->cg);
}

/* Report the target that the recurrence puts furthest from its optimum, and give that estimate,
 * which unlike a gap may pass 1. */
static phi_status estimate_gap(iteration *self, double *gap)
{
    phi_ridge *ridge = self->ridge;
    PHI_RUN(ridge->context, dots, self->cg.scalars, self->cg.residual, self->cg.residual);
    PHI_TRY(phi_download(ridge->context, self->squares, self->cg.scalars));
    phi_report worst = {.gap = -1};
    int64_t worst_target = 0;
    *gap = 0;
    for (int64_t k = 0; k < ridge->targets; k++) {
        phi_report report = ridge->model->reports[k];
        report.objective = self->objectives[k] -= self->cg.decrease[k];
        report.gap = self->cg.decrease[k] > 0 && report.objective > 0
                         ? phi_relative_gap(self->squares[k] / report.mu, report.objective, 0)
                         : 0;
        const bool capped = report.gap >= 1 && report.objective > 0;
        *gap = fmax(*gap, capped ? self->squares[k] / report.mu / report.objective : report.gap);
        if (report.gap > worst.gap) {
            worst = report;
            worst_target = k;
        }
    }
    worst.passes = ridge->passes;
    worst.iterations = ridge->iterations;
    PHI_TRY(phi_share_host(ridge->context, gap, sizeof *gap));
    return phi_problem_progress(ridge->problem, worst_target, &worst, NULL);
}

/* From the gradient of the last certificate, until the recurrence promises the aim. */
static phi_status descend(iteration *self, double most_passes, bool *arrived)
{
    /* Below this the recurrence has parted from the true residual, and needs a fresh start. */
    const double least_gap = 1e-28;
    phi_ridge *ridge = self->ridge;
    const phi_array slopes = phi_ridge_slopes(ridge);
    double aim = fmax(self->aim / 2, least_gap);
    for (int64_t k = 0; k < ridge->targets; k++)
        self->objectives[k] = ridge->model->reports[k].objective;
    PHI_RUN(ridge->context, copy, self->cg.solution, slopes);
    PHI_RUN(ridge->context, copy, self->cg.residual, ridge->gradient);
    PHI_TRY(phi_cg_start(&self->cg));
    double gap = INFINITY, first_gap = INFINITY;
    for (int64_t step = 0;; step++) {
        PHI_TRY(phi_cg_step(&self->cg));
        ridge->iterations++;
        PHI_TRY(estimate_gap(self, &gap));
        if (step == 0) first_gap = gap;
        if (self->arithmetic == PHI_F32) aim = fmax(aim, narrow_fall * first_gap);
        const double left = most_passes - 1 - ridge->passes;
        const bool too_slow =
            self->hasty && step > 0 && !(gap * pow(gap / first_gap, left / (double)step) <= aim);
        if (!(gap > aim) || left <= 0 || too_slow || ridge->problem->watch->cancelled) break;
    }
    *arrived = gap <= aim;
    PHI_RUN(ridge->context, copy, slopes, self->cg.solution);
    return PHI_OK;
}

static phi_status certify(phi_ridge *ridge, bool *gaining)
{
    PHI_TRY(phi_ridge_fit_intercepts(ridge));
    return phi_ridge_certify(ridge, (phi_linear_map){NULL, NULL}, gaining);
}

phi_status phi_ridge_try_cg(phi_ridge *ridge, double most_passes, bool *solved)
{
    const phi_arena_block *mark = ridge->context->scratch.newest;
    const phi_problem *problem = ridge->problem;
    iteration self = {
        .ridge = ridge, .aim = fmin(problem->options.tolerance, PHI_FACTORISED_GAP), .hasty = true};
    bool gaining = false, arrived = false;
    ridge->solver = PHI_SOLVER_CG;
    PHI_TRY(prepare(&self));
    PHI_TRY(phi_ridge_load_iterate(ridge, ridge->problem->warm_start));
    PHI_TRY(certify(ridge, &gaining));
    if (gaining && !problem->watch->cancelled) PHI_TRY(descend(&self, most_passes, &arrived));
    if (arrived) PHI_TRY(certify(ridge, &gaining));
    *solved = true;
    for (int64_t k = 0; k < ridge->targets && !problem->watch->cancelled; k++)
        *solved &= ridge->model->reports[k].gap <= self.aim;
    phi_arena_rewind(&ridge->context->scratch, mark);
    return PHI_OK;
}

/* Certify and descend in turn, until that gains nothing more. */
static phi_status iterate(iteration *self, double most_passes)
{
    phi_ridge *ridge = self->ridge;
    const bool narrow = self->arithmetic == PHI_F32;
    bool gaining = false, arrived = true;
    for (bool first = true;; first = false) {
        PHI_TRY(certify(ridge, &gaining));
        if (phi_ridge_finished(ridge) || ridge->passes >= most_passes) return PHI_OK;
        if (!first && (!gaining || (narrow && !arrived))) return PHI_OK;
        const double end = narrow ? ridge->passes + most_narrow_steps : INFINITY;
        PHI_TRY(descend(self, fmin(most_passes, end), &arrived));
    }
}

phi_status phi_ridge_by_cg(phi_ridge *ridge, double most_passes)
{
    const phi_arena_block *mark = ridge->context->scratch.newest;
    const phi_problem *problem = ridge->problem;
    const int64_t allowed = problem->options.max_passes;
    if (allowed > 0) most_passes = fmin(most_passes, (double)allowed);
    bool narrow = narrow_advantage * phi_ridge_pass_seconds(problem, PHI_F32) <=
                  phi_ridge_pass_seconds(problem, PHI_F64);
    PHI_TRY(phi_share_host(ridge->context, &narrow, sizeof narrow));
    iteration self = {.ridge = ridge,
                      .aim = problem->options.tolerance,
                      .arithmetic = narrow ? PHI_F32 : PHI_F64};
    ridge->solver = PHI_SOLVER_CG;
    PHI_TRY(prepare(&self));
    PHI_TRY(phi_ridge_load_iterate(ridge, problem->warm_start));
    PHI_TRY(iterate(&self, most_passes));
    if (narrow && !phi_ridge_finished(ridge) && ridge->passes < most_passes) {
        self.arithmetic = PHI_F64;
        PHI_TRY(phi_ridge_load_iterate(ridge, ridge->model));
        PHI_TRY(iterate(&self, most_passes));
    }
    phi_arena_rewind(&ridge->context->scratch, mark);
    return PHI_OK;
}
