/* A context's limit bounds all that a fit takes from malloc, its model included. */
#include "support/fixtures.h"

#include <malloc.h>

TestSuite(memory, .timeout = 240);

static _Thread_local int64_t live_bytes, peak_bytes;

static void *counted(void *block)
{
    live_bytes += (int64_t)malloc_usable_size(block);
    if (live_bytes > peak_bytes) peak_bytes = live_bytes;
    return block;
}

__typeof__(malloc) __real_malloc, __wrap_malloc;
__typeof__(calloc) __real_calloc, __wrap_calloc;
__typeof__(posix_memalign) __real_posix_memalign, __wrap_posix_memalign;
__typeof__(free) __real_free, __wrap_free;

void *__wrap_malloc(size_t bytes)
{
    return counted(__real_malloc(bytes));
}

void *__wrap_calloc(size_t count, size_t bytes)
{
    return counted(__real_calloc(count, bytes));
}

int __wrap_posix_memalign(void **block, size_t alignment, size_t bytes)
{
    const int error = __real_posix_memalign(block, alignment, bytes);
    if (error == 0) counted(*block);
    return error;
}

void __wrap_free(void *block)
{
    live_bytes -= (int64_t)malloc_usable_size(block);
    __real_free(block);
}

static int32_t count_steps(const phi_progress *progress, void *steps)
{
    *(int *)steps += !(progress->expected_seconds > 0);
    return 0;
}

static bool is_fitted(const char *name, int64_t limit, const phi_matrix *x, const phi_matrix *y,
                      phi_fit_options options)
{
    const int64_t headers = (48 << 10) + limit / 64; /* of blocks, and their rounding to pages */
    int steps = 0;
    options.progress = count_steps;
    options.progress_state = &steps;
    options.max_passes = 3;
    phi_context *context = test_context(ON_CPU, limit);
    phi_data *data = NULL;
    phi_model *model = NULL;
    live_bytes = peak_bytes = 0;
    phi_status status = phi_data_create(context, x, y, NULL, &data);
    if (status == PHI_OK) status = phi_fit(data, &options, &model);
    const bool fitted = model != NULL;
    cr_assert_leq(peak_bytes, limit + headers, "%s took %ld under %ld", name, peak_bytes, limit);
    cr_expect(fitted || (status == PHI_ERROR_MEMORY && steps == 0), "%s, after %d steps: %s", name,
              steps, phi_last_error());
    phi_data_free(data);
    phi_context_free(context);
    phi_model_free(model); /* which may outlive its context */
    return fitted;
}

static void check_each_kind(int64_t rows, int64_t columns, int classes, phi_layout layout)
{
    static const struct {
        const char *name;
        phi_loss loss;
        phi_kernel kernel;
        int64_t landmarks, folds;
    } kinds[] = {{"ridge", .loss = PHI_LOSS_SQUARE},
                 {"validated ridge", .loss = PHI_LOSS_SQUARE, .folds = 2},
                 {"logistic", .loss = PHI_LOSS_LOGISTIC},
                 {"validated hinge", .loss = PHI_LOSS_HINGE, .folds = 2},
                 {"kernel ridge", .loss = PHI_LOSS_SQUARE, .kernel = PHI_KERNEL_RBF},
                 {"kernel SVM", .loss = PHI_LOSS_HINGE, .kernel = PHI_KERNEL_RBF},
                 {"validated kernel SVM", PHI_LOSS_HINGE, PHI_KERNEL_RBF, .folds = 2},
                 {"landmark ridge", PHI_LOSS_SQUARE, PHI_KERNEL_RBF, .landmarks = 12},
                 {"validated landmark logistic", PHI_LOSS_LOGISTIC, PHI_KERNEL_RBF, 12, 2}};
    double *cells = test_normals(rows * columns, 1), *labels = test_normals(rows, 2);
    for (int64_t i = 0; layout == PHI_CSR && i < rows * columns; i++) cells[i] *= cells[i] > 1.5;
    for (int64_t i = 0; i < rows; i++) labels[i] = (double)(i % classes);
    const phi_matrix dense = phi_dense_f64(cells, rows, columns),
                     y = phi_dense_f64(labels, rows, 1);
    const phi_matrix x = test_convert(&dense, layout, PHI_F64);
    for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++) {
        if (rows > columns && kinds[k].kernel != PHI_KERNEL_NONE && kinds[k].landmarks == 0)
            continue;
        phi_fit_options options = PHI_FIT_OPTIONS_INIT;
        options.loss = kinds[k].loss;
        options.kernel = kinds[k].kernel;
        options.landmarks = kinds[k].landmarks;
        options.folds = kinds[k].folds;
        options.standardize = layout != PHI_CSR;
        options.keep_duals = rows > columns;
        int64_t limit = 256 << 10;
        while (!is_fitted(kinds[k].name, limit, &x, &y, options)) limit += limit / 16;
        cr_expect(is_fitted(kinds[k].name, 2 * limit, &x, &y, options), "%s", phi_last_error());
    }
}

Test(memory, wide_rows)
{
    check_each_kind(24, 4000, 3, PHI_ROW_MAJOR);
}

Test(memory, wide_sparse_rows)
{
    check_each_kind(60, 4000, 2, PHI_CSR);
}

Test(memory, many_rows)
{
    check_each_kind(6000, 3, 3, PHI_ROW_MAJOR);
}
