// Stands in for the CUDA runtime. Work is put off until the host waits for it, so a missing wait shows, and device
// memory cannot be touched at any other time.
#include <sys/mman.h>

#include <chrono>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "emulator.h"

/// What a capture has collected, in an order that its dependencies allow.
struct Work {
  std::vector<std::function<void()>> nodes;
  std::map<cudaStream_t, int64_t> unjoined;  ///< of each other stream, the last node that the first has not waited for
  bool urgent = false;
};

struct CUstream_st {
  std::deque<std::function<void()>> queue;
  int64_t asked = 0, done = 0;
  std::shared_ptr<Work> captured;
};
struct CUevent_st {
  cudaStream_t stream = nullptr;
  int64_t position = 0;
  std::shared_ptr<Work> captured;
  std::chrono::steady_clock::time_point time;
};
struct CUgraph_st {
  std::shared_ptr<Work> work;
};
struct CUgraphExec_st : CUgraph_st {};

namespace emulator {
namespace {

constexpr size_t capacity = 256 << 20, longest_queue = 500;
using Blocks = std::map<const char*, size_t>;

struct Gpu {
  std::recursive_mutex mutex;
  char* memory = static_cast<char*>(mmap(nullptr, capacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  Blocks blocks, pinned;
  std::deque<CUstream_st> streams;
  int running = 0;
};
Gpu& gpu = *new Gpu;  // outlives static tensors

thread_local cudaStream_t capturing = nullptr;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

bool holds(const Blocks& blocks, const void* memory, size_t bytes) {
  const std::lock_guard lock(gpu.mutex);
  const auto* start = static_cast<const char*>(memory);
  const auto after = blocks.upper_bound(start);
  if (after == blocks.begin()) return false;
  const auto& [block, size] = *std::prev(after);
  return start + bytes <= block + size;
}

void forbid_in_capture(const char* call) {
  rule(!capturing || capture_mode == cudaStreamCaptureModeRelaxed, "{} is called while capturing", call);
}

void run_until(cudaStream_t stream, int64_t position) {
  const std::lock_guard lock(gpu.mutex);
  if (stream->done >= position) return;
  if (gpu.running++ == 0) mprotect(gpu.memory, capacity, PROT_READ | PROT_WRITE);
  while (stream->done < position) {
    const auto work = std::move(stream->queue.front());
    stream->queue.pop_front();
    ++stream->done;
    work();
  }
  if (--gpu.running == 0) mprotect(gpu.memory, capacity, PROT_NONE);
}

template <class T, class Value>
cudaError_t give(T* result, Value value) {
  *result = value;
  return cudaSuccess;
}

template <class T>
cudaError_t destroy(T* object) {
  delete object;
  return cudaSuccess;
}

}  // namespace

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  const std::lock_guard lock(gpu.mutex);
  rule(stream != nullptr, "work is sent to the default stream");
  if (stream->captured) {
    Work& graph = *stream->captured;
    rule(capturing && capturing->captured.get() == &graph, "another thread's work is sent to a capturing stream");
    graph.nodes.push_back(std::move(work));
    if (stream != capturing) graph.unjoined[stream] = int64_t(graph.nodes.size());
    return cudaSuccess;
  }
  stream->queue.push_back(std::move(work));
  ++stream->asked;
  if (stream->queue.size() > longest_queue) run_until(stream, stream->asked);
  return cudaSuccess;
}

void hurry(cudaStream_t stream) {
  if (stream->captured)
    stream->captured->urgent = true;
  else
    run_until(stream, stream->asked);
}

bool is_device_memory(const void* memory, size_t bytes) { return holds(gpu.blocks, memory, bytes); }
cudaStream_t main_stream() { return &gpu.streams.front(); }
cudaStream_t capturing_stream() { return capturing; }

}  // namespace emulator

using namespace emulator;

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "an emulated error"; }
cudaError_t cudaDriverGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaGetDeviceCount(int* count) { return give(count, 1); }
cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : cudaErrorInvalidDevice; }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  return give(value, attribute == cudaDevAttrComputeCapabilityMajor ? 9 : 0);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {};
  fmt::format_to(properties->name, "Emulated GPU");
  properties->totalGlobalMem = capacity;
  properties->major = 9;
  properties->multiProcessorCount = 3;  // so few that small tensors take the paths of large ones
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const std::lock_guard lock(gpu.mutex);
  *free = *total = capacity;
  for (const auto& block : gpu.blocks) *free -= block.second;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  forbid_in_capture("cudaMalloc");
  const std::lock_guard lock(gpu.mutex);
  size_t offset = 0;
  for (const auto& [start, size] : gpu.blocks) {
    if (offset + bytes <= size_t(start - gpu.memory)) break;
    offset = (start - gpu.memory + size + 255) / 256 * 256;
  }
  if (offset + bytes > capacity) return cudaErrorMemoryAllocation;
  gpu.blocks[gpu.memory + offset] = bytes;
  return give(memory, gpu.memory + offset);
}

