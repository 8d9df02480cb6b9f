/* Queued predictions from rows that nobody has checked. The emulator aborts on a far read. */
#include "card.h"

#include <math.h>

TestSuite(unchecked, .timeout = GPU_TIMEOUT);

enum { ROWS = 40, BAD_ROW = 33 };

typedef struct fitted {
    phi_loss loss;
    phi_kernel kernel;
    int64_t columns, sparsity, classes, landmarks;
} fitted;

static const fitted models[] = {
    {PHI_LOSS_LOGISTIC, PHI_KERNEL_NONE, 12, 2, 2, 0},
    {PHI_LOSS_SQUARED_HINGE, PHI_KERNEL_NONE, 12, 2, 10, 0},
    {PHI_LOSS_LOGISTIC, PHI_KERNEL_RBF, 12, 2, 3, 8},
    {PHI_LOSS_HINGE, PHI_KERNEL_LAPLACIAN, 150, 15, 2, 0},
    {PHI_LOSS_SQUARE, PHI_KERNEL_RBF, 40, 2, 0, 0},
    {PHI_LOSS_SQUARE, PHI_KERNEL_POLYNOMIAL, 150, 15, 0, 0},
    {PHI_LOSS_EPS_INSENSITIVE, PHI_KERNEL_RBF, 12, 2, 0, 0}, /* left with no support rows */
};

static phi_model *fit_on_cpu(const fitted *kind, const sample *rows)
{
    double y[ROWS];
    for (int64_t i = 0; i < ROWS; i++)
        y[i] = kind->classes > 0 ? (double)(i % kind->classes) : rows->y[i] / 100;
    phi_fit_options options = PHI_FIT_OPTIONS_INIT;
    options.loss = kind->loss;
    options.kernel = kind->kernel;
    options.landmarks = kind->landmarks;
    const phi_matrix x = test_convert(&rows->x, PHI_CSR, PHI_F64);
    phi_context *context = test_context(ON_CPU, 0);
    phi_model *model = test_fit(context, &x, y, 1, NULL, &options);
    phi_context_free(context);
    return model;
}

typedef enum damage {
    INDEX_PAST_THE_END,
    HUGE_INDEX,
    NEGATIVE_INDEX,
    HUGE_START,
    NEGATIVE_START,
    HUGE_LAST_START,
    STORED_NAN,
    DENSE_NAN,
    REPEATED_INDEX,
    DAMAGES
} damage;

/* A damaged copy on the device; the rows from *first to *last are spoilt. */
static phi_matrix damaged(phi_arena *arena, const sample *rows, damage kind, int64_t *first,
                          int64_t *last)
{
    const phi_matrix x =
        test_convert(&rows->x, kind == DENSE_NAN ? PHI_ROW_MAJOR : PHI_CSR, PHI_F32);
    int32_t *starts = (int32_t *)x.row_starts, *indices = (int32_t *)x.column_indices;
    const int64_t at = kind == DENSE_NAN ? BAD_ROW * x.columns : starts[BAD_ROW] + 1;
    cr_assert(kind == DENSE_NAN || at < starts[BAD_ROW + 1]);
    if (kind == INDEX_PAST_THE_END) indices[at] = (int32_t)x.columns;
    if (kind == HUGE_INDEX) indices[at] = INT32_MAX;
    if (kind == NEGATIVE_INDEX) indices[at] = INT32_MIN;
    if (kind == REPEATED_INDEX) indices[at] = indices[at - 1];
    if (kind == STORED_NAN || kind == DENSE_NAN) ((float *)x.values)[at] = NAN;
    const phi_matrix copy = to_device(arena, x);
    *first = *last = kind == HUGE_LAST_START ? ROWS - 1 : BAD_ROW;
    if (kind < HUGE_START || kind > HUGE_LAST_START) return copy;

    const int32_t start = kind == NEGATIVE_START ? INT32_MIN : INT32_MAX;
    const int32_t *place = (const int32_t *)copy.row_starts + *first + 1;
    if (kind != HUGE_LAST_START) ++*last;
    ASSERT_OK(arena->backend->ops->copy(arena->backend,
                                        phi_array_of(PHI_MEMORY_DEVICE, PHI_I32, place, 1, 1),
                                        phi_array_of(PHI_MEMORY_HOST, PHI_I32, &start, 1, 1)));
    return copy;
}

