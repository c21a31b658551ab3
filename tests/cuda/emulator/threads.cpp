// Runs a kernel with a fibre for each thread. A warp runs as far as it can before the next one starts, and the order is
// reversed at every other launch, so a missing barrier reads poison.
#include <cuda_runtime.h>
#include <link.h>

#include <algorithm>
#include <boost/context/detail/fcontext.hpp>
#include <span>
#include <vector>

#include "emulator.h"
#include "kernels/kernel.cuh"

uint3 threadIdx, blockIdx;
dim3 gridDim;

namespace emulator {
constexpr size_t max_shared_bytes = 48 << 10;
}
namespace reel::gpu {
thread_local Run<float, 4> shared_memory[emulator::max_shared_bytes / 16];
}

namespace emulator {
namespace {

namespace context = boost::context::detail;
constexpr unsigned warp_size = 32;
constexpr size_t stack_bytes = 128 << 10;

enum class State : uint8_t { New, AtShuffle, AtBarrier, Done };
struct Thread {
  State state = State::New;
  int line = 0;  ///< of its barrier
  uint64_t offered = 0;
  context::fcontext_t resume = nullptr;
  char* stack = nullptr;
};

std::vector<Thread> threads;
std::vector<char*>& spare_stacks = *new std::vector<char*>;  // kept to the end, or they would count as leaks
uint64_t shuffled[warp_size];
const std::function<void()>* body;
context::fcontext_t scheduler;
const void* scheduler_stack;
size_t scheduler_stack_bytes;

// AddressSanitizer must be told of each change of stack.
#ifdef __SANITIZE_ADDRESS__
constexpr auto leaving = __sanitizer_start_switch_fiber;
constexpr auto arrived = __sanitizer_finish_switch_fiber;
#else
void leaving(void** /*frames*/, const void* /*to*/, size_t /*bytes*/) {}
void arrived(void* /*frames*/, const void** /*from*/, size_t* /*bytes*/) {}
#endif

void pause_in(State state) {
  threads[threadIdx.x].state = state;
  void* frames = nullptr;
  leaving(state == State::Done ? nullptr : &frames, scheduler_stack, scheduler_stack_bytes);
  scheduler = context::jump_fcontext(scheduler, nullptr).fctx;
  arrived(frames, &scheduler_stack, &scheduler_stack_bytes);
}

void start_thread(context::transfer_t from) {
  scheduler = from.fctx;
  arrived(nullptr, &scheduler_stack, &scheduler_stack_bytes);
  (*body)();
  pause_in(State::Done);
}

void resume(unsigned index) {
  Thread& thread = threads[index];
  if (thread.state == State::New) {
    if (spare_stacks.empty()) spare_stacks.push_back(new char[stack_bytes]);
    thread.stack = spare_stacks.back();
    spare_stacks.pop_back();
    ASAN_UNPOISON_MEMORY_REGION(thread.stack + stack_bytes - 1024, 1024);  // the frames that its last thread never left
    thread.resume = context::make_fcontext(thread.stack + stack_bytes, stack_bytes, start_thread);
  }
  threadIdx = {index, 0, 0};
  void* frames = nullptr;
  leaving(&frames, thread.stack, stack_bytes);
  thread.resume = context::jump_fcontext(thread.resume, nullptr).fctx;
  arrived(frames, nullptr, nullptr);
  if (thread.state == State::Done) spare_stacks.push_back(thread.stack);
}

unsigned in_order(unsigned i, unsigned count, bool reversed) { return reversed ? count - 1 - i : i; }

/// Until all its threads are at a barrier or done.
void run_warp(unsigned first, bool reversed) {
  const std::span warp(&threads[first], warp_size);
  while (true) {
    for (unsigned i = 0; i < warp_size; ++i) resume(first + in_order(i, warp_size, reversed));
    const auto shuffling = std::ranges::count(warp, State::AtShuffle, &Thread::state);
    if (shuffling == 0) return;
    rule(shuffling == warp_size, "only {} lanes of a warp reach a shuffle", shuffling);
    std::ranges::transform(warp, shuffled, &Thread::offered);
  }
}

void run_block(unsigned size, bool reversed) {
  threads.assign(size, {});
  while (threads[0].state != State::Done) {
    for (unsigned i = 0; i < size / warp_size; ++i)
      run_warp(in_order(i, size / warp_size, reversed) * warp_size, reversed);
    for (const Thread& thread : threads)
      rule(thread.state == threads[0].state && thread.line == threads[0].line,
           "not all threads of a block reach the barrier at line {}", std::max(thread.line, threads[0].line));
  }
}

/// All of this library's thread-local memory, which is where __shared__ variables are.
std::span<unsigned char> thread_locals() {
  std::span found(reinterpret_cast<unsigned char*>(reel::gpu::shared_memory), 0);
  const auto look = [](dl_phdr_info* library, size_t /*bytes*/, void* result) {
    auto& span = *static_cast<std::span<unsigned char>*>(result);
    auto* start = static_cast<unsigned char*>(library->dlpi_tls_data);
    for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (segment.p_type != PT_TLS || !start || span.data() < start || span.data() >= start + segment.p_memsz) continue;
      span = {start, segment.p_memsz};
      return 1;
    }
    return 0;
  };
  rule(dl_iterate_phdr(look, &found) == 1, "shared memory was not found");
  return found;
}

void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  static bool reversed = false;
  static const std::vector<unsigned char> untouched(max_shared_bytes, poison);
  reversed = !reversed;
  body = &thread;
  gridDim = config.gridDim;
  const std::span shared = thread_locals();
  const std::vector saved(shared.begin(), shared.end());
  const char* unasked = reinterpret_cast<char*>(reel::gpu::shared_memory) + config.dynamicSmemBytes;
  for (unsigned i = 0; i < gridDim.x * gridDim.y; ++i) {
    const unsigned block = in_order(i, gridDim.x * gridDim.y, reversed);
    blockIdx = {block % gridDim.x, block / gridDim.x, 0};
    std::memset(shared.data(), poison, shared.size());
    run_block(config.blockDim.x, reversed);
    rule(std::memcmp(unasked, untouched.data(), max_shared_bytes - config.dynamicSmemBytes) == 0,
         "a kernel wrote past its {} bytes of shared memory", config.dynamicSmemBytes);
  }
  std::ranges::copy(saved, shared.begin());
}

}  // namespace

void barrier(int line) {
  threads[threadIdx.x].line = line;
  pause_in(State::AtBarrier);
}

uint64_t shuffle(uint64_t bits, int distance) {
  threads[threadIdx.x].offered = bits;
  pause_in(State::AtShuffle);
  return shuffled[(threadIdx.x ^ distance) % warp_size];
}

cudaError_t launch(const cudaLaunchConfig_t& config, size_t argument_bytes, std::function<void()> thread) {
  const dim3 grid = config.gridDim, block = config.blockDim;
  rule(grid.x >= 1 && grid.x <= INT32_MAX && grid.y >= 1 && grid.y <= 65535 && grid.z == 1, "a grid of {} by {} blocks",
       grid.x, grid.y);
  rule(block.x <= 1024 && block.x % warp_size == 0 && block.y * block.z == 1, "a block of {} threads", block.x);
  rule(config.dynamicSmemBytes <= max_shared_bytes, "{} bytes of shared memory", config.dynamicSmemBytes);
  rule(argument_bytes <= 4096, "{} bytes of kernel arguments", argument_bytes);
  return enqueue(config.stream, [config, thread = std::move(thread)] { run_grid(config, thread); });
}

}  // namespace emulator
