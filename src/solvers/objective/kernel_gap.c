#include "solvers/objective/kernel_gap.h"

#include "core/scalar_dual.h"
#include "solvers/operators/kernel/matrix.h"

/* The intercept may leave the lesser of these shares of the slack and of the objective. Smaller
 * ones cost more probes. */
static const double SLACK_SHARE = 1e-3, OBJECTIVE_SHARE = 1e-8;
/* A point whose gap is above this is tried at half its size. Each try costs an intercept. */
static const double FAR_GAP = 0.1, SMALLEST_SCALE = 0x1p-64;

phi_status phi_kernel_gap_allocate(phi_operator *features, phi_kernel_gap *gap)
{
    phi_context *context = features->problem->context;
    const int64_t size = features->width;
    *gap = (phi_kernel_gap){.features = features};
    PHI_TRY(phi_new_array(context, size + 1, 1, &gap->coefficients));
    PHI_TRY(phi_new_array(context, size, 1, &gap->scores));
    PHI_TRY(PHI_NEW_HOST(context, size + 1, &gap->point));
    PHI_TRY(PHI_NEW_HOST(context, size, &gap->products));
    PHI_TRY(PHI_NEW_HOST(context, features->problem->data->rows, &gap->duals));
    gap->scaled_scores = gap->duals; /* the duals are written last */
    return PHI_OK;
}

/* point = (scale c, intercept). */
static void set_point(phi_kernel_gap *gap, const phi_scored_rows *rows, double scale,
                      double intercept)
{
    const double *duals = rows->duals.values, *costs = rows->function.weights;
    for (int64_t i = 0; i < rows->duals.rows; i++) gap->point[i] = scale * (costs[i] * duals[i]);
    gap->point[rows->duals.rows] = intercept;
}

/* products = K c, and *penalty = c' K c / 2. */
static phi_status multiply(phi_kernel_gap *gap, const phi_scored_rows *rows, double *penalty)
{
    phi_operator *features = gap->features;
    phi_context *context = features->problem->context;
    set_point(gap, rows, 1, 0);
    PHI_TRY(phi_upload(context, gap->coefficients, gap->point));
    PHI_TRY(features->ops->scores(features, gap->coefficients, gap->scores));
    PHI_TRY(phi_download(context, gap->products, gap->scores));
    long double sum = 0;
    for (int64_t i = 0; i < features->width; i++) sum += gap->point[i] * gap->products[i];
    *penalty = (double)sum / 2;
    return PHI_OK;
}

/* Search again for as long as a search gains much more than it may leave. */
static phi_status find_intercept(const phi_scored_rows *rows, phi_gap_terms *terms,
                                 double *intercept)
{
    phi_dual_sums sums;
    PHI_TRY(phi_sum_slack(rows, &sums));
    for (double before = INFINITY; intercept;) {
        const double objective = sums.loss + terms->penalty;
        const double accuracy =
            fmax(fmin(SLACK_SHARE * sums.slack / objective, OBJECTIVE_SHARE), DBL_EPSILON);
        if (!(SLACK_SHARE * (before - sums.loss) > accuracy * objective)) break;
        before = sums.loss;
        PHI_TRY(phi_best_intercept(rows, terms->penalty, accuracy, intercept));
        PHI_TRY(phi_sum_slack(rows, &sums));
    }
    terms->loss = sums.loss;
    terms->slack = sums.slack;
    return PHI_OK;
}

/* Beyond the scores' errors: the coefficients are rounded, and do not quite sum to 0; the mismatch
 * holds a share of the penalty's error; and a negative penalty is an error of at least its size, in
 * both the objective and the dual's. */
