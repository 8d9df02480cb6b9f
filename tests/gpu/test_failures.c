/* Every call to CUDA, cuBLAS or cuSOLVER that the backend makes fails in turn. */
#include "card.h"
#include "core/data.h"

TestSuite(failures, .timeout = GPU_TIMEOUT);

enum { ROWS = 6, NARROW = 2, WIDE = 520, MANY = 9, LONG = 2100, MEMORY_LIMIT = 2 * MEBIBYTE };

static phi_status new_filled(phi_context *context, phi_type type, int64_t rows, int64_t columns,
                             phi_array *array)
{
    PHI_TRY(phi_arena_array(&context->scratch, type, rows, columns, array));
    PHI_RUN(context, fill, *array, 1);
    return PHI_OK;
}

static phi_status use_passes(phi_context *context, const phi_rows *rows, int64_t k)
{
    const int64_t d = rows->x.columns;
    const phi_row_function function = {.loss = phi_loss_shape_of(PHI_LOSS_SQUARE, 0)};
    phi_array coefficients, scores, sums;
    PHI_TRY(new_filled(context, PHI_F64, d + 1, k, &coefficients));
    PHI_TRY(phi_new_array(context, rows->count, k, &scores));
    PHI_TRY(phi_new_array(context, d + PHI_EXTRA_SUMS, k, &sums));
    PHI_RUN(context, risk, rows, &function, coefficients, PHI_F64, true, false, sums, scores);
    PHI_RUN(context, risk_means, sums, phi_no_array(), coefficients);
    PHI_RUN(context, scores, rows, coefficients, PHI_F64, scores);
    PHI_RUN(context, adjoint, rows, scores, PHI_F64, coefficients);
    return PHI_OK;
}

static phi_status use_kernels(phi_context *context, const phi_rows *rows, int64_t k)
{
    const phi_kernel_function kernel = {PHI_KERNEL_POLYNOMIAL, 2, 1, 1};
    phi_array v, out;
    PHI_TRY(new_filled(context, PHI_F64, ROWS + 1, k, &v));
    PHI_TRY(new_filled(context, PHI_F64, ROWS + 1, k, &out));
    PHI_RUN(context, kernel_diagonal, &kernel, rows, phi_block(out, 0, 0, ROWS, 1));
    PHI_RUN(context, kernel_normal, &kernel, rows, rows, NULL, v, phi_no_array(), PHI_F32, out,
            phi_no_array());
    return PHI_OK;
}

static phi_status use_rows(phi_context *context, phi_rows rows)
{
    const int64_t numbers[ROWS] = {0, 1, 1};
    phi_array list, shift, gram;
    PHI_TRY(phi_arena_array(&context->scratch, PHI_I64, ROWS, 1, &list));
    PHI_RUN(context, copy, list, phi_array_of(PHI_MEMORY_HOST, PHI_I64, numbers, ROWS, 1));
    PHI_TRY(new_filled(context, PHI_F64, rows.x.columns, 1, &shift));
    rows.list = list.values;
    rows.shift = shift.values;
    PHI_TRY(use_passes(context, &rows, 1));
    if (rows.x.columns == WIDE) return PHI_OK;
    PHI_TRY(use_passes(context, &rows, MANY));
    PHI_TRY(use_kernels(context, &rows, rows.x.layout == PHI_CSR ? 1 : MANY));
    PHI_TRY(phi_new_zeros(context, NARROW + 1, NARROW + 1, &gram));
    PHI_RUN(context, gram, &rows, NULL, phi_no_array(), PHI_F32, gram);
    return PHI_OK;
}

static phi_status use_vectors(phi_context *context)
{
    const phi_row_function function = {.loss = phi_loss_shape_of(PHI_LOSS_LOGISTIC, 0)};
    const double step = 1;
    phi_array ones, out;
    phi_probe probe;
    phi_dual_sums sums;
    int64_t selected = 0;
    PHI_TRY(new_filled(context, PHI_F64, LONG, 1, &ones));
    PHI_TRY(phi_new_array(context, LONG, 1, &out));
    const phi_array one = phi_row_range(ones, 0, 1), first = phi_row_range(out, 0, 1);
    PHI_RUN(context, touch, ones.values, 64);
    PHI_RUN(context, dots, first, ones, ones);
    PHI_RUN(context, map, PHI_MAP_ROOT, first, one, one);
    PHI_RUN(context, link, &function.loss, PHI_OUTPUT_LABELS, ones.values, one, first);
    PHI_RUN(context, link, &function.loss, PHI_OUTPUT_PROBABILITIES, NULL, one, first);
    PHI_RUN(context, row_map, &function, 1, ones.values, NULL, out.values, NULL, NULL);
    PHI_RUN(context, line_probe, &function, 1, ones.values, NULL, &step, 1, &probe);
    PHI_RUN(context, dual_sums, &function, 1, ones.values, out.values, 1, 1, NULL, &sums);
    PHI_RUN(context, select, ones.values, 1, out.values, &selected);
    return PHI_OK;
}

