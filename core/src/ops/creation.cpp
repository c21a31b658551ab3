// The tensors that a kernel makes from nothing.
#include <cmath>

#include "ops/internal.h"

namespace reel {
namespace {

using backend::Backend;
using detail::finish;

Tensor allocate_as(const Shape& shape, const TensorOptions& options, DType otherwise = DType::Float32) {
  return backend::allocate(shape, options.dtype.value_or(otherwise), options.device.value_or(Device::cpu()));
}

DType default_type(const Tensor& number) {
  return backend::is_literal(number) && is_floating(number.dtype()) ? DType::Float32 : number.dtype();
}

/// Between two literals. Large integers are subtracted before they are rounded.
double distance(const Tensor& from, const Tensor& to) {
  int64_t exact = 0;
  if (from.dtype() == DType::Int64 && to.dtype() == DType::Int64 &&
      !__builtin_sub_overflow(*backend::address<int64_t>(to), *backend::address<int64_t>(from), &exact))
    return double(exact);
  return detail::literal_value(to) - detail::literal_value(from);
}

Tensor random(const char* op, backend::Distribution distribution, const Shape& shape, const TensorOptions& options) {
  const detail::OpWatch watch(op);
  const DType dtype = options.dtype.value_or(DType::Float32);
  require(is_floating(dtype), "{}: makes floating-point values, not {}", op, dtype);
  Tensor out = allocate_as(shape, {.dtype = detail::wide_type(dtype), .device = options.device});
  const auto stream = backend::next_random_stream();
  if (out.numel() > 0) backend::launch<&Backend::random>(op, out.device(), distribution, out, stream);
  // Rounding to 16 bits must not reach 1.
  if (is_half(dtype) && distribution == backend::Distribution::Uniform)
    out = clamp_max(std::move(out), dtype == DType::Float16 ? 1 - 0x1p-11 : 1 - 0x1p-8);
  return finish(out, options);
}

}  // namespace

Tensor empty(const Shape& shape, const TensorOptions& options) { return finish(allocate_as(shape, options), options); }

Tensor full(const Shape& shape, const Operand& value, const TensorOptions& options) {
  require(value.dim() == 0, "full: the value must be a single number, not of shape {}", value.shape());
  const detail::OpWatch watch("full");
  const Tensor out = allocate_as(shape, options, default_type(value));
  if (backend::is_literal(value))
    detail::copy_into(out, value);
  else
    out.copy_(value);
  return finish(out, options);
}

Tensor zeros(const Shape& shape, const TensorOptions& options) { return full(shape, 0.0, options); }
Tensor ones(const Shape& shape, const TensorOptions& options) { return full(shape, 1.0, options); }

Tensor from_bytes(std::span<const std::byte> values, const Shape& shape, DType dtype, const TensorOptions& options) {
  backend::refuse_in_capture("making a tensor from the host's values",
                             "make it before the step, pass it as an argument, or use full() for a constant");
  const Tensor out = allocate_as(shape, {.dtype = dtype, .device = options.device});
  require(int64_t(values.size()) == out.numel() * item_size(dtype),
          "from_bytes: {} bytes are not {} values of shape {}", values.size(), dtype, shape);
  if (!values.empty()) backend::backend_of(out.device()).upload(backend::address(out), values.data(), values.size());
  return finish(out, options);
}

Tensor arange(const Operand& end, const TensorOptions& options) { return arange(0, end, 1, options); }

Tensor arange(const Operand& start, const Operand& end, const Operand& step, const TensorOptions& options) {
  const detail::OpWatch watch("arange");
  require(backend::is_literal(start) && backend::is_literal(end) && backend::is_literal(step),
          "arange: takes numbers, not tensors");
  const double from = detail::literal_value(start), to = detail::literal_value(end), by = detail::literal_value(step);
  const bool real = is_floating(start.dtype()) || is_floating(end.dtype()) || is_floating(step.dtype());
  const double steps = distance(start, end) / by, count = std::ceil(steps);
  require(by != 0 && steps >= 0 && count < 0x1p56, "arange: cannot go from {} to {} in steps of {}", from, to, by);
  Tensor out = allocate_as({int64_t(count)}, {.dtype = real ? DType::Float64 : DType::Int64, .device = options.device});
  if (out.numel() > 0) backend::launch<&Backend::iota>("arange", out.device(), out);
  if (from != 0 || by != 1) out = addcmul(start, std::move(out), step);
  return finish(real && !options.dtype ? out.to(DType::Float32) : out, options);
}

Tensor rand(const Shape& shape, const TensorOptions& options) {
  return random("rand", backend::Distribution::Uniform, shape, options);
}

Tensor randn(const Shape& shape, const TensorOptions& options) {
  return random("randn", backend::Distribution::Normal, shape, options);
}

}  // namespace reel
