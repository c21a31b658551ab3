// cat, and the ops that follow an index tensor.
#include <algorithm>

#include "ops/internal.h"
#include "tensor/storage.h"

namespace reel {
namespace detail {
namespace {

using backend::Backend;

/// The corner of `x` that an index of this shape covers, all along `dim`.
Tensor covered(Tensor x, const Shape& index, int64_t dim) {
  for (int64_t d = 0; d < index.size(); ++d)
    if (d != dim && x.size(d) != index[d]) x = slice(x, d, 0, index[d]);
  return x;
}

void scatter_into(const char* op, const Tensor& out, int64_t dim, const Tensor& index, const Tensor& source, bool add) {
  if (index.numel() == 0) return;
  require(out.numel() > 0, "{}: every index is out of range for an empty tensor of shape {}", op, out.shape());
  backend::launch<&Backend::scatter>(op, out.device(), op, out, dim, index, source, add);
}

struct Gather {
  const char* name;
  int64_t dim;
  Tensor index;
  bool keeps_layout = false;

  Tensor forward(Context& context, const Tensor& x) {
    const Tensor at = std::exchange(index, {});
    context.save(at);
    const bool ordered = keeps_layout && !x.is_contiguous() && backend::is_dense(x);
    Tensor out = ordered ? allocate_ordered(at.shape(), backend::strides(x), x.dtype(), x.device())
                         : backend::allocate(at.shape(), x.dtype(), x.device());
    if (out.numel() == 0) return out;
    require(x.numel() > 0, "{}: every index is out of range for an empty tensor of shape {}", name, x.shape());
    backend::launch<&Backend::gather>(name, x.device(), name, out, x, dim, at);
    return out;
  }
  Gradients backward(const Context& context, const Tensor& g) const {
    const Shape shape = context.input_shape(0);
    if (is_grad_enabled()) return {scatter_as(name, zeros(shape, g.options()), dim, context.saved(0), g, true)};
    const Tensor source = widen(g);
    const Tensor total = backend::is_dense(g) ? allocate_ordered(shape, backend::strides(g), source.dtype(), g.device())
                                              : backend::allocate(shape, source.dtype(), g.device());
    copy_into(total, Operand(0.0));
    scatter_into(name, total, dim, context.saved(0), source, true);
    return {total};
  }
};

struct Scatter {
  const char* name;
  int64_t dim;
  bool add;

  Tensor forward(Context& context, const Tensor& x, const Tensor& index, const Tensor& source) const {
    context.save(index);
    const DType dtype = add ? wide_type(x.dtype()) : x.dtype();
    // A large scatter across the grain of memory costs far more than copies that line its tensors up.
    const bool lines_up = 4 * source.numel() >= x.numel() && backend::is_dense(source) && backend::is_dense(index);
    const Tensor out = lines_up ? allocate_ordered(x.shape(), backend::strides(source), dtype, x.device())
                                : backend::allocate_like(x, dtype);
    copy_into(out, x);
    const bool copies_index = lines_up && !backend::same_strides(index, source);
    scatter_into(name, out, dim, copies_index ? backend::allocate_like(source, DType::Int64).copy_(index) : index,
                 source.to(dtype), add);
    return out.to(x.dtype());
  }
  Gradients backward(const Context& context, const Tensor& g) const {
    const Tensor index = context.saved(0);
    Gradients gradients{{}, {}, {}};
    if (context.needs(0)) gradients[0] = add ? g : scatter(g, dim, index, 0);
    if (context.needs(2)) gradients[2] = gather_as(name, g, dim, index);
    if (context.needs(2) && !add) gradients[2] = where(survivors(g.shape(), index), gradients[2], 0);
    return gradients;
  }
  /// Where the source was not overwritten by a later value with the same index.
  Tensor survivors(const Shape& shape, const Tensor& index) const {
    const Shape along = Dims::filled(shape.size(), 1).with(dim, index.size(dim));
    const Tensor turn = expand(reshape(arange(index.size(dim), index.options()), along), index.shape());
    return gather_as(name, scatter_as(name, zeros(shape, index.options()), dim, index, turn, false), dim, index) ==
           turn;
  }
};

struct Cat {
  static constexpr const char* name = "cat";
  int64_t dim;
  Shape shape;
  DType dtype;
  std::vector<int64_t> ends{};

