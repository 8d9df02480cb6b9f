// Streams hold work until the host waits for it, so that a missing wait gives a wrong answer.
#ifndef PHIRISK_EMULATOR_STREAMS_H
#define PHIRISK_EMULATOR_STREAMS_H

#include <cuda_runtime_api.h>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

namespace emulator
{

struct Stream;

// The point at which a stream has done its first `tasks` tasks.
struct Milestone {
    std::shared_ptr<Stream> stream;
    int64_t tasks = 0;

    [[nodiscard]] bool is_reached() const;
};

struct Task {
    std::function<void()> work;
    std::vector<Milestone> prerequisites;
};

struct Stream : std::enable_shared_from_this<Stream> {
    enum Kind { legacy_default, blocking, non_blocking };

    int device = 0;
    Kind kind = blocking;
    bool is_destroyed = false;
    int64_t tasks_done = 0;
    std::deque<Task> queue;

    void enqueue(std::function<void()> work, const Milestone &prerequisite = {});

    // The end of what is queued so far.
    Milestone end();
};

cudaStream_t create_stream(Stream::Kind kind);

// Null and cudaStreamLegacy name the current device's default stream.
Stream &find_stream(cudaStream_t handle);

// The same, for work that must go to the current device.
Stream &find_current_stream(cudaStream_t handle);

// Runs queued work until the milestone is reached.
void finish(const Milestone &milestone);
void finish_device(int device);
void finish_all_devices();

} // namespace emulator

#endif
