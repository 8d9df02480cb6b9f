/* phi_certify: the gap of any linear coefficients w. A dual point computed from w gives a loose
 * bound, and at a kink none. So the problem is solved, starting from w, until the gap of that fit
 * is under a tenth of the distance from w to it. With D the fit's dual bound,
 *
 *     P(w) - P(fit) <= P(w) - min P <= P(w) - D. */
#include "core/retry.h"
#include "predict/predict.h"
#include "solvers/driver/solvers.h"

#include <float.h>
#include <math.h>

/* What the bound may add to the true distance, as a share of it. */
static const double SLACK = 0.1;
/* The share of the distance that is added for the rounding of the scores of w, where they are much
 * larger than the fit's. It comes out of SLACK. */
static const double FAR_ROUNDING = 1e-3;
/* Each solve aims this much lower than the last, until it shows the distance. A smaller factor
 * makes fewer solves, and may solve more finely than is needed. */
static const double FIRST_TOLERANCE = 1e-3, TOLERANCE_FALL = 1e-3;

typedef struct audit {
    phi_problem problem;
    phi_model *certified; /* the caller's coefficients */
    phi_model *solution;
} audit;

static phi_fit_options options_of(const phi_model *model, double *mu)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = model->loss;
    options.loss_parameter = model->loss_parameter;
    options.intercept = model->intercept;
    options.standardize = model->standardize;
    options.penalty_kind = PHI_PENALTY_MU;
    options.penalty = model->reports[0].mu;
    options.l1 = fmax(model->reports[0].l1, 0); /* NaN if it was not fitted */
    if (phi_loss_properties(model->loss) & PHI_LOSS_IS_JOINT) return options;
    options.penalties = mu;
    options.penalty_count = model->outputs;
    for (int64_t k = 0; k < model->outputs; k++) mu[k] = model->reports[k].mu;
    return options;
}

static phi_status check_objective(const phi_fit_options *options, const phi_model *model)
{
    const bool margin = (phi_loss_properties(options->loss) & PHI_LOSS_IS_MARGIN) != 0;
    if (model->kernel.kind != PHI_KERNEL_NONE || options->kernel != PHI_KERNEL_NONE)
        return phi_fail(PHI_ERROR_UNSUPPORTED, "only a linear model can be certified");
    if (options->penalty_kind == PHI_PENALTY_AUTO || options->folds > 0 || options->fold_of_row ||
        options->criterion != PHI_CRITERION_AUTO || options->select_l1 || options->path_walks_l1)
        return phi_fail(PHI_ERROR_ARGUMENT,
                        "a certificate needs a fixed penalty, and no criterion or folds");
    if (margin != phi_model_classifies(model))
        return phi_fail(PHI_ERROR_UNSUPPORTED, "the %s loss cannot certify a %s",
                        phi_loss_name(options->loss), margin ? "regression model" : "classifier");
    for (int64_t k = 0; !options->intercept && k < model->outputs; k++)
        if (model->coefficients[k * (model->terms + 1) + model->terms] != 0)
            return phi_fail(PHI_ERROR_ARGUMENT,
                            "the model has an intercept, and the objective has none");
    return PHI_OK;
}

static phi_status check_data(phi_data *data, const phi_model *model)
{
    if (data->columns != model->columns)
        return phi_fail(PHI_ERROR_ARGUMENT, "the data has %lld columns, and the model has %lld",
                        (long long)data->columns, (long long)model->columns);
    const bool classifies = phi_model_classifies(model);
    if (classifies) PHI_TRY(phi_data_find_classes(data));
    const int64_t ours = classifies ? data->labels.class_count : data->target_count;
    const int64_t theirs = classifies ? model->labels.class_count : model->outputs;
    if (ours != theirs)
        return phi_fail(PHI_ERROR_DATA,
                        "the number of %s is %lld in the data, and %lld in the model",
                        classifies ? "classes" : "targets", (long long)ours, (long long)theirs);
    for (int64_t c = 0; classifies && c < ours; c++)
        if (data->labels.classes[c] != model->labels.classes[c])
            return phi_fail(PHI_ERROR_DATA,
                            "the data has the label %.17g where the model has %.17g",
                            data->labels.classes[c], model->labels.classes[c]);
    return PHI_OK;
}