static phi_status use_algebra(phi_context *context, phi_type type)
{
    phi_array a, b, c, values;
    bool factored = false;
    PHI_TRY(new_filled(context, type, 2, 2, &a));
    PHI_TRY(new_filled(context, type, 2, 2, &b));
    PHI_TRY(new_filled(context, type, 2, 2, &c));
    PHI_TRY(phi_new_array(context, 2, 1, &values));
    PHI_RUN(context, fill_upper, b, false);
    PHI_RUN(context, syrk, a, 1, b, 0);
    PHI_RUN(context, symm, c, 1, a, b, 0);
    PHI_RUN(context, cholesky, a, &factored);
    PHI_RUN(context, solve_triangular, a, false, c);
    if (type == PHI_F32) return PHI_OK;
    PHI_RUN(context, qr, c);
    PHI_RUN(context, eigen, b, values);
    PHI_RUN(context, svd, b, a, values, c);
    return PHI_OK;
}

static phi_status use_staging(phi_context *context)
{
    enum { CELLS = MEMORY_LIMIT / 64 / sizeof(double) + 1 }; /* more than half the pinned memory */
    static const double cells[CELLS];
    phi_array slot;
    PHI_TRY(phi_new_array(context, CELLS, 1, &slot));
    PHI_RUN(context, stage, 0, slot, phi_host_array(cells, CELLS, 1));
    return PHI_OK;
}

static phi_status use_operations(phi_context *context, const phi_data *data)
{
    phi_rows rows = phi_all_rows(&data->whole.x);
    rows.index = data->whole.index;
    PHI_TRY(use_rows(context, rows));
    if (rows.x.layout == PHI_ROW_MAJOR) {
        PHI_TRY(use_vectors(context));
        PHI_TRY(use_staging(context));
    }
    if (rows.x.layout != PHI_CSR) PHI_TRY(use_algebra(context, rows.x.type));
    return context->backend.ops->fence(&context->backend);
}

static phi_status use_matrix(phi_context *context, const phi_matrix *x, const double *labels)
{
    const phi_matrix y = phi_dense_f64(labels, ROWS, 1);
    phi_data *data = NULL;
    PHI_TRY(phi_data_create(context, x, &y, NULL, &data));
    phi_status status = phi_enter(context);
    if (status == PHI_OK) status = phi_leave(context, use_operations(context, data));
    phi_data_free(data);
    return status;
}

typedef struct workload {
    phi_matrix x;
    const double *y;
} workload;

static void assert_dead(phi_context *context)
{
    double rate = 0;
    phi_context_info info = PHI_CONTEXT_INFO_INIT;
    ASSERT_OK(phi_context_describe(context, &info));
    cr_assert(info.dead, "not dead after: %s", phi_last_error());
    ASSERT_REFUSED(phi_context_bandwidth(context, 64, &rate), PHI_ERROR_DEVICE, "dead");
}

/* After a fault that is not sticky, the same context must work. */
static phi_status run(const workload *work, bool sticky)
{
    phi_context_options options = card_options();
    options.memory_limit = MEMORY_LIMIT;
    options.device_number = 1;
    CARD(cudaSetDevice)(0);
    phi_context *context = NULL;
    phi_status status = phi_context_create(&options, &context);
    if (status == PHI_OK) status = use_matrix(context, &work->x, work->y);
    if (status != PHI_OK)
        cr_assert_not_null(strstr(phi_last_error(), "GPU"), "%s", phi_last_error());
    if (context && status != PHI_OK && sticky) assert_dead(context);
    if (context && status != PHI_OK && !sticky) ASSERT_OK(use_matrix(context, &work->x, work->y));
    phi_context_free(context);
    assert_card_is_empty();
    return status;
}

static void fail_site(const workload *work, int number, const phi_emulator_site *site, bool sticky)
{
    CARD(phi_emulator_reset)();
    CARD(phi_emulator_fail)(number, sticky ? site->uses : 1, sticky);
    const phi_status status = run(work, sticky);
    cr_assert(CARD(phi_emulator_has_failed)());
    cr_assert(status == PHI_ERROR_DEVICE || status == PHI_ERROR_MEMORY ||
                  (status == PHI_OK && may_fail_quietly(site->function)),
              "%s at site %d gave %s", site->function, number, phi_status_name(status));
}

/* Each site fails at its first use, and then for good at its last. */
static void fail_each_site(phi_layout layout, phi_type type, int64_t columns)
{
    enum { MOST_SITES = 400 };
    phi_emulator_settings settings = card_settings();
    settings.devices = 2;
    CARD(phi_emulator_set_settings)(&settings);
    const sample rows = make_sample(ROWS, columns, columns == WIDE ? 100 : 1);
    const workload work = {test_convert(&rows.x, layout, type), rows.y};
    ASSERT_OK(run(&work, false));

    phi_emulator_site sites[MOST_SITES];
    int count = 0;
    while (CARD(phi_emulator_get_site)(count, &sites[count])) cr_assert_lt(++count, MOST_SITES);
    cr_assert_gt(count, 0);
    for (int number = 0; number < count; number++) {
        fail_site(&work, number, &sites[number], false);
        fail_site(&work, number, &sites[number], true);
    }
}

Test(failures, row_major_float64)
{
    fail_each_site(PHI_ROW_MAJOR, PHI_F64, NARROW);
}

Test(failures, column_major_float32)
{
    fail_each_site(PHI_COLUMN_MAJOR, PHI_F32, NARROW);
}

Test(failures, narrow_csr)
{
    fail_each_site(PHI_CSR, PHI_F64, NARROW);
}

Test(failures, wide_csr)
{
    fail_each_site(PHI_CSR, PHI_F64, WIDE);
}
