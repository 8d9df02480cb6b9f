/* cuSOLVER's workspaces against the memory limit. */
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

/* The matrix takes 2.7 MiB, and cuSOLVER 13.8 MiB, of which 8 are not counted. */
static phi_status diagonalise_under(int64_t limit, int64_t *peak)
{
    enum { ORDER = 600 };
    phi_context *context = test_context(ON_EMULATOR, limit);
    phi_array a;
    ASSERT_OK(phi_enter(context));
    ASSERT_OK(phi_new_zeros(context, ORDER, ORDER, &a));
    const phi_status status = phi_leave(
        context, context->backend.ops->eigen(&context->backend, a, ones(context, ORDER, 1)));
    *peak = context->backend.memory_peak;
    phi_context_free(context);
    assert_card_is_empty();
    return status;
}

Test(workspaces, a_large_one_counts_against_the_limit)
{
    int64_t peak = 0;
    ASSERT_REFUSED(diagonalise_under(8 * MEBIBYTE, &peak), PHI_ERROR_MEMORY,
                   "the eigendecomposition on the GPU needs");
    ASSERT_OK(diagonalise_under(9 * MEBIBYTE, &peak));
    cr_assert(peak > 8 * MEBIBYTE && peak <= 9 * MEBIBYTE, "the peak is %ld", peak);
}
