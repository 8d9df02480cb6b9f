/* For feasible duals a, with sum s a = 0 if there is an intercept,
 *
 *     objective - least objective <= sum s (loss - the bound that a proves on it)
 *                                    + |2 lambda w - A' s a|^2 / (4 lambda).
 *
 * No term is negative, so nothing cancels. */
#include "solvers/objective/duality_gap.h"

#include "solvers/objective/line_search.h"

#include <float.h>
#include <math.h>

/* What minimising over the intercept may leave, as a share of the tolerance. */
static const double INTERCEPT_SHARE = 1e-2;
/* The usual error of a long sum of either sign, in roundings of the sum of its sizes. */
static const double SUM_ROUNDING = 0.1;
/* Rounding that cannot hide more than this share of the tolerance is not traced to its rows. */
static const double SLIGHT_SHARE = 1e-3;
/* Objectives that differ by less than this are not told apart. */
static const double OBJECTIVE_NOISE = 16 * DBL_EPSILON;

/* The caller gets the intercept of the raw columns, whose rounding grows with the shifts and the
 * origin. */
static phi_status round_intercept(phi_search *search, double *point, phi_array scores)
{
    if (!search->features->own_columns) return PHI_OK;
    if (!search->problem->host_shift && search->origin == 0) return PHI_OK;
    double *rounded = search->host_sums;
    phi_search_to_raw(search, point, rounded);
    rounded[search->width] -= search->origin;
    phi_problem_from_raw(search->problem, rounded, rounded);
    const double change = rounded[search->width] - point[search->width];
    point[search->width] = rounded[search->width];
    PHI_RUN(search->context, combine, scores, 1, scores, change, phi_no_array());
    return PHI_OK;
}

/* Make search->other_point and other_scores the point to be proved, and give it duals. */
static phi_status prepare(phi_search *search, const phi_evidence *evidence)
{
    const phi_fit_options *options = &search->problem->options;
    const phi_array scores = search->other_scores;
    phi_copy_point(search, search->other_point, search->point);
    if (evidence->fresh_scores)
        PHI_RUN(search->context, copy, scores, search->scores);
    else
        PHI_TRY(phi_search_scores(search, search->point, scores));
    if (options->intercept) {
        const double accuracy = fmax(INTERCEPT_SHARE * search->tolerance, DBL_EPSILON);
        PHI_TRY(phi_minimise_intercept(search, accuracy, search->other_point, scores));
    }
    if (!evidence->duals)
        PHI_RUN(search->context, row_map, &search->function, search->rows, scores.values, NULL,
                search->duals.values, NULL, NULL);
    return round_intercept(search, search->other_point, scores);
}

/* Shrink the duals of the heavier sign until they sum to 0, which keeps them feasible. */
static phi_status balance(phi_search *search, phi_dual_sums *sums)
{
    const double lighter = fmin(sums->positive, sums->negative);
    PHI_RUN(search->context, dual_sums, &search->function, search->rows,
            search->other_scores.values, search->duals.values,
            sums->positive > lighter ? lighter / sums->positive : 1,
            sums->negative > lighter ? lighter / sums->negative : 1, NULL, sums);
    return phi_reduce_host(search->context, &sums->slack, 1, PHI_REDUCE_SUM);
}

static phi_status measure_mismatch(phi_search *search, double *mismatch)
{
    const phi_array duals = search->duals;
    const double *weights = search->function.weights;
    if (weights)
        PHI_RUN(search->context, map, PHI_MAP_PRODUCT, search->factors, duals,
                phi_vector(search->context, weights, search->rows));
    PHI_TRY(phi_search_adjoint(search, weights ? search->factors : duals, search->host_sums));
    phi_add_multiple(search->host_sums, -2 * search->lambda, search->other_point, search->width);
    *mismatch = phi_mismatch(search, search->host_sums);
    return PHI_OK;
}

static double slight_excess(const phi_search *search, double objective)
{
    return SLIGHT_SHARE * search->problem->options.tolerance * phi_search_scale(search, objective);
}

