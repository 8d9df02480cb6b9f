/* Right kernels give right answers in every order, and each planted fault is caught. */
#include "device.h"

#include <math.h>

TestSuite(kernels, .timeout = 60);

static int orders_with_wrong_sum(planted_fault fault)
{
    int wrong = 0;
    for (phi_emulator_order order = 0; order <= PHI_EMULATOR_SHUFFLED; order++) {
        set_order(order);
        wrong += sum_values(fault) != VALUE_SUM;
    }
    return wrong;
}

static planted_fault planted;

static void sum_with_planted_fault(void)
{
    sum_values(planted);
}

static void expect_fatal(planted_fault fault, const char *message)
{
    planted = fault;
    expect_death(sum_with_planted_fault, message);
}

Test(kernels, a_right_kernel_is_right_in_every_order)
{
    cr_assert_eq(orders_with_wrong_sum(NO_FAULT), 0);
}

Test(kernels, a_missing_barrier_is_caught)
{
    const planted_fault faults[] = {NO_BARRIER_AFTER_CLEARING, NO_BARRIER_BEFORE_SUMMING,
                                    NO_SYNCWARP};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        cr_assert_gt(orders_with_wrong_sum(faults[i]), 0, "fault %d", faults[i]);
    }
}

Test(kernels, an_overrun_is_caught)
{
#ifdef DETECTS_BAD_ACCESS
    expect_fatal(READ_PAST_INPUT, "AddressSanitizer");
    expect_fatal(WRITE_PAST_OUTPUT, "AddressSanitizer");
    expect_fatal(WRITE_PAST_STATIC_SHARED, "runtime error");
    expect_fatal(SHORT_DYNAMIC_SHARED, "AddressSanitizer");
    expect_fatal(MISALIGNED_VECTOR, "misaligned");
#else
    cr_assert(isnan(sum_values(READ_PAST_INPUT)));
    expect_fatal(WRITE_PAST_OUTPUT, "wrote outside 4 bytes of device memory");
    expect_fatal(WRITE_PAST_STATIC_SHARED, "wrote outside 8 bytes of shared memory");
    expect_fatal(SHORT_DYNAMIC_SHARED, "wrote outside 252 bytes of shared memory");
    expect_fatal(MISALIGNED_VECTOR, "misaligned");
#endif
}

Test(kernels, divergence_at_a_wait_is_caught)
{
    expect_fatal(SHUFFLE_IN_BRANCH, "a lane in the mask never arrives");
    expect_fatal(RETURN_BEFORE_BARRIER, "not every thread reaches");
    expect_fatal(BARRIERS_IN_TWO_BRANCHES, "not every thread reaches");
}

Test(kernels, an_output_that_was_not_zeroed_is_nan)
{
    float *total = NULL;
    SUCCEEDS(cudaMalloc((void **)&total, sizeof *total));
    SUCCEEDS(launch_sum(NO_FAULT, upload_values(), VALUE_COUNT, total, 1, NULL));
    cr_assert(isnan(download_float(total)));
}

Test(kernels, an_empty_grid_is_a_launch_error)
{
    cr_assert_eq(launch_sum(NO_FAULT, NULL, 0, NULL, 0, NULL), cudaErrorInvalidConfiguration);
    cr_assert_eq(cudaGetLastError(), cudaErrorInvalidConfiguration);
    cr_assert_eq(cudaGetLastError(), cudaSuccess);
}

/* Only gcc can clear the padding of the arguments, without which they are not searched. */
#ifndef __clang__
static void launch_on_host_values(void)
{
    const float values[4] = {0};
    launch_sum(NO_FAULT, values, 4, upload_zero(), 1, NULL);
}

static void launch_on_freed_values(void)
{
    float *values = upload_values(), *total = upload_zero();
    cudaFree(values);
    launch_sum(NO_FAULT, values, 4, total, 1, NULL);
}

Test(kernels, a_pointer_that_the_device_cannot_follow_is_caught_inside_a_struct)
{
    expect_death(launch_on_host_values, "host pointer");
    expect_death(launch_on_freed_values, "not allocated");
}
#endif

Test(kernels, lanes_exchange_as_the_programming_guide_says)
{
    lane_results results[64] = {0};
    lane_results *on_device = upload(results, sizeof results);
    SUCCEEDS(launch_exchanges(on_device));
    download(results, on_device, sizeof results);
    for (int t = 0; t < 64; t++) {
        cr_assert_eq(results[t].down, t % 8 < 5 ? t + 3 : t);
        cr_assert_eq(results[t].up, t % 32 >= 2 ? t - 2 : t);
        cr_assert_eq(results[t].flipped, t ^ 5);
        cr_assert_eq(results[t].broadcast, t / 4 * 4 + 1);
        cr_assert_eq(results[t].ballot, t < 32 ? 0x49249249U : 0x92492492U);
        cr_assert_eq(results[t].match, 0xfU << (t % 32 / 4 * 4));
        cr_assert_eq(results[t].in_half_warp, t / 16 * 16);
        cr_assert_eq(results[t].votes_in_block, 40);
    }
}

Test(kernels, large_shared_memory_needs_opting_in)
{
    enum { BYTES = 60 << 10 };
    char last = 0, *on_device = upload(&last, 1);
    int blocks = 0;
    SUCCEEDS(resident_blocks(&blocks, 256, 0));
    cr_assert_eq(blocks, 4);
    SUCCEEDS(resident_blocks(&blocks, 256, BYTES));
    cr_assert_eq(blocks, 0);
    cr_assert_eq(launch_with_shared(BYTES, on_device), cudaErrorInvalidValue);
    cr_assert_eq(allow_shared(2 * BYTES), cudaErrorInvalidValue);

    SUCCEEDS(allow_shared(BYTES));
    SUCCEEDS(resident_blocks(&blocks, 256, BYTES));
    cr_assert_eq(blocks, 1);
    SUCCEEDS(launch_with_shared(BYTES, on_device));
    download(&last, on_device, 1);
    cr_assert_eq(last, 'x');
}
