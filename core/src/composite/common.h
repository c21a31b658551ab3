// What the composite ops share. They are written in terms of other ops, so they get their gradients, and run on every
// device, for free. None makes a NaN on the way to a result that has none: anomaly mode would report it.
#pragma once

#include <limits>

#include "ops/internal.h"
#include "reel/core/op.h"
#include "reel/core/ops.h"

namespace reel::composite {

using detail::distinct_dims;
using detail::require_floating;
using detail::require_integers;
using detail::require_same_device;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// An optional weight or bias with one value for each class or channel of x.
inline void require_one_each(const char* op, const char* what, const Tensor& values, const Tensor& x, int64_t dim) {
  if (!values.defined()) return;
  require_same_device(op, x, values);
  require_floating(op, values, what);
  require(values.shape() == Shape{x.size(dim)}, "{}: {} has shape {}, but an input of {} needs [{}]", op, what,
          values.shape(), x.shape(), x.size(dim));
}

/// An optional tensor that must not enlarge the result.
inline void require_broadcasts(const char* op, const char* what, const Tensor& x, const Shape& shape) {
  if (!x.defined()) return;
  require(broadcast_shapes(op, x.shape(), shape) == shape, "{}: {} of shape {} does not broadcast to {}", op, what,
          x.shape(), shape);
}

/// 0, 1, ... count - 1, made on the device of x.
inline Tensor positions(int64_t count, const Tensor& x, DType dtype = DType::Int64) {
  return arange(count, {.dtype = dtype, .device = x.device()});
}

/// `values`, shaped to broadcast against x with its first dimension at `dim`.
inline Tensor along(const Tensor& values, const Tensor& x, int64_t dim) {
  Shape shape = values.shape();
  while (shape.size() < x.dim() - dim) shape.push_back(1);
  return values.reshape(shape);
}

}  // namespace reel::composite
