/* Ridge on rows that are never all in memory: by a read callback where they can be read again, and
 * by an accumulator where they come only once. */
#include <phirisk/io.h>

#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 500000, COLUMNS = 16, BATCH = 10000 };

typedef struct batch {
    double values[BATCH * COLUMNS], targets[BATCH];
} batch;

/* Stands for reading a file or a database from row `first_row` on. */
static phi_status read_rows(void *state, int64_t first_row, phi_matrix *x, phi_matrix *y,
                            phi_matrix *weights)
{
    (void)weights;
    if (first_row == ROWS) return PHI_OK; /* leaving x alone ends the pass */
    batch *rows = state;
    *x = phi_dense_f64(rows->values, BATCH, COLUMNS);
    *y = phi_dense_f64(rows->targets, BATCH, 1);
    const phi_buffer new_x = phi_buffer_f64(rows->values, BATCH, COLUMNS);
    const phi_buffer new_y = phi_buffer_f64(rows->targets, BATCH, 1);
    return phi_generate(NULL, first_row, &new_x, &new_y);
}

static phi_status fit_by_callback(phi_context *context, batch *rows, phi_model **model)
{
    phi_data *data = NULL;
    phi_status status = phi_data_create_streamed(context, read_rows, rows, NULL, &data);
    if (status == PHI_OK) status = phi_fit(data, NULL, model);
    phi_data_free(data);
    return status;
}

static phi_status fit_in_one_pass(phi_context *context, batch *rows, phi_model **model)
{
    phi_accumulator *accumulator = NULL;
    phi_status status = phi_accumulator_create(context, COLUMNS, 1, &accumulator);
    for (int64_t first = 0; status == PHI_OK && first < ROWS; first += BATCH) {
        phi_matrix x, y;
        status = read_rows(rows, first, &x, &y, NULL);
        if (status == PHI_OK) status = phi_accumulator_add(accumulator, &x, &y, NULL);
    }
    if (status == PHI_OK) status = phi_accumulator_solve(accumulator, NULL, model);
    phi_accumulator_free(accumulator);
    return status;
}

static phi_status show(const char *title, const phi_model *model)
{
    phi_report report = PHI_REPORT_INIT;
    const phi_status status = phi_model_report(model, 0, &report);
    if (status == PHI_OK)
        printf("%-12s objective %.12f, gap %.1e\n", title, report.objective, report.gap);
    return status;
}

int main(void)
{
    static batch rows;
    phi_context *context = NULL;
    phi_model *reread = NULL, *accumulated = NULL;
    phi_status status = phi_context_create(NULL, &context);
    if (status == PHI_OK) status = fit_by_callback(context, &rows, &reread);
    if (status == PHI_OK) status = show("callback", reread);
    if (status == PHI_OK) status = fit_in_one_pass(context, &rows, &accumulated);
    if (status == PHI_OK) status = show("accumulator", accumulated);
    if (status != PHI_OK) fprintf(stderr, "%s\n", phi_last_error());
    phi_model_free(accumulated);
    phi_model_free(reread);
    phi_context_free(context);
    return status == PHI_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
