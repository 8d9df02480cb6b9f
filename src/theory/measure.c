/* The suboptimality, risks and errors of the recorded iterates. None of this is timed. */
#include "theory/race.h"

#include "theory/linear_scores.h"

#include <math.h>

phi_status phi_iterate_of(const phi_model *model, int64_t columns, double *iterate)
{
    const phi_buffer slopes = phi_buffer_f64(iterate, 1, columns);
    const phi_buffer intercept = phi_buffer_f64(iterate + columns, 1, 1);
    return phi_model_coefficients(model, &slopes, &intercept);
}

phi_status phi_suboptimality(const phi_surrogate *surrogate, const double *iterate, double *excess)
{
    phi_data *training = surrogate->experiment->training;
    phi_risk_options options = phi_risk_options_of(surrogate);
    options.force_f64 = 1;
    double objective = 0;
    const phi_matrix at = phi_dense_f64(iterate, 1, training->columns + 1);
    const phi_buffer risk = phi_buffer_f64(&objective, 1, 1);
    PHI_TRY(phi_risk(training, &options, &at, &risk, NULL));
    for (int64_t j = 0; j < training->columns; j++)
        objective += surrogate->fit.penalty * pow(iterate[j] / surrogate->scale[j], 2);
    *excess =
        objective < surrogate->optimum_lower_bound ? 0 : objective - surrogate->optimum_lower_bound;
    return PHI_OK;
}

static phi_status score_held_out(const phi_surrogate *surrogate, const double *iterate,
                                 phi_excess *figures)
{
    const phi_experiment *experiment = surrogate->experiment;
    const phi_matrix row = phi_dense_f64(iterate, 1, experiment->training->columns + 1);
    phi_data_options labels = PHI_DATA_OPTIONS_INIT;
    labels.classes = experiment->held_out_classes;
    labels.class_count = 2;
    phi_model *model = NULL;
    PHI_TRY(phi_model_create_linear(surrogate->fit.loss, surrogate->fit.loss_parameter, &row,
                                    &labels, &model));
    phi_evaluation evaluation = PHI_EVALUATION_INIT;
    const phi_status status = phi_model_risk(model, experiment->held_out, NULL, &evaluation);
    phi_model_free(model);
    *figures = (phi_excess){.error = evaluation.error, .risk = evaluation.risk};
    figures->bayes_error = figures->excess_error = figures->excess_surrogate = figures->bound = NAN;
    return status;
}

static phi_status evaluate(const phi_surrogate *surrogate, const double *iterate,
                           phi_excess *figures)
{
    const phi_experiment *experiment = surrogate->experiment;
    if (experiment->held_out) return score_held_out(surrogate, iterate, figures);
    const phi_buffer scores = phi_buffer_f64(experiment->scores, experiment->points.rows, 1);
    PHI_TRY(phi_linear_scores(experiment->context, &experiment->points, iterate, &scores));
    *figures = PHI_EXCESS_INIT;
    return phi_excess_risks(surrogate->calibration, experiment->scores, experiment->eta, NULL,
                            scores.rows, figures);
}

static phi_status evaluate_model(const phi_surrogate *surrogate, const phi_model *model,
                                 phi_excess *figures)
{
    phi_experiment *experiment = surrogate->experiment;
    double *iterate = NULL;
    PHI_TRY(PHI_ARENA_NEW(&experiment->arena, experiment->training->columns + 1, &iterate));
    PHI_TRY(phi_iterate_of(model, experiment->training->columns, iterate));
    return evaluate(surrogate, iterate, figures);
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
    phi_excess figures = PHI_EXCESS_INIT;
    phi_status status = phi_untimed_fit(surrogate, "finding the approximation error",
                                        experiment->population, options, &model);
    if (status == PHI_OK) status = evaluate_model(surrogate, model, &figures);
    phi_model_free(model);
    *approximation = figures.excess_surrogate;
    return status;
}

phi_status phi_measure_optimum(const phi_surrogate *surrogate, phi_race_run *run,
                               double *bayes_error)
{
    phi_excess optimum;
    PHI_TRY(evaluate_model(surrogate, surrogate->optimum, &optimum));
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
        phi_excess figures;
        PHI_TRY(phi_race_stage(surrogate->experiment, "measuring", &run->loss));
        PHI_TRY(evaluate(surrogate, entry + PHI_ENTRY_ITERATE, &figures));
        trace[i] = (phi_race_point){.size = sizeof *trace,
                                    .passes = entry[PHI_ENTRY_PASSES],
                                    .seconds = entry[PHI_ENTRY_SECONDS],
                                    .risk = figures.risk,
                                    .error = figures.error,
                                    .excess_surrogate = figures.excess_surrogate,
                                    .bound = figures.bound,
                                    .excess_error = figures.excess_error,
                                    .optimisation = figures.excess_surrogate - run->approximation -
                                                    run->estimation};
        PHI_TRY(phi_suboptimality(surrogate, entry + PHI_ENTRY_ITERATE, &trace[i].suboptimality));
    }
    return PHI_OK;
}
