// Winograd's minimal filtering, for 3x3 and 5x5 kernels. A tile of 4x4 outputs is a product of two polynomials, which
// takes one multiplication at each of 6x6 or 8x8 points, in place of 144 or 400 in all. Summed over channels, each
// point is one matrix product.
#pragma once

#include "cpu/conv.h"

namespace reel::cpu::winograd {

constexpr int64_t tile = 4;

/// What is moved to or from the points: the input under a tile, a kernel, or a tile of the output.
enum class Part : uint8_t { Input, Kernel, Output };

/// A square of pixels, each with `channels` packed floats. Only those from `first` up to `last` exist; the rest are 0.
struct Patch {
  float* origin;  ///< of the first pixel that exists
  int64_t row, column, channels;
  Pair first, last;
};

/// Point i is at points[i * point_stride], with its channels in whole vectors.
struct Transforms {
  void (*to_points)(float* points, int64_t point_stride, const Patch& patch);
  /// Adds `bias`, unless that is null. There is none for Part::Input.
  void (*from_points)(const float* points, int64_t point_stride, const Patch& patch, const float* bias);
};
Transforms transforms(int64_t kernel, Part part);

}  // namespace reel::cpu::winograd
