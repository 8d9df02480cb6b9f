/* What data handles accept and refuse, and what fits leave as it was. */
#include "core/samples.h"
#include "support/allocations.h"

#include <math.h>
#include <sys/mman.h>

TestSuite(data, .timeout = 120);

enum { ROWS = 40, COLUMNS = 3 };

static phi_status try_data(phi_context *context, const phi_matrix *x, const sample *rows)
{
    const phi_matrix y = phi_dense_f64(rows->labels, rows->x.rows, 1);
    const phi_matrix weights = phi_dense_f64(rows->weights, rows->x.rows, 1);
    phi_data_options options = PHI_DATA_OPTIONS_INIT;
    options.weights = &weights;
    phi_data *data = NULL;
    const phi_status status = phi_data_create(context, x, &y, &options, &data);
    cr_assert_eq(data != NULL, status == PHI_OK);
    phi_data_free(data);
    return status;
}

TestOnDevices(data, a_bad_value_is_named_by_row_and_column)
{
    phi_context *context = test_context(device, 0);
    const double bad[] = {NAN, INFINITY, -INFINITY};
    for (int form = 0; form < 6; form++) {
        const sample rows = make_sample(ROWS, COLUMNS, 2);
        rows.cells[31 * COLUMNS + 2] = bad[form % 3]; /* a row of weight 0 */
        const phi_matrix x = test_convert(&rows.x, (phi_layout)(form / 2), (phi_type)(form % 2));
        ASSERT_REFUSED(try_data(context, &x, &rows), PHI_ERROR_DATA,
                       "x has a NaN or an infinity at row 31, column 2");
        rows.weights[31] = 2;
        ASSERT_REFUSED(try_data(context, &x, &rows), PHI_ERROR_DATA, "at row 31, column 2");
        rows.cells[31 * COLUMNS + 2] = 1;
        rows.labels[7] = bad[form % 3];
        ASSERT_REFUSED(try_data(context, &rows.x, &rows), PHI_ERROR_DATA,
                       "y has a NaN or an infinity at row 7, column 0");
        rows.labels[7] = 1;
        rows.weights[39] = form < 3 ? bad[form] : -1e-300;
        ASSERT_REFUSED(try_data(context, &rows.x, &rows), PHI_ERROR_DATA, "at row 39");
        rows.weights[39] = 1;
        ASSERT_OK(try_data(context, &rows.x, &rows));
        memset(rows.weights, 0, ROWS * sizeof *rows.weights);
        ASSERT_REFUSED(try_data(context, &rows.x, &rows), PHI_ERROR_DATA, "weight");
    }
    phi_context_free(context);
}

