#include "streams.h"

#include "calls.h"
#include "device_memory.h"

#include <algorithm>

namespace emulator
{

namespace
{

std::vector<std::shared_ptr<Stream>> streams;

Stream &add_stream(Stream::Kind kind)
{
    Stream &stream = *streams.emplace_back(std::make_shared<Stream>());
    stream.device = current_device;
    stream.kind = kind;
    return stream;
}

// The default stream waits for the blocking streams of its device, and they for it.
bool are_implicitly_ordered(const Stream &a, const Stream &b)
{
    return a.device == b.device && a.kind != b.kind && a.kind != Stream::non_blocking &&
           b.kind != Stream::non_blocking;
}

const Milestone *unmet_prerequisite(const Stream &stream)
{
    for (const Milestone &prerequisite : stream.queue.front().prerequisites)
        if (!prerequisite.is_reached()) return &prerequisite;
    return nullptr;
}

// Runs as little as it must of other streams: whatever was not waited for is left undone.
void run_up_to(const Milestone &milestone)
{
    std::vector<Milestone> goals = {milestone};
    while (!goals.empty()) {
        Stream &stream = *goals.back().stream;
        if (goals.back().is_reached()) {
            goals.pop_back();
        } else if (const Milestone *prerequisite = unmet_prerequisite(stream)) {
            goals.push_back(*prerequisite);
        } else {
            if (stream.queue.front().work) stream.queue.front().work();
            stream.queue.pop_front();
            stream.tasks_done++;
        }
    }
}

void forget_finished_streams()
{
    const auto is_finished = [](const std::shared_ptr<Stream> &stream) {
        return stream->is_destroyed && stream->queue.empty();
    };
    streams.erase(std::remove_if(streams.begin(), streams.end(), is_finished), streams.end());
}

} // namespace

bool Milestone::is_reached() const
{
    return stream == nullptr || stream->tasks_done >= tasks;
}

Milestone Stream::end()
{
    return {shared_from_this(), tasks_done + int64_t(queue.size())};
}

void Stream::enqueue(std::function<void()> work, const Milestone &prerequisite)
{
    Task task = {std::move(work), {}};
    if (!prerequisite.is_reached()) task.prerequisites.push_back(prerequisite);
    for (const std::shared_ptr<Stream> &other : streams)
        if (!other->queue.empty() && are_implicitly_ordered(*this, *other))
            task.prerequisites.push_back(other->end());
    queue.push_back(std::move(task));
}

cudaStream_t create_stream(Stream::Kind kind)
{
    forget_finished_streams();
    return reinterpret_cast<cudaStream_t>(&add_stream(kind));
}

Stream &find_stream(cudaStream_t handle)
{
    const bool is_default = handle == nullptr || handle == cudaStreamLegacy;
    for (const std::shared_ptr<Stream> &stream : streams) {
        if (is_default
                ? stream->kind == Stream::legacy_default && stream->device == current_device
                : reinterpret_cast<Stream *>(handle) == stream.get() && !stream->is_destroyed)
            return *stream;
    }
    if (!is_default) die("%s: the stream does not exist", current_function);
    return add_stream(Stream::legacy_default);
}

Stream &find_current_stream(cudaStream_t handle)
{
    Stream &stream = find_stream(handle);
    if (stream.device != current_device)
        die("%s: the stream is on device %d, but the current device is %d", current_function,
            stream.device, current_device);
    return stream;
}

// The awaited stream takes a place in the order of all streams. Those before it run ahead as far
// as they can, and those after it lag: forward order shows work that starts before its input is
// ready, and backward order shows work that overwrites what is still needed.
void finish(const Milestone &milestone)
{
    if (milestone.is_reached()) return;
    std::vector<Stream *> busy = {milestone.stream.get()};
    for (const std::shared_ptr<Stream> &stream : streams)
        if (stream != milestone.stream && !stream->queue.empty()) busy.push_back(stream.get());
    std::vector<unsigned> order(busy.size());
    fill_in_order(order.data(), unsigned(order.size()));

    const Unlocked unlocked;
    for (size_t i = 0; order[i] != 0; i++) run_up_to(busy[order[i]]->end());
    run_up_to(milestone);
}

void finish_device(int device)
{
    for (const std::shared_ptr<Stream> &stream : streams)
        if (stream->device == device) finish(stream->end());
}

void finish_all_devices()
{
    for (const std::shared_ptr<Stream> &stream : streams) finish(stream->end());
}

} // namespace emulator