cudaError_t cudaFree(void* memory) {
  forbid_in_capture("cudaFree");
  const std::lock_guard lock(gpu.mutex);
  for (CUstream_st& stream : gpu.streams) run_until(&stream, stream.asked);
  rule(gpu.blocks.erase(static_cast<char*>(memory)) == 1, "cudaFree of memory that cudaMalloc did not give");
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  forbid_in_capture("cudaHostAlloc");
  const std::lock_guard lock(gpu.mutex);
  char* block = new char[bytes];
  gpu.pinned[block] = bytes;
  return give(memory, block);
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned /*flags*/) {
  rule(holds(gpu.pinned, on_host, 1), "the device cannot reach pageable memory");
  return give(on_device, on_host);
}

cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t stream) {
  rule(is_device_memory(memory, bytes), "cudaMemsetAsync outside device memory");
  return enqueue(stream, [=] { std::memset(memory, value, bytes); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  rule(is_device_memory(to, bytes) == (kind != cudaMemcpyDeviceToHost) &&
           is_device_memory(from, bytes) == (kind != cudaMemcpyHostToDevice),
       "cudaMemcpyAsync is given memory of the wrong kind, or too little");
  rule(kind != cudaMemcpyHostToDevice || holds(gpu.pinned, from, bytes), "an upload from pageable memory would wait");
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const std::lock_guard lock(gpu.mutex);
  return give(stream, &gpu.streams.emplace_back());
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  forbid_in_capture("cudaStreamSynchronize");
  const std::lock_guard lock(gpu.mutex);
  run_until(stream, stream->asked);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) { return give(event, new CUevent_st); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(event); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const std::lock_guard lock(gpu.mutex);
  event->stream = stream;
  event->captured = stream->captured;
  if (stream->captured) return give(&event->position, int64_t(stream->captured->nodes.size()));
  event->position = stream->asked + 1;
  return enqueue(stream, [=] { event->time = std::chrono::steady_clock::now(); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  forbid_in_capture("cudaEventSynchronize");
  if (event->stream) run_until(event->stream, event->position);
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  rule(stop->stream->done >= stop->position, "the time of an event is asked for before it has happened");
  return give(milliseconds, std::chrono::duration<float, std::milli>(stop->time - start->time).count());
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const std::lock_guard lock(gpu.mutex);
  rule(!stream->captured || stream->captured == event->captured, "a capture waits for work outside it");
  if (!event->captured) return enqueue(stream, [then = *event] { run_until(then.stream, then.position); });
  rule(event->stream->captured == event->captured, "an event of a capture that has ended is waited for");
  stream->captured = event->captured;
  auto& unjoined = stream->captured->unjoined;
  if (stream == capturing && unjoined[event->stream] <= event->position) unjoined.erase(event->stream);
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return give(mode, std::exchange(capture_mode, *mode));
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  const std::lock_guard lock(gpu.mutex);
  rule(stream && !stream->captured, "the default stream, or one that is capturing, is captured");
  rule(mode == cudaStreamCaptureModeThreadLocal, "a capture would restrict other threads, or nothing");
  stream->captured = std::make_shared<Work>();
  return give(&capturing, stream);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const std::lock_guard lock(gpu.mutex);
  rule(std::exchange(capturing, nullptr) == stream, "a capture is ended by a thread that did not begin it");
  const std::shared_ptr<Work> work = stream->captured;
  rule(work->unjoined.empty(), "a capture ends before another stream has joined it again");
  for (CUstream_st& each : gpu.streams)
    if (each.captured == work) each.captured = nullptr;
  return give(graph, new CUgraph_st{work});
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  return give(executable, new CUgraphExec_st{*graph});
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return destroy(executable); }

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  enqueue(stream, [work = executable->work] {
    for (const auto& node : work->nodes) node();
  });
  if (executable->work->urgent) hurry(stream);
  return cudaSuccess;
}
