#include "calls.h"

#include "streams.h"

#include <map>
#include <vector>

namespace emulator
{

const char *current_function;

namespace
{

constexpr int no_site = -1;

struct Fault {
    int site = no_site;
    int64_t use = 0;
    bool sticky = false;
    bool has_struck = false;
};

std::vector<phi_emulator_site> sites;
std::map<const void *, int> site_numbers;
Fault fault;
int site_without_waits = no_site;
thread_local cudaError_t last_error;

bool is_dead()
{
    return fault.has_struck && fault.sticky;
}

int find_site(const char *function, const void *return_address)
{
    const auto [entry, is_new] = site_numbers.try_emplace(return_address, int(sites.size()));
    if (is_new) sites.push_back({function, return_address, 0});
    return entry->second;
}

bool count_use_and_strike(int site)
{
    if (++sites[size_t(site)].uses != fault.use || site != fault.site) return is_dead();

    // A caller that gives up must not have its buffers written behind its back.
    finish_all_devices();
    fault.has_struck = true;
    return true;
}

} // namespace

Call::Call(const char *function, const void *return_address)
    : guard(lock), site(find_site(function, return_address)), failing(count_use_and_strike(site))
{
    current_function = function;
}

bool Call::drops_wait() const
{
    return site == site_without_waits;
}

cudaError_t Call::status(cudaError_t error) const
{
    if (!failing) return cudaSuccess;
    return report(is_dead() ? cudaErrorIllegalAddress : error);
}

cudaError_t report(cudaError_t error)
{
    last_error = error;
    return error;
}

} // namespace emulator

using namespace emulator;

cudaError_t cudaPeekAtLastError()
{
    const std::lock_guard guard(lock);
    return is_dead() ? cudaErrorIllegalAddress : last_error;
}

cudaError_t cudaGetLastError()
{
    const cudaError_t error = cudaPeekAtLastError();
    last_error = cudaSuccess;
    return error;
}

void phi_emulator_reset()
{
    const std::lock_guard guard(lock);
    phi_emulator_counters fresh = {};
    fresh.peak_bytes = fresh.live_bytes = counters.live_bytes;
    fresh.live_pinned_bytes = counters.live_pinned_bytes;
    fresh.live_handles = counters.live_handles;
    counters = fresh;
    for (phi_emulator_site &site : sites) site.uses = 0;
    fault = Fault();
    site_without_waits = no_site;
    last_error = cudaSuccess;
}

bool phi_emulator_get_site(int number, phi_emulator_site *site)
{
    const std::lock_guard guard(lock);
    if (size_t(number) >= sites.size()) return false;
    *site = sites[size_t(number)];
    return true;
}

void phi_emulator_fail(int site, int64_t use, bool sticky)
{
    const std::lock_guard guard(lock);
    fault = {site, use, sticky, false};
}

bool phi_emulator_has_failed()
{
    const std::lock_guard guard(lock);
    return fault.has_struck;
}

void phi_emulator_drop_waits(int site)
{
    const std::lock_guard guard(lock);
    site_without_waits = site;
}
