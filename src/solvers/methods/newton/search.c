#include "solvers/methods/newton/search.h"

#include "solvers/driver/budget.h"
#include "solvers/objective/line_search.h"
#include "solvers/objective/slack.h"

#include <float.h>
#include <math.h>

/* The best constant is only a start, and the floor of the gap's denominator. */
static const double CONSTANT_ACCURACY = 1e-2;
static const double OVERWHELMING_TAU = 0x1p200;

/* A tight tolerance is reached in stages, each proved, so that rounding in a later one can never
 * leave a worse model than an earlier one gave. */
static const double FIRST_STAGE = 1e-6, STAGE_FALL = 1e-4, LAST_STAGE = DBL_EPSILON;

/* Targets whose mean is this many deviations from 0 are centred, so that scores keep their digits.
 */
static const double FAR_TARGETS = 1e3;

static double origin_of(const phi_search *search, int64_t output)
{
    const phi_problem *problem = search->problem;
    if (problem->loss.margin || !problem->options.intercept || !search->features->own_columns)
        return 0;
    const double mean = problem->moments.means[search->width + output];
    return fabs(mean) > FAR_TARGETS * problem->moments.deviations[search->width + output] ? mean
                                                                                          : 0;
}

phi_status phi_search_create(phi_operator *features, phi_search *search)
{
    phi_context *context = features->problem->context;
    const int64_t rows = features->problem->data->rows, width = features->width;
    *search = (phi_search){.context = context,
                           .problem = features->problem,
                           .features = features,
                           .rows = rows,
                           .width = width};
    PHI_TRY(PHI_NEW_HOST(context, width + 1, &search->point));
    PHI_TRY(PHI_NEW_HOST(context, width + 1, &search->lowest_point));
    PHI_TRY(PHI_NEW_HOST(context, width + 1, &search->other_point));
    PHI_TRY(PHI_NEW_HOST(context, width + PHI_EXTRA_SUMS, &search->host_sums));
    PHI_TRY(phi_new_array(context, width + 1, 1, &search->coefficients));
    PHI_TRY(phi_new_array(context, width + PHI_EXTRA_SUMS, 1, &search->sums));
    PHI_TRY(phi_new_array(context, rows, 1, &search->scores));
    PHI_TRY(phi_new_array(context, rows, 1, &search->other_scores));
    PHI_TRY(phi_new_array(context, rows, 1, &search->duals));
    for (int64_t output = 0; output < search->problem->outputs; output++)
        if (origin_of(search, output) != 0 && search->moved_targets.columns == 0)
            PHI_TRY(phi_new_array(context, rows, 1, &search->moved_targets));
    return phi_new_array(context, rows, 1, &search->factors);
}

void phi_search_to_raw(const phi_search *search, const double *point, double *raw)
{
    phi_problem_to_raw(search->problem, point, raw);
    raw[search->width] += search->origin;
}

phi_status phi_search_has_room(const phi_search *search, double bytes, bool *has_room)
{
    phi_context *context = search->context;
    double lacking =
        !(phi_with_scratch(context, bytes) <= (double)phi_memory_left(&context->backend));
    PHI_TRY(phi_reduce_host(context, &lacking, 1, PHI_REDUCE_MAX));
    *has_room = lacking == 0;
    return PHI_OK;
}

phi_status phi_search_scores(phi_search *search, const double *point, phi_array out)
{
    PHI_TRY(phi_upload(search->context, search->coefficients, point));
    return search->features->ops->scores(search->features, search->coefficients, out);
}

phi_status phi_search_adjoint(phi_search *search, phi_array factors, double *out)
{
    PHI_TRY(search->features->ops->adjoint(search->features, factors, search->coefficients));
    return phi_download(search->context, out, search->coefficients);
}

phi_status phi_search_dual_sums(phi_search *search, const phi_row_function *function,
                                phi_array scores, phi_dual_sums *sums)
{
    PHI_RUN(search->context, dual_sums, function, scores.rows, scores.values, search->duals.values,
            1, 1, NULL, sums);
    double totals[] = {sums->loss, sums->slack, sums->positive, sums->negative};
    PHI_TRY(phi_reduce_host(search->context, totals, 4, PHI_REDUCE_SUM));
    *sums = (phi_dual_sums){totals[0], totals[1], totals[2], totals[3]};
    return PHI_OK;
}

