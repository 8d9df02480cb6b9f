#include "subject.h"

#include "bounded.h"
#include "core/context.h"
#include "core/pieces.h"
#include "emulator/emulator.h"
#include "operand.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>

current_case current;

enum { TINY_WORK = 300, USUAL_WORK = 20000, LARGE_WORK = 400000, LARGE_CASE_PERIOD = 13 };
enum { MAX_FUNCTIONS = 64, TINY_CASES = 4, PIECES_PERIOD = 5 };

/* Cases are shared among these. The last has so little memory that work must go in pieces. */
typedef struct setting {
    int64_t threads, memory_limit;
    int multiprocessors, float64_ratio; /* of the emulator's card */
    bool own_stream;                    /* of its second card */
} setting;

static const setting settings[] = {
    {3, 1 << 30, 2, 2, false},
    {1, 1 << 30, 1, 64, true},
    {2, 8 << 20, 20, 2, false},
};
enum { SETTINGS = sizeof settings / sizeof *settings };

static void *emulator; /* the module, if it is the subject */
static case_function *listed[MAX_FUNCTIONS];
static int listed_count;

/* The emulator's function `name`, whose type is that of `like`. */
#define FROM_EMULATOR(like, name) (__extension__(__typeof__(like) *) dlsym(emulator, name))
#define CONTROL(function) FROM_EMULATOR(function, #function)
typedef int create_stream_function(void **stream, unsigned flags);
typedef int destroy_stream_function(void *stream);
typedef int set_device_function(int device);

void describe(const char *format, ...)
{
    const size_t length = strlen(current.description);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current.description + length, sizeof current.description - length, format, arguments);
    va_end(arguments);
}

/* Sanitizers judge each run by itself, so repeating it would only cost time. */
static int attempt_count(void)
{
#ifdef SANITIZED
    return 1;
#else
    return emulator ? 3 : 2;
#endif
}

bool prepare_attempt(int attempt)
{
    static const phi_emulator_order orders[] = {PHI_EMULATOR_SHUFFLED, PHI_EMULATOR_FORWARD,
                                                PHI_EMULATOR_BACKWARD};
    if (attempt >= attempt_count()) return false;
    if (!emulator) return true;
    phi_emulator_settings card;
    CONTROL(phi_emulator_get_settings)(&card);
    card.order = orders[attempt];
    card.seed = current.number + 1;
    CONTROL(phi_emulator_set_settings)(&card);
    return true;
}

static bool cpu_has(const char *isa)
{
#ifdef PHI_HAVE_X86_SIMD
    if (strcmp(isa, "avx2") == 0)
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (strcmp(isa, "avx512") == 0)
        return __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#endif
    return strcmp(isa, "baseline") == 0;
}

/* A GPU that is there but cannot be opened makes a failure, not a skip. */
static bool has_gpu(void)
{
    unsetenv("PHIRISK_CUDA_MODULE");
    phi_context *context = NULL;
    const bool found = phi_context_create(NULL, &context) != PHI_OK || context->gpu_count > 0;
    phi_context_free(context);
    return found;
}

const char *why_absent(const char *subject)
{
    if (strcmp(subject, "gpu") == 0) return has_gpu() ? NULL : "there is no GPU";
    if (strcmp(subject, "emulator") == 0)
        return getenv("PHIRISK_TEST_EMULATOR") ? NULL : "this build has no emulator";
    return cpu_has(subject) ? NULL : "this processor lacks that instruction set";
}

static void load_emulator(void)
{
    const char *path = getenv("PHIRISK_TEST_EMULATOR");
    REQUIRE(path, "this build has no emulator");
    emulator = dlopen(path, RTLD_NOW);
    REQUIRE(emulator, "%s", dlerror());
    setenv("PHIRISK_CUDA_MODULE", path, 1);
}

static phi_device choose(const char *subject)
{
    if (strcmp(subject, "gpu") == 0) return PHI_DEVICE_CUDA;
    if (strcmp(subject, "emulator") == 0) {
        load_emulator();
        return PHI_DEVICE_CUDA;
    }
    setenv("PHIRISK_ISA", subject, 1);
    return PHI_DEVICE_CPU;
}

