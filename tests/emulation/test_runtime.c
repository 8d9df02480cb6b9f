/* Device memory, pretend devices, counters and injected faults. */
#include "device.h"

#include <pthread.h>
#include <stdio.h>

TestSuite(runtime, .timeout = 60);

static void read_device_memory(void)
{
    fprintf(stderr, "reading\n");
    fprintf(stderr, "%g\n", *upload_zero());
}

static void copy_the_wrong_way(void)
{
    float value = 0;
    cudaMemcpy(&value, upload_zero(), sizeof value, cudaMemcpyHostToDevice);
}

static void copy_too_much(void)
{
    float values[2];
    cudaMemcpy(values, upload_zero(), sizeof values, cudaMemcpyDeviceToHost);
}

static void free_twice(void)
{
    float *cell = upload_zero();
    cudaFree(cell);
    cudaFree(cell);
}

Test(runtime, misuse_of_device_memory_is_caught)
{
    expect_death(read_device_memory, "reading");
    expect_death(copy_the_wrong_way, "direction");
    expect_death(copy_too_much, "needs 8 bytes but has 4");
    expect_death(free_twice, "not the start of a live allocation");
}

Test(runtime, rectangles_keep_their_pitches)
{
    char text[] = "abcdefgh", *on_device = upload("........", sizeof text);
    SUCCEEDS(cudaMemcpy2DAsync(on_device, 4, text, 3, 2, 2, cudaMemcpyHostToDevice, NULL));
    SUCCEEDS(cudaMemset2DAsync(on_device + 3, 4, '-', 1, 2, NULL));
    download(text, on_device, sizeof text);
    cr_assert_str_eq(text, "ab.-de.-");
    cr_assert_eq(cudaMemcpy2DAsync(on_device, 1, text, 3, 2, 2, cudaMemcpyHostToDevice, NULL),
                 cudaErrorInvalidPitchValue);
}

Test(runtime, the_environment_describes_the_card)
{
    setenv("PHIRISK_EMULATOR_MEMORY", "1M", 1);
    setenv("PHIRISK_EMULATOR_MULTIPROCESSORS", "5", 1);
    setenv("PHIRISK_EMULATOR_FLOAT64_RATIO", "64", 1);
    struct cudaDeviceProp card;
    SUCCEEDS(cudaGetDeviceProperties(&card, 0));
    cr_assert_str_eq(card.name, "emulator");
    cr_assert_eq(card.multiProcessorCount, 5);
    int ratio = 0;
    SUCCEEDS(cudaDeviceGetAttribute(&ratio, cudaDevAttrSingleToDoublePrecisionPerfRatio, 0));
    cr_assert_eq(ratio, 64);

    void *block = NULL;
    size_t left = 0, total = 0;
    SUCCEEDS(cudaMalloc(&block, 1000));
    SUCCEEDS(cudaMemGetInfo(&left, &total));
    cr_assert(total == 1 << 20 && left == total - 1000);
    cr_assert_eq(cudaMalloc(&block, left + 1), cudaErrorMemoryAllocation);
    SUCCEEDS(cudaMalloc(&block, left));
}

static void fill_memory_of_another_device(void)
{
    float *cell = upload_zero();
    cudaSetDevice(0);
    cudaMemset(cell, 0, sizeof *cell);
}

static void launch_on_a_stream_of_another_device(void)
{
    cudaStream_t stream = NULL;
    cudaStreamCreate(&stream);
    cudaSetDevice(0);
    launch_sum(NO_FAULT, NULL, 0, upload_zero(), 1, stream);
}

Test(runtime, each_device_keeps_to_its_own)
{
    setenv("PHIRISK_EMULATOR_DEVICES", "2", 1);
    cr_assert_eq(cudaSetDevice(2), cudaErrorInvalidDevice);
    SUCCEEDS(cudaSetDevice(1));
    struct cudaPointerAttributes place;
    SUCCEEDS(cudaPointerGetAttributes(&place, upload_zero()));
    cr_assert(place.type == cudaMemoryTypeDevice && place.device == 1);
    SUCCEEDS(cudaPointerGetAttributes(&place, &place));
    cr_assert_eq(place.type, cudaMemoryTypeUnregistered);
    expect_death(fill_memory_of_another_device, "is on device 1, not 0");
    expect_death(launch_on_a_stream_of_another_device, "the current device is 0");
}

