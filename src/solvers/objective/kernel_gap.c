#include "solvers/objective/kernel_gap.h"

#include "core/scalar_dual.h"
#include "solvers/operators/kernel/matrix.h"

/* The intercept may leave the lesser of these shares of the slack and of the objective. Smaller
 * ones cost more probes. */
static const double SLACK_SHARE = 1e-3, OBJECTIVE_SHARE = 1e-8;

phi_status phi_kernel_gap_allocate(phi_training *training, int64_t outputs, phi_kernel_gap *gap)
{
    phi_context *context = training->problem->context;
    const int64_t size = training->size, rows = training->problem->data->rows;
    double *points = NULL, *duals = NULL;
    PHI_TRY(PHI_NEW_HOST(context, (size + 1) * outputs, &points));
    PHI_TRY(PHI_NEW_HOST(context, rows * outputs, &duals));
    *gap = (phi_kernel_gap){.training = training,
                            .points = phi_host_array(points, size + 1, outputs),
                            .duals = phi_host_array(duals, rows, outputs)};
    PHI_TRY(PHI_NEW_HOST(context, outputs, &gap->outputs));
    for (int64_t k = 0; k < outputs; k++)
        gap->outputs[k] =
            (phi_kernel_output){.point = points + k * (size + 1), .duals = duals + k * rows};
    PHI_TRY(phi_support_new(context, size, &training->support));
    PHI_TRY(phi_new_array(context, size, outputs, &gap->coefficients));
    return phi_new_array(context, size, outputs, &gap->scores);
}

void phi_find_kernel_point(phi_kernel_output *output)
{
    const phi_scored_rows *rows = &output->rows;
    const double *duals = rows->duals.values;
    for (int64_t i = 0; i < rows->duals.rows; i++)
        output->point[i] = rows->function.weights[i] * duals[i];
    output->point[rows->duals.rows] = 0;
}

phi_status phi_score_kernel_outputs(phi_kernel_gap *gap, int64_t count)
{
    phi_training *training = gap->training;
    phi_context *context = training->problem->context;
    const double *points[PHI_MOST_KERNEL_OUTPUTS];
    int64_t stale = 0;
    for (phi_kernel_output *output = gap->outputs; output < gap->outputs + count; output++) {
        if (!output->stale) continue;
        phi_find_kernel_point(output);
        points[stale++] = output->point;
    }
    if (stale == 0) return PHI_OK;
    const phi_array scores = phi_column_range(gap->scores, 0, stale);
    phi_subset all = {0};
    PHI_TRY(phi_subset_pick(training, NULL, training->size, &all));
    PHI_RUN(context, fill, scores, 0);
    PHI_TRY(phi_support_product(training, &all, points, gap->coefficients, scores));
    for (int64_t k = 0, column = 0; k < count; k++)
        if (gap->outputs[k].stale)
            PHI_RUN(context, copy, gap->outputs[k].rows.scores, phi_column(scores, column++));
    return PHI_OK;
}

/* Give c' K c / 2, and add the intercept to the scores. */
static double take_penalty(const phi_kernel_output *output, double intercept)
{
    double *scores = output->rows.scores.values;
    long double sum = 0;
    for (int64_t i = 0; i < output->rows.scores.rows; i++) {
        sum += output->point[i] * scores[i];
        scores[i] += intercept;
    }
    return (double)sum / 2;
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
static phi_status count_rounding(const phi_training *training, phi_kernel_output *output,
                                 double penalty)
{
    const double length = phi_length_of_terms(training, output->point);
    if (length == 0) return PHI_OK; /* a constant is exact */
    phi_score_errors(training, output->point, output->rows.spare.values);
    PHI_TRY(phi_count_score_errors(&output->rows, &output->terms));
    long double imbalance = 0;
    for (int64_t i = 0; training->problem->options.intercept && i < training->size; i++)
        imbalance += output->point[i];
    const double error = pow(DBL_EPSILON * length, 2) +
                         pow((double)imbalance, 2) * training->largest + 2 * real_max(-penalty, 0);
    output->terms.hidden += isnan(error) ? INFINITY : error;
    output->terms.noise += isnan(error) ? INFINITY : error;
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

phi_status phi_prove_kernel_gap(const phi_training *training, phi_kernel_output *output, double mu,
                                double *intercept)
{
    const phi_problem *problem = training->problem;
    const phi_scored_rows *rows = &output->rows;
    const double penalty = take_penalty(output, *intercept);
    bool zero_duals;
    output->terms = (phi_gap_terms){.penalty = real_max(penalty, 0)};
    PHI_TRY(find_intercept(rows, &output->terms, problem->options.intercept ? intercept : NULL));
    output->point[training->size] = *intercept;
    PHI_TRY(count_rounding(training, output, penalty));
    output->dual_objective = dual_objective(rows, *intercept, penalty);
    output->bound = phi_bound_of(&output->terms, 1 / (2 * mu), &zero_duals);
    phi_spread_to_rows(training, rows->duals.values, output->duals);
    if (zero_duals) memset(output->duals, 0, (size_t)problem->data->rows * sizeof(double));
    output->stale = false;
    return PHI_OK;
}
