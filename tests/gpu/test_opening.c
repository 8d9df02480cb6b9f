/* Finding a GPU, and staying on the right one. */
#include "card.h"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(opening, .timeout = GPU_TIMEOUT);

static void set_devices(int devices)
{
    phi_emulator_settings settings = card_settings();
    settings.devices = devices;
    CARD(phi_emulator_set_settings)(&settings);
}

static phi_context_info describe(const phi_context *context)
{
    phi_context_info info = PHI_CONTEXT_INFO_INIT;
    ASSERT_OK(phi_context_describe(context, &info));
    return info;
}

static int current_device(void)
{
    int device = -1;
    cr_assert_eq(CARD(cudaGetDevice)(&device), 0);
    return device;
}

Test(opening, no_gpu_is_refused_or_given_as_the_reason)
{
    set_devices(0);
    phi_context_options options = card_options();
    phi_context *context = NULL;
    ASSERT_REFUSED(phi_context_create(&options, &context), PHI_ERROR_DEVICE, "no GPU");

    options.device = PHI_DEVICE_AUTO;
    ASSERT_OK(phi_context_create(&options, &context));
    cr_assert_eq(describe(context).device, PHI_DEVICE_CPU);
    cr_assert_not_null(strstr(describe(context).reason, "no GPU"));
    phi_context_free(context);
}

Test(opening, the_real_module_says_that_there_is_no_driver)
{
    const char *module = "libphirisk-cuda.so";
    if (dlopen("libcuda.so.1", RTLD_LAZY)) cr_skip_test("there is a driver");
    if (!dlopen(module, RTLD_NOW)) cr_skip_test("%s", dlerror());
    setenv("PHIRISK_CUDA_MODULE", module, 1);
    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    options.device = PHI_DEVICE_CUDA;
    phi_context *context = NULL;
    ASSERT_REFUSED(phi_context_create(&options, &context), PHI_ERROR_DEVICE,
                   "no NVIDIA driver is installed");
}

Test(opening, a_wrong_device_number_says_how_many_there_are)
{
    set_devices(2);
    phi_context_options options = card_options();
    options.device_number = 2;
    phi_context *context = NULL;
    ASSERT_REFUSED(phi_context_create(&options, &context), PHI_ERROR_DEVICE,
                   "there is no GPU 2: 2 found");
    assert_card_is_empty();
}

Test(opening, a_module_of_another_release_is_refused)
{
    phi_cuda_open_function phi_cuda_open;
    const phi_context_options options = card_options();
    phi_backend backend = {.set_message = phi_set_message};
    int32_t gpu_count = -1;
    ASSERT_REFUSED(CARD(phi_cuda_open)(PHI_BACKEND_VERSION + 1, &options, &backend, &gpu_count),
                   PHI_ERROR_DEVICE, "another release");
    cr_assert_eq(gpu_count, 0);
}

Test(opening, traits_and_the_memory_limit_come_from_the_card)
{
    phi_emulator_settings settings = card_settings();
    settings.multiprocessors = 5;
    settings.float64_ratio = 32;
    settings.memory_bytes = 16 * MEBIBYTE;
    CARD(phi_emulator_set_settings)(&settings);
    phi_context *context = test_context(ON_EMULATOR, 64 * MEBIBYTE);
    const phi_traits traits = context->backend.traits;
    cr_assert_str_eq(traits.name, "emulator");
    /* 64 lanes on each multiprocessor and a bus of 32 bytes, all at 1 GHz. */
    cr_assert_eq(traits.f32_flops, 5 * 64 * 2e9);
    cr_assert_eq(traits.f64_flops, traits.f32_flops / 32);
    cr_assert_eq(traits.bytes_per_second, 32 * 2e9);
    cr_assert_eq(describe(context).memory_limit, 15 * MEBIBYTE);
    phi_context_free(context);
}

Test(opening, the_callers_device_is_restored)
{
    set_devices(3);
    CARD(cudaSetDevice)(2);
    phi_context_options options = card_options();
    options.device_number = 1;
    phi_context *context = NULL;
    ASSERT_OK(phi_context_create(&options, &context));
    cr_assert_eq(current_device(), 2);

    const sample rows = make_sample(10, 2, 1);
    phi_data *data = test_data(context, &rows.x, rows.y, 1, NULL);
    cr_assert_eq(current_device(), 2);
    ASSERT_STATUS(phi_risk(data, NULL, &rows.x, NULL, NULL), PHI_ERROR_ARGUMENT);
    cr_assert_eq(current_device(), 2);
    phi_data_free(data);
    phi_context_free(context);
    cr_assert_eq(current_device(), 2);
    assert_card_is_empty();
}

Test(opening, a_stream_of_another_gpu_is_refused)
{
    set_devices(2);
    phi_context_options options = card_options();
    CARD(cudaStreamCreateWithFlags)(&options.stream, STREAM_NON_BLOCKING);
    options.device_number = 1;
    phi_context *context = NULL;
    ASSERT_REFUSED(phi_context_create(&options, &context), PHI_ERROR_ARGUMENT,
                   "the stream does not belong to GPU 1");
    cr_assert_eq(current_device(), 0);
    CARD(cudaStreamDestroy)(options.stream);
    assert_card_is_empty();
}

Test(opening, a_pointer_into_other_memory_is_refused)
{
    set_devices(2);
    phi_context *context = test_context(ON_EMULATOR, 0);
    const double cells[] = {1, 2};
    void *elsewhere = NULL;
    CARD(cudaSetDevice)(1);
    CARD(cudaMalloc)(&elsewhere, sizeof cells);

    const phi_matrix y = phi_dense_f64(cells, 2, 1);
    phi_matrix x = phi_dense_f64(elsewhere, 2, 1);
    phi_data *data = NULL;
    ASSERT_REFUSED(phi_data_create(context, &x, &y, NULL, &data), PHI_ERROR_ARGUMENT,
                   "x is in device memory");
    x.memory = PHI_MEMORY_DEVICE;
    ASSERT_REFUSED(phi_data_create(context, &x, &y, NULL, &data), PHI_ERROR_ARGUMENT,
                   "x is on GPU 1, but the context uses GPU 0");
    x.values = cells;
    ASSERT_REFUSED(phi_data_create(context, &x, &y, NULL, &data), PHI_ERROR_ARGUMENT,
                   "x is in host memory");
    CARD(cudaFree)(elsewhere);
    phi_context_free(context);
}

static bool names_fork(phi_status status)
{
    return status == PHI_ERROR_DEVICE && strstr(phi_last_error(), "after fork");
}

static bool child_is_refused(phi_context *inherited)
{
    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    options.device = PHI_DEVICE_CUDA;
    phi_context *fresh = NULL;
    double rate = 0;
    const bool refused = names_fork(phi_context_bandwidth(inherited, 1024, &rate)) &&
                         names_fork(phi_context_create(&options, &fresh));
    phi_context_free(inherited);
    return refused;
}

static void check_fork(test_device device)
{
    phi_context *context = test_context(device, 0);
    double rate = 0;
    ASSERT_OK(phi_context_bandwidth(context, 1024, &rate));
    const pid_t child = fork();
    if (child == 0) _exit(child_is_refused(context) ? EXIT_SUCCESS : EXIT_FAILURE);
    int status = -1;
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert_eq(status, 0);
    ASSERT_OK(phi_context_bandwidth(context, 1024, &rate));
    phi_context_free(context);
}

Test(opening, a_forked_child_is_refused_emulator)
{
    check_fork(ON_EMULATOR);
}

Test(opening, a_forked_child_is_refused_gpu)
{
    check_fork(ON_GPU);
}
