// Sums, products and extremes over any dimensions, and running sums.
#include <algorithm>
#include <limits>

#include "ops/internal.h"
#include "tensor/storage.h"

namespace reel {
namespace detail {
namespace {

using backend::Backend;
using backend::Reducer;

/// A set of dimensions.
struct Chosen {
  unsigned bits = 0;
  bool has(int64_t d) const { return (bits >> unsigned(d) & 1U) != 0; }
  void add(int64_t d) { bits |= 1U << unsigned(d); }

  Shape reduced(const Shape& shape, bool keepdim) const {
    Shape result;
    for (int64_t d = 0; d < shape.size(); ++d)
      if (!has(d) || keepdim) result.push_back(has(d) ? 1 : shape[d]);
    return result;
  }
  int64_t count(const Shape& shape) const {
    int64_t total = 1;
    for (int64_t d = 0; d < shape.size(); ++d) total *= has(d) ? shape[d] : 1;
    return total;
  }
  Dims list(int64_t rank) const {
    Dims dims;
    for (int64_t d = 0; d < rank; ++d)
      if (has(d)) dims.push_back(d);
    return dims;
  }
};

Chosen choose(const char* op, const Dims& dims, int64_t rank) {
  if (dims.empty()) return {~0U};
  Chosen chosen;
  for (const int64_t d : distinct_dims(op, dims, rank)) chosen.add(d);
  return chosen;
}

/// Reduces the chosen dimensions that are neighbours in memory with the largest one. Takes a dense tensor.
Tensor reduce_run(const char* op, Reducer reducer, const Tensor& x, Chosen chosen, double scale,
                  const Tensor& centre = {}) {
  Shape shape = x.shape();
  const Dims& strides = backend::strides(x);
  int64_t largest = -1;
  for (int64_t d = 0; d < shape.size(); ++d)
    if (chosen.has(d) && shape[d] > (largest < 0 ? 1 : shape[largest])) largest = d;
  backend::Axis axis{.inner = largest < 0 ? x.numel() : strides[largest]};
  for (bool grew = largest >= 0; grew;) {
    grew = false;
    for (int64_t d = 0; d < shape.size(); ++d) {
      const bool adjoins = strides[d] == axis.inner * axis.size || strides[d] * shape[d] == axis.inner;
      if (!chosen.has(d) || shape[d] == 1 || !adjoins) continue;
      axis.inner = std::min(axis.inner, strides[d]);
      axis.size *= std::exchange(shape[d], 1);
      grew = true;
    }
  }
  axis.outer = x.numel() / (axis.size * axis.inner);
  Tensor out = allocate_ordered(shape, strides, x.dtype(), x.device());
  const Tensor centres = centre.defined() ? backend::allocate_like(out, x.dtype()) : Tensor();
  if (centre.defined()) copy_into(centres, centre);
  backend::launch<&Backend::reduce>(op, x.device(), reducer, out, x, centres, axis, scale);
  return out;
}

/// For each element, the product of the others in its row of [..., n], without dividing: zeros are safe, and so are
/// further derivatives. Halves of the row take each other's products.
Tensor product_of_others(const Tensor& rows) {
  const int64_t n = rows.size(-1);
  if (n <= 1) return ones_like(rows);
  const Tensor even = n % 2 == 0 ? rows : pad(rows, {0, 1}, {.value = 1});
  const Tensor left = slice(even, -1, 0, (n + 1) / 2), right = slice(even, -1, (n + 1) / 2);
  const Tensor rest = product_of_others(left * right);
  return slice(cat({rest * right, rest * left}, -1), -1, 0, n);
}

struct Reduce {
  const char* name;
  Reducer reducer;
  Chosen chosen;
  bool keepdim;
  double scale = 1;

  /// Only Squares has a centre, which broadcasts against x.
  Tensor forward(Context& context, const Tensor& x, const Tensor& centre) const {
    if (reducer != Reducer::Sum) context.save(x, centre);
    const bool extreme = reducer == Reducer::Max || reducer == Reducer::Min;
    if (extreme) context.save_output();
    const DType dtype = extreme || is_floating(x.dtype()) ? x.dtype() : DType::Int64;
    const Shape shape = chosen.reduced(x.shape(), keepdim);
    if (x.numel() == 0) {
      require(!extreme || chosen.count(x.shape()) > 0, "{}: a tensor of shape {} has no values to choose from", name,
              x.shape());
      return full(shape, reducer == Reducer::Prod ? 1 : 0 * scale, {.dtype = dtype, .device = x.device()});
    }
    Tensor out = reduce_run(name, reducer, densified(x.to(wide_type(x.dtype()))), chosen, scale, centre);
    while (chosen.count(out.shape()) > 1) out = reduce_run(name, backend::of_parts(reducer), out, chosen, 1);
    return (keepdim ? out : reshape(out, shape)).to(dtype);
  }

