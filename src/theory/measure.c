/* How good the recorded iterates were. All of it happens after the clocks have stopped. */
#include "theory/race.h"

#include "theory/linear_scores.h"

#include <math.h>

phi_status phi_iterate_of(const phi_model *model, int64_t columns, double *iterate)
{
    const phi_buffer slopes = phi_buffer_f64(iterate, 1, columns);
    const phi_buffer intercept = phi_buffer_f64(iterate + columns, 1, 1);
    return phi_model_coefficients(model, &slopes, &intercept);
}

phi_status phi_suboptimality(const phi_entrant *entrant, const double *iterate, double *excess)
{
    phi_data *training = entrant->course->training;
    phi_risk_options options = phi_risk_options_of(entrant);
    options.force_f64 = 1;
    double objective = 0;
    const phi_matrix at = phi_dense_f64(iterate, 1, training->columns + 1);
    const phi_buffer risk = phi_buffer_f64(&objective, 1, 1);
    PHI_TRY(phi_risk(training, &options, &at, &risk, NULL));
    for (int64_t j = 0; j < training->columns; j++)
        objective += entrant->fit.penalty * pow(iterate[j] / entrant->scale[j], 2);
    *excess = objective < entrant->least_objective ? 0 : objective - entrant->least_objective;
    return PHI_OK;
}

static phi_status score_held_out(const phi_entrant *entrant, const double *iterate,
                                 phi_excess *figures)
{
    const phi_course *course = entrant->course;
    const phi_matrix row = phi_dense_f64(iterate, 1, course->training->columns + 1);
    phi_data_options labels = PHI_DATA_OPTIONS_INIT;
    labels.classes = course->held_out_classes;
    labels.class_count = 2;
    phi_model *model = NULL;
    PHI_TRY(phi_model_create_linear(entrant->fit.loss, entrant->fit.loss_parameter, &row, &labels,
                                    &model));
    phi_evaluation evaluation = PHI_EVALUATION_INIT;
    const phi_status status = phi_model_risk(model, course->held_out, NULL, &evaluation);
    phi_model_free(model);
    *figures = (phi_excess){.error = evaluation.error, .risk = evaluation.risk};
    figures->bayes_error = figures->excess_error = figures->excess_surrogate = figures->bound = NAN;
    return status;
}

static phi_status evaluate(const phi_entrant *entrant, const double *iterate, phi_excess *figures)
{
    const phi_course *course = entrant->course;
    if (course->held_out) return score_held_out(entrant, iterate, figures);
    const phi_buffer scores = phi_buffer_f64(course->scores, course->points.rows, 1);
    PHI_TRY(phi_linear_scores(course->context, &course->points, iterate, &scores));
    *figures = PHI_EXCESS_INIT;
    return phi_excess_risks(entrant->calibration, course->scores, course->eta, NULL, scores.rows,
                            figures);
}

static phi_status evaluate_model(const phi_entrant *entrant, const phi_model *model,
                                 phi_excess *figures)
{
    phi_course *course = entrant->course;
    double *iterate = NULL;
    PHI_TRY(PHI_ARENA_NEW(&course->arena, course->training->columns + 1, &iterate));
    PHI_TRY(phi_iterate_of(model, course->training->columns, iterate));
    return evaluate(entrant, iterate, figures);
}

/* The excess of the best linear scores on the evaluation points, by fitting those points. */
static phi_status find_approximation(const phi_entrant *entrant, double *approximation)
{
    const phi_course *course = entrant->course;
    *approximation = course->held_out ? NAN : 0;
    if (!course->population) return PHI_OK;
    phi_fit_options options = entrant->fit;
    options.penalty = 1e-9;
    options.tolerance = 1e-7;
    options.warm_start = entrant->optimum;
    phi_model *model = NULL;
    phi_excess figures = PHI_EXCESS_INIT;
    phi_status status = phi_untimed_fit(entrant, "finding the approximation error",
                                        course->population, options, &model);
    if (status == PHI_OK) status = evaluate_model(entrant, model, &figures);
    phi_model_free(model);
    *approximation = figures.excess_surrogate;
    return status;
}

phi_status phi_measure_optimum(const phi_entrant *entrant, phi_race_run *run, double *bayes_error)
{
    phi_excess optimum;
    PHI_TRY(evaluate_model(entrant, entrant->optimum, &optimum));
    PHI_TRY(find_approximation(entrant, &run->approximation));
    run->approximation = fmin(run->approximation, optimum.excess_surrogate);
    run->estimation = optimum.excess_surrogate - run->approximation;
    run->error_at_optimum = optimum.error;
    run->bound_at_optimum = optimum.bound;
    *bayes_error = optimum.bayes_error;
    return PHI_OK;
}

phi_status phi_measure_trace(const phi_entrant *entrant, const phi_recording *recording,
                             const phi_race_run *run, phi_race_point *trace)
{
    for (int64_t i = 0; i < recording->count; i++) {
        const double *entry = phi_recorded(recording, i);
        phi_excess figures;
        PHI_TRY(phi_race_stage(entrant->course, "measuring", &run->loss));
        PHI_TRY(evaluate(entrant, entry + PHI_ENTRY_ITERATE, &figures));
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
        PHI_TRY(phi_suboptimality(entrant, entry + PHI_ENTRY_ITERATE, &trace[i].suboptimality));
    }
    return PHI_OK;
}
