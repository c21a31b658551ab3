// Max-pooling on one thread, for kernels that pool what they have just computed. Images are channels-last.
#pragma once

#include "cpu/kernel.h"

namespace reel::cpu {

struct Pooling {
  Window window;
  bool relu;
  int64_t channels;
  Pair in, out;

  bool overlaps() const {
    const Window& w = window;
    return w.dilation.h * (w.kernel.h - 1) >= w.stride.h || w.dilation.w * (w.kernel.w - 1) >= w.stride.w;
  }
};

template <class T>
struct PoolKernels {
  /// Fills pooled rows [begin, end), counted through all images. `switches` and `bias` may be null.
  void (*pool)(const Pooling&, T* out, int32_t* switches, const T* images, const T* bias, int64_t begin, int64_t end);
  /// Hands the gradient back to `count` images that each take `pitch` pixels of memory. Pixels that no window covers,
  /// and all of them if windows overlap, must be 0 before. Adds what passed to `sums`, null or whole vectors of
  /// channels.
  void (*unpool)(const Pooling&, T* images, Pair pitch, const T* gradient, const int32_t* switches, T* sums,
                 int64_t count);
};

template <class T>
PoolKernels<T> pool_kernels();

}  // namespace reel::cpu