phi_status phi_search_dot(phi_search *search, phi_array a, phi_array b, double *dot)
{
    const phi_array result = phi_row_range(search->sums, 0, 1);
    PHI_RUN(search->context, dots, result, a, b);
    PHI_TRY(phi_download(search->context, dot, result));
    return phi_reduce_host(search->context, dot, 1, PHI_REDUCE_SUM);
}

/* Move the intercept and the constant scores to the mean of the targets or labels. The second
 * round removes the first's rounding, so that equal targets are met exactly. */
static phi_status move_to_mean(phi_search *search)
{
    phi_row_function squares = search->function;
    squares.loss =
        phi_loss_shape_of(squares.loss.margin ? PHI_LOSS_SQUARE_MARGIN : PHI_LOSS_SQUARE, 0);
    const phi_line line = {&squares, search->scores, search->factors.values, 0, 0};
    PHI_RUN(search->context, fill, search->factors, 1);
    for (int round = 0; round < 2; round++) {
        phi_probe here;
        PHI_TRY(phi_line_probe(search->context, &line, 0, &here));
        search->point[search->width] -= here.slope / here.curvature;
        PHI_RUN(search->context, fill, search->scores, search->point[search->width]);
    }
    return PHI_OK;
}

static phi_status start_at_constant(phi_search *search)
{
    memset(search->point, 0, (size_t)(search->width + 1) * sizeof *search->point);
    PHI_RUN(search->context, fill, search->scores, 0);
    if (search->problem->options.intercept) {
        PHI_TRY(move_to_mean(search));
        PHI_TRY(phi_minimise_intercept(search, CONSTANT_ACCURACY, search->point, search->scores));
    }
    PHI_TRY(
        phi_summed_loss(search->context, &search->function, search->scores, &search->objective));
    search->objective_at_zero = search->objective;
    const phi_loss_shape *loss = &search->function.loss;
    const double scale = search->objective / search->problem->moments.total_weight / loss->high;
    search->residual_scale = !loss->margin && scale > 0 ? scale : 1;
    if (isfinite(search->objective)) return PHI_OK;
    return phi_fail(PHI_ERROR_RANGE, "the loss of a constant model overflows; rescale the targets "
                                     "or the weights");
}

static phi_status try_warm_start(phi_search *search, const double *iterate)
{
    double *point = search->other_point, loss;
    phi_copy_point(search, point, iterate);
    point[search->width] =
        search->problem->options.intercept ? point[search->width] - search->origin : 0;
    const double penalty = phi_penalty(search, point);
    if (!(penalty > 0 && penalty < search->objective)) return PHI_OK;

    PHI_TRY(phi_search_scores(search, point, search->other_scores));
    PHI_TRY(phi_summed_loss(search->context, &search->function, search->other_scores, &loss));
    search->warm = loss + penalty < search->objective;
    if (!search->warm) return PHI_OK;
    search->objective = loss + penalty;
    phi_copy_point(search, search->point, point);
    PHI_RUN(search->context, copy, search->scores, search->other_scores);
    return PHI_OK;
}

static phi_status move_targets(phi_search *search)
{
    search->origin = origin_of(search, search->output);
    if (search->origin == 0) return PHI_OK;
    PHI_RUN(search->context, combine, search->moved_targets, 1,
            phi_vector(search->context, search->function.targets, search->rows), -search->origin,
            phi_no_array());
    search->function.targets = search->moved_targets.values;
    return PHI_OK;
}

phi_status phi_search_start(phi_search *search, int64_t output, double *iterate, double *duals,
                            phi_report *report)
{
    search->output = output;
    search->report = report;
    search->function = phi_problem_function(search->problem, output);
    search->lambda = search->problem->moments.total_weight * report->mu;
    search->passes_before = search->features->passes;
    search->warm = false;
    search->tolerance = fmax(search->problem->options.tolerance, FIRST_STAGE);
    search->proof = (phi_linear_proof){iterate, NULL, INFINITY, INFINITY, INFINITY, 0};
    search->proof.duals = duals;
    report->iterations = 0;
    if (!isnormal(search->lambda) || !isnormal(4 * search->lambda))
        return phi_fail(PHI_ERROR_RANGE, "mu = %g times the total weight is out of range",
                        report->mu);

    PHI_TRY(move_targets(search));
    PHI_TRY(start_at_constant(search));
    PHI_TRY(try_warm_start(search, iterate));
    search->lowest_objective = search->objective;
    phi_copy_point(search, search->lowest_point, search->point);
    return PHI_OK;
}