  Tensor forward(Context& /*context*/, const std::vector<Tensor>& parts) {
    auto last = [](const Tensor& part) { return part.is_contiguous(Layout::ChannelsLast); };
    auto first = [](const Tensor& part) { return part.is_contiguous(); };
    const bool channels_last = std::ranges::all_of(parts, last) && !std::ranges::all_of(parts, first);
    Tensor out =
        backend::allocate(shape, dtype, parts[0].device(), channels_last ? Layout::ChannelsLast : Layout::Contiguous);
    int64_t start = 0;
    for (const Tensor& part : parts) {
      copy_into(backend::strided_view(out, part.shape(), backend::strides(out), start * backend::strides(out)[dim]),
                part);
      ends.push_back(start += part.size(dim));
    }
    return out;
  }
  Gradients backward(const Context& context, const Tensor& g) const {
    Gradients gradients;
    for (size_t i = 0; i < ends.size(); ++i)
      gradients.push_back(context.needs(i) ? slice(g, dim, i == 0 ? 0 : ends[i - 1], ends[i]) : Tensor());
    return gradients;
  }
};

Tensor at_least_1d(const Tensor& x) { return x.dim() == 0 ? reshape(x, {1}) : x; }

void require_covers(const char* op, const Tensor& x, const Tensor& index, int64_t except) {
  require_same_device(op, x, index);
  bool fits = x.dim() == index.dim();
  for (int64_t d = 0; fits && d < x.dim(); ++d) fits = d == except || index.size(d) <= x.size(d);
  require(fits, "{}: an index of shape {} does not fit a tensor of shape {}: it needs as many dimensions, none larger",
          op, index.impl().shape, x.impl().shape);
}

}  // namespace

Tensor gather_as(const char* op, const Tensor& x, int64_t dim, const Tensor& index) {
  if (x.dim() == 0 || index.dim() == 0)
    return reshape(gather_as(op, at_least_1d(x), dim, at_least_1d(index)), index.shape());
  dim = wrap_dim(op, dim, x.dim());
  require_covers(op, x, index, dim);
  return apply(Gather{op, dim, as_indices(op, index)}, covered(x, index.shape(), dim));
}

Tensor index_select_as(const char* op, const Tensor& x, int64_t dim, const Tensor& index) {
  require(index.dim() <= 1, "{}: the index must be a list, not of shape {}", op, index.impl().shape);
  require_same_device(op, x, index);
  require(x.dim() > 0 || index.numel() == 1, "{}: a scalar takes one index, not {}", op, index.numel());
  if (x.dim() == 0) return reshape(gather_as(op, x, dim, index), {});
  dim = wrap_dim(op, dim, x.dim());
  const Tensor list = at_least_1d(as_indices(op, index));
  const Tensor everywhere = backend::strided_view(list, x.shape().with(dim, list.numel()),
                                                  Dims::filled(x.dim(), 0).with(dim, backend::strides(list)[0]));
  return apply(Gather{op, dim, everywhere, true}, x);
}

Tensor scatter_as(const char* op, const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source, bool add) {
  if (x.dim() == 0) return reshape(scatter_as(op, at_least_1d(x), dim, index, source, add), {});
  if (index.dim() == 0) return scatter_as(op, x, dim, at_least_1d(index), source, add);
  dim = wrap_dim(op, dim, x.dim());
  require_covers(op, x, index, dim);
  const Tensor values =
      backend::is_literal(source) ? expand(full({}, source, x.options()), index.shape()) : at_least_1d(source);
  require_same_type(op, x, values);
  require_covers(op, values, index, -1);
  return apply(Scatter{op, dim, add}, x, as_indices(op, index), covered(values, index.shape(), -1));
}

}  // namespace detail

Tensor gather(const Tensor& x, int64_t dim, const Tensor& index) { return detail::gather_as("gather", x, dim, index); }

Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index) {
  return detail::index_select_as("index_select", x, dim, index);
}

Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Operand& source) {
  return detail::scatter_as("scatter", x, dim, index, source, false);
}

Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  return detail::scatter_as("scatter_add", x, dim, index, source, true);
}

Tensor cat(const std::vector<Tensor>& tensors, int64_t dim) {
  require(!tensors.empty(), "cat: there are no tensors to join");
  const Tensor& first = tensors[0];
  require(first.dim() > 0, "cat: scalars cannot be joined; use stack()");
  dim = wrap_dim("cat", dim, first.dim());
  detail::Cat op{dim, first.shape().with(dim, 0), first.dtype()};
  for (const Tensor& part : tensors) {
    detail::require_same_device("cat", first, part);
    require(part.dim() == first.dim() && part.shape().with(dim, 0) == first.shape().with(dim, 0),
            "cat: cannot join {} and {} along dimension {}: the other sizes differ", first.impl().shape,
            part.impl().shape, dim);
    op.shape[dim] += part.size(dim);
    op.dtype = promote_types(op.dtype, part.dtype());
  }
  return apply(std::move(op), tensors);
}

}  // namespace reel
