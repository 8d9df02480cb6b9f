/* What the Newton family asks of a GPU. */
#include "book.h"

#include <math.h>

TestSuite(linear, .timeout = LEDGER_TIMEOUT);

typedef struct labelled_rows {
    phi_matrix x;
    double *y, *weights;
} labelled_rows;

/* One cell in `sparsity` is not 0. The labels follow the sum of the cells, with noise. */
static labelled_rows make_rows(int64_t rows, int64_t columns, int64_t sparsity, phi_type type)
{
    double *cells = test_normals(rows * columns, 1), *y = test_normals(rows, 2);
    for (int64_t i = 0; i < rows; i++) {
        double sum = 0;
        for (int64_t j = 0; j < columns; j++)
            sum += cells[i * columns + j] *= (i + j * j) % sparsity == 0;
        y[i] = y[i] + 2 * sum / sqrt((double)columns / (double)sparsity) > 0 ? 1 : -1;
    }
    const phi_matrix plain = phi_dense_f64(cells, rows, columns);
    return (labelled_rows){test_convert(&plain, sparsity > 1 ? PHI_CSR : PHI_ROW_MAJOR, type), y,
                           NULL};
}

static phi_fit_options options_for(phi_loss loss)
{
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = loss;
    return options;
}

/* The part of a ledger's time that grows with the rows, without the copies. */
static double busy_seconds(const json_t *report, double link_bytes_per_second)
{
    return ledger_figure(report, NULL, "device_seconds") -
           4e-6 * ledger_figure(report, NULL, "launches") -
           10e-6 * ledger_figure(report, NULL, "waits") -
           ledger_figure(report, NULL, "bytes_copied") / link_bytes_per_second;
}

Test(linear, slow_float64_costs_at_most_five_times_and_rows_stay_on_the_card)
{
    enum { ROWS = 40000, COLUMNS = 128 };
    const labelled_rows rows = make_rows(ROWS, COLUMNS, 1, PHI_F32);
    for (int k = 0; k < 2; k++) {
        const phi_fit_options options = options_for(k ? PHI_LOSS_HINGE : PHI_LOSS_LOGISTIC);
        const json_t *fast = ledger_of_fit("h100", &rows.x, rows.y, 1, &options);
        const json_t *slow = ledger_of_fit("rtx4090", &rows.x, rows.y, 1, &options);
        const double ratio = busy_seconds(slow, 25e9) / busy_seconds(fast, 50e9);
        cr_assert(ratio <= 5, "%s: %g", phi_loss_name(options.loss), ratio);
        /* The rows and the labels go up, the labels come back once, and no third such vector. */
        const double copied = ledger_figure(fast, NULL, "bytes_copied") - 4.0 * ROWS * COLUMNS;
        cr_assert(copied <= 2.9 * 8 * ROWS, "%g", copied / 8 / ROWS);
    }
}

/* Without an intercept, columns with a large offset are parallel to float32's precision. */
Test(linear, a_float32_hessian_gives_way_where_it_is_too_coarse)
{
    enum { ROWS = 12000, COLUMNS = 60 };
    const labelled_rows rows = make_rows(ROWS, COLUMNS, 1, PHI_F64);
    double *cells = (double *)rows.x.values;
    for (int at = 0; at < ROWS * COLUMNS; at++) cells[at] += 1e4;
    phi_fit_options options = options_for(PHI_LOSS_LOGISTIC);
    options.intercept = 0;
    const json_t *report = ledger_of_fit("rtx4090", &rows.x, rows.y, 1, &options);
    cr_assert_gt(ledger_figure(report, "gram", "f32_flops"), 0);
    cr_assert_leq(ledger_figure(report, "gram", "calls"), 5);
}

static phi_status fit_within(phi_context *context, const labelled_rows *rows, phi_loss loss)
{
    const phi_matrix y = phi_dense_f64(rows->y, rows->x.rows, 1);
    const phi_matrix weights = phi_dense_f64(rows->weights, rows->x.rows, 1);
    phi_data_options data_options = PHI_DATA_OPTIONS_INIT;
    if (rows->weights) data_options.weights = &weights;
    phi_fit_options options = options_for(loss);
    options.tolerance = 1e-2;
    phi_data *data = NULL;
    phi_model *model = NULL;
    phi_status status = phi_data_create(context, &rows->x, &y, &data_options, &data);
    if (status == PHI_OK) status = phi_fit(data, &options, &model);
    phi_model_free(model);
    phi_data_free(data);
    phi_context_free(context);
    return status;
}

/* From the least limit that serves the CPU, to beyond that at which a GPU keeps the rows. */
static void assert_a_gpu_needs_no_more(const labelled_rows *rows, phi_loss loss)
{
    int64_t least = 64 << 10;
    phi_status status;
    while ((status = fit_within(test_context(ON_CPU, least), rows, loss)) == PHI_ERROR_MEMORY)
        least += least / 20;
    ASSERT_OK(status);
    for (int64_t limit = least; limit < 3 * least; limit += limit / 8)
        cr_assert_eq(fit_within(ledger_context("rtx4090", limit), rows, loss), PHI_OK,
                     "%ld x %ld within %ld: %s", (long)rows->x.rows, (long)rows->x.columns,
                     (long)limit, phi_last_error());
}

Test(linear, what_fits_on_the_cpu_fits_on_a_gpu)
{
    labelled_rows tall = make_rows(4000, 20, 1, PHI_F64);
    const labelled_rows sparse = make_rows(2000, 150, 13, PHI_F64);
    const labelled_rows wide = make_rows(40, 4000, 1, PHI_F64);
    tall.weights = test_allocate(tall.x.rows, sizeof(double));
    for (int64_t i = 0; i < tall.x.rows; i++) tall.weights[i] = (double)(1 + i % 3);
    for (int k = 0; k < 2; k++) {
        const phi_loss loss = k ? PHI_LOSS_HINGE : PHI_LOSS_LOGISTIC;
        assert_a_gpu_needs_no_more(&tall, loss);
        assert_a_gpu_needs_no_more(&sparse, loss);
        assert_a_gpu_needs_no_more(&wide, loss);
    }
}