static phi_status count_rounding(phi_kernel_gap *gap, const phi_scored_rows *rows, double scale,
                                 double penalty, phi_gap_terms *terms)
{
    phi_operator *features = gap->features;
    const phi_training *training = features->state;
    const double length = phi_length_of_terms(training, gap->point) / scale;
    if (length == 0) return PHI_OK;
    double usual;
    PHI_TRY(features->ops->rounding(features, gap->point, &usual, rows->spare));
    PHI_TRY(phi_count_score_errors(rows, terms));
    long double imbalance = 0;
    for (int64_t i = 0; features->problem->options.intercept && i < features->width; i++)
        imbalance += gap->point[i] / scale;
    const double error = pow(DBL_EPSILON * length, 2) +
                         pow((double)imbalance, 2) * training->largest +
                         pow((1 - scale) * length, 2) * phi_kernel_rounding(features->problem) +
                         2 * real_max(-penalty, 0);
    terms->hidden += isnan(error) ? INFINITY : error;
    terms->noise += isnan(error) ? INFINITY : error;
    return PHI_OK;
}

/* The terms of `scale` times the coefficients, at their best intercept. It sets the rows' scores.
 */
static phi_status evaluate(phi_kernel_gap *gap, const phi_scored_rows *rows, double scale,
                           double penalty, double *intercept, phi_gap_terms *terms)
{
    double *scores = rows->scores.values;
    for (int64_t i = 0; i < rows->scores.rows; i++)
        scores[i] = scale * gap->products[i] + *intercept;
    *terms = (phi_gap_terms){.penalty = scale * scale * real_max(penalty, 0),
                             .mismatch = pow(1 - scale, 2) * penalty};
    PHI_TRY(
        find_intercept(rows, terms, gap->features->problem->options.intercept ? intercept : NULL));
    set_point(gap, rows, scale, *intercept);
    return count_rounding(gap, rows, scale, penalty, terms);
}

/* Early duals make a model that may be far worse than a constant. Halving it is exact, and the same
 * duals bound the halved one. This leaves the best of them in gap->point. */
static phi_status scale_down(phi_kernel_gap *gap, phi_scored_rows rows, double penalty,
                             double intercept, phi_gap_terms *best)
{
    double scale = 1;
    rows.scores.values = gap->scaled_scores;
    while (penalty > 0 && scale > SMALLEST_SCALE &&
           best->slack + best->mismatch > FAR_GAP * (best->loss + best->penalty)) {
        phi_gap_terms half;
        double moved = intercept;
        PHI_TRY(evaluate(gap, &rows, scale / 2, penalty, &moved, &half));
        if (!(half.loss + half.penalty < best->loss + best->penalty)) break;
        *best = half;
        intercept = moved;
        scale /= 2;
    }
    set_point(gap, &rows, scale, intercept);
    return PHI_OK;
}

/* As the objective less the slack, it would lose its digits to a point whose loss is far greater.
 */
static double dual_objective(const phi_scored_rows *rows, double intercept, double penalty)
{
    const phi_row_function *function = &rows->function;
    const double *duals = rows->duals.values;
    long double sum = 0;
    for (int64_t i = 0; i < rows->duals.rows; i++)
        if (duals[i] != 0)
            sum += function->weights[i] *
                   dual_bound(&function->loss, function->targets[i], intercept, duals[i]);
    return (double)sum - fabs(penalty);
}

phi_status phi_prove_kernel_gap(phi_kernel_gap *gap, const phi_scored_rows *rows, double mu,
                                double *intercept, phi_proof *proof)
{
    const phi_operator *features = gap->features;
    const int64_t data_rows = features->problem->data->rows;
    double penalty;
    bool zero_duals;
    PHI_TRY(multiply(gap, rows, &penalty));
    PHI_TRY(evaluate(gap, rows, 1, penalty, intercept, &gap->terms));
    gap->dual_objective = dual_objective(rows, *intercept, penalty);
    phi_gap_terms best = gap->terms;
    PHI_TRY(scale_down(gap, *rows, penalty, *intercept, &best));
    *proof->bounds = phi_bound_of(&best, 1 / (2 * mu), &zero_duals);
    phi_spread_to_rows(features->state, rows->duals.values, gap->duals);
    if (zero_duals) memset(gap->duals, 0, (size_t)data_rows * sizeof *gap->duals);
    proof->coefficients = phi_host_array(gap->point, features->width + 1, 1);
    proof->duals = phi_host_array(gap->duals, data_rows, 1);
    return PHI_OK;
}
