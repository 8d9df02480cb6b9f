#include "solvers/objective/kernel_gap.h"

#include "core/scalar_dual.h"
#include "solvers/operators/kernel/matrix.h"

/* The intercept may leave the lesser of these shares of the slack and of the objective. Smaller
 * ones cost more probes. */
static const double SLACK_SHARE = 1e-3, OBJECTIVE_SHARE = 1e-8;

phi_status phi_kernel_gap_allocate(phi_operator *features, phi_kernel_gap *gap)
{
    phi_context *context = features->problem->context;
    const int64_t size = features->width;
    *gap = (phi_kernel_gap){.features = features};
    PHI_TRY(phi_new_array(context, size + 1, 1, &gap->coefficients));
    PHI_TRY(phi_new_array(context, size, 1, &gap->scores));
    PHI_TRY(PHI_NEW_HOST(context, size + 1, &gap->point));
    return PHI_NEW_HOST(context, features->problem->data->rows, &gap->duals);
}

/* point = (c, 0), scores = K c + intercept, and *penalty = c' K c / 2. */
static phi_status find_scores(phi_kernel_gap *gap, const phi_scored_rows *rows, double intercept,
                              double *penalty)
{
    phi_operator *features = gap->features;
    phi_context *context = features->problem->context;
    const double *duals = rows->duals.values;
    double *scores = rows->scores.values;
    for (int64_t i = 0; i < features->width; i++)
        gap->point[i] = rows->function.weights[i] * duals[i];
    gap->point[features->width] = 0;
    PHI_TRY(phi_upload(context, gap->coefficients, gap->point));
    PHI_TRY(features->ops->scores(features, gap->coefficients, gap->scores));
    PHI_TRY(phi_download(context, scores, gap->scores));
    long double sum = 0;
    for (int64_t i = 0; i < features->width; i++) {
        sum += gap->point[i] * scores[i];
        scores[i] += intercept;
    }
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

/* Beyond the scores' errors: the coefficients are rounded, and do not quite sum to 0; and a
 * negative penalty is an error of at least its size, in both the objective and the dual's. */
static phi_status count_rounding(phi_kernel_gap *gap, const phi_scored_rows *rows, double penalty)
{
    phi_operator *features = gap->features;
    const phi_training *training = features->state;
    const double length = phi_length_of_terms(training, gap->point);
    if (length == 0) return PHI_OK;
    double usual;
    PHI_TRY(features->ops->rounding(features, gap->point, &usual, rows->spare));
    PHI_TRY(phi_count_score_errors(rows, &gap->terms));
    long double imbalance = 0;
    for (int64_t i = 0; features->problem->options.intercept && i < features->width; i++)
        imbalance += gap->point[i];
    const double error = pow(DBL_EPSILON * length, 2) +
                         pow((double)imbalance, 2) * training->largest + 2 * real_max(-penalty, 0);
    gap->terms.hidden += isnan(error) ? INFINITY : error;
    gap->terms.noise += isnan(error) ? INFINITY : error;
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
    PHI_TRY(find_scores(gap, rows, *intercept, &penalty));
    gap->terms = (phi_gap_terms){.penalty = real_max(penalty, 0)};
    PHI_TRY(
        find_intercept(rows, &gap->terms, features->problem->options.intercept ? intercept : NULL));
    gap->point[features->width] = *intercept;
    PHI_TRY(count_rounding(gap, rows, penalty));
    gap->dual_objective = dual_objective(rows, *intercept, penalty);
    *proof->bounds = phi_bound_of(&gap->terms, 1 / (2 * mu), &zero_duals);
    phi_spread_to_rows(features->state, rows->duals.values, gap->duals);
    if (zero_duals) memset(gap->duals, 0, (size_t)data_rows * sizeof *gap->duals);
    proof->coefficients = phi_host_array(gap->point, features->width + 1, 1);
    proof->duals = phi_host_array(gap->duals, data_rows, 1);
    return PHI_OK;
}
