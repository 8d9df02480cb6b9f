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

void assert_as_good(phi_curve_point chosen, phi_curve_point best, const char *name, int variant)
{
    const double slack = isnan(best.standard_error) ? 0.03 * fabs(best.score) : best.standard_error;
    cr_assert_leq(chosen.score, best.score + slack, "%s, %d: %g at mu %g, and not %g at mu %g",
                  name, variant, chosen.score, chosen.mu, best.score, best.mu);
}
