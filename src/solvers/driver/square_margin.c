/* For y = +1 or -1, (1 - y f)^2 = (y - f)^2. So the loss square-margin is ridge on a column of
 * signs for each output, with the same objective. */
#include "solvers/driver/driver.h"

#include <math.h>

/* The signs may take this share of the memory limit. Past it, outputs are fitted one by one. */
static const double MOST_MEMORY = 0.25;

static phi_status applies(const phi_problem *problem, bool *applied)
{
    const phi_solver solver = problem->options.solver;
    /* Ridge proves its gap by another bound, which kept dual variables would not show. */
    *applied = !problem->options.keep_duals && problem->options.loss == PHI_LOSS_SQUARE_MARGIN &&
               problem->l1 == 0 && !phi_fits_any_loss(solver) && solver != PHI_SOLVER_DECOMPOSITION;
    if (!*applied) return PHI_OK;
    double share = sizeof(double) * (double)problem->data->rows * (double)problem->outputs /
                   (double)problem->context->backend.memory_limit;
    PHI_TRY(phi_reduce_host(problem->context, &share, 1, PHI_REDUCE_MAX));
    *applied = share <= MOST_MEMORY;
    return PHI_OK;
}

/* From each output's column of 0 and 1, the moments that its signs have. */
static phi_status find_moments(phi_problem *problem, phi_array indicators)
{
    phi_context *context = problem->context;
    const int64_t d = problem->data->columns, k = problem->outputs;
    const phi_moments given = problem->moments;
    phi_moments *moments = &problem->moments;
    phi_array totals;
    PHI_TRY(phi_new_array(context, 1, k, &totals));
    PHI_TRY(PHI_NEW_HOST(context, d + k, &moments->means));
    PHI_TRY(PHI_NEW_HOST(context, d + k, &moments->deviations));
    memcpy(moments->means, given.means, (size_t)d * sizeof(double));
    memcpy(moments->deviations, given.deviations, (size_t)d * sizeof(double));
    const phi_array weights = phi_vector(context, problem->weights, indicators.rows);
    PHI_RUN(context, dots, totals, indicators,
            problem->weights ? phi_repeated(weights, indicators) : phi_no_array());
    PHI_TRY(phi_sum_ranks(context, totals));
    PHI_TRY(phi_download(context, moments->means + d, totals));
    for (int64_t j = d; j < d + k; j++) {
        const double positive = fmin(moments->means[j] / given.total_weight, 1);
        moments->means[j] = 2 * positive - 1;
        moments->deviations[j] = 2 * sqrt(positive * (1 - positive));
    }
    return PHI_OK;
}

phi_status phi_square_margin_as_ridge(phi_problem *problem)
{
    phi_context *context = problem->context;
    bool applied;
    PHI_TRY(applies(problem, &applied));
    if (!applied) return PHI_OK;
    const double *classes = problem->data->backend_classes.block;
    const phi_array positives =
        phi_transposed(phi_vector(context, classes + (problem->outputs == 1), problem->outputs));
    phi_array signs;
    PHI_TRY(phi_problem_hold_rows(problem));
    PHI_TRY(phi_new_array(context, problem->data->rows, problem->outputs, &signs));
    PHI_RUN(context, map, PHI_MAP_EQUAL, signs, phi_repeated(problem->targets, signs),
            phi_repeated(positives, signs));
    PHI_TRY(find_moments(problem, signs));
    PHI_RUN(context, combine, signs, 2, signs, -1, phi_no_array());
    problem->targets = signs;
    problem->options.loss = PHI_LOSS_SQUARE;
    problem->loss = phi_loss_shape_of(PHI_LOSS_SQUARE, 0);
    return PHI_OK;
}
