/* The suboptimality, risks and errors of the recorded iterates. None of this is timed. */
#include "theory/race.h"

#include "theory/linear_scores.h"

#include <math.h>

phi_status phi_iterate_of(const phi_surrogate *surrogate, const phi_model *model, double *iterate)
{
    const phi_buffer rows =
        phi_buffer_f64(iterate, surrogate->outputs, surrogate->experiment->training->columns + 1);
    return phi_model_coefficients(model, &rows, NULL);
}

phi_status phi_suboptimality(const phi_surrogate *surrogate, const double *iterate, double *excess)
{
    phi_data *training = surrogate->experiment->training;
    const int64_t d = training->columns;
    phi_risk_options options = phi_risk_options_of(surrogate);
    options.force_f64 = 1;
    const phi_matrix at = phi_dense_f64(iterate, surrogate->outputs, d + 1);
    const phi_buffer risks = phi_buffer_f64(surrogate->risks, phi_separate_risks(surrogate), 1);
    PHI_TRY(phi_risk(training, &options, &at, &risks, NULL));
    double objective = 0;
    for (int64_t k = 0; k < phi_separate_risks(surrogate); k++) objective += surrogate->risks[k];
    for (int64_t k = 0; k < surrogate->outputs; k++)
        for (int64_t j = 0; j < d; j++)
            objective +=
                surrogate->fit.penalty * pow(iterate[k * (d + 1) + j] / surrogate->scale[j], 2);
    *excess =
        objective < surrogate->optimum_lower_bound ? 0 : objective - surrogate->optimum_lower_bound;
    return PHI_OK;
}

/* On the caller's rows the excesses are NaN. */
typedef struct figures {
    phi_excess excess;
    double score;
    bool one_class;
} figures;

static phi_status score_held_out(const phi_surrogate *surrogate, const double *iterate,
                                 figures *found)
{
    const phi_experiment *experiment = surrogate->experiment;
    const phi_matrix rows =
        phi_dense_f64(iterate, surrogate->outputs, experiment->training->columns + 1);
    phi_data_options labels = PHI_DATA_OPTIONS_INIT;
    labels.classes = experiment->classes;
    labels.class_count = experiment->class_count;
    phi_model *model = NULL;
    PHI_TRY(phi_model_create_linear(surrogate->fit.loss, surrogate->fit.loss_parameter, &rows,
                                    &labels, &model));
    phi_evaluation evaluation = PHI_EVALUATION_INIT;
    const phi_status status = phi_model_risk(model, experiment->held_out, NULL, &evaluation);
    phi_model_free(model);
    phi_excess *excess = &found->excess;
    *excess = (phi_excess){.error = evaluation.error, .risk = evaluation.risk};
    excess->bayes_error = excess->excess_error = excess->excess_surrogate = excess->bound = NAN;
    found->one_class = evaluation.predicted_classes == 1;
    switch (experiment->options.criterion) {
    case PHI_CRITERION_AUC: found->score = 1 - evaluation.auc; break;
    case PHI_CRITERION_BALANCED_ERROR: found->score = evaluation.balanced_error; break;
    default: found->score = evaluation.error;
    }
    return status;
}

static phi_status evaluate(const phi_surrogate *surrogate, const double *iterate,
                           double suboptimality, figures *found)
{
    const phi_experiment *experiment = surrogate->experiment;
    *found = (figures){.excess = PHI_EXCESS_INIT};
    if (experiment->held_out) {
        PHI_TRY(score_held_out(surrogate, iterate, found));
        /* With rare positives the hinge's optimum is often w = 0. What a solver leaves of w still
         * orders the rows, but that order belongs to its tolerance and not to the loss. */
        if (experiment->options.criterion == PHI_CRITERION_AUC && surrogate->constant_is_optimal &&
            phi_is_solved(surrogate, suboptimality))
            found->score = 0.5;
        return PHI_OK;
    }
    const phi_buffer scores = phi_buffer_f64(experiment->scores, experiment->points.rows, 1);
    PHI_TRY(phi_linear_scores(experiment->context, &experiment->points, iterate, &scores));
    PHI_TRY(phi_excess_risks(surrogate->calibration, experiment->scores, experiment->eta, NULL,
                             scores.rows, &found->excess));
    found->score = found->excess.error;
    return PHI_OK;
}

