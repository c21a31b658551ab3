#pragma once

#include <cmath>

#include "reel/core/autograd.h"
#include "reel/core/op.h"
#include "reel/core/ops.h"
#include "support/testing.h"

namespace reel::test {

constexpr double inf = INFINITY, nan = NAN;

/// float32 on the device under test.
inline Tensor floats(const std::vector<double>& values) { return tensor(values, on_device(DType::Float32)); }
inline Tensor floats(const std::vector<double>& values, const Shape& shape) { return floats(values).reshape(shape); }
inline Tensor leaf(const std::vector<double>& values) { return floats(values).requires_grad_(); }
inline Tensor leaf(const std::vector<double>& values, const Shape& shape) {
  return floats(values, shape).requires_grad_();
}
inline Tensor random_leaf(const Shape& shape, DType dtype = DType::Float32) {
  return randn(shape, on_device(dtype)).requires_grad_();
}
inline Tensor integers(const std::vector<int64_t>& values) { return tensor(values, on_device()); }

}  // namespace reel::test
