/* Queued work runs only at a wait, so that each missing wait gives a wrong answer. */
#include "device.h"

#include <string.h>

TestSuite(streams, .timeout = 60);

static cudaStream_t new_stream(unsigned flags)
{
    cudaStream_t stream = NULL;
    SUCCEEDS(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

static __attribute__((noinline)) void make_wait(cudaStream_t later, cudaStream_t earlier)
{
    cudaEvent_t event = NULL;
    SUCCEEDS(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    SUCCEEDS(cudaEventRecord(event, earlier));
    SUCCEEDS(cudaStreamWaitEvent(later, event, 0));
    SUCCEEDS(cudaEventDestroy(event));
}

/* One stream fills a buffer, another sums it, and the first then clears it for its next use. */
static float sum_a_streamed_block(bool wait_for_copy, bool wait_for_kernel)
{
    cudaStream_t copying = new_stream(cudaStreamNonBlocking);
    cudaStream_t computing = new_stream(cudaStreamNonBlocking);
    float *values = upload_values(), *total = upload_zero(), *buffer = NULL;
    const size_t bytes = VALUE_COUNT * sizeof *buffer;
    SUCCEEDS(cudaMalloc((void **)&buffer, bytes));

    SUCCEEDS(cudaMemcpyAsync(buffer, values, bytes, cudaMemcpyDeviceToDevice, copying));
    if (wait_for_copy) make_wait(computing, copying);
    SUCCEEDS(launch_sum(NO_FAULT, buffer, VALUE_COUNT, total, 1, computing));
    if (wait_for_kernel) make_wait(copying, computing);
    SUCCEEDS(cudaMemsetAsync(buffer, 0, bytes, copying));
    SUCCEEDS(cudaStreamSynchronize(computing));
    return download_float(total);
}

static int wrong_sums_in_ten(phi_emulator_order order, bool wait_for_copy, bool wait_for_kernel)
{
    set_order(order);
    int wrong = 0;
    for (int i = 0; i < 10; i++)
        wrong += sum_a_streamed_block(wait_for_copy, wait_for_kernel) != VALUE_SUM;
    return wrong;
}

Test(streams, events_order_two_streams)
{
    for (phi_emulator_order order = 0; order <= PHI_EMULATOR_SHUFFLED; order++)
        cr_assert_eq(wrong_sums_in_ten(order, true, true), 0);
}

Test(streams, a_kernel_that_does_not_wait_for_its_input_is_caught)
{
    cr_assert_eq(wrong_sums_in_ten(PHI_EMULATOR_FORWARD, false, true), 10);
    cr_assert_gt(wrong_sums_in_ten(PHI_EMULATOR_SHUFFLED, false, true), 0);
}

Test(streams, a_buffer_reused_too_soon_is_caught)
{
    cr_assert_eq(wrong_sums_in_ten(PHI_EMULATOR_BACKWARD, true, false), 10);
    cr_assert_gt(wrong_sums_in_ten(PHI_EMULATOR_SHUFFLED, true, false), 0);
}

Test(streams, a_wait_can_be_dropped_until_the_reset)
{
    cr_assert_eq(wrong_sums_in_ten(PHI_EMULATOR_FORWARD, true, false), 0);
    phi_emulator_site site;
    for (int number = 0; phi_emulator_get_site(number, &site); number++)
        if (strcmp(site.function, "cudaStreamWaitEvent") == 0) phi_emulator_drop_waits(number);
    cr_assert_eq(wrong_sums_in_ten(PHI_EMULATOR_FORWARD, true, false), 10);
    phi_emulator_reset();
    cr_assert_eq(wrong_sums_in_ten(PHI_EMULATOR_FORWARD, true, false), 0);
}

Test(streams, the_default_stream_waits_for_blocking_streams_only)
{
    set_order(PHI_EMULATOR_FORWARD);
    float *values = upload_values(), *total = upload_zero();
    SUCCEEDS(launch_sum(NO_FAULT, values, VALUE_COUNT, total, 1, new_stream(cudaStreamDefault)));
    cr_assert_eq(download_float(total), VALUE_SUM);
    SUCCEEDS(
        launch_sum(NO_FAULT, values, VALUE_COUNT, total, 1, new_stream(cudaStreamNonBlocking)));
    cr_assert_eq(download_float(total), VALUE_SUM);
    SUCCEEDS(cudaDeviceSynchronize());
    cr_assert_eq(download_float(total), 2 * VALUE_SUM);
}

Test(streams, pageable_memory_is_read_at_once_and_pinned_memory_later)
{
    float pageable = 1, *pinned = NULL, *first = upload_zero(), *second = upload_zero();
    SUCCEEDS(cudaMallocHost((void **)&pinned, sizeof *pinned));
    *pinned = 1;
    SUCCEEDS(cudaMemcpyAsync(first, &pageable, sizeof(float), cudaMemcpyHostToDevice, NULL));
    SUCCEEDS(cudaMemcpyAsync(second, pinned, sizeof(float), cudaMemcpyHostToDevice, NULL));
    pageable = *pinned = 2;
    cr_assert_eq(download_float(first), 1);
    cr_assert_eq(download_float(second), pageable);
    SUCCEEDS(cudaFreeHost(pinned));
}

Test(streams, a_result_reaches_the_host_only_at_a_wait)
{
    cudaStream_t stream = new_stream(cudaStreamNonBlocking);
    float first = 0;
    SUCCEEDS(cudaMemcpyAsync(&first, upload_values(), sizeof first, cudaMemcpyDefault, stream));
    cr_assert_eq(first, 0);
    cr_assert_eq(cudaStreamQuery(stream), cudaErrorNotReady);
    SUCCEEDS(cudaStreamQuery(stream));
    cr_assert_eq(first, 1);
}
