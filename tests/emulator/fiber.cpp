#include "fiber.h"

#include "controls.h"
#include "sanitizers.h"

#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __x86_64__

// swapcontext makes a system call, which would be nearly all of the emulator's time.
extern "C" void emulator_swap_stacks(void **save, void *load);
asm(R"(
    .pushsection .text
    .globl emulator_swap_stacks
    .hidden emulator_swap_stacks
emulator_swap_stacks:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

static void *first_frame(char *stack, size_t bytes, void (*entry)())
{
    struct Frame {
        void *registers[6];
        void (*entry)();
        void *return_address;
    };
    Frame *frame = reinterpret_cast<Frame *>(stack + bytes) - 1;
    *frame = {{}, entry, nullptr};
    return frame;
}

#else

static void emulator_swap_stacks(void **save, void *load)
{
    ucontext_t here;
    *save = &here;
    swapcontext(&here, static_cast<ucontext_t *>(load));
}

static void *first_frame(char *stack, size_t bytes, void (*entry)())
{
    ucontext_t *context = reinterpret_cast<ucontext_t *>(stack + bytes) - 1;
    getcontext(context);
    context->uc_stack.ss_sp = stack;
    context->uc_stack.ss_size = bytes - sizeof *context;
    makecontext(context, entry, 0);
    return context;
}

#endif

namespace emulator
{

namespace
{

constexpr size_t mapped_stack_bytes = size_t(128) << 10;
Fiber *previous;

// Stacks that all began at the top of a page would compete for the same cache sets.
size_t next_stagger()
{
    constexpr size_t step = 448;
    constexpr size_t period = 4096;
    static size_t stagger;
    stagger = (stagger + step) % period;
    return stagger;
}

} // namespace

void Fiber::create(void (*entry)())
{
    const auto guard_bytes = size_t(getpagesize());
    void *mapping = mmap(nullptr, guard_bytes + mapped_stack_bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping, guard_bytes, PROT_NONE) != 0)
        die("no memory for a thread's stack");
    char *bottom = static_cast<char *>(mapping) + guard_bytes;
    stack = bottom;
    stack_bytes = mapped_stack_bytes - next_stagger();
    saved = first_frame(bottom, stack_bytes, entry);
    if (__tsan_create_fiber != nullptr) race_detector_state = __tsan_create_fiber(0);
}

void Fiber::adopt_thread()
{
    if (__tsan_get_current_fiber != nullptr) race_detector_state = __tsan_get_current_fiber();
}

void Fiber::switch_to(Fiber &next)
{
    void *fake_stack = nullptr;
    previous = this;
    notify(__sanitizer_start_switch_fiber, &fake_stack, next.stack, next.stack_bytes);
    notify(__tsan_switch_to_fiber, next.race_detector_state, __tsan_switch_to_fiber_no_sync);
    emulator_swap_stacks(&saved, next.saved);
    arrive(fake_stack);
}

// This is also how a host thread's fiber learns the bounds of its stack.
void Fiber::arrive(void *fake_stack)
{
    notify(__sanitizer_finish_switch_fiber, fake_stack, &previous->stack, &previous->stack_bytes);
}

} // namespace emulator
