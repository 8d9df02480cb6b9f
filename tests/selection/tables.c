#include "tables.h"

#include <math.h>

table normal_table(int64_t rows, int64_t columns, uint64_t seed)
{
    const table data = {.rows = rows,
                        .columns = columns,
                        .x = test_normals(rows * columns, seed),
                        .y = test_normals(rows, seed + 1000)};
    for (int64_t i = 0; i < rows; i++) data.y[i] = 2 * data.x[i * columns] + 0.2 * data.y[i];
    return data;
}

void scale_column(const table *data, int64_t column, double scale, double offset)
{
    for (int64_t i = 0; i < data->rows; i++) {
        double *cell = &data->x[i * data->columns + column];
        *cell = *cell * scale + offset;
    }
}

table for_loss(table data, phi_loss loss)
{
    if (!(phi_loss_properties(loss) & PHI_LOSS_IS_MARGIN)) return data;
    double *labels = test_allocate(data.rows, sizeof *labels);
    for (int64_t i = 0; i < data.rows; i++) labels[i] = data.y[i] > 0;
    data.y = labels;
    return data;
}

phi_fit_options choosing(phi_loss loss, phi_kernel kernel)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = loss;
    options.kernel = kernel;
    options.penalty_kind = PHI_PENALTY_AUTO;
    return options;
}

phi_fit_options among_powers(phi_fit_options options, int low, int high, int step)
{
    options.grid_count = (high - low) / step + 1;
    double *grid = test_allocate(options.grid_count, sizeof *grid);
    for (int i = 0; i < options.grid_count; i++) grid[i] = pow(10, low + i * step);
    options.grid = grid;
    return options;
}

phi_model *fit_table(phi_context *context, const table *data, const phi_fit_options *options,
                     phi_status *status)
{
    test_stream stream = {data->x, data->y, data->weights, data->rows, data->columns, 1, 37, 0};
    phi_matrix x = phi_dense_f64(data->x, data->rows, data->columns);
    if (data->sparse) x = test_convert(&x, PHI_CSR, PHI_F64);
    phi_data *handle = NULL;
    if (data->streamed)
        ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &stream, NULL, &handle));
    else
        handle = test_data(context, &x, data->y, 1, data->weights);
    phi_model *model = NULL;
    const phi_status outcome = phi_fit(handle, options, &model);
    cr_assert(outcome == PHI_OK || outcome == PHI_NOT_CONVERGED, "%s", phi_last_error());
    if (status) *status = outcome;
    phi_data_free(handle);
    return model;
}

phi_model_info info_of(const phi_model *model)
{
    phi_model_info info = PHI_MODEL_INFO_INIT;
    ASSERT_OK(phi_model_describe(model, &info));
    return info;
}

phi_curve_point point_at(const phi_model *model, int64_t index)
{
    phi_curve_point point = PHI_CURVE_POINT_INIT;
    ASSERT_OK(phi_model_curve(model, 0, index, &point));
    return point;
}

/* Frees the model. */
static phi_curve_point winner_of(phi_model *model)
{
    const phi_report report = test_report(model, 0);
    phi_curve_point point = point_at(model, 0);
    for (int64_t i = 1; point.mu != report.mu || point.score != report.score; i++)
        point = point_at(model, i);
    phi_model_free(model);
    return point;
}

phi_curve_point choice(phi_context *context, const table *data, const phi_fit_options *options)
{
    phi_status status = PHI_OK;
    phi_model *model = fit_table(context, data, options, &status);
    cr_assert_eq(status, PHI_OK, "%s, at mu %g: %s", phi_loss_name(options->loss),
                 test_report(model, 0).mu, phi_last_error());
    return winner_of(model);
}

phi_curve_point any_choice(phi_context *context, const table *data, const phi_fit_options *options)
{
    return winner_of(fit_table(context, data, options, NULL));
}

table clouds(int64_t rows, int64_t classes, double distance, uint64_t seed)
{
    const table data = normal_table(rows, classes, seed);
    for (int64_t i = 0; i < rows; i++) {
        const int64_t label = i / 3 % classes;
        data.y[i] = (double)label;
        data.x[i * classes + label] += distance;
    }
    return data;
}

int32_t *three_folds(int64_t rows)
{
    int32_t *folds = test_allocate(rows, sizeof *folds);
    for (int64_t i = 0; i < rows; i++) folds[i] = (int32_t)(i % 3);
    return folds;
}

static double *weights_of_fold(const table *data, int64_t fold, bool inside)
{
    double *weights = test_allocate(data->rows, sizeof *weights);
    for (int64_t i = 0; i < data->rows; i++)
        if ((i % 3 == fold) == inside) weights[i] = data->weights ? data->weights[i] : 1;
    return weights;
}

static double sum_of(const double *values, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += values ? values[i] : 1;
    return sum;
}

void assert_matches_separate_fits(phi_context *context, const table *data, phi_fit_options options,
                                  phi_curve_point point, double bound)
{
    const phi_matrix x = phi_dense_f64(data->x, data->rows, data->columns);
    const double total = sum_of(data->weights, data->rows);
    const double got[] = {point.risk,           point.error, point.auc,    point.log_loss,
                          point.balanced_error, point.r2,    point.nonzero};
    double means[7] = {0};
    options.penalty_kind = PHI_PENALTY_ALPHA;
    options.penalty = point.mu * total;
    options.l1 = point.l1;
    if (options.kernel != PHI_KERNEL_NONE) options.gamma = point.gamma;
    for (int64_t fold = 0; fold < 3; fold++) {
        const double *inside = weights_of_fold(data, fold, true);
        phi_model *model =
            test_fit(context, &x, data->y, 1, weights_of_fold(data, fold, false), &options);
        phi_data *held_out = test_data(context, &x, data->y, 1, inside);
        phi_evaluation e = PHI_EVALUATION_INIT;
        ASSERT_OK(phi_model_risk(model, held_out, NULL, &e));
        const double figures[] = {e.risk, e.error, e.auc, e.log_loss, e.balanced_error, e.r2};
        for (int k = 0; k < 6; k++) means[k] += figures[k] * sum_of(inside, data->rows) / total;
        means[6] += (double)test_report(model, 0).nonzero / 3;
        phi_data_free(held_out);
        phi_model_free(model);
    }
    for (int k = 0; k < (options.kernel == PHI_KERNEL_NONE ? 7 : 6); k++)
        cr_assert(fabs(got[k] - means[k]) <= bound || (k > 0 && isnan(got[k]) && isnan(means[k])),
                  "%s: figure %d is %.12g, not %.12g", phi_loss_name(options.loss), k, got[k],
                  means[k]);
}

void assert_refused(phi_context *context, const table *data, const phi_fit_options *options,
                    phi_status status, const char *words)
{
    const phi_matrix x = phi_dense_f64(data->x, data->rows, data->columns);
    phi_data *handle = test_data(context, &x, data->y, 1, NULL);
    phi_model *model = NULL;
    ASSERT_REFUSED(phi_fit(handle, options, &model), status, words);
    phi_data_free(handle);
}

void assert_as_good(phi_curve_point chosen, phi_curve_point best, const char *name, int variant)
{
    const double slack = isnan(best.standard_error) ? 0.03 * fabs(best.score) : best.standard_error;
    cr_assert_leq(chosen.score, best.score + slack, "%s, %d: %g at mu %g, and not %g at mu %g",
                  name, variant, chosen.score, chosen.mu, best.score, best.mu);
}