  Gradients backward(const Context& context, const Tensor& gradient) const {
    return {input_gradient(context, gradient), {}};
  }

  Tensor input_gradient(const Context& context, const Tensor& gradient) const {
    const Shape shape = context.input_shape(0), kept = chosen.reduced(shape, true);
    const Tensor g = keepdim ? gradient : reshape(gradient, kept);
    if (reducer == Reducer::Sum) return expand(scale == 1 ? g : g * scale, shape);
    const Tensor x = context.saved(0), centre = context.saved(1);
    if (reducer == Reducer::Prod) return g * others(x);
    if (reducer == Reducer::Squares) {
      if (!centre.defined()) return x * (2 * g);
      // The squares are flat in their mean, but this gradient is not.
      return (x - (is_grad_enabled() ? mean(x, chosen.list(x.dim()), {.keepdim = true}) : centre)) * (2 * g);
    }
    const Tensor winners = (x == reshape(context.output(), kept)) | isnan(x);
    return where(winners, g / sum(winners, chosen.list(x.dim()), {.keepdim = true}), 0);
  }

  Tensor others(const Tensor& x) const {
    Dims order = Chosen{~chosen.bits}.list(x.dim());
    for (const int64_t d : chosen.list(x.dim())) order.push_back(d);
    Dims inverse = order;
    for (int64_t d = 0; d < x.dim(); ++d) inverse[order[d]] = d;
    const Tensor moved = permute(x, order);
    const Tensor rows = reshape(moved, {chosen.reduced(x.shape(), false).product(), chosen.count(x.shape())});
    return permute(reshape(product_of_others(rows), moved.shape()), inverse);
  }
};

Tensor reduce(const char* op, Reducer reducer, const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  return apply(Reduce{op, reducer, choose(op, dims, x.dim()), options.keepdim}, x, Tensor());
}

struct Cumsum {
  static constexpr const char* name = "cumsum";
  int64_t dim;

  Tensor forward(Context& /*context*/, const Tensor& x) const {
    const Tensor values = densified(x.to(wide_type(x.dtype())));
    const Tensor out = backend::allocate_like(values, values.dtype());
    if (x.numel() > 0) backend::launch<&Backend::cumsum>(name, x.device(), out, values, axis_of(values, dim));
    return is_floating(x.dtype()) ? out.to(x.dtype()) : out;
  }
  Gradients backward(const Context& /*context*/, const Tensor& g) const {
    return {g.dim() == 0 ? g : flip(cumsum(flip(g, {dim}), dim), {dim})};
  }
};

}  // namespace

backend::Axis axis_of(const Tensor& dense, int64_t dim) {
  if (dense.dim() == 0 || dense.size(dim) == 1) return {.inner = dense.numel()};
  const int64_t size = dense.size(dim), inner = backend::strides(dense)[dim];
  return {dense.numel() / (size * inner), size, inner};
}

Tensor sum_of_squares(const char* op, const Tensor& x, const Dims& dims, bool keepdim, const Tensor& about_mean) {
  return apply(Reduce{op, Reducer::Squares, choose(op, dims, x.dim()), keepdim}, x,
               about_mean.defined() ? about_mean.detach() : Tensor());
}

Tensor sum_to(const Tensor& gradient, const Shape& shape) {
  const int64_t lead = gradient.dim() - shape.size();
  Chosen chosen;
  for (int64_t d = 0; d < gradient.dim(); ++d)
    if (gradient.size(d) != (d < lead ? 1 : shape[d - lead])) chosen.add(d);
  const Tensor total =
      chosen.bits == 0 ? gradient : apply(Reduce{"sum", Reducer::Sum, chosen, true}, gradient, Tensor());
  return lead == 0 ? total : reshape(total, shape);
}

}  // namespace detail

using backend::Reducer;

Tensor sum(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  return detail::reduce("sum", Reducer::Sum, x, dims, options);
}

Tensor prod(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  return detail::reduce("prod", Reducer::Prod, x, dims, options);
}

Tensor amax(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  return detail::reduce("amax", Reducer::Max, x, dims, options);
}

Tensor amin(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  return detail::reduce("amin", Reducer::Min, x, dims, options);
}

Tensor max(const Tensor& x) { return detail::reduce("max", Reducer::Max, x, {}, {}); }
Tensor min(const Tensor& x) { return detail::reduce("min", Reducer::Min, x, {}, {}); }

Tensor mean(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  detail::require_floating("mean", x);
  const detail::Chosen chosen = detail::choose("mean", dims, x.dim());
  return apply(detail::Reduce{"mean", Reducer::Sum, chosen, options.keepdim, 1 / double(chosen.count(x.shape()))}, x,
               Tensor());
}

Tensor cumsum(const Tensor& x, int64_t dim) { return apply(detail::Cumsum{wrap_dim("cumsum", dim, x.dim())}, x); }

}  // namespace reel
