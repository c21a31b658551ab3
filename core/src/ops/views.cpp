#include <algorithm>

#include "ops/internal.h"

namespace reel {
namespace {

using backend::strided_view;
using backend::strides;
using detail::existing_dim;

/// Strides that show `x` in another shape, if there are any: runs of dimensions that are packed together can be recut.
std::optional<Dims> strides_for(const Tensor& x, const Shape& shape) {
  Dims result = shape;
  int64_t from = x.dim() - 1, stride = 1, left = 1;  // `left` elements of the current run are still to be handed out
  for (int64_t d = shape.size() - 1; d >= 0; --d) {
    if (!x.is_contiguous() && shape[d] > 1) {
      for (; left % shape[d] != 0; --from) {
        if (x.size(from) == 1) continue;
        if (left == 1) stride = strides(x)[from];
        if (strides(x)[from] != stride * left) return {};
        left *= x.size(from);
      }
      left /= shape[d];
    }
    result[d] = stride;
    stride *= std::max<int64_t>(shape[d], 1);
  }
  return result;
}

struct Reshape {
  const char* name;
  Shape shape;

  Tensor forward(Context& /*context*/, const Tensor& x) const {
    if (const auto found = strides_for(x, shape)) return strided_view(x, shape, *found);
    const Tensor copy = x.contiguous();
    copy.impl().storage->reshape_copy = true;
    return strided_view(copy, shape, *strides_for(copy, shape));
  }
  Gradients backward(const Context& context, const Tensor& g) const { return {reshape(g, context.input_shape(0))}; }
};

struct Permute {
  const char* name;
  Dims order;

  Tensor forward(Context& /*context*/, const Tensor& x) const {
    Shape shape = order;
    Dims steps = order;
    for (int64_t d = 0; d < order.size(); ++d) {
      shape[d] = x.size(order[d]);
      steps[d] = strides(x)[order[d]];
    }
    return strided_view(x, shape, steps);
  }
  Gradients backward(const Context& /*context*/, const Tensor& g) const {
    Dims inverse = order;
    for (int64_t d = 0; d < order.size(); ++d) inverse[order[d]] = d;
    return {permute(g, inverse)};
  }
};

/// Evenly spaced positions along one dimension.
struct Range {
  int64_t dim, start, count, step;
  bool drops_dim;

  Tensor of(const Tensor& x) const {
    const int64_t stride = strides(x)[dim];
    if (drops_dim) return strided_view(x, x.shape().erased(dim), strides(x).erased(dim), start * stride);
    return strided_view(x, x.shape().with(dim, count), strides(x).with(dim, stride * step), start * stride);
  }
};

/// Zeros, except for `x` in `range`.
Tensor spread(const Tensor& x, const Range& range, const Shape& whole);

struct Slice {
  const char* name;
  Range range;

  Tensor forward(Context& /*context*/, const Tensor& x) const { return range.of(x); }
  Gradients backward(const Context& context, const Tensor& g) const {
    return {spread(g, range, context.input_shape(0))};
  }
  void add_gradient(const Tensor& g, const Tensor& total) const { detail::add_into(range.of(total), g); }
};

struct Spread {
  static constexpr const char* name = "slice backward";
  Range range;
  Shape whole;

  Tensor forward(Context& /*context*/, const Tensor& x) const {
    const bool channels_last = whole.size() == 4 && !x.is_contiguous() && x.is_contiguous(Layout::ChannelsLast);
    Tensor out =
        backend::allocate(whole, x.dtype(), x.device(), channels_last ? Layout::ChannelsLast : Layout::Contiguous);
    detail::copy_into(out, Operand(0.0));
    detail::copy_into(range.of(out), x);
    return out;
  }
  Gradients backward(const Context& /*context*/, const Tensor& g) const { return {apply(Slice{"slice", range}, g)}; }
};

Tensor spread(const Tensor& x, const Range& range, const Shape& whole) { return apply(Spread{range, whole}, x); }

struct Expand {
  static constexpr const char* name = "expand";
  Shape shape;

  Tensor forward(Context& /*context*/, const Tensor& x) const {
    return strided_view(x, shape, backend::broadcast_strides(x, shape));
  }
  Gradients backward(const Context& /*context*/, const Tensor& g) const { return {g}; }
};

struct Unfold {
  static constexpr const char* name = "unfold";
  int64_t dim, size, step;

