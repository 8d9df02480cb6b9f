/* Ridge from an accumulator's moments, with no rows to go back to. */
#include "solvers/methods/ridge/accumulator.h"
#include "solvers/methods/ridge/ridge.h"

#include <float.h>
#include <math.h>

/* In the problem's coordinates. */
typedef struct second_moments {
    phi_array covariance; /* d x d, both triangles */
    phi_array cross;      /* d x k */
    phi_array squares;    /* 1 x k: the targets' */
} second_moments;

static phi_status covariance(phi_ridge *ridge, phi_array covariance, phi_array cross)
{
    const second_moments *moments = ridge->source_state;
    PHI_RUN(ridge->context, copy, covariance, moments->covariance);
    PHI_RUN(ridge->context, copy, cross, moments->cross);
    return PHI_OK;
}

/* With N the column norms and C = N V diag(values) V' N, the root is N V diag(sqrt(values)). */
static phi_status root(phi_ridge *ridge, phi_ridge_root *root)
{
    phi_context *context = ridge->context;
    const int64_t d = ridge->columns;
    phi_array norms, values;
    *root = (phi_ridge_root){.noise = sqrt(16 * DBL_EPSILON * (double)d)};
    PHI_TRY(phi_ridge_column_norms(ridge, &norms));
    PHI_TRY(phi_new_array(context, d, 1, &values));
    PHI_TRY(phi_new_array(context, d, d, &root->factor));
    PHI_TRY(phi_new_array(context, d, ridge->targets, &root->targets));
    const phi_array factor = root->factor, cross = ridge->gradient;
    PHI_TRY(covariance(ridge, factor, cross));
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, factor, factor, phi_repeated(norms, factor));
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, factor, factor,
            phi_repeated(phi_transposed(norms), factor));
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, cross, cross, phi_repeated(norms, cross));
    PHI_RUN(context, eigen, factor, values);

    double *roots = NULL;
    PHI_TRY(PHI_NEW_HOST(context, d, &roots));
    PHI_TRY(phi_download(context, roots, values));
    const double noise = root->noise * root->noise * fmax(roots[d - 1], 1);
    for (int64_t j = 0; j < d; j++) roots[j] = roots[j] > noise ? sqrt(roots[j]) : 0;
    PHI_TRY(phi_upload(context, values, roots));
    PHI_RUN(context, gemm, root->targets, 1, phi_transposed(factor), cross, 0);
    PHI_RUN(context, map, PHI_MAP_QUOTIENT, root->targets, root->targets,
            phi_repeated(values, cross));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, factor, factor,
            phi_repeated(phi_transposed(values), factor));
    PHI_RUN(context, map, PHI_MAP_PRODUCT, factor, factor, phi_repeated(norms, factor));
    return PHI_OK;
}

/* The intercepts always suit the slopes here, so the mean residual is 0. */
static phi_status residuals(phi_ridge *ridge, phi_array iterate)
{
    phi_context *context = ridge->context;
    const second_moments *moments = ridge->source_state;
    const phi_array slopes = phi_row_range(iterate, 0, ridge->columns);
    const phi_array products = phi_row_range(ridge->sums, 0, ridge->columns);
    const phi_array risks = phi_row_range(ridge->sums, ridge->columns + PHI_SUM_LOSS, 1);
    PHI_RUN(context, fill, ridge->sums, 0);
    PHI_RUN(context, copy, products, moments->cross);
    PHI_RUN(context, gemm, products, -1, moments->covariance, slopes, 1);
    PHI_RUN(context, combine, ridge->step, 1, products, 1, moments->cross);
    PHI_RUN(context, dots, risks, ridge->step, slopes);
    PHI_RUN(context, combine, risks, 1, moments->squares, -1, risks);
    return PHI_OK;
}

