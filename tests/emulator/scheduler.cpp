// One warp runs as far as it can before the next starts, and one lane before the next: the largest
// skew that CUDA allows. A thread that has to wait picks its successor and switches straight to it.
// So this code runs on the fibers, where ThreadSanitizer would blame a kernel for any allocation.
#include "scheduler.h"

#include "card.h"
#include "controls.h"
#include "fiber.h"
#include "sanitizers.h"
#include "shared_memory.h"

#include <vector>

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim; // NOLINT(cert-err58-cpp): dim3 cannot throw, but does not say so

namespace emulator
{

unsigned current_lane;

namespace
{

constexpr unsigned lanes_in_warp = warpSize;
constexpr Line exited = -1;
constexpr uint64_t undefined_value = ~uint64_t(0); // NaN in either type

struct Thread {
    Fiber fiber;
    uint3 index;
    unsigned lane;
    Line waits_at;

    Exchange kind;
    unsigned mask, source;
    uint64_t offered, received;
};

// ThreadSanitizer learns of a barrier by a release and an acquire of some address. Two addresses
// take turns, lest a thread that is already at the next barrier seem to come before a slow one.
struct BarrierTags {
    char tags[2];
    unsigned turn;

    void *current()
    {
        return &tags[turn % 2];
    }
};

struct Warp {
    Thread *lanes;
    unsigned present;    // lanes that exist
    unsigned exchanging; // lanes that wait for others of this warp
    unsigned runnable;
    unsigned position; // in lane_order
};

Thread threads[max_block_threads];
Thread *running;
Fiber host;

const Launch *kernel;
const void *kernel_arguments;
unsigned thread_count, warp_count;
unsigned lane_order[lanes_in_warp], warp_order[max_block_threads / lanes_in_warp];

Warp warp;
unsigned warp_position; // in warp_order
int votes_cast, votes_counted;
char block_start_tag, block_end_tag;
BarrierTags block_tags, warp_tags[max_block_threads / lanes_in_warp];

[[noreturn]] void die_in(const Thread &thread, const char *fault)
{
    die("%s (line %d, block %u, thread %td)", fault, thread.waits_at, blockIdx.x,
        &thread - threads);
}

bool has_lane(unsigned lanes, unsigned lane)
{
    return (lanes >> lane & 1U) != 0;
}

BarrierTags &current_warp_tags()
{
    return warp_tags[warp_order[warp_position]];
}

void enter_warp(unsigned position)
{
    warp_position = position;
    const unsigned first = warp_order[position] * lanes_in_warp;
    const unsigned remaining = thread_count - first;
    const unsigned present = remaining >= lanes_in_warp ? ~0U : (1U << remaining) - 1;
    warp = {threads + first, present, 0, present, 0};
}

uint64_t lanes_offering(unsigned group, uint64_t value)
{
    unsigned lanes = 0;
    for (unsigned lane = 0; lane < lanes_in_warp; lane++)
        if (has_lane(group, lane) && warp.lanes[lane].offered == value) lanes |= 1U << lane;
    return lanes;
}

void deliver(const Thread &leader, unsigned group)
{
    const uint64_t ballot = leader.kind == Exchange::ballot ? lanes_offering(group, 1) : 0;
    for (unsigned rest = group; rest != 0; rest &= rest - 1) {
        Thread &thread = warp.lanes[__builtin_ctz(rest)];
        if (thread.kind == Exchange::shuffle) {
            const bool defined = has_lane(group, thread.source);
            thread.received = defined ? warp.lanes[thread.source].offered : undefined_value;
        } else {
            const bool matching = thread.kind == Exchange::match;
            thread.received = matching ? lanes_offering(group, thread.offered) : ballot;
        }
    }
}

bool have_met(const Thread &leader, unsigned group)
{
    if ((group & ~warp.exchanging) != 0) return false;
    for (unsigned rest = group; rest != 0; rest &= rest - 1) {
        const Thread &thread = warp.lanes[__builtin_ctz(rest)];
        if (thread.mask != leader.mask || thread.waits_at != leader.waits_at) return false;
    }
    return true;
}

// Makes runnable every group of lanes that has met.
void complete_exchanges()
{
    for (unsigned unseen = warp.exchanging; unseen != 0; unseen &= unseen - 1) {
        const Thread &leader = warp.lanes[__builtin_ctz(unseen)];
        const unsigned group = leader.mask & warp.present;
        if (!have_met(leader, group)) continue;
        deliver(leader, group);
        warp.runnable |= group;
        warp.exchanging &= ~group;
        unseen &= ~group | 1U << leader.lane;
    }
    if (warp.runnable == 0)
        die_in(warp.lanes[__builtin_ctz(warp.exchanging)], "a lane in the mask never arrives");
    if (warp.exchanging == 0) current_warp_tags().turn++;
    warp.position = 0;
}

// False once the whole block has exited.
bool complete_barrier()
{
    for (unsigned t = 1; t < thread_count; t++) {
        if (threads[t].waits_at == threads[0].waits_at) continue;
        die_in(threads[threads[0].waits_at == exited ? t : 0],
               "not every thread reaches this __syncthreads");
    }
    votes_counted = votes_cast;
    votes_cast = 0;
    block_tags.turn++;
    return threads[0].waits_at != exited;
}

__attribute__((noinline)) bool find_runnable_lanes()
{
    if (warp.exchanging != 0) {
        complete_exchanges();
    } else if (warp_position + 1 < warp_count) {
        enter_warp(warp_position + 1);
    } else {
        if (!complete_barrier()) return false;
        enter_warp(0);
    }
    return true;
}

Fiber &next_fiber()
{
    if (warp.runnable == 0 && !find_runnable_lanes()) return host;
    unsigned lane = lane_order[warp.position++];
    while (!has_lane(warp.runnable, lane)) lane = lane_order[warp.position++];
    warp.runnable &= ~(1U << lane);
    running = &warp.lanes[lane];
    current_lane = lane;
    threadIdx = running->index;
    return running->fiber;
}

void wait_at(Line line)
{
    Thread &self = *running;
    self.waits_at = line;
    Fiber &next = next_fiber();
    if (&next != &self.fiber) self.fiber.switch_to(next);
}

// Fibers are kept from block to block, and from launch to launch.
[[noreturn]] void thread_main()
{
    Fiber::arrive();
    for (;;) {
        notify(__tsan_acquire, &block_start_tag);
        kernel->body(kernel->kernel, kernel_arguments);
        notify(__tsan_release, &block_end_tag);
        wait_at(exited);
    }
}

uint3 unflatten(unsigned index, dim3 extent)
{
    return {index % extent.x, index / extent.x % extent.y, index / extent.x / extent.y};
}

void prepare_threads()
{
    thread_count = blockDim.x * blockDim.y * blockDim.z;
    warp_count = (thread_count + lanes_in_warp - 1) / lanes_in_warp;
    for (unsigned t = 0; t < thread_count; t++) {
        if (!threads[t].fiber.exists()) threads[t].fiber.create(thread_main);
        threads[t].index = unflatten(t, blockDim);
        threads[t].lane = t % lanes_in_warp;
    }
    host.adopt_thread();
}

void run_block()
{
    fill_in_order(lane_order, lanes_in_warp);
    fill_in_order(warp_order, warp_count);
    spoil_shared_memory();
    enter_warp(0);
    notify(__tsan_release, &block_start_tag);
    host.switch_to(next_fiber());
    notify(__tsan_acquire, &block_end_tag);
}

} // namespace

uint64_t exchange(Exchange kind, unsigned mask, uint64_t value, unsigned source, Line line)
{
    Thread &self = *running;
    if (!has_lane(mask, self.lane)) die("a lane is not in its own mask (line %d)", line);
    self.kind = kind;
    self.mask = mask;
    self.offered = value;
    self.source = source;
    warp.exchanging |= 1U << self.lane;
    if (kind != Exchange::synchronise) { // only __syncwarp orders memory
        wait_at(line);
        return self.received;
    }
    void *tag = current_warp_tags().current();
    notify(__tsan_release, tag);
    wait_at(line);
    notify(__tsan_acquire, tag);
    return 0;
}

int barrier(bool vote, Line line)
{
    votes_cast += int(vote);
    void *tag = block_tags.current();
    notify(__tsan_release, tag);
    wait_at(line);
    notify(__tsan_acquire, tag);
    return votes_counted;
}

void die_misaligned(const void *address)
{
    die("a misaligned load from %p (block %u, thread %u)", address, blockIdx.x, threadIdx.x);
}

void run_kernel(const Launch &launch, const void *arguments, size_t shared_limit)
{
    kernel = &launch;
    kernel_arguments = arguments;
    gridDim = launch.grid;
    blockDim = launch.block;
    prepare_threads();
    open_shared_memory(launch.shared_bytes, shared_limit);

    std::vector<unsigned> blocks(size_t(gridDim.x) * gridDim.y * gridDim.z);
    fill_in_order(blocks.data(), unsigned(blocks.size()));
    for (const unsigned block : blocks) {
        blockIdx = unflatten(block, gridDim);
        run_block();
    }
    close_shared_memory();
}

} // namespace emulator
