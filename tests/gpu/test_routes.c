/* A shape on each side of every limit at which the risk pass changes its method. */
#include "card.h"
#include "core/random.h"

TestSuite(routes, .timeout = GPU_TIMEOUT);

typedef struct route {
    const char *name;
    phi_layout layout;
    phi_type type;
    int64_t rows, columns, candidates;
    int64_t listed, distinct; /* draw a list so long from so many rows; or 0, for all the rows */
    int64_t memory_limit;
} route;

static const route routes[] = {
    {"several rounds of narrow rows", PHI_ROW_MAJOR, PHI_F32, 70000, 3, 1, 0, 0, 0},
    {"several rounds of wide rows", PHI_ROW_MAJOR, PHI_F64, 530, 1000, 1, 0, 0, 0},
    {"a warp and a half of losses", PHI_ROW_MAJOR, PHI_F32, 110, 164, 1, 0, 0, 0},
    {"the widest rows widened four at a time", PHI_ROW_MAJOR, PHI_F32, 11, 2048, 1, 0, 0, 0},
    {"wide rows widened one at a time", PHI_ROW_MAJOR, PHI_F32, 5, 2049, 1, 7, 5, 0},
    {"the widest float32 row in registers", PHI_ROW_MAJOR, PHI_F32, 5, 8192, 1, 0, 0, 0},
    {"the widest float64 row in registers", PHI_ROW_MAJOR, PHI_F64, 5, 4096, 1, 0, 0, 0},
    {"float32 rows in panels", PHI_ROW_MAJOR, PHI_F32, 11, 8196, 1, 0, 0, 0},
    {"float64 rows in panels", PHI_ROW_MAJOR, PHI_F64, 11, 4097, 2, 20, 11, 0},
    {"columns in panels", PHI_COLUMN_MAJOR, PHI_F32, 24, 2400, 2, 0, 0, 0},
    {"the widest tile", PHI_COLUMN_MAJOR, PHI_F64, 10, 1152, 1, 0, 0, 0},
    {"candidates in groups", PHI_ROW_MAJOR, PHI_F64, 20, 300, 19, 0, 0, MEBIBYTE},
    {"the widest CSR rows with no index", PHI_CSR, PHI_F64, 100, 512, 1, 0, 0, 0},
    {"CSR sums outside shared memory", PHI_CSR, PHI_F32, 100, 512, 3, 0, 0, 0},
    {"by columns", PHI_CSR, PHI_F32, 1200, 513, 2, 0, 0, 0},
    {"by columns, with a few repeats", PHI_CSR, PHI_F64, 200, 600, 2, 300, 200, 0},
    {"by columns, with many repeats", PHI_CSR, PHI_F64, 200, 600, 1, 1300, 5, 0},
    {"a list too short to go by columns", PHI_CSR, PHI_F64, 700, 600, 1, 9, 3, 0},
    {"a list too long for scratch space", PHI_CSR, PHI_F64, 50, 600, 1, 4200, 50, MEBIBYTE},
    {"by columns, candidates in groups", PHI_CSR, PHI_F64, 50, 600, 5, 2000, 50, MEBIBYTE},
};

static int64_t *draw_list(const route *taken)
{
    if (taken->listed == 0) return NULL;
    int64_t *list = test_allocate(taken->listed, sizeof *list);
    phi_random random = phi_random_of(2, 0);
    for (int64_t i = 0; i < taken->listed; i++)
        list[i] = taken->rows - 1 - phi_random_below(&random, taken->distinct);
    return list;
}

static void check_route(test_device device, const route *taken, bool widened)
{
    const int64_t d = taken->columns, k = taken->candidates;
    const sample rows = make_sample(taken->rows, d, taken->layout == PHI_CSR ? 40 : 1);
    double *theta = test_normals(k * (d + 1), 3);
    for (int64_t i = 0; i < k * (d + 1); i++) theta[i] /= sqrt((double)d);
    const phi_matrix x = test_convert(&rows.x, taken->layout, taken->type);
    const phi_matrix coefficients = phi_dense_f64(theta, k, d + 1);
    phi_risk_options options = PHI_RISK_OPTIONS_INIT;
    options.force_f64 = widened;
    options.row_list = draw_list(taken);
    options.row_count = options.row_list ? taken->listed : taken->rows;

    phi_context *context = test_context(device, taken->memory_limit);
    phi_data *data = test_data(context, &x, rows.y, 1, NULL);
    const double *got = logistic_risks_of(data, options, &coefficients);
    const double *again = logistic_risks_of(data, options, &coefficients);
    cr_assert(largest_difference(got, again, k * (d + 2)) == 0, "%s: the bits vary", taken->name);
    for (int64_t candidate = 0; candidate < k; candidate++) {
        const double *want =
            logistic_risk(&rows, theta + candidate * (d + 1), options.row_list, options.row_count);
        const double error = largest_difference(got + candidate * (d + 2), want, d + 2);
        cr_assert(error <= (taken->type == PHI_F32 && !widened ? 1e-6 : 1e-13), "%s: %g",
                  taken->name, error);
    }
    phi_data_free(data);
    phi_context_free(context);
}

TestOnDevices(routes, match_plain_loops)
{
    for (size_t i = 0; i < sizeof routes / sizeof *routes; i++) {
        check_route(device, &routes[i], false);
        if (routes[i].type == PHI_F32 && routes[i].layout != PHI_CSR && routes[i].rows < 1000)
            check_route(device, &routes[i], true);
    }
}

/* The shift has digits that float32 lacks, and the rows lie a million from the origin. */
static void check_float32_shift(phi_context *context, phi_layout layout)
{
    const float cells[] = {1000000, 1000001, 1000003};
    const double shift = 1000001.01, targets[] = {0, 0, 0}, theta[] = {2, 0.5};
    phi_arena *arena = &context->scratch;
    phi_matrix x = to_device(arena, phi_dense_f32(cells, 3, 1));
    x.layout = layout;
    x.stride = layout == PHI_ROW_MAJOR ? 1 : 3;
    phi_rows rows = phi_all_rows(&x);
    rows.shift = to_device(arena, phi_dense_f64(&shift, 1, 1)).values;
    const phi_row_function function = {.loss = phi_loss_shape_of(PHI_LOSS_SQUARE, 0),
                                       .targets =
                                           to_device(arena, phi_dense_f64(targets, 3, 1)).values};
    phi_array coefficients, sums;
    double got[1 + PHI_EXTRA_SUMS];
    ASSERT_OK(phi_new_copy(context, phi_host_array(theta, 2, 1), &coefficients));
    ASSERT_OK(phi_new_array(context, 1 + PHI_EXTRA_SUMS, 1, &sums));
    ASSERT_OK(context->backend.ops->risk(&context->backend, &rows, &function, coefficients, PHI_F32,
                                         true, false, sums, phi_no_array()));
    ASSERT_OK(phi_download(context, got, sums));
    /* z = -1.01, -0.01, 1.99, and so the scores are -1.52, 0.48, 4.48. */
    const double want[] = {20.8912, 6.88, 22.6112, 3};
    cr_assert(largest_difference(got, want, 1 + PHI_EXTRA_SUMS) <= 1e-5);
}

Test(routes, float32_arithmetic_keeps_all_of_a_shift)
{
    phi_context *context = test_context(ON_EMULATOR, 0);
    check_float32_shift(context, PHI_ROW_MAJOR);
    check_float32_shift(context, PHI_COLUMN_MAJOR);
    phi_arena_rewind(&context->scratch, NULL);
    phi_context_free(context);
}