/* *squares = the sum of (s dual cell)^2 over all cells. */
static phi_status sum_squared_terms(phi_search *search, double *squares)
{
    phi_operator *features = search->features;
    const phi_array factors = search->factors;
    int64_t kept;
    PHI_RUN(search->context, copy, factors, search->duals);
    if (search->function.weights)
        PHI_RUN(search->context, map, PHI_MAP_PRODUCT, factors, factors,
                phi_vector(search->context, search->function.weights, search->rows));
    PHI_RUN(search->context, map, PHI_MAP_PRODUCT, factors, factors, factors);
    PHI_TRY(features->ops->weigh(features, factors.values, &kept));
    PHI_TRY(features->ops->diagonal(features, search->coefficients));
    PHI_TRY(phi_download(search->context, search->host_sums, search->coefficients));
    *squares = 0;
    for (int64_t j = 0; j < search->width; j++) *squares += search->host_sums[j];
    return PHI_OK;
}

/* The sums A' s a cancel, and may do so by rounding alone. Each is off by about a unit of each of
 * its terms. CSR rows are shifted only after they are summed, so large means cost digits too. */
static phi_status rounding_of_mismatch(phi_search *search, double objective, double mass,
                                       double mismatch, double *hidden)
{
    const phi_problem *problem = search->problem;
    const double unit = DBL_EPSILON * DBL_EPSILON / (4 * search->lambda);
    double terms = 0, shifts = 0;
    for (int64_t j = 0; search->features->own_columns && j < search->width; j++) {
        const double shift = problem->host_shift ? problem->host_shift[j] : 0;
        const double factor = mass * phi_problem_scale(problem, j);
        const double mean = factor * (problem->moments.means[j] - shift);
        const double deviation = factor * problem->moments.deviations[j];
        terms += mean * mean + deviation * deviation;
        if (problem->data->sparse) shifts += pow(SUM_ROUNDING * factor * shift, 2);
    }
    if (!(unit * terms <= slight_excess(search, objective)))
        PHI_TRY(sum_squared_terms(search, &terms));
    const double error = unit * (terms + shifts);
    *hidden = error + 2 * sqrt(error * mismatch);
    return PHI_OK;
}

/* The most that the losses at a score plus and minus `error` exceed twice that at the score. */
static double sharpest_bend(const phi_loss_shape *loss, double error)
{
    const double smooth = fmax(loss->inverse_width, 1) * error * error;
    const double kinked = (loss->high - loss->low) * error;
    return loss->form == PHI_FORM_KINKED ? kinked : fmin(smooth, kinked);
}

/* The methods fit the rounding of the scores too, so the slack does not show it. A dual's bound is
 * linear in the score, so what hides is the bend of the loss: *hidden. The objective also moves
 * with the loss's slopes, whose sizes sum to `mass`: by *noise in all. So does the slack, where a
 * dual is not the slope, but by no more than its own size. */
static phi_status rounding_of_scores(phi_search *search, const phi_linear_proof *point, double mass,
                                     double slack, double *hidden, double *noise)
{
    const phi_problem *problem = search->problem;
    phi_operator *features = search->features;
    double error;
    PHI_TRY(features->ops->rounding(features, point->point, &error, phi_no_array()));
    *hidden = problem->moments.total_weight * sharpest_bend(&search->function.loss, error);
    *noise = *hidden + error * mass / sqrt((double)problem->moments.weighted_rows);
    if (*hidden <= slight_excess(search, point->objective)) return PHI_OK;

    const phi_line line = {&search->function, search->other_scores, search->factors.values, 0, 0};
    const double reach = phi_rounding_reach(&search->function.loss);
    phi_probe above, below;
    PHI_TRY(features->ops->rounding(features, point->point, &error, search->factors));
    PHI_TRY(phi_line_probe(search->context, &line, reach, &above));
    PHI_TRY(phi_line_probe(search->context, &line, -reach, &below));
    const double bend = (above.value - point->loss) + (below.value - point->loss);
    /* The loss is convex, so a negative bend is rounding of that size. */
    *hidden = isnan(bend) ? INFINITY : fabs(bend) / reach;
    PHI_RUN(search->context, map, PHI_MAP_PRODUCT, search->factors, search->factors, search->duals);
    if (search->function.weights)
        PHI_RUN(search->context, map, PHI_MAP_PRODUCT, search->factors, search->factors,
                phi_vector(search->context, search->function.weights, search->rows));
    double squares;
    PHI_TRY(phi_search_dot(search, search->factors, search->factors, &squares));
    *noise = isnan(squares) ? INFINITY : *hidden + sqrt(squares);
    *hidden += fmin(sqrt(squares), slack);
    return PHI_OK;
}

