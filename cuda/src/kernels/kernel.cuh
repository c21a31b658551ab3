// What all kernels share: how they are launched, and the types that they read and write.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "cuda_backend.h"

namespace reel::gpu {

/// Of every kernel.
constexpr int block_threads = 256;
constexpr int warp_threads = 32;

__host__ __device__ constexpr int64_t divide_up(int64_t count, int64_t step) { return (count + step - 1) / step; }

/// The smallest power of two that covers `count`, but at most `most`.
inline int lanes_for(int64_t count, int most) { return int(std::bit_ceil(uint64_t(std::min<int64_t>(count, most)))); }

struct Grid {
  int64_t x = 1, y = 1;  ///< in blocks
  size_t shared_bytes = 0;
};
/// At least that many threads.
inline Grid threads(int64_t count) { return {divide_up(count, block_threads)}; }
__device__ inline int64_t thread_index() { return int64_t(blockIdx.x) * block_threads + threadIdx.x; }

template <class... Parameters, class... Arguments>
void launch(Runtime& gpu, void (*kernel)(Parameters...), const Grid& grid, const Arguments&... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(unsigned(grid.x), unsigned(grid.y));
  config.blockDim = dim3(block_threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = gpu.next_launch();
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "a kernel's launch");
}

using Half = __half;
using BFloat16 = __nv_bfloat16;
template <class S>
constexpr bool is_16_bit = std::is_same_v<S, Half> || std::is_same_v<S, BFloat16>;
/// The type in which values stored as S are computed.
template <class S>
using Computed = std::conditional_t<is_16_bit<S>, float, S>;
/// The type of a long sum of T: a float would lose the small terms.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, int64_t, double>;

template <class To, class From>
__host__ __device__ To convert(From value) {
  if constexpr (std::is_same_v<To, From>)
    return value;
  else if constexpr (is_16_bit<From>)
    return convert<To>(float(value));
  else if constexpr (is_16_bit<To>)
    return To(float(value));
  else if constexpr (std::is_same_v<To, uint8_t> && std::is_floating_point_v<From>)
    return To(int64_t(value));  // wraps, as in PyTorch
  else
    return To(value);
}

template <class T>
constexpr DType dtype_for() {
  if constexpr (is_16_bit<T>)
    return std::is_same_v<T, Half> ? DType::Float16 : DType::BFloat16;
  else
    return dtype_of<T>();
}

/// Calls action(T()) with the one of `Types` that `dtype` stands for.
template <class... Types, class Action>
void dispatch(DType dtype, const Action& action) {
  const bool known = ((dtype == dtype_for<Types>() && (action(Types()), true)) || ...);
  require(known, "CUDA: this kernel does not take {}", dtype);
}
template <class Action>
void dispatch_real(DType dtype, const Action& action) {
  dispatch<float, double>(dtype, action);
}
template <class Action>
void dispatch_wide(DType dtype, const Action& action) {
  dispatch<float, double, int64_t>(dtype, action);
}

/// Neighbouring values that move in one instruction, from an address that is a multiple of their size.
template <class T, int length>
struct alignas(sizeof(T) * length) Run {
  T at[length];
};
/// Of the widest such move.
template <class T>
constexpr int run_length = 16 / sizeof(T);
template <int length, class T>
__device__ Run<T, length> load_run(const T* from) {
  return *reinterpret_cast<const Run<T, length>*>(from);
}
template <int length, class T>
__device__ void store_run(T* to, const Run<T, length>& run) {
  *reinterpret_cast<Run<T, length>*>(to) = run;
}

/// The same at any address, and for the first `count` values alone; the others read as zero.
template <int length, class T>
__device__ Run<T, length> load_some(const T* from, int64_t count) {
  if (count >= length && reinterpret_cast<uintptr_t>(from) % sizeof(Run<T, length>) == 0) return load_run<length>(from);
  Run<T, length> run{};
#pragma unroll
  for (int i = 0; i < length; ++i)
    if (i < count) run.at[i] = from[i];
  return run;
}
template <int length, class T>
__device__ void store_some(T* to, const Run<T, length>& run, int64_t count) {
  if (count >= length && reinterpret_cast<uintptr_t>(to) % sizeof run == 0) return store_run(to, run);
#pragma unroll
  for (int i = 0; i < length; ++i)
    if (i < count) to[i] = run.at[i];
}

/// Where step `index` of a loop is in each of its first operands.
template <int operands>
struct Offsets {
  int64_t of[operands];
};
/// Visits the first `rank` dimensions only.
template <int operands>
__device__ Offsets<operands> locate(const Loop& loop, int rank, int64_t index) {
  Offsets<operands> offsets{};
  for (int d = rank - 1; d >= 0; --d) {
    const int64_t rest = d > 0 ? index / loop.sizes[d] : 0;
#pragma unroll
    for (int i = 0; i < operands; ++i) offsets.of[i] += (index - rest * loop.sizes[d]) * loop.strides[i][d];
    index = rest;
  }
  return offsets;
}

/// An image with any strides.
template <class S>
struct StridedImages {
  explicit StridedImages(const Tensor& tensor) : values(address<S>(tensor)) {
    std::copy_n(strides(tensor).begin(), 4, steps);
  }
  __device__ Computed<S> operator()(int64_t image, int64_t channel, int64_t y, int64_t x) const {
    return convert<Computed<S>>(values[image * steps[0] + channel * steps[1] + y * steps[2] + x * steps[3]]);
  }
  const S* values;
  int64_t steps[4];
};

/// Checks indices against a size. The first bad one becomes an exception when the host next waits.
struct Bounds {
  Fault* fault;
  const char* op;
  int64_t size;
  bool is_label = false;
  __device__ bool admit(int64_t index) const {
    if (index >= 0 && index < size) return true;
    // Threads that race here belong to one kernel, so they differ only in the index, and any of those will do.
    if (!fault->op) *fault = {op, index, size, is_label};
    return false;
  }
};

}  // namespace reel::gpu
