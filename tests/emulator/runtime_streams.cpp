// The CUDA runtime's streams and events.
#include "calls.h"
#include "handles.h"
#include "streams.h"

#include <chrono>

using namespace emulator;

using Clock = std::chrono::steady_clock;

struct CUevent_st {
    int device = current_device;
    bool is_timed = true;
    Milestone recorded;
    std::shared_ptr<Clock::time_point> time = std::make_shared<Clock::time_point>();
};

namespace
{

Handles<CUevent_st> events;

cudaError_t make_stream(cudaStream_t *stream, unsigned flags)
{
    const bool blocks = (flags & cudaStreamNonBlocking) == 0;
    *stream = create_stream(blocks ? Stream::blocking : Stream::non_blocking);
    counters.live_handles++;
    return cudaSuccess;
}

cudaError_t make_event(cudaEvent_t *event, unsigned flags)
{
    *event = events.create();
    (*event)->is_timed = (flags & cudaEventDisableTiming) == 0;
    return cudaSuccess;
}

// An empty task takes part in the implicit ordering of the default stream.
Milestone mark_end(Stream &stream)
{
    if (stream.kind == Stream::legacy_default) stream.enqueue(nullptr);
    return stream.end();
}

// Says "not yet" once, then lets the work run, so that a loop which polls comes to an end.
cudaError_t poll(const Milestone &milestone)
{
    if (milestone.is_reached()) return cudaSuccess;
    finish(milestone);
    return cudaErrorNotReady;
}

} // namespace

cudaError_t cudaStreamCreate(cudaStream_t *pStream)
{
    EMULATOR_ENTER();
    return make_stream(pStream, cudaStreamDefault);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags)
{
    EMULATOR_ENTER();
    return make_stream(pStream, flags);
}

// Work that is queued still runs later.
cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    const Call call = EMULATOR_CALL;
    Stream &found = find_stream(stream);
    if (found.kind == Stream::legacy_default) return report(cudaErrorInvalidResourceHandle);
    found.is_destroyed = true;
    counters.live_handles--;
    return call.status();
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    EMULATOR_ENTER();
    counters.synchronisations++;
    finish(mark_end(find_stream(stream)));
    return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    EMULATOR_ENTER();
    return poll(find_stream(stream).end());
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/)
{
    EMULATOR_ENTER();
    if (!call.drops_wait()) find_stream(stream).enqueue(nullptr, events.find(event).recorded);
    return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize()
{
    EMULATOR_ENTER();
    counters.synchronisations++;
    finish_device(current_device);
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
    EMULATOR_ENTER();
    return make_event(event, cudaEventDefault);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    EMULATOR_ENTER();
    return make_event(event, flags);
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    const Call call = EMULATOR_CALL;
    events.destroy(event);
    return call.status();
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    EMULATOR_ENTER();
    Stream &found = find_stream(stream);
    if (events.find(event).device != found.device) return report(cudaErrorInvalidResourceHandle);
    found.enqueue([time = event->time] { *time = Clock::now(); });
    event->recorded = found.end();
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    EMULATOR_ENTER();
    counters.synchronisations++;
    if (!call.drops_wait()) finish(events.find(event).recorded);
    return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    EMULATOR_ENTER();
    return poll(events.find(event).recorded);
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    EMULATOR_ENTER();
    for (const CUevent_st *event : {&events.find(start), &events.find(end)}) {
        if (!event->is_timed || event->recorded.stream == nullptr)
            return report(cudaErrorInvalidResourceHandle);
        if (!event->recorded.is_reached()) return cudaErrorNotReady;
    }
    *ms = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    return cudaSuccess;
}
