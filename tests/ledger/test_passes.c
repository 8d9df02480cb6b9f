/* Prices of passes over rows, and what a pass may cost a card that is slow in float64. */
#include "book.h"
#include "priced.h"

TestSuite(pass_prices, .timeout = LEDGER_TIMEOUT);

static phi_work pass_of(phi_operation operation, phi_type arithmetic, phi_shape x, int64_t vectors)
{
    return (phi_work){.operation = operation,
                      .arithmetic = arithmetic,
                      .x = x,
                      .vectors = vectors,
                      .loss = PHI_FORM_LOGISTIC};
}

static void assert_passes_priced(phi_context *context, phi_shape x, int64_t vectors)
{
    for (phi_operation operation = PHI_OP_RISK; operation <= PHI_OP_ADJOINT; operation++) {
        assert_priced(context, pass_of(operation, PHI_F64, x, vectors));
        if (x.type == PHI_F32 && x.layout != PHI_CSR)
            assert_priced(context, pass_of(operation, PHI_F32, x, vectors));
    }
    if (vectors > 1) return;
    assert_priced(context, pass_of(PHI_OP_FIND_FAULT, PHI_F64, x, 0));
    assert_priced(context, pass_of(PHI_OP_MOMENTS, PHI_F64, x, 0));
    assert_priced(context, pass_of(PHI_OP_GATHER, x.type, x, 0));
}

Test(pass_prices, of_dense_rows)
{
    const int64_t sizes[][3] = {{600, 5, 1}, {130, 128, 1}, {70, 203, 3}, {9, 2500, 1}};
    phi_context *context = test_context(ON_EMULATOR, 0);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        for (phi_type type = PHI_F64; type <= PHI_F32; type++)
            for (phi_layout layout = PHI_ROW_MAJOR; layout <= PHI_COLUMN_MAJOR; layout++)
                assert_passes_priced(
                    context, (phi_shape){sizes[i][0], sizes[i][1], type, layout, 0}, sizes[i][2]);
    phi_context_free(context);
}

Test(pass_prices, of_csr_rows)
{
    phi_context *context = test_context(ON_EMULATOR, 0);
    for (phi_type type = PHI_F64; type <= PHI_F32; type++) {
        const phi_shape wide = {75, 525, type, PHI_CSR, 70};
        assert_passes_priced(context, (phi_shape){160, 40, type, PHI_CSR, 6}, 1);
        assert_passes_priced(context, (phi_shape){64, 300, type, PHI_CSR, 90}, 2);
        assert_passes_priced(context, wide, 1);
        assert_priced(context, pass_of(PHI_OP_INDEX_ROWS, PHI_F64, wide, 0));
    }
    phi_context_free(context);
}

/* The lanes that the emulator counts in losses. Only they tell one loss's pass from another's. */
static double lanes_in_losses(phi_context *context, phi_work work)
{
    enum { LOGISTIC_LESS_KINKED_FLOPS = 80 };
    const phi_price logistic = assert_priced(context, work);
    work.loss = PHI_FORM_KINKED;
    const phi_price kinked = assert_priced(context, work);
    return (logistic.f32_flops + logistic.f64_flops - kinked.f32_flops - kinked.f64_flops) /
           LOGISTIC_LESS_KINKED_FLOPS;
}

Test(pass_prices, a_pass_takes_one_lane_for_each_loss)
{
    enum { ROWS = 256 };
    const phi_shape shapes[] = {
        {ROWS, 3, PHI_F32, PHI_ROW_MAJOR, 0},      {ROWS, 54, PHI_F32, PHI_ROW_MAJOR, 0},
        {ROWS, 128, PHI_F32, PHI_ROW_MAJOR, 0},    {ROWS, 128, PHI_F64, PHI_ROW_MAJOR, 0},
        {ROWS, 128, PHI_F32, PHI_COLUMN_MAJOR, 0}, {ROWS, 20, PHI_F64, PHI_COLUMN_MAJOR, 0},
        {ROWS, 896, PHI_F32, PHI_CSR, 14}};
    phi_context *context = test_context(ON_EMULATOR, 0);
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        for (phi_type arithmetic = PHI_F64; arithmetic <= shapes[i].type; arithmetic++)
            cr_assert_eq(lanes_in_losses(context, pass_of(PHI_OP_RISK, arithmetic, shapes[i], 1)),
                         ROWS, "shape %zu in type %d", i, arithmetic);
    phi_context_free(context);
}

/* A block holds fewer than 32 wide rows, so one warp takes all their losses. */
Test(pass_prices, the_losses_of_wide_rows_are_a_small_part_of_a_pass)
{
    phi_context *context = ledger_context("rtx4090", 0);
    for (int64_t columns = 200; columns <= 20000; columns = columns * 3 / 2)
        for (phi_type type = PHI_F64; type <= PHI_F32; type++)
            for (phi_layout layout = PHI_ROW_MAJOR; layout <= PHI_COLUMN_MAJOR; layout++) {
                phi_work work =
                    pass_of(PHI_OP_RISK, PHI_F64, (phi_shape){100000, columns, type, layout, 0}, 1);
                const double logistic = phi_price_of(context, work).f64_flops;
                work.loss = PHI_FORM_KINKED;
                cr_assert(logistic <= 1.2 * phi_price_of(context, work).f64_flops,
                          "%ld columns, type %d, layout %d", columns, type, layout);
            }
    phi_context_free(context);
}

Test(pass_prices, float32_passes_are_bound_by_memory_on_the_rtx4090)
{
    phi_context *context = ledger_context("rtx4090", 0);
    const phi_traits *card = &context->backend.traits;
    for (int64_t columns = 8; columns <= 8192; columns = columns * 3 / 2)
        for (phi_layout layout = PHI_ROW_MAJOR; layout <= PHI_COLUMN_MAJOR; layout++)
            for (phi_operation operation = PHI_OP_RISK; operation <= PHI_OP_ADJOINT; operation++) {
                const phi_shape x = {1000000, columns, PHI_F32, layout, 0};
                const phi_price price = phi_price_of(context, pass_of(operation, PHI_F32, x, 1));
                cr_assert(price.f64_flops / card->f64_flops <=
                              price.bytes_read / card->bytes_per_second,
                          "operation %d on %ld columns, layout %d", operation, columns, layout);
            }
    phi_context_free(context);
}

Test(pass_prices, float64_passes_over_float32_rows_take_the_rtx4090_under_five_times_as_long)
{
    phi_context *h100 = ledger_context("h100", 0), *rtx4090 = ledger_context("rtx4090", 0);
    for (phi_layout layout = PHI_ROW_MAJOR; layout <= PHI_COLUMN_MAJOR; layout++)
        for (phi_operation operation = PHI_OP_RISK; operation <= PHI_OP_ADJOINT; operation++) {
            const phi_work work =
                pass_of(operation, PHI_F64, (phi_shape){1000000, 128, PHI_F32, layout, 0}, 1);
            const double ratio =
                phi_price_of(rtx4090, work).seconds / phi_price_of(h100, work).seconds;
            cr_assert(ratio <= 5, "operation %d, layout %d: %g", operation, layout, ratio);
        }
    phi_context_free(h100);
    phi_context_free(rtx4090);
}