TestOnDevices(data, malformed_sparse_rows_are_refused)
{
    phi_context *context = test_context(device, 0);
    const sample rows = make_sample(2, COLUMNS, 2);
    static const struct {
        int64_t starts[3], indices[4];
        const char *words;
    } cases[] = {{{0, 2, 4}, {0, 1, 2, 3}, "out of range at row 1"},
                 {{0, 2, 4}, {-1, 1, 0, 2}, "out of range at row 0"},
                 {{0, 1, 4}, {0, 2, 1, 2}, "repeated column index at row 1, column 2"},
                 {{0, 3, 2}, {0, 1, 2, 0}, "out of order at row 1"},
                 {{-1, 2, 4}, {0, 1, 0, 1}, "out of order at row 0"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const phi_matrix x =
            phi_csr(PHI_F64, rows.cells, PHI_I64, cases[i].starts, cases[i].indices, 2, COLUMNS);
        ASSERT_REFUSED(try_data(context, &x, &rows), PHI_ERROR_DATA, cases[i].words);
    }
    phi_context_free(context);
}

#define ASSERT_BAD_VIEW(field, value, words)                                                       \
    do {                                                                                           \
        phi_matrix x = rows.x;                                                                     \
        x.field = (value);                                                                         \
        ASSERT_REFUSED(try_data(context, &x, &rows), PHI_ERROR_ARGUMENT, words);                   \
    } while (0)

Test(data, malformed_views_are_refused)
{
    phi_context *context = test_context(ON_CPU, 0);
    const sample rows = make_sample(ROWS, COLUMNS, 2);
    ASSERT_BAD_VIEW(size, 0, "constructor");
    ASSERT_BAD_VIEW(size, sizeof x + 8, "newer header");
    ASSERT_BAD_VIEW(rows, -1, "cannot be -1 x 3");
    ASSERT_BAD_VIEW(rows, ROWS - 1, "y is 40 x 1, and must be 39 x 1");
    ASSERT_BAD_VIEW(stride, COLUMNS - 1, "stride");
    ASSERT_BAD_VIEW(stride, INT64_MAX, "larger than any memory");
    ASSERT_BAD_VIEW(values, NULL, "NULL");
    ASSERT_BAD_VIEW(values, (const char *)rows.cells + 1, "aligned");
    ASSERT_BAD_VIEW(type, PHI_I32, "PHI_F64 or PHI_F32");
    ASSERT_BAD_VIEW(layout, (phi_layout)3, "layout");
    ASSERT_BAD_VIEW(memory, PHI_MEMORY_DEVICE, "runs on the CPU");
    ASSERT_REFUSED(try_data(context, NULL, &rows), PHI_ERROR_ARGUMENT, "x is NULL");
    ASSERT_REFUSED(try_data(NULL, &rows.x, &rows), PHI_ERROR_ARGUMENT, "context");
    phi_context_free(context);
}

Test(data, a_shorter_struct_from_an_older_header_gets_the_defaults)
{
    phi_context *context = test_context(ON_CPU, 0);
    const sample rows = make_sample(ROWS, COLUMNS, 2);
    phi_fit_options old = PHI_FIT_OPTIONS_INIT;
    old.size = offsetof(phi_fit_options, kernel);
    memset(&old.kernel, 0xff, sizeof old - old.size);
    phi_model *model = test_fit(context, &rows.x, rows.labels, 1, NULL, &old);

    phi_report report = PHI_REPORT_INIT;
    report.size = offsetof(phi_report, risk);
    report.risk = -1;
    ASSERT_OK(phi_model_report(model, 0, &report));
    cr_assert_eq(report.mu, 1.0 / ROWS);
    cr_assert_eq(report.risk, -1);
    phi_model_free(model);
    phi_context_free(context);
}

static int64_t memory_used(const phi_context *context)
{
    phi_context_info info = PHI_CONTEXT_INFO_INIT;
    ASSERT_OK(phi_context_describe(context, &info));
    return info.memory_used;
}

TestOnDevices(data, an_update_reuses_its_memory_and_outlives_an_error)
{
    phi_context *context = test_context(device, 0);
    const sample rows = make_sample(ROWS, COLUMNS, 2);
    phi_data *data = test_data(context, &rows.x, rows.labels, 1, NULL);
    const int64_t before = memory_used(context);
    const double cells[] = {1, 0, 0, 2, 0, 0, NAN, 0, 0}, targets[] = {3, 6, 0};
    const phi_matrix good = phi_dense_f64(cells, 2, COLUMNS), y = phi_dense_f64(targets, 2, 1);
    const phi_matrix bad = phi_dense_f64(cells + COLUMNS, 2, COLUMNS);
    const phi_matrix narrow = phi_dense_f64(cells, 2, 2);
    ASSERT_OK(phi_data_update(data, &good, &y, NULL));
    cr_assert_leq(memory_used(context), before);

    double value = 0;
    const phi_matrix w = phi_dense_f64((const double[COLUMNS + 1]){1}, 1, COLUMNS + 1);
    const phi_buffer risk = phi_buffer_f64(&value, 1, 1);
    ASSERT_REFUSED(phi_data_update(data, &narrow, &y, NULL), PHI_ERROR_ARGUMENT, "2 columns");
    ASSERT_REFUSED(phi_data_update(data, &bad, &y, NULL), PHI_ERROR_DATA, "row 1, column 0");
    ASSERT_REFUSED(phi_risk(data, NULL, &w, &risk, NULL), PHI_ERROR_DATA, "update failed");
    ASSERT_OK(phi_data_update(data, &good, &y, NULL));
    ASSERT_OK(phi_risk(data, NULL, &w, &risk, NULL));
    cr_assert_eq(value, 10);
    phi_data_free(data);
    phi_context_free(context);
}

Test(data, a_stream_that_changes_between_passes_is_refused)
{
    phi_context *context = test_context(ON_CPU, 0);
    const sample rows = make_sample(ROWS, COLUMNS, 2);
    test_stream stream = {rows.cells, rows.labels, NULL, ROWS - 1, COLUMNS, 1, 16, 0};
    phi_data *data = NULL;
    phi_model *model = NULL;
    ASSERT_OK(phi_data_create_streamed(context, test_stream_read, &stream, NULL, &data));
    for (stream.rows = ROWS - 2; stream.rows <= ROWS; stream.rows += 2)
        ASSERT_REFUSED(phi_fit(data, NULL, &model), PHI_ERROR_DATA, "pass");
    cr_assert_null(model);
    phi_data_free(data);
    phi_context_free(context);
}

static phi_status read_badly(void *state, int64_t first_row, phi_matrix *x, phi_matrix *y,
                             phi_matrix *weights)
{
    (void)first_row, (void)y, (void)weights;
    static const double cell = 1;
    *x = phi_dense_f64(&cell, 1, 1);
    return *(const phi_status *)state;
}

Test(data, a_read_callback_that_breaks_its_contract_is_named)
{
    phi_context *context = test_context(ON_CPU, 0);
    phi_data *data = NULL;
    phi_status status = PHI_OK;
    ASSERT_REFUSED(phi_data_create_streamed(context, read_badly, &status, NULL, &data),
                   PHI_ERROR_ARGUMENT, "no y");
    status = (phi_status)-1; // NOLINT(clang-analyzer-optin.core.EnumCastOutOfRange)
    ASSERT_REFUSED(phi_data_create_streamed(context, read_badly, &status, NULL, &data),
                   PHI_ERROR_DATA, "reading stopped");
    phi_context_free(context);
}

typedef struct watcher {
    const sample *rows;
    phi_data *fitted, *other;
    int scored;
} watcher;

static int score_iterate(const phi_progress *progress, void *state)
{
    watcher *watching = state;
    if (!progress->coefficients) return 0;
    double value = 0;
    const phi_matrix w = phi_dense_f64(progress->coefficients, 1, COLUMNS + 1);
    const phi_matrix y = phi_dense_f64(watching->rows->labels, ROWS, 1);
    const phi_buffer risk = phi_buffer_f64(&value, 1, 1);
    ASSERT_REFUSED(phi_risk(watching->fitted, NULL, &w, &risk, NULL), PHI_ERROR_ARGUMENT, "in use");
    ASSERT_REFUSED(phi_data_update(watching->fitted, &watching->rows->x, &y, NULL),
                   PHI_ERROR_ARGUMENT, "in use");
    ASSERT_OK(phi_risk(watching->other, NULL, &w, &risk, NULL));
    watching->scored++;
    return 0;
}

TestOnDevices(data, a_callback_may_use_any_context_but_its_own)
{
    phi_context *context = test_context(device, 0), *other = test_context(device, 0);
    const sample rows = make_sample(ROWS, COLUMNS, 2);
    watcher watching = {&rows, test_data(context, &rows.x, rows.labels, 1, NULL),
                        test_data(other, &rows.x, rows.labels, 1, NULL), 0};
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = PHI_LOSS_LOGISTIC;
    phi_model *plain = NULL, *watched = NULL;
    ASSERT_OK(phi_fit(watching.fitted, &options, &plain));
    options.progress = score_iterate;
    options.progress_state = &watching;
    ASSERT_OK(phi_fit(watching.fitted, &options, &watched));
    cr_assert_gt(watching.scored, 0);
    cr_assert_eq(test_report(watched, 0).objective, test_report(plain, 0).objective);
    phi_model_free(plain);
    phi_model_free(watched);
    phi_data_free(watching.fitted);
    phi_data_free(watching.other);
    phi_context_free(context);
    phi_context_free(other);
}

static const double *read_only(const double *values, size_t count)
{
    const size_t bytes = count * sizeof *values;
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_neq(pages, MAP_FAILED);
    memcpy(pages, values, bytes);
    cr_assert_eq(mprotect(pages, bytes, PROT_READ), 0);
    return pages;
}

TestOnDevices(data, no_fit_writes_to_its_inputs)
{
    phi_context *context = test_context(device, 0);
    const sample rows = make_sample(ROWS, COLUMNS, 2);
    phi_matrix x = phi_dense_f64(read_only(rows.cells, ROWS * COLUMNS), ROWS, COLUMNS);
    const double *y = read_only(rows.labels, ROWS), *weights = read_only(rows.weights, ROWS);
    for (int kind = 0; kind < FIT_KINDS; kind++) {
        const phi_fit_options options = fit_of_kind(kind);
        phi_model *model = test_fit(context, &x, y, 1, weights, &options);
        cr_assert(test_report(model, 0).gap <= options.tolerance);
        phi_model_free(model);
    }
    phi_context_free(context);
}

static void fit_and_free(phi_context *context, const sample *rows, int kind)
{
    const phi_fit_options options = fit_of_kind(kind);
    const phi_matrix y = phi_dense_f64(rows->labels, rows->x.rows, 1);
    phi_data *data = NULL;
    phi_model *model = NULL;
    /* An assertion allocates even when it holds. */
    if (phi_data_create(context, &rows->x, &y, NULL, &data) != PHI_OK ||
        phi_fit(data, &options, &model) != PHI_OK)
        cr_assert_fail("%s", phi_last_error());
    phi_model_free(model);
    phi_data_free(data);
}

TestOnDevices(data, a_hundred_fits_return_their_memory)
{
    enum { CYCLES = 100 };
    phi_context *context = test_context(device, 0);
    const sample rows = make_sample(12, 2, 2);
    for (int cycle = 0; cycle < FIT_KINDS; cycle++) fit_and_free(context, &rows, cycle);
    const int64_t scratch = memory_used(context);
    allocations_watch(0, NULL);
    for (int cycle = 0; cycle < CYCLES; cycle++) fit_and_free(context, &rows, cycle % FIT_KINDS);
    const allocation_counts host = allocations_stop();
    cr_assert_gt(host.asked, CYCLES);
    cr_assert_eq(host.live, 0);
    cr_assert_eq(memory_used(context), scratch);
    phi_context_free(context);
}

/* Hands out the rows one at a time; but in every second pass backwards, or all at once. */
typedef struct shuffler {
    sample rows;
    phi_layout layout;
    int64_t passes;
    bool shuffles;
} shuffler;

static phi_status read_shuffled(void *state, int64_t first_row, phi_matrix *x, phi_matrix *y,
                                phi_matrix *weights)
{
    (void)weights;
    shuffler *self = state;
    self->passes += first_row == 0;
    if (first_row == ROWS) return PHI_OK;
    const bool turned = self->passes % 2 == 0;
    const int64_t row = turned && self->shuffles ? ROWS - 1 - first_row : first_row;
    const int64_t count = turned && !self->shuffles ? ROWS : 1;
    const phi_matrix cells = phi_dense_f64(self->rows.cells + row * COLUMNS, count, COLUMNS);
    *x = test_convert(&cells, self->layout, PHI_F64);
    *y = phi_dense_f64(self->rows.labels + row, count, 1);
    return PHI_OK;
}

Test(data, a_stream_may_cut_its_batches_anew_but_not_shuffle_its_rows)
{
    phi_context *context = test_context(ON_CPU, 0);
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = PHI_LOSS_LOGISTIC;
    for (int form = 0; form < 6; form++) {
        shuffler stream = {make_sample(ROWS, COLUMNS, 2), (phi_layout)(form / 2), 0, form % 2};
        phi_data *data = NULL;
        phi_model *model = NULL;
        phi_status status = phi_data_create_streamed(context, read_shuffled, &stream, NULL, &data);
        if (status == PHI_OK) status = phi_fit(data, &options, &model);
        if (stream.shuffles)
            ASSERT_REFUSED(status, PHI_ERROR_DATA, "in the same order");
        else
            ASSERT_OK(status);
        phi_model_free(model);
        phi_data_free(data);
    }
    phi_context_free(context);
}
