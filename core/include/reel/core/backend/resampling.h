// Average pooling and resizing along one dimension: each result is a weighted sum of a run of inputs.
// All of this compiles for the device too.
#pragma once

#include <algorithm>

#include "reel/core/backend/descriptors.h"

namespace reel::backend {

struct Resampling {
  enum class Kind : uint8_t {
    Sliding,   ///< means of `kernel` inputs, `stride` apart, that start `padding` early
    Adaptive,  ///< means of the inputs that each result overlaps
    Nearest,   ///< the input at i * step, rounded down
    Linear     ///< between the two inputs around (i + offset) * step - offset
  };
  Kind kind;
  int64_t inputs, results;
  int64_t kernel = 0, stride = 0, padding = 0;
  bool counts_padding = false;
  double step = 0, offset = 0;
  bool transposed = false;  ///< leads from the results back to the inputs, as the gradient does

  template <class T>
  struct Taps {
    int64_t begin, end;
    T first_weight, other_weights;
  };

  /// Positions are rounded as PyTorch rounds them, since that can decide which input is the nearest.
  template <class T>
  REEL_HOST_DEVICE Taps<T> taps(int64_t i) const {
    if (kind >= Kind::Nearest && inputs == results) return {i, i + 1, 1, 0};
    if (kind == Kind::Nearest) {
      const int64_t at = std::min(int64_t(float(i) * float(step)), inputs - 1);
      return {at, at + 1, 1, 0};
    }
    if (kind == Kind::Linear) {
      const T at = std::max((T(i) + T(offset)) * T(step) - T(offset), T(0));
      const auto below = int64_t(at);
      if (below >= inputs - 1) return {inputs - 1, inputs, 1, 0};
      return {below, below + 2, 1 - (at - T(below)), at - T(below)};
    }
    const bool slides = kind == Kind::Sliding;
    const int64_t start = slides ? i * stride - padding : i * inputs / results;
    const int64_t stop = slides ? std::min(start + kernel, inputs + padding) : ((i + 1) * inputs - 1) / results + 1;
    const int64_t begin = std::max(start, int64_t(0)), end = std::min(stop, inputs);
    const T weight = 1 / T(counts_padding ? stop - start : end - begin);
    return {begin, end, weight, weight};
  }

  struct Run {
    int64_t begin, end;
  };

  /// The places that are read to write place i.
  template <class T>
  REEL_HOST_DEVICE Run reads(int64_t i) const {
    if (!transposed) {
      const Taps<T> own = taps<T>(i);
      return {own.begin, own.end};
    }
    // Both ends of the taps only ever move forward.
    auto first_past = [&](bool by_end) {
      int64_t low = 0, high = results;
      while (low < high) {
        const int64_t middle = (low + high) / 2;
        const Taps<T> there = taps<T>(middle);
        if ((by_end ? there.end : there.begin) > i)
          high = middle;
        else
          low = middle + 1;
      }
      return low;
    };
    return {first_past(true), first_past(false)};
  }

  /// Of place j among reads(i).
  template <class T>
  REEL_HOST_DEVICE T weight(int64_t i, int64_t j) const {
    const Taps<T> of_result = taps<T>(transposed ? j : i);
    return (transposed ? i : j) == of_result.begin ? of_result.first_weight : of_result.other_weights;
  }
};

}  // namespace reel::backend
