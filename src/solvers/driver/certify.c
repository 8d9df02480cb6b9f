/* The gap of coefficients that anybody found. A dual point that is read off them proves little,
 * and at a kink nothing. So the problem is solved from them, until its dual bound D is as near to
 * the optimum as a tenth of their distance from it:
 *
 *     P(w) - P(fit) <= P(w) - min P <= P(w) - D. */
#include "core/retry.h"
#include "predict/predict.h"
#include "solvers/driver/solvers.h"

#include <float.h>
#include <math.h>

/* What the bound may add to the true distance, as a share of it. */
static const double SLACK = 0.1;
/* Each solve aims this much lower than the last, until it shows the distance. A smaller factor
 * makes fewer solves, and may solve more finely than is needed. */
static const double FIRST_TOLERANCE = 1e-3, TOLERANCE_FALL = 1e-3;

typedef struct audit {
    phi_problem problem;
    phi_model *certified; /* the caller's coefficients */
    phi_model *solution;
    double *excesses; /* of the solution */
} audit;

static phi_fit_options options_of(const phi_model *model, double *mu)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = model->loss;
    options.loss_parameter = model->loss_parameter;
    options.intercept = model->intercept;
    options.standardize = model->standardize;
    options.penalty_kind = PHI_PENALTY_MU;
    options.penalties = mu;
    options.penalty_count = model->outputs;
    for (int64_t k = 0; k < model->outputs; k++) mu[k] = model->reports[k].mu;
    return options;
}

static phi_status check_model(const phi_problem *problem, const phi_model *model)
{
    const phi_fit_options *options = &problem->options;
    const phi_labels *labels = &problem->data->labels;
    if (!problem->mu || options->folds > 0 || options->fold_of_row ||
        options->criterion != PHI_CRITERION_AUTO)
        return phi_fail(PHI_ERROR_ARGUMENT,
                        "a certificate needs a fixed penalty, and no criterion or folds");
    if (problem->loss.margin != phi_model_classifies(model))
        return phi_fail(PHI_ERROR_UNSUPPORTED, "the %s loss cannot certify a %s",
                        phi_loss_name(options->loss),
                        problem->loss.margin ? "regression model" : "classifier");
    for (int64_t c = 0; problem->loss.margin && c < labels->class_count; c++)
        if (labels->classes[c] != model->labels.classes[c])
            return phi_fail(PHI_ERROR_DATA,
                            "the data has the label %.17g where the model has %.17g",
                            labels->classes[c], model->labels.classes[c]);
    for (int64_t k = 0; !options->intercept && k < model->outputs; k++)
        if (model->coefficients[k * (model->terms + 1) + model->terms] != 0)
            return phi_fail(PHI_ERROR_ARGUMENT,
                            "the model has an intercept, and the objective has none");
    return PHI_OK;
}

static phi_status prepare(phi_data *data, const phi_fit_options *given, const phi_model *model,
                          phi_watch *watch, phi_problem *problem)
{
    double *mu = NULL;
    PHI_TRY(PHI_NEW_HOST(data->context, model->outputs, &mu));
    phi_fit_options options = options_of(model, mu);
    if (given) PHI_TRY(phi_read_fit_options(given, &options));
    if (model->kernel.kind != PHI_KERNEL_NONE || options.kernel != PHI_KERNEL_NONE)
        return phi_fail(PHI_ERROR_UNSUPPORTED, "only a linear model can be certified");
    if (!given && isnan(mu[0]))
        return phi_fail_suggesting(
            PHI_ERROR_ARGUMENT, PHI_OPTION_PENALTY,
            "the model was not fitted here, so it has no penalty of its own");
    options.warm_start = model;
    PHI_TRY(phi_problem_prepare(data, &options, watch, problem));
    return check_model(problem, model);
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
    for (int64_t k = 0; k < model->outputs; k++) {
        double squares = 0;
        for (int64_t j = 0; j < model->terms; j++) {
            const double scale = certified->scale ? certified->scale[j] : 1;
            squares += pow(model->coefficients[k * width + j] / scale, 2);
        }
        phi_report *report = &certified->reports[k];
        report->risk = risks[k];
        report->objective = risks[k] + (report->mu > 0 ? report->mu * squares : 0);
        report->passes = 1;
    }
    return PHI_OK;
}

/* Bound each output by the solution. *tolerance is the one to solve to next; 0 if all are tight. */
static void bound_outputs(const audit *self, double *tolerance)
{
    const double last = self->problem.options.tolerance;
    *tolerance = INFINITY;
    for (int64_t k = 0; k < self->problem.outputs; k++) {
        const phi_report *solved = &self->solution->reports[k];
        phi_report *report = &self->certified->reports[k];
        const double distance = report->objective - solved->objective;
        const double rounding = 4 * DBL_EPSILON * report->objective;
        const double excess = fabs(distance + self->excesses[k]) + rounding;
        /* No loss is negative, so the objective itself is a bound. */
        report->gap = report->objective == 0 ? 0 : fmin(excess / report->objective, 1);
        report->passes += solved->passes;
        report->iterations += solved->iterations;
        report->solver = solved->solver;
        if (self->excesses[k] <= fmax(SLACK * distance - rounding, rounding)) continue;
        const double needed = SLACK / 2 * distance / solved->objective;
        *tolerance =
            fmin(*tolerance, distance > 0 ? fmin(needed, last / 2) : TOLERANCE_FALL * last);
    }
    *tolerance = isinf(*tolerance) ? 0 : fmax(*tolerance, TOLERANCE_FALL * TOLERANCE_FALL * last);
}

static phi_status tighten(audit *self)
{
    phi_problem *problem = &self->problem;
    const double asked = problem->options.tolerance;
    PHI_TRY(PHI_NEW_HOST(problem->context, problem->outputs, &self->excesses));
    problem->excesses = self->excesses;
    problem->options.keep_duals = phi_duals_help_warm_start(problem);
    phi_status outcome = PHI_OK;
    for (double tolerance = FIRST_TOLERANCE; tolerance > 0 && outcome == PHI_OK;) {
        phi_model *next = NULL;
        problem->options.tolerance = tolerance;
        PHI_TRY(phi_solve(problem, &next));
        phi_model_free(self->solution);
        problem->warm_start = self->solution = next;
        bound_outputs(self, &tolerance);
        outcome =
            tolerance > 0 || problem->watch->cancelled ? phi_fit_outcome(problem, next) : PHI_OK;
    }
    /* Where rounding stops the solver near its own floor, the bound is as tight as it can be. */
    bool tight = outcome != PHI_CANCELLED;
    for (int64_t k = 0; k < problem->outputs; k++) {
        phi_report *report = &self->certified->reports[k];
        report->stop = report->gap <= asked ? PHI_STOP_CONVERGED : PHI_STOP_NOT_FITTED;
        tight &= report->gap <= asked || self->solution->reports[k].stop == PHI_STOP_CONVERGED;
    }
    return tight ? PHI_OK : outcome;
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