Test(runtime, counters_follow_the_work)
{
    float *values = upload_values(), *total = upload_zero();
    cr_assert_eq(read_counters().allocations, 2);
    cr_assert_eq(read_counters().bytes_to_device, (VALUE_COUNT + 1) * sizeof(float));
    phi_emulator_reset();
    SUCCEEDS(launch_sum(NO_FAULT, values, VALUE_COUNT, total, 1, NULL));
    download_float(total);
    const phi_emulator_counters counted = read_counters();
    cr_assert(counted.launches == 1 && counted.synchronisations == 1 && counted.allocations == 0);
    cr_assert(counted.bytes_to_host == sizeof(float) && counted.bytes_to_device == 0);
    SUCCEEDS(cudaFree(values));
    cr_assert_eq(read_counters().live_bytes, sizeof(float));
    cr_assert_eq(read_counters().peak_bytes, counted.live_bytes);
}

static __attribute__((noinline)) cudaError_t allocate_and_free(void)
{
    void *block = NULL;
    const cudaError_t allocated = cudaMalloc(&block, 1), freed = cudaFree(block);
    return allocated != cudaSuccess ? allocated : freed;
}

Test(runtime, a_site_fails_at_the_use_asked_for)
{
    SUCCEEDS(allocate_and_free());
    phi_emulator_site site;
    cr_assert(phi_emulator_get_site(0, &site) && site.uses == 1);
    cr_assert_str_eq(site.function, "cudaMalloc");
    cr_assert_not(phi_emulator_get_site(2, &site));

    phi_emulator_reset();
    phi_emulator_fail(0, 2, false);
    SUCCEEDS(allocate_and_free());
    cr_assert_eq(sum_values(NO_FAULT), VALUE_SUM, "other sites of cudaMalloc still work");
    cr_assert_not(phi_emulator_has_failed());
    cr_assert_eq(allocate_and_free(), cudaErrorMemoryAllocation);
    cr_assert(phi_emulator_has_failed());
    SUCCEEDS(allocate_and_free());
}

Test(runtime, a_sticky_fault_fails_every_later_call_but_leaks_nothing)
{
    SUCCEEDS(allocate_and_free());
    phi_emulator_reset();
    phi_emulator_fail(1, 1, true);
    cr_assert_eq(allocate_and_free(), cudaErrorIllegalAddress);
    cr_assert_eq(read_counters().live_bytes, 0);
    cr_assert_eq(cudaGetLastError(), cudaErrorIllegalAddress);
    cr_assert_eq(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
    phi_emulator_reset();
    SUCCEEDS(allocate_and_free());
}

typedef struct summing_thread {
    pthread_t id;
    const float *values;
    float *total;
} summing_thread;

enum { HOST_THREADS = 4, LAUNCHES = 50 };

static void *launch_and_wait(void *argument)
{
    const summing_thread *self = argument;
    cudaStream_t stream = NULL;
    cudaStreamCreate(&stream);
    for (int i = 0; i < LAUNCHES; i++) {
        launch_sum(NO_FAULT, self->values, 4, self->total, 2, stream);
        cudaStreamSynchronize(stream);
    }
    return NULL;
}

Test(runtime, host_threads_share_it)
{
    summing_thread threads[HOST_THREADS];
    for (int t = 0; t < HOST_THREADS; t++) {
        threads[t] = (summing_thread){.values = upload_values(), .total = upload_zero()};
        SUCCEEDS(pthread_create(&threads[t].id, NULL, launch_and_wait, &threads[t]));
    }
    for (int t = 0; t < HOST_THREADS; t++) {
        SUCCEEDS(pthread_join(threads[t].id, NULL));
        cr_assert_eq(download_float(threads[t].total), LAUNCHES * (1 + 2 + 3 + 4));
    }
}
