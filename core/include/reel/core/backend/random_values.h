// Which random value each element gets: the same on every device. Element i of an op's output, in row-major order,
// depends only on the op's stream and on i.
#pragma once

#include <Random123/philox.h>

#include <cmath>

#include "reel/core/backend/descriptors.h"

namespace reel::backend {

struct RandomBlock {
  uint32_t words[4];
  REEL_HOST_DEVICE uint64_t wide(int i) const { return uint64_t(words[2 * size_t(i)]) << 32U | words[2 * i + 1]; }
};

REEL_HOST_DEVICE inline RandomBlock random_block(const RandomState& stream, uint64_t block) {
  const philox4x32_ctr_t counter = {
      {uint32_t(block), uint32_t(block >> 32U), uint32_t(stream.draws), uint32_t(stream.draws >> 32U)}};
  const philox4x32_key_t key = {{uint32_t(stream.seed), uint32_t(stream.seed >> 32U)}};
  const philox4x32_ctr_t bits = philox4x32_R(10, counter, key);
  return {{bits.v[0], bits.v[1], bits.v[2], bits.v[3]}};
}

/// Block b serves elements [b * per_block, (b + 1) * per_block).
template <class T>
constexpr int per_block = 16 / sizeof(T);

template <class T>
REEL_HOST_DEVICE T uniform_value(const RandomBlock& block, int i) {
  if constexpr (sizeof(T) == 4)
    return T(int32_t(block.words[i] >> 8U)) * 0x1p-24F;
  else
    return T(int64_t(block.wide(i) >> 11U)) * 0x1p-53;
}

/// Fills values[0, per_block<T>).
template <class T>
REEL_HOST_DEVICE void random_values(Distribution distribution, const RandomBlock& block, T* values) {
  for (int i = 0; i < per_block<T>; ++i) {
    if constexpr (std::is_integral_v<T>)
      values[i] = T(block.wide(i) >> 1U);
    else
      values[i] = uniform_value<T>(block, i);
  }
  if constexpr (!std::is_integral_v<T>) {
    if (distribution != Distribution::Normal) return;
    for (int i = 0; i < per_block<T>; i += 2) {  // Box and Muller's transform
      const T radius = std::sqrt(T(-2) * std::log(T(1) - values[i]));
      const T angle = T(6.283185307179586) * values[i + 1];
      values[i] = radius * std::cos(angle);
      values[i + 1] = radius * std::sin(angle);
    }
  }
}

/// What dropout multiplies element 4 * b + i by, whatever its type. `kept` is 1 / (1 - p).
template <class T>
REEL_HOST_DEVICE T dropout_scale(const RandomBlock& block, int i, float p, T kept) {
  return uniform_value<float>(block, i) < p ? T(0) : kept;
}

/// Output pixel (y, x) of an example shows source pixel (y + top, (flipped ? width - 1 - x : x) + left), where width
/// is the output's, or 0 if that lies outside. The spare sizes are the source's less the output's.
struct Placement {
  int64_t top, left;
  bool flipped;
};

REEL_HOST_DEVICE inline Placement batch_placement(const BatchSpec& spec, const RandomState& stream, int64_t example,
                                                  int64_t spare_height, int64_t spare_width) {
  Placement at{spare_height / 2, spare_width / 2, false};
  if (spec.random_crop) {
    const RandomBlock crop = random_block(stream, 2 * example);
    at.top = crop.words[0] % (spare_height + 1);
    at.left = crop.words[1] % (spare_width + 1);
  }
  if (spec.shift > 0 || spec.flip) {
    const RandomBlock move = random_block(stream, 2 * example + 1);
    at.top += move.words[0] % (2 * spec.shift + 1) - spec.shift;
    at.left += move.words[1] % (2 * spec.shift + 1) - spec.shift;
    at.flipped = spec.flip && move.words[2] % 2 == 1;
  }
  return at;
}

}  // namespace reel::backend
