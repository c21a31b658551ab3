#include "ops/internal.h"

namespace reel {
namespace detail {
namespace {

/// Not a recorded op: the products below carry the transposition in their own description.
Tensor flipped(const Tensor& x) {
  Shape shape = x.shape();
  Dims strides = backend::strides(x);
  std::swap(shape[shape.size() - 2], shape.back());
  std::swap(strides[strides.size() - 2], strides.back());
  return backend::strided_view(x, shape, strides);
}

/// a b + bias, where either factor may be transposed first.
struct Product {
  const char* name;
  bool flip_a, flip_b, tf32;
  bool a_by_columns = false, b_by_columns = false;

  Tensor forward(Context& context, const Tensor& a, const Tensor& b, const Tensor& bias) {
    if (context.recording()) {
      context.save(context.needs(1) ? a : Tensor(), context.needs(0) ? b : Tensor());
      a_by_columns = backend::as_matrix(a).column_major;
      b_by_columns = backend::as_matrix(b).column_major;
    }
    return multiply(flip_a ? flipped(a) : a, flip_b ? flipped(b) : b, bias, tf32);
  }

  /// x y, or its transpose, laid out by rows or by columns so that a parameter can adopt it.
  Tensor gradient(const Tensor& x, bool flip_x, const Tensor& y, bool flip_y, bool transposed, bool by_columns) const {
    const Tensor product = transposed == by_columns ? apply(Product{name, flip_x, flip_y, tf32}, x, y, Tensor())
                                                    : apply(Product{name, !flip_y, !flip_x, tf32}, y, x, Tensor());
    return by_columns ? transpose(product, -2, -1) : product;
  }

  Gradients backward(const Context& context, const Tensor& upstream) const {
    const Tensor g = backend::as_matrix(upstream).leading > 0 ? upstream : upstream.contiguous();
    Gradients gradients{{}, {}, g};
    if (context.needs(0)) gradients[0] = gradient(g, false, context.saved(1), !flip_b, flip_a, a_by_columns);
    if (context.needs(1)) gradients[1] = gradient(context.saved(0), !flip_a, g, false, flip_b, b_by_columns);
    return gradients;
  }
};

Tensor product(const char* op, const Tensor& a, const Tensor& b, bool flip_b = false, const Tensor& bias = {}) {
  return apply(Product{op, false, flip_b, thread_state.precision == Precision::TF32}, a, b, bias);
}

/// [..., K] as [rows, K].
Tensor as_rows(const Tensor& x) {
  return x.dim() == 2 ? x : reshape(x, {x.shape().range(0, x.dim() - 1).product(), x.size(-1)});
}

Tensor unlike_rows(const Tensor& rows, const Tensor& like) {
  return like.dim() == 2 ? rows : reshape(rows, like.shape().with(like.dim() - 1, rows.size(1)));
}

/// [..., M, N] as [batch, M, N]. Where that needs a copy, it runs along the dimension that is already packed.
Tensor as_batch(const Tensor& x, const Shape& batch) {
  if (x.size(-1) > 1 && backend::strides(x).back() != 1 && backend::strides(x)[x.dim() - 2] == 1)
    return transpose(as_batch(transpose(x, -2, -1), batch), 1, 2);
  const Shape whole = batch.inserted(batch.size(), x.size(-2)).inserted(batch.size() + 1, x.size(-1));
  const Tensor all = x.shape() == whole ? x : expand(x, whole);
  return all.dim() == 3 ? all : reshape(all, {batch.product(), x.size(-2), x.size(-1)});
}

Tensor broadcast_product(const Tensor& a, const Tensor& b) {
  if (b.dim() == 1) return squeeze(broadcast_product(a, unsqueeze(b, 1)), -1);
  if (b.dim() == 2) return unlike_rows(product("matmul", as_rows(a), b), a);
  if (a.dim() == 1) return squeeze(broadcast_product(unsqueeze(a, 0), b), -2);
  const Shape batch = broadcast_shapes("matmul", a.shape().range(0, a.dim() - 2), b.shape().range(0, b.dim() - 2));
  Tensor out = product("matmul", as_batch(a, batch), as_batch(b, batch));
  if (batch.size() == 1) return out;
  return reshape(out, batch.inserted(batch.size(), a.size(-2)).inserted(batch.size() + 1, b.size(-1)));
}

}  // namespace

Tensor multiply(const Tensor& a, const Tensor& b, const Tensor& bias, bool tf32) {
  const DType dtype = a.dtype();
  if (lacks_half(a) || (!is_floating(dtype) && dtype != DType::Int64)) {
    const DType wide = wide_type(dtype);
    return multiply(a.to(wide), b.to(wide), bias.defined() ? bias.to(wide) : bias, tf32).to(dtype);
  }
  Tensor out = backend::allocate(a.shape().with(a.dim() - 1, b.size(-1)), dtype, a.device());
  auto usable = [](const Tensor& x) { return backend::as_matrix(x).leading > 0 ? x : x.contiguous(); };
  if (a.size(-1) == 0)
    copy_into(out, bias.defined() ? bias : Operand(0));
  else if (out.numel() > 0)
    backend::launch<&backend::Backend::matmul>("matmul", a.device(), out, usable(a), usable(b), packed(bias), tf32);
  return out;
}

}  // namespace detail

Tensor matmul(const Tensor& a, const Tensor& b) {
  const Shape &left = a.impl().shape, &right = b.impl().shape;
  require(!left.empty() && !right.empty(), "matmul: cannot multiply {} by {}: use * for scalars", left, right);
  const int64_t inner = b.size(b.dim() == 1 ? 0 : -2);
  require(left.back() == inner, "matmul: cannot multiply {} by {}: inner sizes {} and {} differ", left, right,
          left.back(), inner);
  const Tensor x = detail::autocast(a), y = detail::autocast(b);
  detail::require_same_type("matmul", x, y);
  require(x.dtype() != DType::Bool, "matmul: not defined for bool; convert with to()");
  return detail::broadcast_product(x, y);
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  require(x.dim() >= 1 && weight.dim() == 2,
          "linear: expected an input [..., in] and a weight [out, in], not {} and {}", x.impl().shape,
          weight.impl().shape);
  require(x.size(-1) == weight.size(1), "linear: an input of shape {} has {} features, but the weight {} takes {}",
          x.impl().shape, x.size(-1), weight.impl().shape, weight.size(1));
  if (bias.defined())
    require(bias.dim() == 1 && bias.numel() == weight.size(0), "linear: a bias of shape {} does not fit the weight {}",
            bias.impl().shape, weight.impl().shape);
  const Tensor input = detail::autocast(x), w = detail::autocast(weight), b = detail::autocast(bias);
  detail::require_same_type("linear", input, w);
  detail::require_same_type("linear", input, b);
  return detail::unlike_rows(detail::product("linear", detail::as_rows(input), w, true, b), x);
}

}  // namespace reel