/* Keep the lower point and the higher dual bound, which may come from different certificates. Such
 * a pair bears the noise of both objectives. A point below the bound shows an error of that size.
 */
static phi_status keep_best(phi_search *search, const phi_linear_proof *found)
{
    phi_linear_proof *proof = &search->proof;
    const double noise = found->noise + proof->noise, rise = found->objective - proof->objective;
    const bool first = isinf(proof->objective), tied = fabs(rise) <= noise;
    const bool better_point = first || (tied ? found->excess < proof->excess : rise < 0);
    const double mixed = fabs(better_point ? proof->excess + rise : found->excess - rise) + noise;
    const bool better_duals = first || tied  ? better_point
                              : better_point ? found->excess <= mixed
                                             : mixed < proof->excess;
    if (better_point != better_duals) proof->excess = mixed;
    if (better_point && better_duals) proof->excess = found->excess;
    if (better_point) {
        phi_copy_point(search, proof->point, found->point);
        proof->loss = found->loss;
        proof->objective = found->objective;
        proof->noise = found->noise;
    }
    if (!better_duals || !proof->duals) return PHI_OK;
    return phi_download(search->context, proof->duals, search->duals);
}

phi_status phi_certify_point(phi_search *search, phi_evidence evidence)
{
    const bool intercept = search->problem->options.intercept;
    phi_dual_sums sums;
    PHI_TRY(prepare(search, &evidence));
    PHI_TRY(phi_search_dual_sums(search, &search->function, search->other_scores, &sums));
    const double loss = sums.loss, objective = loss + phi_penalty(search, search->other_point);
    if (!isfinite(objective))
        return phi_fail(PHI_ERROR_RANGE, "the objective overflows; rescale the data");

    const double mass = sums.positive + sums.negative;
    double mismatch, hidden_mismatch;
    if (intercept) PHI_TRY(balance(search, &sums));
    if (evidence.gradient && !intercept)
        mismatch = phi_mismatch(search, evidence.gradient);
    else
        PHI_TRY(measure_mismatch(search, &mismatch));
    phi_linear_proof found = {.point = search->other_point, .loss = loss, .objective = objective};
    PHI_TRY(rounding_of_scores(search, &found, mass, sums.slack, &search->hidden, &found.noise));
    found.noise += OBJECTIVE_NOISE / 2 * objective;
    PHI_TRY(rounding_of_mismatch(search, objective, mass, mismatch, &hidden_mismatch));
    found.excess = sums.slack + mismatch + hidden_mismatch;
    /* No loss is negative, so duals of 0 prove that the excess is at most the objective. */
    if (!(found.excess < objective)) {
        found.excess = objective;
        PHI_RUN(search->context, fill, search->duals, 0);
    }
    found.excess += search->hidden;
    return keep_best(search, &found);
}

phi_status phi_conclude(phi_search *search)
{
    const phi_linear_proof *proof = &search->proof;
    const bool proved = proof->excess <= phi_search_allowance(search, proof->objective);
    if (!proved && search->lowest_objective < (1 - OBJECTIVE_NOISE) * proof->objective) {
        phi_copy_point(search, search->point, search->lowest_point);
        PHI_TRY(phi_certify_point(search, (phi_evidence){0}));
    }
    /* Where large scores cancel, their running sums may have led far astray. */
    if (!proved && proof->objective + proof->noise > 2 * search->objective_at_zero) {
        memset(search->point, 0, (size_t)(search->width + 1) * sizeof *search->point);
        PHI_RUN(search->context, fill, search->scores, 0);
        PHI_TRY(phi_certify_point(search, (phi_evidence){.fresh_scores = true}));
    }
    const double total_weight = search->problem->moments.total_weight;
    phi_report *report = search->report;
    report->risk = proof->loss / total_weight;
    report->objective = proof->objective / total_weight;
    report->gap = phi_search_gap(search);
    report->passes = search->features->passes - search->passes_before;
    phi_problem_finished(search->problem, report);
    return PHI_OK;
}
