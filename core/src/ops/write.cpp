// Writing into tensors that exist.
#include "ops/functions.h"
#include "tensor/storage.h"

namespace reel {
namespace detail {
namespace {

void require_fits(const char* op, const Tensor& target, const Tensor& source) {
  require(broadcast_shapes(op, target.impl().shape, source.impl().shape) == target.impl().shape,
          "{}: cannot write values of shape {} to a tensor of shape {}", op, source.impl().shape, target.impl().shape);
}

/// `source`, ready to be read while `target` is written.
Tensor begin_write(const char* op, const Tensor& target, const Tensor& source) {
  require_fits(op, target, source);
  require(
      !is_grad_enabled() || !source.requires_grad(),
      "{}: the values require a gradient, which a write would lose; detach() them, or use the op that returns a new "
      "tensor",
      op);
  backend::prepare_write(op, target);
  const TensorImpl &to = target.impl(), &from = source.impl();
  const bool same_view = to.offset == from.offset && to.shape == from.shape && to.strides == from.strides;
  return to.storage.get() == from.storage.get() && !same_view ? source.clone() : source;
}

template <class Function>
Tensor update(const char* op, const Tensor& target, const Tensor& other) {
  const OpWatch watch(op);
  if (!backend::is_literal(other)) require_same_device(op, target, other);
  DType dtype = result_type(std::array{&target, &other});
  if (!Function::integers && !is_floating(dtype)) dtype = DType::Float32;
  const bool loses =
      (is_floating(dtype) && !is_floating(target.dtype())) || (dtype != DType::Bool && target.dtype() == DType::Bool);
  require(!loses, "{}: the result is {}, which a {} tensor cannot hold", op, dtype, target.dtype());
  const Tensor source = begin_write(op, target, other);
  map_into(op, {maths::number<Function>}, compute_type(dtype), target, std::array{&target, &source});
  watch.check(target);
  return target;
}

template <class Function>
Tensor& compound(const char* op, Tensor& x, const Operand& other, Tensor (*out_of_place)(Operand, Operand)) {
  if (!is_grad_enabled() || (!x.requires_grad() && !other.requires_grad())) {
    update<Function>(op, x, other);
    return x;
  }
  require(!x.requires_grad() || !x.is_leaf(), "{}: cannot change a leaf that requires a gradient; do it under NoGrad",
          op);
  const TensorImpl& impl = x.impl();
  const int32_t own_handles = x.is_same(other) ? 2 : 1;
  require(
      impl.refs == own_handles && views_of(*impl.storage) == 1 && !impl.storage->reshape_copy,
      "{}: another handle or view shares this tensor, and in a graph it could not see the change; assign the result "
      "instead, as in x = x + y",
      op);
  require_fits(op, x, other);
  Tensor result = out_of_place(x, other);
  require(is_floating(x.dtype()), "{}: the result is {}, which a {} tensor cannot hold", op, result.dtype(), x.dtype());
  return x = result.to(x.dtype());
}

}  // namespace

void copy_into(const Tensor& out, const Tensor& source) {
  map_into("copy", {maths::number<maths::Copy>}, compute_type(source.dtype()), out, std::array{&source});
}

void add_into(const Tensor& out, const Tensor& source) {
  map_into("add", {maths::number<maths::Add>}, compute_type(out.dtype()), out, std::array{&out, &source});
}

void relu_into(const Tensor& out, const Tensor& source) {
  map_into("relu", {maths::number<maths::Relu>}, compute_type(out.dtype()), out, std::array{&source});
}

}  // namespace detail

Tensor Tensor::copy_(const Operand& source) const {
  const detail::OpWatch watch("copy_");
  const bool local = backend::is_literal(source) || source.device() == device();
  detail::copy_into(*this, detail::begin_write("copy_", *this, local ? Tensor(source) : source.to(device())));
  return *this;
}

Tensor Tensor::fill_(const Operand& value) const {
  require(value.dim() == 0, "fill_: the value must be a single number, not of shape {}", value.shape());
  return copy_(value);
}

Tensor Tensor::zero_() const { return copy_(0); }
Tensor Tensor::add_(const Operand& other) const { return detail::update<detail::maths::Add>("add_", *this, other); }
Tensor Tensor::sub_(const Operand& other) const { return detail::update<detail::maths::Sub>("sub_", *this, other); }
Tensor Tensor::mul_(const Operand& other) const { return detail::update<detail::maths::Mul>("mul_", *this, other); }
Tensor Tensor::div_(const Operand& other) const { return detail::update<detail::maths::Div>("div_", *this, other); }

Tensor& operator+=(Tensor& x, const Operand& other) {
  return detail::compound<detail::maths::Add>("+=", x, other, add);
}
Tensor& operator-=(Tensor& x, const Operand& other) {
  return detail::compound<detail::maths::Sub>("-=", x, other, sub);
}
Tensor& operator*=(Tensor& x, const Operand& other) {
  return detail::compound<detail::maths::Mul>("*=", x, other, mul);
}
Tensor& operator/=(Tensor& x, const Operand& other) {
  return detail::compound<detail::maths::Div>("/=", x, other, div);
}

}  // namespace reel
