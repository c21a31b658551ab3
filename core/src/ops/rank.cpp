// Ops that find positions by value. The values are gathered from there, which gives their gradient.
#include "ops/internal.h"
#include "tensor/storage.h"

namespace reel {
namespace {

using backend::Backend;
using backend::Reducer;

/// Keeps `dim`, with size 1.
Tensor positions(const char* op, Reducer reducer, const Tensor& x, int64_t dim) {
  const detail::OpWatch watch(op);
  const detail::ForwardMode plain;
  require(x.dim() == 0 || x.size(dim) > 0, "{}: dimension {} of {} has no values to choose from", op, dim,
          x.impl().shape);
  const Tensor values = detail::densified(x.to(detail::wide_type(x.dtype())));
  const Shape shape = x.dim() == 0 ? Shape{} : x.shape().with(dim, 1);
  Tensor out = detail::allocate_ordered(shape, backend::strides(values), DType::Int64, x.device());
  if (out.numel() > 0)
    backend::launch<&Backend::arg_reduce>(op, x.device(), reducer, out, values, detail::axis_of(values, dim));
  return out;
}

Tensor arg_extreme(const char* op, Reducer reducer, const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  if (!dim) return reshape(positions(op, reducer, flatten(x.detach()), 0), Dims::filled(keepdim ? x.dim() : 0, 1));
  const int64_t d = wrap_dim(op, *dim, x.dim());
  const Tensor found = positions(op, reducer, x, d);
  return keepdim ? found : squeeze(found, d);
}

Ranked extreme(const char* op, Reducer reducer, const Tensor& x, int64_t dim, bool keepdim) {
  dim = wrap_dim(op, dim, x.dim());
  const Tensor indices = positions(op, reducer, x, dim);
  const Tensor values = detail::gather_as(op, x, dim, indices);
  return keepdim ? Ranked{values, indices} : Ranked{squeeze(values, dim), squeeze(indices, dim)};
}

/// The first `count` positions of the sorted order, or all of them.
Tensor order(const char* op, const Tensor& x, int64_t dim, std::optional<int64_t> count, bool descending) {
  const detail::OpWatch watch(op);
  const detail::ForwardMode plain;
  dim = wrap_dim(op, dim, x.dim());
  require(x.dim() > 0 || count != 0, "{}: cannot take no values from a scalar", op);
  if (x.dim() == 0) return reshape(order(op, reshape(x, {1}), 0, count, descending), {});
  const int64_t size = x.size(dim), k = count.value_or(size);
  require(k >= 0 && k <= size, "{}: cannot take {} of the {} values along dimension {}", op, k, size, dim);
  const Tensor rows = transpose(x, dim, -1).to(detail::wide_type(x.dtype())).contiguous();
  const Tensor out = backend::allocate(rows.shape().with(x.dim() - 1, k), DType::Int64, x.device());
  if (out.numel() > 0)
    backend::launch<&Backend::argsort>(op, x.device(), reshape(out, {-1, k}), reshape(rows, {-1, size}), descending);
  return transpose(out, dim, -1);
}

}  // namespace

Tensor argmax(const Tensor& x, std::optional<int64_t> dim, const ReduceOptions& options) {
  return arg_extreme("argmax", Reducer::Max, x, dim, options.keepdim);
}

Tensor argmin(const Tensor& x, std::optional<int64_t> dim, const ReduceOptions& options) {
  return arg_extreme("argmin", Reducer::Min, x, dim, options.keepdim);
}

Ranked max(const Tensor& x, int64_t dim, const ReduceOptions& options) {
  return extreme("max", Reducer::Max, x, dim, options.keepdim);
}

Ranked min(const Tensor& x, int64_t dim, const ReduceOptions& options) {
  return extreme("min", Reducer::Min, x, dim, options.keepdim);
}

Tensor argsort(const Tensor& x, const SortOptions& options) {
  return order("argsort", x, options.dim, {}, options.descending);
}

Ranked sort(const Tensor& x, const SortOptions& options) {
  const Tensor indices = order("sort", x, options.dim, {}, options.descending);
  return {detail::gather_as("sort", x, options.dim, indices), indices};
}

Ranked topk(const Tensor& x, int64_t k, const TopkOptions& options) {
  const Tensor indices = order("topk", x, options.dim, k, options.largest);
  return {detail::gather_as("topk", x, options.dim, indices), indices};
}

}  // namespace reel
