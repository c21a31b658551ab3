// What every CPU kernel uses: threads, scratch memory, and a switch over element types.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "cpu/cpu_backend.h"

namespace reel::cpu {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

/// About how many cheap operations on elements repay waking another thread.
constexpr int64_t thread_grain = 16384;

/// How many threads should share `count` items that each cost `cost` such operations.
inline int threads_for(int64_t count, int64_t cost) {
  const int64_t worthwhile = std::min(count, count * cost / thread_grain);
  return worthwhile < 2 ? 1 : int(std::min<int64_t>(worthwhile, num_threads()));
}

void run_parts(int parts, void (*run)(const void* work, int part), const void* work);

/// Calls work(part) for each part, side by side. An exception reaches the caller.
template <class Work>
void parallel(int parts, const Work& work) {
  if (parts == 1) return work(0);
  run_parts(parts, [](const void* erased, int part) { (*static_cast<const Work*>(erased))(part); }, &work);
}

/// An even share of [0, count).
struct Share {
  int64_t begin, end;
  Share(int64_t count, int64_t part, int64_t parts) : begin(count * part / parts), end(count * (part + 1) / parts) {}
};

/// Calls work(begin, end) on shares of [0, count).
template <class Work>
void parallel_for(int64_t count, int64_t cost, const Work& work) {
  const int parts = threads_for(count, cost);
  parallel(parts, [&](int part) {
    const Share share(count, part, parts);
    work(share.begin, share.end);
  });
}

/// Uninitialised memory from the tensors' cache.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count)
      : bytes_(count * int64_t(sizeof(T))), data_(static_cast<T*>(backend_of(Device::cpu()).allocate(bytes_))) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { backend_of(Device::cpu()).release(data_, bytes_); }
  operator T*() const { return data_; }
  T* get() const { return data_; }

 private:
  int64_t bytes_;
  T* data_;
};

/// Calls work(T()) with the C++ type of a real, or of a wide, dtype.
template <class Work>
void with_real(DType dtype, const Work& work) {
  dtype == DType::Float32 ? work(0.0F) : work(0.0);
}
template <class Work>
void with_wide(DType dtype, const Work& work) {
  dtype == DType::Int64 ? work(int64_t()) : with_real(dtype, work);
}

/// Steps through the outer `depth` loops of a Loop, keeping each operand's offset.
class Odometer {
 public:
  Odometer(const Loop& loop, int depth, int operands, int64_t start) : loop_(loop), depth_(depth), operands_(operands) {
    for (int d = depth - 1; d >= 0 && start > 0; --d) {
      at[d] = start % loop.sizes[d];
      start /= loop.sizes[d];
      for (int k = 0; k < operands; ++k) offsets[k] += at[d] * loop.strides[k][d];
    }
  }
  void next() {
    for (int d = depth_ - 1; d >= 0; --d) {
      const int64_t move = at[d] + 1 < loop_.sizes[d] ? 1 : -at[d];
      at[d] += move;
      for (int k = 0; k < operands_; ++k) offsets[k] += move * loop_.strides[k][d];
      if (move == 1) return;
    }
  }
  static int64_t count(const Loop& loop, int depth) {
    int64_t total = 1;
    for (int d = 0; d < depth; ++d) total *= loop.sizes[d];
    return total;
  }

  int64_t at[max_rank] = {};
  int64_t offsets[Loop::max_operands] = {};

 private:
  const Loop& loop_;
  int depth_, operands_;
};

}  // namespace reel::cpu
