#include "solvers/objective/duality_gap.h"

#include <float.h>
#include <math.h>

/* What minimising over the intercept may leave, as a share of the tolerance. Less costs probes. */
static const double INTERCEPT_SHARE = 1e-2;
/* The usual error of a long sum of either sign, in roundings of the sum of its sizes. */
static const double SUM_ROUNDING = 0.1;
/* Rounding that cannot hide more than this share of the tolerance is bounded without a pass. */
static const double SLIGHT_SHARE = 1e-3;
/* With l1 the worst of the sums sets the gap, in the first order, so it gets so many usual errors.
 */
static const double RARE_ERROR = 3;

/* The caller gets the intercept of the raw columns, whose rounding grows with the shifts and the
 * origin. */
static phi_status round_intercept(phi_primal *primal)
{
    const int64_t last = primal->width;
    const phi_array scores = primal->rows.scores;
    double *point = primal->host_point, *rounded = primal->host_sums;
    if (!primal->features->own_columns) return PHI_OK;
    if (!primal->problem.host_shift && primal->origin == 0) return PHI_OK;
    PHI_TRY(phi_primal_to_model(primal, point, rounded));
    rounded[last] -= primal->origin;
    phi_problem_from_raw(&primal->problem, rounded, rounded);
    PHI_RUN(primal->context, combine, scores, 1, scores, rounded[last] - point[last],
            phi_no_array());
    point[last] = rounded[last];
    return PHI_OK;
}

/* Put the point to be proved in primal->host_point, and its scores and duals in primal->rows. */
static phi_status prepare(phi_primal *primal, const phi_evidence *evidence, double penalty)
{
    const phi_scored_rows *rows = &primal->rows;
    phi_copy_vector(primal->host_point, evidence->point, primal->width + 1);
    if (evidence->scores.columns > 0)
        PHI_RUN(primal->context, copy, rows->scores, evidence->scores);
    else
        PHI_TRY(phi_primal_scores(primal, evidence->point, rows->scores));
    if (primal->problem.options.intercept) {
        const double accuracy = fmax(INTERCEPT_SHARE * evidence->tolerance, DBL_EPSILON);
        PHI_TRY(phi_best_intercept(rows, penalty, accuracy, &primal->host_point[primal->width]));
    }
    if (evidence->duals.columns > 0)
        PHI_RUN(primal->context, copy, rows->duals, evidence->duals);
    else
        PHI_RUN(primal->context, row_map, &rows->function, rows->scores.rows, rows->scores.values,
                NULL, rows->duals.values, NULL, NULL);
    return round_intercept(primal);
}

static phi_status measure_mismatch(phi_primal *primal, double *mismatch)
{
    phi_array factors;
    PHI_TRY(phi_primal_weigh_duals(primal, &factors));
    PHI_TRY(phi_primal_adjoint(primal, factors, primal->host_sums));
    phi_penalty_add_gradient(&primal->penalty, -1, primal->host_point, primal->host_sums);
    *mismatch = phi_penalty_mismatch(&primal->penalty, primal->host_sums);
    return PHI_OK;
}

static bool is_slight(const phi_primal *primal, const phi_gap_terms *terms, double excess)
{
    const double scale = phi_primal_scale(primal, terms->loss + terms->penalty);
    return excess <= SLIGHT_SHARE * primal->problem.options.tolerance * scale;
}

/* primal->host_sums = for each column, the sum of (s dual cell)^2 over its cells. */
static phi_status sum_squared_terms(phi_primal *primal)
{
    phi_operator *features = primal->features;
    phi_array factors;
    int64_t kept;
    PHI_TRY(phi_primal_weigh_duals(primal, &factors));
    PHI_RUN(primal->context, map, PHI_MAP_PRODUCT, primal->rows.spare, factors, factors);
    PHI_TRY(features->ops->weigh(features, primal->rows.spare.values, &kept));
    PHI_TRY(features->ops->diagonal(features, primal->coefficients));
    return phi_download(primal->context, primal->host_sums, primal->coefficients);
}

