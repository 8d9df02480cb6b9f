#include "controls.h"

#include "simt_hooks.h"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace emulator
{

phi_emulator_counters counters;
std::mutex lock;
thread_local int current_device;

namespace
{

constexpr int64_t kibibyte = 1024;
constexpr int64_t gibibyte = kibibyte * kibibyte * kibibyte;
int64_t shuffle_draws;

// A positive number, which may end in K, M or G.
int64_t number_from_environment(const char *variable, int64_t fallback)
{
    const char *text = getenv(variable);
    if (text == nullptr) return fallback;
    char *end = nullptr;
    int64_t number = strtoll(text, &end, 10);
    int64_t unit = kibibyte;
    for (const char *suffix : {"K", "M", "G"}) {
        if (number > 0 && strcmp(end, suffix) == 0) return number * unit;
        unit *= kibibyte;
    }
    if (number <= 0 || *end != '\0') die("%s is '%s', not a positive number", variable, text);
    return number;
}

phi_emulator_order order_from_environment()
{
    const char *text = getenv("PHIRISK_EMULATOR_ORDER");
    if (text == nullptr || strcmp(text, "shuffled") == 0) return PHI_EMULATOR_SHUFFLED;
    if (strcmp(text, "forward") == 0) return PHI_EMULATOR_FORWARD;
    if (strcmp(text, "backward") == 0) return PHI_EMULATOR_BACKWARD;
    die("PHIRISK_EMULATOR_ORDER is '%s', not forward, backward or shuffled", text);
}

phi_emulator_settings checked(const phi_emulator_settings &wanted)
{
    if (wanted.devices > max_devices) die("there can be at most %d devices", max_devices);
    return wanted;
}

phi_emulator_settings settings_from_environment()
{
    phi_emulator_settings read = {};
    read.order = order_from_environment();
    read.devices = int(number_from_environment("PHIRISK_EMULATOR_DEVICES", 1));
    read.multiprocessors = int(number_from_environment("PHIRISK_EMULATOR_MULTIPROCESSORS", 2));
    read.float64_ratio = int(number_from_environment("PHIRISK_EMULATOR_FLOAT64_RATIO", 2));
    read.shared_bytes = number_from_environment("PHIRISK_EMULATOR_SHARED", 64 * kibibyte);
    read.memory_bytes = number_from_environment("PHIRISK_EMULATOR_MEMORY", 4 * gibibyte);
    read.largest_eigen = number_from_environment("PHIRISK_EMULATOR_LARGEST_EIGEN", 32700);
    read.seed = number_from_environment("PHIRISK_EMULATOR_SEED", 1);
    return checked(read);
}

phi_emulator_settings &stored_settings()
{
    static phi_emulator_settings stored = settings_from_environment();
    return stored;
}

// SplitMix64, so that a seed gives the same orders with every standard library.
uint64_t next_random()
{
    uint64_t bits = uint64_t(settings().seed) + uint64_t(++shuffle_draws) * 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

} // namespace

const phi_emulator_settings &settings()
{
    return stored_settings();
}

void fill_in_order(unsigned *indices, unsigned count)
{
    const phi_emulator_order order = settings().order;
    for (unsigned i = 0; i < count; i++) {
        indices[i] = order == PHI_EMULATOR_BACKWARD ? count - 1 - i : i;
        if (order == PHI_EMULATOR_SHUFFLED) std::swap(indices[i], indices[next_random() % (i + 1)]);
    }
}

void count_flops(size_t real_bytes, double flops)
{
    (real_bytes == sizeof(float) ? counters.f32_flops : counters.f64_flops) += flops;
}

void die(const char *format, ...) // NOLINT(cert-dcl50-cpp): the compiler checks the format
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "emulator: %s\n", message);
    abort();
}

} // namespace emulator

using namespace emulator;

void phi_emulator_get_settings(phi_emulator_settings *settings)
{
    const std::lock_guard guard(lock);
    *settings = stored_settings();
}

void phi_emulator_set_settings(const phi_emulator_settings *settings)
{
    const std::lock_guard guard(lock);
    stored_settings() = checked(*settings);
    shuffle_draws = 0;
}

void phi_emulator_get_counters(phi_emulator_counters *counters)
{
    const std::lock_guard guard(lock);
    *counters = emulator::counters;
}
