// An emulated GPU, under which the unchanged sources of the CUDA back end run on the host. It tests indices, barriers,
// descriptors and the rules of graph capture. It says nothing about races, real libraries' engines or speed.
#pragma once

#include <cuda_runtime_api.h>
#include <fmt/format.h>
#include <library_types.h>

#include <cstdlib>
#include <functional>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(memory, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(memory, bytes)
#endif

namespace emulator {

/// What fresh memory holds: NaN as any float, and -1 as an index.
constexpr unsigned char poison = 0xFF;

/// Ends the process if the back end breaks a rule of CUDA.
template <class... Args>
void rule(bool holds, fmt::format_string<const Args&...> message, const Args&... args) {
  if (holds) return;
  fmt::print(stderr, "emulated GPU: {}\n", fmt::vformat(message, fmt::make_format_args(args...)));
  std::abort();
}

/// Runs `work` when the host next waits for it, and no sooner; or adds it to the graph that the stream is capturing.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);
/// Runs the stream's work now or, in a capture, as soon as the graph is launched.
void hurry(cudaStream_t stream);
bool is_device_memory(const void* memory, size_t bytes);
/// The stream that the back end's kernels run in.
cudaStream_t main_stream();
/// The stream that this thread is capturing, or null.
cudaStream_t capturing_stream();

/// An array on the device, for the libraries' stand-ins.
struct Numbers {
  double read(int64_t i) const;
  void write(int64_t i, double value) const;
  size_t item_size() const;
  void* memory;
  cudaDataType type;
  bool tf32 = false;  ///< reads keep 10 bits of mantissa
};

}  // namespace emulator