/* The sums A' s a cancel, and may do so by rounding alone. Each is off by about a unit of each of
 * its terms. CSR rows are shifted only after they are summed, so large means cost digits too.
 * `mass` is sum s |a|. */
static phi_status count_mismatch_errors(phi_primal *primal, double mass, phi_gap_terms *terms)
{
    const phi_problem *problem = &primal->problem;
    const double unit = DBL_EPSILON * DBL_EPSILON / (2 * phi_penalty_curvature(&primal->penalty));
    double squares = 0, shifts = 0;
    for (int64_t j = 0; primal->features->own_columns && j < primal->width; j++) {
        const double shift = problem->host_shift ? problem->host_shift[j] : 0;
        const double factor = mass * phi_problem_scale(problem, j);
        const double mean = factor * (problem->moments.means[j] - shift);
        const double deviation = factor * problem->moments.deviations[j];
        squares += mean * mean + deviation * deviation;
        if (problem->data->sparse) shifts += pow(SUM_ROUNDING * factor * shift, 2);
    }
    if (!is_slight(primal, terms, unit * squares)) {
        PHI_TRY(sum_squared_terms(primal));
        squares = 0;
        for (int64_t j = 0; j < primal->width; j++) squares += primal->host_sums[j];
    }
    const double error = unit * (squares + shifts);
    terms->mismatch += error + 2 * sqrt(error * terms->mismatch);
    return PHI_OK;
}

/* primal->host_sums = the correlations, each moved away from 0 by its error. The errors are those
 * of count_mismatch_errors: from the sums of squares in host_sums if `measured`, and else bounded.
 * Returns what they may hide of the mismatch, through v.w. */
static double widen_correlations(phi_primal *primal, double mass, bool measured)
{
    const phi_problem *problem = &primal->problem;
    const double *shift = problem->data->sparse ? problem->host_shift : NULL;
    const double *v = primal->correlations, *w = primal->host_point;
    double *widened = primal->host_sums, hidden = 0;
    for (int64_t j = 0; j < primal->width; j++) {
        double size = measured ? RARE_ERROR * sqrt(widened[j]) : mass * phi_column_size(problem, j);
        if (shift)
            size +=
                RARE_ERROR * SUM_ROUNDING * mass * phi_problem_scale(problem, j) * fabs(shift[j]);
        widened[j] = v[j] + copysign(DBL_EPSILON * size, v[j]);
        hidden += 2 * DBL_EPSILON * size * fabs(w[j]);
    }
    return hidden;
}

/* Scale the duals until the conjugate of the penalty is 0, if that proves more. */
static phi_status scale_duals(phi_primal *primal, double share, phi_gap_terms *terms)
{
    const double mismatch =
        phi_penalty_mismatch_at(&primal->penalty, primal->host_point, primal->host_sums, share);
    phi_scored_rows scaled = primal->rows;
    phi_dual_sums sums;
    scaled.duals = scaled.spare;
    PHI_RUN(primal->context, combine, scaled.duals, share, primal->rows.duals, 0, phi_no_array());
    PHI_TRY(phi_sum_slack(&scaled, &sums));
    if (terms->slack + terms->mismatch <= sums.slack + mismatch) return PHI_OK;
    terms->slack = sums.slack;
    terms->mismatch = mismatch;
    PHI_RUN(primal->context, copy, primal->rows.duals, scaled.duals);
    return PHI_OK;
}