static void prepare_emulator(const setting *wanted, phi_context_options *options)
{
    enum { NON_BLOCKING = 1 };
    phi_emulator_settings card;
    CONTROL(phi_emulator_get_settings)(&card);
    card.devices = 2;
    card.multiprocessors = wanted->multiprocessors;
    card.float64_ratio = wanted->float64_ratio;
    CONTROL(phi_emulator_set_settings)(&card);
    if (!wanted->own_stream) return;

    options->device_number = 1;
    set_device_function *set_device = FROM_EMULATOR(set_device_function, "cudaSetDevice");
    set_device(1);
    FROM_EMULATOR(create_stream_function, "cudaStreamCreateWithFlags")
    (&options->stream, NON_BLOCKING);
    set_device(0);
}

static void require_emulator_is_empty(void *stream)
{
    if (stream) FROM_EMULATOR(destroy_stream_function, "cudaStreamDestroy")(stream);
    phi_emulator_counters counters;
    CONTROL(phi_emulator_get_counters)(&counters);
    REQUIRE(counters.live_bytes == 0, "device memory outlives the backend");
    REQUIRE(counters.live_pinned_bytes == 0, "pinned memory outlives the backend");
    REQUIRE(counters.live_handles == 0, "a stream, event or handle outlives the backend");
}

/* As on a backend so slow that small operations are long, and are cut into pieces. */
static void run_in_pieces(case_function *body)
{
    const double slowdown = 1e6;
    phi_backend *backend = current.backend;
    const phi_traits traits = backend->traits;
    phi_piecewise_ops pieces;
    describe(" in pieces");
    backend->traits.f32_flops /= slowdown;
    backend->traits.f64_flops /= slowdown;
    backend->traits.bytes_per_second /= slowdown;
    phi_begin_pieces(backend, &pieces);
    body();
    phi_end_pieces(backend);
    backend->traits = traits;
}

static void run_case(phi_context *context, case_function *body, int number, bool tiny)
{
    const int64_t work =
        number % LARGE_CASE_PERIOD == LARGE_CASE_PERIOD - 1 ? LARGE_WORK : USUAL_WORK;
    current = (current_case){&context->backend, number, tiny ? TINY_WORK : work,
                             phi_random_of(1, (uint64_t)number), ""};
    use_arithmetic(PHI_F64);
    SUCCEEDS(phi_enter(context));
    if (number % PIECES_PERIOD == 0 && number > 0)
        run_in_pieces(body);
    else
        body();
    free_operands();
    free_scratch();
    phi_leave(context, PHI_OK);
}

static void run_range(const char *subject, const setting *wanted, case_function *body, int first,
                      int end, bool tiny)
{
    phi_context_options options = PHI_CONTEXT_OPTIONS_INIT;
    options.device = choose(subject);
    options.threads = wanted->threads;
    options.memory_limit = wanted->memory_limit;
    if (emulator) prepare_emulator(wanted, &options);

    phi_context *context = NULL;
    SUCCEEDS(phi_context_create(&options, &context));
    const char *name = context->backend.traits.name;
    REQUIRE(strcmp(subject, "gpu") == 0 || strstr(name, subject), "%s is not %s", name, subject);
    for (int number = first; number < end; number++) run_case(context, body, number, tiny);
    phi_context_free(context);
    if (emulator) require_emulator_is_empty(options.stream);
}

void run_cases(const char *subject, case_function *body, int count)
{
    const char *factor = getenv("PHIRISK_TEST_EFFORT");
    if (factor) count *= (int)strtol(factor, NULL, 10);
    for (int k = 0; k < SETTINGS; k++)
        run_range(subject, &settings[k], body, count * k / SETTINGS, count * (k + 1) / SETTINGS,
                  false);
}

void list_for_races(case_function *body)
{
    if (listed_count == MAX_FUNCTIONS) abort();
    listed[listed_count++] = body;
}

void run_tiny_cases(const char *subject)
{
    for (int k = 0; k < listed_count; k++)
        run_range(subject, &settings[0], listed[k], 0, TINY_CASES, true);
}

TestSuite(races, .timeout = CONFORMANCE_TIMEOUT);

Test(races, gpu)
{
    run_tiny_cases("gpu");
}
