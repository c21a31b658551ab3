// What the layers' constructors share.
#pragma once

#include <cmath>

#include "reel/core/ops/creation.h"
#include "reel/nn/init.h"

namespace reel::nn {

/// PyTorch's usual start: uniform within 1 / sqrt(fan_in).
inline Tensor default_values(const Shape& shape, int64_t fan_in) {
  const double bound = 1 / std::sqrt(double(fan_in));
  return init::uniform_(empty(shape), {.a = -bound, .b = bound});
}

inline int64_t positive(const char* layer, const char* what, int64_t value) {
  require(value > 0, "{}: {} must be positive, not {}", layer, what, value);
  return value;
}

}  // namespace reel::nn