static phi_status measure_l1_mismatch(phi_primal *primal, double mass, phi_gap_terms *terms)
{
    const phi_penalty *penalty = &primal->penalty;
    const double objective = terms->loss + terms->penalty;
    phi_array factors;
    PHI_TRY(phi_primal_weigh_duals(primal, &factors));
    PHI_TRY(phi_primal_adjoint(primal, factors, primal->correlations));
    const double exact_share = phi_penalty_feasible_share(penalty, primal->correlations);
    double hidden = widen_correlations(primal, mass, false);
    double share = phi_penalty_feasible_share(penalty, primal->host_sums);
    const double cost = hidden + (exact_share - share) * objective;
    if (!is_slight(primal, terms, cost) && cost > SLIGHT_SHARE * (1 - exact_share) * objective) {
        PHI_TRY(sum_squared_terms(primal));
        hidden = widen_correlations(primal, mass, true);
        share = phi_penalty_feasible_share(penalty, primal->host_sums);
    }
    terms->mismatch =
        penalty->l2 > 0 || share == 1
            ? phi_penalty_mismatch_at(penalty, primal->host_point, primal->host_sums, 1)
            : INFINITY;
    if (share < 1) PHI_TRY(scale_duals(primal, share, terms));
    terms->mismatch += hidden;
    return PHI_OK;
}

/* The most that the losses at a score plus and minus `error` exceed twice that at the score. */
static double sharpest_bend(const phi_loss_shape *loss, double error)
{
    const double smooth = fmax(loss->inverse_width, 1) * error * error;
    const double kinked = (loss->high - loss->low) * error;
    return loss->form == PHI_FORM_KINKED ? kinked : fmin(smooth, kinked);
}

/* As if every row were at the loss's sharpest bend; or, if that matters, row by row. */
static phi_status count_score_errors(phi_primal *primal, double mass, phi_gap_terms *terms)
{
    const phi_moments *moments = &primal->problem.moments;
    phi_operator *features = primal->features;
    double error;
    PHI_TRY(features->ops->rounding(features, primal->host_point, &error, phi_no_array()));
    terms->hidden = moments->total_weight * sharpest_bend(&primal->rows.function.loss, error);
    terms->noise = terms->hidden + error * mass / sqrt((double)moments->weighted_rows);
    if (is_slight(primal, terms, terms->hidden)) return PHI_OK;
    PHI_TRY(features->ops->rounding(features, primal->host_point, &error, primal->rows.spare));
    return phi_count_score_errors(&primal->rows, terms);
}

static phi_status find_terms(phi_primal *primal, const phi_evidence *evidence, phi_gap_terms *terms)
{
    const bool intercept = primal->problem.options.intercept;
    phi_dual_sums sums;
    terms->penalty = phi_penalty_value(&primal->penalty, evidence->point);
    PHI_TRY(prepare(primal, evidence, terms->penalty));
    PHI_TRY(phi_sum_slack(&primal->rows, &sums));
    if (!isfinite(sums.loss + terms->penalty))
        return phi_fail(PHI_ERROR_RANGE, "the objective overflows; rescale the data");
    if (intercept) PHI_TRY(phi_balance_duals(&primal->rows, &sums));
    terms->loss = sums.loss;
    terms->slack = sums.slack;
    const double mass = sums.positive + sums.negative;
    if (primal->penalty.l1 > 0) {
        PHI_TRY(measure_l1_mismatch(primal, mass, terms));
        return count_score_errors(primal, mass, terms);
    }
    if (evidence->gradient && !intercept)
        terms->mismatch = phi_penalty_mismatch(&primal->penalty, evidence->gradient);
    else
        PHI_TRY(measure_mismatch(primal, &terms->mismatch));
    PHI_TRY(count_score_errors(primal, mass, terms));
    return count_mismatch_errors(primal, mass, terms);
}

phi_status phi_duality_gap(phi_primal *primal, const phi_evidence *evidence, phi_proof *proof)
{
    phi_gap_terms terms;
    bool zero_duals;
    PHI_TRY(find_terms(primal, evidence, &terms));
    proof->bounds[0] = phi_bound_of(&terms, primal->problem.moments.total_weight, &zero_duals);
    if (zero_duals) PHI_RUN(primal->context, fill, primal->rows.duals, 0);
    proof->duals = primal->rows.duals;
    proof->coefficients = phi_host_array(primal->host_sums, primal->width + 1, 1);
    return phi_primal_to_model(primal, primal->host_point, primal->host_sums);
}