static void check_output(phi_context *context, const fitted *kind, const phi_model *model,
                         const sample *rows, phi_output output)
{
    const int64_t width = output != PHI_OUTPUT_LABELS && kind->classes > 2 ? kind->classes : 1;
    const double *sound = test_predict(NULL, model, &rows->x, output);
    double *got = test_allocate(ROWS * width, sizeof *got);
    phi_arena arena = {.backend = &context->backend};
    const phi_buffer out = device_buffer(&arena, PHI_F64, ROWS, width);
    const damage end = kind->kernel == PHI_KERNEL_NONE ? REPEATED_INDEX : DAMAGES;
    for (damage done = 0; done < end; done++) {
        int64_t first = 0, last = 0;
        const phi_matrix x = damaged(&arena, rows, done, &first, &last);
        ASSERT_OK(phi_predict(context, model, &x, output, &out));
        ASSERT_OK(phi_download(
            context, got, phi_array_of(PHI_MEMORY_DEVICE, PHI_F64, out.values, ROWS * width, 1)));
        for (int64_t at = 0; at < ROWS * width; at++) {
            const bool spoilt = at / width >= first && at / width <= last;
            cr_assert(spoilt ? isnan(got[at]) : fabs(got[at] - sound[at]) <= 1e-9,
                      "model %td, output %d, damage %d: row %ld has %g, and had %g", kind - models,
                      output, done, at / width, got[at], sound[at]);
        }
    }
    phi_arena_rewind(&arena, NULL);
}

static void check_models(test_device device)
{
    phi_context *context = test_context(device, 0);
    for (const fitted *kind = models; kind < models + sizeof models / sizeof *models; kind++) {
        const sample rows = make_sample(ROWS, kind->columns, kind->sparsity);
        phi_model *model = fit_on_cpu(kind, &rows);
        check_output(context, kind, model, &rows, PHI_OUTPUT_SCORES);
        if (kind->classes > 0) check_output(context, kind, model, &rows, PHI_OUTPUT_LABELS);
        if (kind->classes > 0 && kind->loss != PHI_LOSS_HINGE)
            check_output(context, kind, model, &rows, PHI_OUTPUT_PROBABILITIES);
        if (kind->loss == PHI_LOSS_SQUARE)
            check_output(context, kind, model, &rows, PHI_OUTPUT_VARIANCE);
        phi_model_free(model);
    }
    phi_context_free(context);
}

Test(unchecked, a_bad_row_gives_nan_and_spoils_no_other_emulator)
{
    check_models(ON_EMULATOR);
}

Test(unchecked, a_bad_row_gives_nan_and_spoils_no_other_gpu)
{
    check_models(ON_GPU);
}

Test(unchecked, starts_that_promise_cells_without_arrays)
{
    const sample rows = make_sample(ROWS, models->columns, 1);
    phi_model *model = fit_on_cpu(models, &rows);
    phi_context *context = test_context(ON_EMULATOR, 0);
    phi_arena arena = {.backend = &context->backend};
    phi_matrix x = to_device(&arena, test_convert(&rows.x, PHI_CSR, PHI_F64));
    x.values = x.column_indices = NULL;
    double got[ROWS];
    const phi_buffer on_host = phi_buffer_f64(got, ROWS, 1);
    const phi_buffer out = device_buffer(&arena, PHI_F64, ROWS, 1);

    ASSERT_REFUSED(phi_predict(context, model, &x, PHI_OUTPUT_SCORES, &on_host), PHI_ERROR_DATA,
                   "row starts");
    ASSERT_OK(phi_predict(context, model, &x, PHI_OUTPUT_SCORES, &out));
    ASSERT_OK(
        phi_download(context, got, phi_array_of(PHI_MEMORY_DEVICE, PHI_F64, out.values, ROWS, 1)));
    for (int i = 0; i < ROWS; i++) cr_assert(isnan(got[i]));
    phi_arena_rewind(&arena, NULL);
    phi_context_free(context);
    phi_model_free(model);
}
