#include <algorithm>

#include "composite/common.h"

namespace reel {
using detail::existing_dim;

Tensor unflatten(const Tensor& x, int64_t dim, const Shape& sizes) {
  const int64_t d = existing_dim("unflatten", x, dim), size = x.size(d);
  int64_t known = 1, unknowns = 0;
  bool fits = !sizes.empty();
  for (const int64_t part : sizes) {
    if (part == -1)
      ++unknowns;
    else
      fits = fits && part >= 0 && !__builtin_mul_overflow(known, part, &known);
  }
  fits = fits && (unknowns == 0 ? known == size : unknowns == 1 && known > 0 && size % known == 0);
  require(fits, "unflatten: cannot make {} from dimension {} of {}", sizes, dim, x.shape());
  Shape shape = x.shape().erased(d);
  for (int64_t i = 0; i < sizes.size(); ++i) shape = shape.inserted(d + i, sizes[i] == -1 ? size / known : sizes[i]);
  return reshape(x, shape);
}

Tensor movedim(const Tensor& x, int64_t source, int64_t destination) {
  const int64_t from = wrap_dim("movedim", source, x.dim()), to = wrap_dim("movedim", destination, x.dim());
  Dims order;
  for (int64_t d = 0; d < x.dim(); ++d) order.push_back(d);
  return permute(x, from == to ? order : order.erased(from).inserted(to, from));
}

Tensor narrow(const Tensor& x, int64_t dim, int64_t start, int64_t length) {
  const int64_t d = existing_dim("narrow", x, dim), first = start < 0 ? start + x.size(d) : start;
  require(first >= 0 && length >= 0 && length <= x.size(d) - first,
          "narrow: {} values from position {} do not fit in dimension {} of {}", length, start, dim, x.shape());
  return slice(x, d, first, first + length);
}

std::vector<Tensor> split(const Tensor& x, int64_t size, int64_t dim) {
  const int64_t total = x.size(existing_dim("split", x, dim));
  require(size > 0 || (size == 0 && total == 0), "split: cannot split {} values into parts of {}", total, size);
  std::vector<Tensor> parts;
  for (int64_t start = 0; parts.empty() || start < total; start += size)
    parts.push_back(slice(x, dim, start, start + size));
  return parts;
}

std::vector<Tensor> split_with_sizes(const Tensor& x, const std::vector<int64_t>& sizes, int64_t dim) {
  const int64_t total = x.size(existing_dim("split_with_sizes", x, dim));
  std::vector<Tensor> parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    require(size >= 0 && size <= total, "split_with_sizes: dimension {} of {} has no part of {}", dim, x.shape(), size);
    parts.push_back(slice(x, dim, start, start + size));
    start += size;
  }
  require(start == total, "split_with_sizes: the sizes add up to {}, but dimension {} of {} has {}", start, dim,
          x.shape(), total);
  return parts;
}

std::vector<Tensor> chunk(const Tensor& x, int64_t chunks, int64_t dim) {
  const int64_t total = x.size(existing_dim("chunk", x, dim));
  require(chunks > 0, "chunk: cannot make {} chunks", chunks);
  if (total == 0) return split_with_sizes(x, std::vector<int64_t>(chunks, 0), dim);
  return split(x, (total - 1) / chunks + 1, dim);
}

std::vector<Tensor> unbind(const Tensor& x, int64_t dim) {
  std::vector<Tensor> parts(x.size(existing_dim("unbind", x, dim)));
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = select(x, dim, int64_t(i));
  return parts;
}

}  // namespace reel