static double passes_made(const phi_search *search)
{
    return search->features->passes - search->passes_before;
}

bool phi_search_goes_on(phi_search *search)
{
    const double wanted = fmax(search->problem->options.tolerance, LAST_STAGE);
    while (phi_search_finished(search)) {
        if (phi_search_interrupted(search) || search->tolerance <= wanted) return false;
        search->tolerance = fmax(STAGE_FALL * search->tolerance, wanted);
    }
    return true;
}

phi_status phi_search_resume(phi_search *search)
{
    const phi_linear_proof *proof = &search->proof;
    phi_copy_point(search, search->point, proof->point);
    search->objective = proof->objective;
    search->warm = true;
    return phi_search_scores(search, search->point, search->scores);
}

phi_status phi_search_clip_duals(phi_search *search)
{
    /* Held to its multiplier with overwhelming strength, a dual is that multiplier, clipped. */
    phi_row_function held = search->function;
    held.loss = phi_loss_augmented(held.loss, OVERWHELMING_TAU);
    held.multipliers = search->duals.values;
    PHI_RUN(search->context, row_map, &held, search->rows, search->scores.values, NULL,
            search->duals.values, NULL, NULL);
    return PHI_OK;
}

phi_status phi_search_announce(phi_search *search, double loss, double excess)
{
    const double objective = loss + phi_penalty(search, search->point);
    if (objective < search->lowest_objective) {
        search->lowest_objective = objective;
        phi_copy_point(search, search->lowest_point, search->point);
    }
    return phi_search_estimate(search, loss, excess);
}

phi_status phi_search_estimate(phi_search *search, double loss, double excess)
{
    const double total_weight = search->problem->moments.total_weight;
    search->objective = loss + phi_penalty(search, search->point);
    phi_report *report = search->report;
    report->risk = loss / total_weight;
    report->objective = search->objective / total_weight;
    report->gap = phi_relative_gap(fmin(excess, search->objective), search->objective,
                                   search->objective_at_zero);
    report->passes = passes_made(search);

    const bool has_raw = search->features->own_columns && search->problem->options.progress;
    if (has_raw) phi_search_to_raw(search, search->point, search->other_point);
    return phi_problem_progress(search->problem, search->output, report,
                                has_raw ? search->other_point : NULL);
}

phi_status phi_search_pulse(phi_search *search)
{
    search->report->passes = passes_made(search);
    return phi_problem_progress(search->problem, search->output, search->report, NULL);
}

bool phi_search_interrupted(const phi_search *search)
{
    const int64_t limit = search->problem->options.max_passes;
    return search->problem->watch->cancelled || (limit > 0 && passes_made(search) >= (double)limit);
}

bool phi_search_finished(const phi_search *search)
{
    return phi_search_interrupted(search) || phi_search_gap(search) <= search->tolerance;
}

double phi_search_gap(const phi_search *search)
{
    const phi_linear_proof *proof = &search->proof;
    return phi_rounded_gap(proof->excess, proof->noise, proof->objective,
                           search->objective_at_zero);
}

double phi_search_scale(const phi_search *search, double objective)
{
    return fmax(objective, DBL_EPSILON * search->objective_at_zero);
}

double phi_search_allowance(const phi_search *search, double objective)
{
    return search->tolerance * phi_search_scale(search, objective);
}

phi_status phi_minimise_intercept(phi_search *search, double accuracy, double *point,
                                  phi_array scores)
{
    const phi_scored_rows rows = {search->context, search->function, scores, search->duals,
                                  search->factors};
    return phi_best_intercept(&rows, phi_penalty(search, point), accuracy, &point[search->width]);
}
