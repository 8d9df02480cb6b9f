/* The order of work: on the caller's stream, and between it and the staging stream. */
#include "card.h"

TestSuite(streams, .timeout = GPU_TIMEOUT);

enum { COLUMNS = 16, RESULTS = COLUMNS + 2 };

static const phi_emulator_order orders[] = {PHI_EMULATOR_FORWARD, PHI_EMULATOR_BACKWARD,
                                            PHI_EMULATOR_SHUFFLED};
enum { ORDERS = sizeof orders / sizeof *orders };

static void set_order(int order)
{
    phi_emulator_settings settings = card_settings();
    settings.order = orders[order];
    CARD(phi_emulator_set_settings)(&settings);
}

/* The caller queues an upload, phi_risk and a download, and waits only at the end. */
static void check_callers_stream(const sample *rows, const double *theta)
{
    phi_context_options options = card_options();
    CARD(cudaStreamCreateWithFlags)(&options.stream, STREAM_NON_BLOCKING);
    phi_context *context = NULL;
    ASSERT_OK(phi_context_create(&options, &context));
    phi_data *data = test_data(context, &rows->x, rows->y, 1, NULL);
    phi_arena arena = {.backend = &context->backend};
    const phi_buffer slot = device_buffer(&arena, PHI_F64, 1, COLUMNS + 1);
    const phi_buffer gradient = device_buffer(&arena, PHI_F64, 1, COLUMNS + 1);
    phi_matrix coefficients = phi_dense_f64(slot.values, 1, COLUMNS + 1);
    coefficients.memory = PHI_MEMORY_DEVICE;
    phi_risk_options at = PHI_RISK_OPTIONS_INIT;
    at.loss = PHI_LOSS_LOGISTIC;

    double got[COLUMNS + 1];
    CARD(cudaMemcpyAsync)(slot.values, theta, sizeof got, TO_DEVICE, options.stream);
    ASSERT_OK(phi_risk(data, &at, &coefficients, NULL, &gradient));
    CARD(cudaMemcpyAsync)(got, gradient.values, sizeof got, TO_HOST, options.stream);
    CARD(cudaStreamSynchronize)(options.stream);
    const double *want = logistic_risk(rows, theta, NULL, rows->x.rows);
    cr_assert(largest_difference(got, want + 1, COLUMNS + 1) <= 1e-13);

    phi_arena_rewind(&arena, NULL);
    phi_data_free(data);
    phi_context_free(context);
    CARD(cudaStreamDestroy)(options.stream);
}

Test(streams, the_callers_stream_orders_the_work)
{
    const sample rows = make_sample(100, COLUMNS, 1);
    for (int order = 0; order < ORDERS; order++) {
        set_order(order);
        check_callers_stream(&rows, test_normals(COLUMNS + 1, 2));
    }
    assert_card_is_empty();
}

enum { NO_SITE = -1, SMALL_CARD = MEBIBYTE / 4, ROWS_BEYOND_THE_CARD = 2500 };

/* Whether a pass over rows that do not fit the card is right in every order, with one call site's
 * waits dropped. */
static bool streamed_pass_is_right(phi_data *data, const sample *rows, int dropped_site)
{
    const double *theta = test_normals(COLUMNS + 1, 2);
    const phi_matrix coefficients = phi_dense_f64(theta, 1, COLUMNS + 1);
    const double *want = logistic_risk(rows, theta, NULL, rows->x.rows);
    bool right = true;
    CARD(phi_emulator_reset)();
    if (dropped_site != NO_SITE) CARD(phi_emulator_drop_waits)(dropped_site);
    for (int order = 0; order < ORDERS && right; order++) {
        set_order(order);
        const double *got = logistic_risks_of(data, PHI_RISK_OPTIONS_INIT, &coefficients);
        right = largest_difference(got, want, RESULTS) <= 1e-13;
    }
    return right;
}

Test(streams, staging_needs_each_of_its_waits)
{
    const sample rows = make_sample(ROWS_BEYOND_THE_CARD, COLUMNS, 1);
    phi_context *context = test_context(ON_EMULATOR, SMALL_CARD);
    phi_data *data = test_data(context, &rows.x, rows.y, 1, NULL);
    cr_assert(streamed_pass_is_right(data, &rows, NO_SITE));

    int waits = 0;
    phi_emulator_site site;
    for (int number = 0; CARD(phi_emulator_get_site)(number, &site); number++) {
        if (!is_a_wait(&site)) continue;
        waits++;
        cr_assert_not(streamed_pass_is_right(data, &rows, number),
                      "nothing went wrong without %s at site %d", site.function, number);
    }
    /* For the slot to be free, for the pinned memory to be free, and for the rows to arrive. */
    cr_assert_geq(waits, 3);
    phi_data_free(data);
    phi_context_free(context);
}

TestOnDevices(streams, rows_beyond_the_memory_limit_give_the_same_risk)
{
    const sample rows = make_sample(ROWS_BEYOND_THE_CARD, COLUMNS, 2);
    const double *theta = test_normals(COLUMNS + 1, 2);
    const phi_matrix coefficients = phi_dense_f64(theta, 1, COLUMNS + 1);
    const double *want = logistic_risk(&rows, theta, NULL, rows.x.rows);
    phi_context *context = test_context(device, SMALL_CARD);
    for (phi_layout layout = PHI_ROW_MAJOR; layout <= PHI_CSR; layout++) {
        const phi_matrix x = test_convert(&rows.x, layout, PHI_F64);
        phi_data *data = test_data(context, &x, rows.y, 1, NULL);
        const double *got = logistic_risks_of(data, PHI_RISK_OPTIONS_INIT, &coefficients);
        cr_assert(largest_difference(got, want, RESULTS) <= 1e-13, "layout %d", layout);
        phi_data_free(data);
    }
    phi_context_free(context);
}
