// The half of the back end that is not arithmetic: one GPU's stream, memory, copies and graphs.
#pragma once

#include "reel/core/backend/backend.h"
#include "reel/core/backend/memory.h"
#include "runtime/allocator.h"
#include "runtime/check.h"
#include "runtime/uploader.h"

namespace reel::gpu {

using namespace reel::backend;

/// Where a kernel reports a bad index, in host memory. A trap would ruin the context for the rest of the process.
struct Fault {
  const char* op;  ///< null if there is none
  int64_t index, size;
  bool is_label;
};

class Runtime : public Backend {
 public:
  explicit Runtime(int index);

  std::string describe() const override;
  void* allocate(int64_t bytes) override;
  void release(void* memory, int64_t bytes) noexcept override { allocator_.release(memory, bytes); }
  MemoryStats memory_stats() const override { return allocator_.stats(); }
  void reset_peak_memory() override { allocator_.reset_peak(); }
  void empty_cache() override { allocator_.empty_cache(); }
  void upload(void* memory, const void* host, int64_t bytes) override;
  void download(void* host, const void* memory, int64_t bytes) override;
  void synchronize() override;
  int64_t launch_count() const override { return launches_; }
  std::unique_ptr<Graph> record(const std::function<void()>& work) override;

  /// Makes this GPU the calling thread's current one.
  void select() const { check(cudaSetDevice(index_), "cudaSetDevice"); }
  /// Selects this GPU, counts one launch, and gives the stream to send it to.
  cudaStream_t next_launch();
  /// Whether this thread's launches go into a graph.
  bool recording() const { return recorded_graph() != nullptr; }
  /// The time that the GPU takes for `work`. Not while recording.
  float milliseconds(const std::function<void()>& work);

  int multiprocessors() const { return properties_.multiProcessorCount; }
  bool is_hopper_or_later() const { return properties_.major >= 9; }
  Fault* fault() const { return fault_on_device_; }
  /// Counters by which the blocks of one kernel find the last of them to finish. Each kernel leaves them at zero.
  unsigned* tickets() const { return tickets_; }
  int ticket_count() const { return 4 * multiprocessors(); }

 private:
  class RecordedGraph;
  RecordedGraph* recorded_graph() const;
  static thread_local RecordedGraph* being_recorded;

  const int index_;
  cudaDeviceProp properties_{};
  cudaStream_t stream_ = nullptr;
  cudaStream_t recording_stream_ = nullptr;  ///< not stream_, so that other threads can go on meanwhile
  std::mutex recording_mutex_, fault_mutex_;
  Allocator allocator_;
  Uploader uploader_;
  Fault *fault_ = nullptr, *fault_on_device_ = nullptr;
  unsigned* tickets_ = nullptr;
  std::atomic<int64_t> launches_ = 0;
};

/// Device memory for the kernels that are launched while it lives.
template <class T>
class Scratch {
 public:
  Scratch(Runtime& gpu, int64_t count)
      : gpu_(gpu), bytes_(count * int64_t(sizeof(T))), memory_(count > 0 ? gpu.allocate(bytes_) : nullptr) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (memory_) gpu_.release(memory_, bytes_);
  }
  T* get() const { return static_cast<T*>(memory_); }

 private:
  Runtime& gpu_;
  int64_t bytes_;
  void* memory_;
};

/// The largest power of two, up to `most`, that divides an address and `offset`.
inline int64_t alignment_of(const void* memory, int64_t most, int64_t offset = 0) {
  const int64_t bits = reinterpret_cast<intptr_t>(memory) | most | offset;
  return bits & -bits;
}

}  // namespace reel::gpu