static phi_status load_moments(const phi_accumulator *accumulator, const phi_problem *problem,
                               second_moments *moments)
{
    phi_context *context = problem->context;
    const int64_t d = accumulator->columns, k = accumulator->targets, width = d + k;
    const double *means = accumulator->moments.means,
                 uncentred = problem->options.intercept ? 0 : 1;
    double *scaled = NULL, *squares = NULL;
    PHI_TRY(PHI_NEW_HOST(context, width * d, &scaled));
    PHI_TRY(PHI_NEW_HOST(context, k, &squares));
    for (int64_t j = 0; j < d; j++)
        for (int64_t i = j; i < width; i++)
            scaled[j * width + i] =
                (accumulator->covariance[j * width + i] + uncentred * means[i] * means[j]) *
                phi_problem_scale(problem, j) * (i < d ? phi_problem_scale(problem, i) : 1);
    for (int64_t i = d; i < width; i++)
        squares[i - d] =
            pow(accumulator->moments.deviations[i], 2) + uncentred * means[i] * means[i];
    const phi_array all = phi_host_array(scaled, width, d);
    PHI_TRY(phi_new_copy(context, phi_row_range(all, 0, d), &moments->covariance));
    PHI_RUN(context, fill_upper, moments->covariance, true);
    PHI_TRY(phi_new_copy(context, phi_transposed(phi_row_range(all, d, k)), &moments->cross));
    return phi_new_copy(context, phi_host_array(squares, 1, k), &moments->squares);
}

static phi_status check_options(const phi_fit_options *given)
{
    phi_fit_options options;
    PHI_TRY(phi_read_fit_options(given, &options));
    if (options.loss != PHI_LOSS_SQUARE || options.kernel != PHI_KERNEL_NONE)
        return phi_fail(PHI_ERROR_UNSUPPORTED,
                        "an accumulator fits only the square loss, with no kernel");
    if (options.penalty_kind == PHI_PENALTY_AUTO || options.folds > 0 || options.fold_of_row ||
        options.criterion != PHI_CRITERION_AUTO || options.keep_duals)
        return phi_fail(PHI_ERROR_UNSUPPORTED, "an accumulator keeps no rows, so it can neither "
                                               "score a penalty nor give dual variables");
    if (options.solver > PHI_SOLVER_QR && options.solver != PHI_SOLVER_EIGEN)
        return phi_fail(PHI_ERROR_UNSUPPORTED, "the solver %s needs the rows",
                        phi_solver_name(options.solver));
    return PHI_OK;
}

static phi_status solve(const phi_accumulator *accumulator, const phi_fit_options *options,
                        phi_model **model)
{
    static const phi_ridge_source source = {covariance, root, residuals};
    PHI_TRY(check_options(options));
    if (accumulator->moments.total_weight == 0)
        return phi_fail(PHI_ERROR_DATA, "the accumulator holds no rows with weight");
    phi_data summary = {.context = accumulator->context,
                        .columns = accumulator->columns,
                        .target_count = accumulator->targets,
                        .total_rows = accumulator->rows,
                        .type = accumulator->type,
                        .moments = accumulator->moments,
                        .labels.index_base = 1};
    phi_watch watch = phi_watch_of(accumulator->context);
    phi_problem problem;
    second_moments moments;
    phi_ridge ridge;
    PHI_TRY(phi_problem_prepare(&summary, options, &watch, &problem));
    PHI_TRY(load_moments(accumulator, &problem, &moments));
    PHI_TRY(phi_problem_new_model(&problem, model));
    (*model)->gap_of = PHI_GAP_OF_MOMENTS;
    PHI_TRY(phi_ridge_begin(&problem, *model, &source, &moments, &ridge));
    PHI_TRY(phi_ridge_by_factorising(&ridge));
    return phi_fit_outcome(&problem, *model);
}

phi_status phi_accumulator_solve(phi_accumulator *accumulator, const phi_fit_options *options,
                                 phi_model **model)
{
    if (model) *model = NULL;
    PHI_REQUIRE(accumulator);
    PHI_REQUIRE_TOGETHER(accumulator->context, model);
    PHI_TRY(phi_enter_together(accumulator->context));
    const phi_status status = solve(accumulator, options, model);
    phi_model_detach(*model);
    return phi_model_keep_if(phi_leave_together(accumulator->context, status), model);
}