  Tensor forward(Context& /*context*/, const Tensor& x) const {
    const int64_t stride = strides(x)[dim];
    return strided_view(x, x.shape().with(dim, (x.size(dim) - size) / step + 1).inserted(x.dim(), size),
                        strides(x).with(dim, stride * step).inserted(x.dim(), stride));
  }
  Gradients backward(const Context& context, const Tensor& g) const {
    const Shape whole = context.input_shape(0);
    if (size == 0) return {zeros(whole, g.options())};
    Tensor total = spread(select(g, -1, 0), {dim, 0, g.size(dim), step, false}, whole);
    for (int64_t tap = 1; tap < size; ++tap) {
      const Range range{dim, tap, g.size(dim), step, false};
      if (is_grad_enabled())
        total = total + spread(select(g, -1, tap), range, whole);
      else
        detail::add_into(range.of(total), select(g, -1, tap));
    }
    return {total};
  }
};

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  Shape full = shape;
  int64_t known = 1;
  int64_t* unknown = nullptr;
  for (int64_t& size : full) {
    require(size >= 0 || (size == -1 && !unknown), "reshape: {} is no shape: one size may be -1, and none less", shape);
    if (size == -1)
      unknown = &size;
    else if (__builtin_mul_overflow(known, size, &known))
      known = -1;
  }
  const bool fits = unknown ? known > 0 && x.numel() % known == 0 : known == x.numel();
  require(fits, "reshape: cannot make {} from {}, which has {} values", shape, x.impl().shape, x.numel());
  if (unknown) *unknown = x.numel() / known;
  return apply(Reshape{"reshape", full}, x);
}

Tensor Tensor::reshape(const Shape& shape) const { return reel::reshape(*this, shape); }
Tensor Tensor::operator[](int64_t index) const { return select(*this, 0, index); }

Tensor flatten(const Tensor& x, int64_t start_dim, int64_t end_dim) {
  const int64_t first = wrap_dim("flatten", start_dim, x.dim()), last = wrap_dim("flatten", end_dim, x.dim());
  require(first <= last, "flatten: dimension {} comes after dimension {} in {}", start_dim, end_dim, x.impl().shape);
  if (x.dim() == 0) return reshape(x, {1});
  Shape shape = x.shape().with(first, x.shape().range(first, last + 1).product());
  for (int64_t d = first; d < last; ++d) shape = shape.erased(first + 1);
  return apply(Reshape{"flatten", shape}, x);
}

Tensor squeeze(const Tensor& x) {
  Shape shape;
  for (const int64_t size : x.shape())
    if (size != 1) shape.push_back(size);
  return apply(Reshape{"squeeze", shape}, x);
}

Tensor squeeze(const Tensor& x, int64_t dim) {
  dim = wrap_dim("squeeze", dim, x.dim());
  return apply(Reshape{"squeeze", x.dim() > 0 && x.size(dim) == 1 ? x.shape().erased(dim) : x.shape()}, x);
}

Tensor unsqueeze(const Tensor& x, int64_t dim) {
  return apply(Reshape{"unsqueeze", x.shape().inserted(wrap_dim("unsqueeze", dim, x.dim() + 1), 1)}, x);
}

Tensor permute(const Tensor& x, const Dims& dims) {
  Dims order = dims;
  unsigned seen = 0;
  for (int64_t& d : order) {
    d = wrap_dim("permute", d, x.dim());
    seen |= 1U << unsigned(d);
  }
  require(dims.size() == x.dim() && seen + 1 == 1U << unsigned(x.dim()),
          "permute: {} does not name each dimension of {} once", dims, x.impl().shape);
  return apply(Permute{"permute", order}, x);
}

Tensor transpose(const Tensor& x, int64_t dim0, int64_t dim1) {
  Dims order;
  while (order.size() < x.dim()) order.push_back(order.size());
  std::swap(order[wrap_dim("transpose", dim0, x.dim())], order[wrap_dim("transpose", dim1, x.dim())]);
  return apply(Permute{"transpose", order}, x);
}

Tensor slice(const Tensor& x, int64_t dim, int64_t start, int64_t end, int64_t step) {
  dim = existing_dim("slice", x, dim);
  require(step > 0, "slice: the step must be positive, not {}; use flip() to reverse", step);
  const int64_t size = x.size(dim);
  auto bound = [&](int64_t at) { return std::clamp<int64_t>(at < 0 ? at + size : at, 0, size); };
  const int64_t length = bound(end) - bound(start);
  const int64_t count = length > 0 ? (length - 1) / step + 1 : 0;
  return apply(Slice{"slice", {dim, bound(start), count, count > 1 ? step : 1, false}}, x);
}

Tensor select(const Tensor& x, int64_t dim, int64_t index) {
  dim = existing_dim("select", x, dim);
  const int64_t size = x.size(dim);
  require(index >= -size && index < size, "select: index {} is out of range for dimension {} of {}", index, dim,
          x.impl().shape);
  return apply(Slice{"select", {dim, index < 0 ? index + size : index, 1, 1, true}}, x);
}

Tensor expand(const Tensor& x, const Shape& shape) {
  Shape full = shape;
  const int64_t lead = shape.size() - x.dim();
  bool fits = lead >= 0;
  for (int64_t d = 0; fits && d < shape.size(); ++d) {
    if (d >= lead && full[d] == -1) full[d] = x.size(d - lead);
    fits = full[d] >= 0 && (d < lead || x.size(d - lead) == 1 || x.size(d - lead) == full[d]);
  }
  require(fits, "expand: cannot expand {} to {}: only sizes of 1 can grow", x.impl().shape, shape);
  return apply(Expand{full}, x);
}

Tensor unfold(const Tensor& x, int64_t dim, int64_t size, int64_t step) {
  dim = existing_dim("unfold", x, dim);
  require(step > 0 && size >= 0 && size <= x.size(dim),
          "unfold: windows of {}, {} apart, do not fit dimension {} of {}", size, step, dim, x.impl().shape);
  return apply(Unfold{dim, size, step}, x);
}

}  // namespace reel