static phi_status evaluate_optimum(const phi_surrogate *surrogate, const phi_model *model,
                                   figures *found)
{
    phi_experiment *experiment = surrogate->experiment;
    double *iterate = NULL;
    PHI_TRY(PHI_ARENA_NEW(&experiment->arena,
                          surrogate->outputs * (experiment->training->columns + 1), &iterate));
    PHI_TRY(phi_iterate_of(surrogate, model, iterate));
    return evaluate(surrogate, iterate, 0, found);
}

/* The approximation error: the excess risk of the best linear scores, found by fitting the
 * evaluation points themselves. */
static phi_status find_approximation(const phi_surrogate *surrogate, double *approximation)
{
    const phi_experiment *experiment = surrogate->experiment;
    *approximation = experiment->held_out ? NAN : 0;
    if (!experiment->population) return PHI_OK;
    phi_fit_options options = surrogate->fit;
    options.penalty = 1e-9;
    options.tolerance = 1e-7;
    options.warm_start = surrogate->optimum;
    phi_model *model = NULL;
    figures best = {.excess = PHI_EXCESS_INIT};
    phi_status status = phi_untimed_fit(surrogate, "finding the approximation error",
                                        experiment->population, options, &model);
    if (status == PHI_OK) status = evaluate_optimum(surrogate, model, &best);
    phi_model_free(model);
    *approximation = best.excess.excess_surrogate;
    return status;
}

phi_status phi_measure_optimum(const phi_surrogate *surrogate, phi_race_run *run,
                               double *bayes_error)
{
    figures found;
    PHI_TRY(evaluate_optimum(surrogate, surrogate->optimum, &found));
    const phi_excess optimum = found.excess;
    run->score_at_optimum = found.score;
    run->predicts_one_class = found.one_class;
    PHI_TRY(find_approximation(surrogate, &run->approximation));
    run->approximation = fmin(run->approximation, optimum.excess_surrogate);
    run->estimation = optimum.excess_surrogate - run->approximation;
    run->error_at_optimum = optimum.error;
    run->bound_at_optimum = optimum.bound;
    *bayes_error = optimum.bayes_error;
    return PHI_OK;
}

phi_status phi_measure_trace(const phi_surrogate *surrogate, const phi_recording *recording,
                             const phi_race_run *run, phi_race_point *trace)
{
    for (int64_t i = 0; i < recording->count; i++) {
        const double *entry = phi_recorded(recording, i);
        figures found;
        double suboptimality;
        PHI_TRY(phi_race_stage(surrogate->experiment, "measuring", &run->loss));
        PHI_TRY(phi_suboptimality(surrogate, entry + PHI_ENTRY_ITERATE, &suboptimality));
        PHI_TRY(evaluate(surrogate, entry + PHI_ENTRY_ITERATE, suboptimality, &found));
        const phi_excess *excess = &found.excess;
        trace[i] = (phi_race_point){.size = sizeof *trace,
                                    .passes = entry[PHI_ENTRY_PASSES],
                                    .seconds = entry[PHI_ENTRY_SECONDS],
                                    .suboptimality = suboptimality,
                                    .risk = excess->risk,
                                    .error = excess->error,
                                    .score = found.score,
                                    .excess_surrogate = excess->excess_surrogate,
                                    .bound = excess->bound,
                                    .excess_error = excess->excess_error,
                                    .optimisation = excess->excess_surrogate - run->approximation -
                                                    run->estimation};
    }
    return PHI_OK;
}
