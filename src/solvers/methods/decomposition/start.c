/* From an output of the problem, and a warm start, to the rows of its dual. */
#include "solvers/methods/decomposition/decomposition.h"

/* Costs are divided by. Raising one to this must change the objective by less than its rounding. */
static const double LEAST_COST = 0x1p-1000;
/* Duals that sum to 0 within this share are left alone. Shrinking them for the sake of rounding
 * would only free the variables that are on a bound. */
static const double BALANCE_ROUNDING = 1e-13;

static phi_status describe_output(phi_worker *self)
{
    const phi_training *training = self->training;
    const phi_problem *problem = training->problem;
    const bool margin = problem->loss.margin;
    const double *targets =
        training->targets + (margin ? 0 : self->ascent->number * training->size);
    const double positive =
        margin ? phi_positive_class(&problem->data->labels, self->ascent->number) : 0;
    const double mu = self->ascent->mu, c = 1 / (2 * problem->moments.total_weight * mu);
    phi_subproblem *all = &self->ascent->all;
    all->count = training->size;
    self->ascent->mean_cost = 1 / (2 * mu * (double)all->count);
    if (self->ascent->mean_cost < LEAST_COST / DBL_EPSILON)
        return phi_fail(PHI_ERROR_RANGE, "the penalty %g is too strong for float64", mu);
    for (int64_t i = 0; i < all->count; i++) {
        all->positions[i] = i;
        all->targets[i] = !margin ? targets[i] : targets[i] == positive ? 1 : -1;
        all->costs[i] = c * training->weights[i];
        all->duals[i] = all->scores[i] = 0;
        if (!isfinite(all->costs[i] * training->largest))
            return phi_fail(PHI_ERROR_RANGE, "the penalty %g is too weak for this kernel", mu);
        all->costs[i] = fmax(all->costs[i], LEAST_COST);
    }
    /* Equal targets are then fitted exactly. */
    all->intercept = margin || !all->has_intercept ? 0 : targets[0];
    return PHI_OK;
}

phi_status phi_start_from_constant(phi_worker *self)
{
    phi_ascent *ascent = self->ascent;
    PHI_TRY(describe_output(self));
    ascent->output->rows = phi_subproblem_rows(&ascent->all);
    phi_find_kernel_point(ascent->output);
    PHI_TRY(phi_prove_output(self));
    ascent->objective_at_zero = ascent->output->terms.loss;
    if (isfinite(ascent->objective_at_zero)) return PHI_OK;
    return phi_fail(PHI_ERROR_RANGE, "the loss of a constant model overflows; rescale the targets "
                                     "or the weights, or raise the penalty");
}

void phi_load_warm_start(phi_worker *self)
{
    const phi_model *start = self->ascent->start;
    phi_subproblem *all = &self->ascent->all;
    double positive = 0, negative = 0;
    phi_warm_coefficients(start, self->ascent->number, &self->training->points, all->duals);
    for (int64_t i = 0; i < all->count; i++) {
        all->duals[i] = feasible_dual(&all->loss, all->targets[i], all->duals[i] / all->costs[i]);
        *(all->duals[i] > 0 ? &positive : &negative) += all->costs[i] * fabs(all->duals[i]);
    }
    if (!all->has_intercept) return;
    all->intercept = start->coefficients[self->ascent->number * (start->terms + 1) + start->terms];
    const double lighter = fmin(positive, negative);
    if (fabs(positive - negative) <= BALANCE_ROUNDING * lighter) return;
    for (int64_t i = 0; i < all->count; i++)
        if (all->duals[i] != 0)
            all->duals[i] *= lighter / (all->duals[i] > 0 ? positive : negative);
}
