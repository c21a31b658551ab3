// What the kernels that pool share.
#pragma once

#include "kernels/kernel.cuh"

namespace reel::gpu {

constexpr int channels_per_thread = 4;

/// This thread's place among channels-last images of some size.
struct Place {
  static Grid grid(int64_t images, int64_t channels, Pair size) {
    return threads(images * size.h * size.w * divide_up(channels, channels_per_thread));
  }
  __device__ Place(int64_t channels, Pair size) {
    const int64_t groups = divide_up(channels, channels_per_thread);
    const int64_t pixel = thread_index() / groups, row = pixel / size.w;
    image = row / size.h;
    y = row - image * size.h;
    x = pixel - row * size.w;
    channel = (thread_index() - pixel * groups) * channels_per_thread;
    offset = pixel * channels + channel;
    count = channels - channel;
  }
  int64_t image, y, x, channel, offset, count;
};

/// The maximum of a window so far.
template <class T>
struct Winner {
  T value = -std::numeric_limits<T>::infinity();
  int position = -1;

  /// In row order: the first of equals wins, and NaN beats all.
  __device__ void consider(T candidate, int at, bool relu) {
    if (relu && candidate <= 0) candidate = 0;
    if (position < 0 || candidate > value || is_nan(candidate)) {
      value = candidate;
      position = at;
    }
  }
};

/// Writes the first `count` maxima of neighbouring channels, and their switches if those are wanted.
template <class S, class T, int length>
__device__ void store_winners(S* out, int32_t* switches, int64_t offset, const Winner<T> (&winners)[length],
                              int64_t count) {
  Run<S, length> maxima;
  Run<int32_t, length> positions;
#pragma unroll
  for (int i = 0; i < length; ++i) {
    maxima.at[i] = convert<S>(winners[i].value);
    positions.at[i] = winners[i].value <= 0 ? ~winners[i].position : winners[i].position;
  }
  store_some(out + offset, maxima, count);
  if (switches) store_some(switches + offset, positions, count);
}

/// The position that a switch passes its gradient to; negative for none.
__device__ inline int position_of(int32_t a_switch, bool relu) { return a_switch < 0 && !relu ? ~a_switch : a_switch; }

}  // namespace reel::gpu
