/* cuSOLVER's workspaces against the memory limit, and what else NVIDIA's libraries may refuse or
 * change. */
#include "card.h"

#include <math.h>

TestSuite(workspaces, .timeout = GPU_TIMEOUT);

static phi_array ones(phi_context *context, int64_t rows, int64_t columns)
{
    phi_array a;
    ASSERT_OK(phi_new_array(context, rows, columns, &a));
    ASSERT_OK(context->backend.ops->fill(&context->backend, a, 1));
    return a;
}

static double first_cell(phi_context *context, phi_array a)
{
    double cell = NAN;
    ASSERT_OK(phi_download(context, &cell, phi_block(a, 0, 0, 1, 1)));
    return cell;
}

TestOnDevices(workspaces, small_matrices_fit_a_small_limit)
{
    enum { LIMIT = MEBIBYTE / 4 };
    phi_context *context = test_context(device, LIMIT);
    phi_backend *backend = &context->backend;
    ASSERT_OK(phi_enter(context));
    const phi_array tall = ones(context, 9, 4), values = ones(context, 4, 1);
    ASSERT_OK(backend->ops->qr(backend, tall));
    ASSERT_NEAR(fabs(first_cell(context, tall)), 3, 1e-14);
    ASSERT_OK(backend->ops->eigen(backend, ones(context, 4, 4), values));
    ASSERT_NEAR(first_cell(context, phi_row_range(values, 3, 1)), 4, 1e-13);
    ASSERT_OK(backend->ops->svd(backend, ones(context, 9, 4), tall, values, ones(context, 4, 4)));
    ASSERT_NEAR(first_cell(context, values), 6, 1e-13);
    cr_assert_leq(backend->memory_peak, LIMIT);
    phi_leave(context, PHI_OK);
    phi_context_free(context);
}

/* The matrix takes 2.7 MiB, and cuSOLVER 13.8 MiB, of which 8 are not counted. Gives the bytes that
 * reached the host. */
static int64_t diagonalise_under(int64_t limit, int64_t *peak)
{
    enum { ORDER = 600 };
    phi_context *context = test_context(ON_EMULATOR, limit);
    ASSERT_OK(phi_enter(context));
    const phi_array a = ones(context, ORDER, ORDER), values = ones(context, ORDER, 1);
    CARD(phi_emulator_reset)();
    ASSERT_OK(context->backend.ops->eigen(&context->backend, a, values));
    ASSERT_NEAR(first_cell(context, phi_row_range(values, ORDER - 1, 1)), ORDER, 1e-9);
    ASSERT_NEAR(fabs(first_cell(context, phi_column(a, ORDER - 1))), 1 / sqrt(ORDER), 1e-12);
    *peak = context->backend.memory_peak;
    phi_leave(context, PHI_OK);
    phi_context_free(context);
    assert_card_is_empty();
    return card_counters().bytes_to_host;
}

Test(workspaces, a_large_one_counts_against_the_limit)
{
    int64_t peak = 0;
    cr_assert_lt(diagonalise_under(9 * MEBIBYTE, &peak), 100);
    cr_assert(peak > 8 * MEBIBYTE && peak <= 9 * MEBIBYTE, "the peak is %ld", peak);
}

Test(workspaces, one_that_does_not_fit_sends_the_work_to_the_host)
{
    int64_t peak = 0;
    cr_assert_gt(diagonalise_under(4 * MEBIBYTE, &peak), 2 * MEBIBYTE);
    cr_assert_leq(peak, 4 * MEBIBYTE);
}

Test(workspaces, so_does_an_order_that_cusolver_refuses)
{
    phi_emulator_settings settings = card_settings();
    settings.largest_eigen = 599;
    CARD(phi_emulator_set_settings)(&settings);
    int64_t peak = 0;
    cr_assert_gt(diagonalise_under(0, &peak), 2 * MEBIBYTE);
}

/* The stand-ins abort on a call that cuBLAS would be free to emulate. */
Test(workspaces, emulation_variables_leave_the_arithmetic_alone)
{
    setenv("CUBLAS_EMULATE_DOUBLE_PRECISION", "1", 1);
    phi_context *context = test_context(ON_EMULATOR, 0);
    ASSERT_OK(phi_enter(context));
    const phi_array a = ones(context, 5, 5), out = ones(context, 5, 5);
    ASSERT_OK(context->backend.ops->gemm(&context->backend, out, 1, a, a, 0));
    ASSERT_NEAR(first_cell(context, out), 5, 0);
    phi_leave(context, PHI_OK);
    phi_context_free(context);
}