static phi_status prepare(phi_data *data, const phi_fit_options *given, const phi_model *model,
                          phi_watch *watch, phi_problem *problem)
{
    double *mu = NULL;
    PHI_TRY(PHI_NEW_HOST(data->context, model->outputs, &mu));
    phi_fit_options options = options_of(model, mu);
    if (given) PHI_TRY(phi_read_fit_options(given, &options));
    PHI_TRY(check_objective(&options, model));
    if (!given && isnan(options.penalty))
        return phi_fail_suggesting(
            PHI_ERROR_ARGUMENT, PHI_OPTION_PENALTY,
            "the model was not fitted here, so it has no penalty of its own");
    PHI_TRY(check_data(data, model));
    options.warm_start = model;
    return phi_problem_prepare(data, &options, watch, problem);
}

static double penalty_of(const phi_model *model, int64_t first, int64_t count)
{
    double sum = 0;
    for (int64_t k = first; k < first + count; k++)
        for (int64_t j = 0; j < model->terms; j++) {
            const double w = fabs(model->coefficients[k * (model->terms + 1) + j]) /
                             (model->scale ? model->scale[j] : 1);
            sum += w * (model->reports[k].mu * w + model->reports[k].l1);
        }
    return sum;
}

/* Give `certified` the model's coefficients, and their risks and objectives. */
static phi_status evaluate(const phi_problem *problem, const phi_model *model, phi_model *certified)
{
    const int64_t width = model->terms + 1;
    double *risks = NULL;
    phi_evaluation evaluation;
    PHI_TRY(phi_model_add_terms(certified, model->terms));
    memcpy(certified->coefficients, model->coefficients,
           (size_t)(width * model->outputs) * sizeof(double));
    PHI_TRY(PHI_NEW_HOST(problem->context, model->outputs, &risks));
    PHI_TRY(phi_evaluate(certified, problem->data, &problem->loss, problem->weights, risks,
                         &evaluation));
    const bool joint = phi_is_joint(problem);
    const double whole_penalty = penalty_of(certified, 0, model->outputs);
    for (int64_t k = 0; k < model->outputs; k++) {
        phi_report *report = &certified->reports[k];
        report->risk = joint ? evaluation.risk : risks[k];
        report->objective = report->risk + (joint ? whole_penalty : penalty_of(certified, k, 1));
        report->passes = 1;
    }
    /* Ranks must not round their way to different decisions. */
    return phi_share_host(problem->context, certified->reports,
                          model->outputs * (int64_t)sizeof(phi_report));
}

/* Bound an output by the solution. Gives the tolerance to solve to next; infinity if it is tight.
 */
static double bound_output(const audit *self, int64_t output)
{
    const phi_problem *problem = &self->problem;
    const phi_bound *solved = &problem->bounds[output];
    phi_report *report = &self->certified->reports[output];
    if (!isfinite(report->objective)) {
        report->gap = 1; /* no loss is negative */
        return INFINITY;
    }
    const double least = DBL_EPSILON * problem->objective_at_zero[output];
    const double distance = report->objective - solved->objective;
    const double unproved = fmin(fabs(solved->excess), solved->objective);
    const double ulps = 4 + sqrt((double)problem->data->total_rows); /* of a sum over the rows */
    const double rounding = ulps * DBL_EPSILON * fmax(report->objective, least) + solved->noise +
                            FAR_ROUNDING * fabs(distance);
    report->gap = phi_relative_gap(fabs(distance + unproved) + rounding, report->objective,
                                   problem->objective_at_zero[output]);
    if (unproved <= fmax(SLACK * distance - rounding, rounding)) return INFINITY;
    const double last = problem->options.tolerance;
    const double needed = SLACK / 2 * distance / fmax(solved->objective, least);
    return distance > 0 ? fmax(fmin(needed, last / 2), TOLERANCE_FALL * TOLERANCE_FALL * last)
                        : TOLERANCE_FALL * last;
}

/* Solve to the problem's tolerance, within the passes that are left. */
static phi_status solve_further(audit *self, int64_t max_passes)
{
    phi_problem *problem = &self->problem;
    double spent = 0;
    for (int64_t k = 0; k < problem->outputs; k++)
        spent = fmax(spent, self->certified->reports[k].passes);
    if (max_passes > 0) problem->options.max_passes = phi_max(max_passes - (int64_t)spent, 1);
    phi_model *next = NULL;
    PHI_TRY(phi_solve(problem, &next));
    phi_model_free(self->solution);
    problem->warm_start = self->solution = next;
    for (int64_t k = 0; k < problem->outputs; k++) {
        phi_report *report = &self->certified->reports[k];
        report->passes += next->reports[k].passes;
        report->iterations += next->reports[k].iterations;
        report->solver = next->reports[k].solver;
    }
    return PHI_OK;
}

/* A bound is left loose where the solver stopped short. If rounding stopped it, a gap within the
 * caller's tolerance is all that can be said. */
static phi_status conclude(const audit *self, double tolerance)
{
    const phi_problem *problem = &self->problem;
    phi_status status = PHI_OK;
    for (int64_t k = 0; k < problem->outputs; k++) {
        phi_report *report = &self->certified->reports[k];
        const phi_stop stop = self->solution->reports[k].stop;
        const bool met = report->gap <= tolerance, tight = isinf(bound_output(self, k));
        report->stop = met ? PHI_STOP_CONVERGED : PHI_STOP_NOT_FITTED;
        if (tight || (met && stop != PHI_STOP_MAX_PASSES)) continue;
        status = phi_fail_suggesting(
            PHI_NOT_CONVERGED,
            stop == PHI_STOP_MAX_PASSES ? PHI_OPTION_MAX_PASSES : PHI_OPTION_PENALTY,
            "the gap of %.2g is a bound, but may be far above the true distance: %s", report->gap,
            stop == PHI_STOP_MAX_PASSES ? "the passes allowed are spent"
                                        : "rounding hides the optimum");
    }
    if (problem->watch->cancelled && problem->context->group.ranks > 1)
        return phi_fail(PHI_CANCELLED, "rank %d cancelled the certificate",
                        problem->watch->cancelled_by);
    return problem->watch->cancelled ? phi_fail(PHI_CANCELLED, "the certificate was cancelled")
                                     : status;
}

static phi_status tighten(audit *self)
{
    phi_problem *problem = &self->problem;
    const phi_fit_options asked = problem->options;
    PHI_TRY(PHI_NEW_HOST(problem->context, problem->outputs, &problem->bounds));
    PHI_TRY(PHI_NEW_HOST(problem->context, problem->outputs, &problem->objective_at_zero));
    problem->options.keep_duals = phi_duals_help_warm_start(problem);
    for (int64_t k = 0; k < problem->outputs; k++)
        if (!isfinite(self->certified->reports[k].objective)) problem->warm_start = NULL;
    bool can_go_on = true;
    for (double tolerance = FIRST_TOLERANCE; isfinite(tolerance) && can_go_on;) {
        problem->options.tolerance = tolerance;
        PHI_TRY(solve_further(self, asked.max_passes));
        tolerance = INFINITY;
        can_go_on = false;
        for (int64_t k = 0; k < problem->outputs; k++) {
            const double next = bound_output(self, k);
            tolerance = fmin(tolerance, next);
            can_go_on |= isfinite(next) && self->solution->reports[k].stop == PHI_STOP_CONVERGED;
        }
        can_go_on &= !problem->watch->cancelled && tolerance > 0;
    }
    return conclude(self, asked.tolerance);
}

static phi_status certify(phi_data *data, const phi_fit_options *options, const phi_model *model,
                          phi_watch *watch, audit *self)
{
    PHI_REQUIRE(model);
    PHI_TRY(prepare(data, options, model, watch, &self->problem));
    PHI_TRY(phi_problem_new_model(&self->problem, &self->certified));
    PHI_TRY(evaluate(&self->problem, model, self->certified));
    return tighten(self);
}

static phi_status try_certify(phi_data *data, const phi_fit_options *options,
                              const phi_model *model, phi_model **certified)
{
    PHI_TRY(phi_enter_data(data));
    phi_watch watch = phi_watch_of(data->context);
    audit self = {0};
    const phi_status status = certify(data, options, model, &watch, &self);
    phi_model_free(self.solution);
    phi_model_detach(*certified = self.certified);
    phi_watch_forget(&watch);
    return phi_model_keep_if(phi_leave_together(data->context, status), certified);
}

phi_status phi_certify(phi_data *data, const phi_fit_options *options, const phi_model *model,
                       phi_model **certified)
{
    if (certified) *certified = NULL;
    PHI_REQUIRE(data);
    PHI_REQUIRE_TOGETHER(data->context, certified);
    phi_status status;
    do status = try_certify(data, options, model, certified);
    while (phi_retries_together(data->context, &status));
    return status;
}
