#include <algorithm>

#include "composite/common.h"
#include "ops/functions.h"

namespace reel {
using namespace composite;
namespace {

/// Keeps the elements whose column less their row is at most, or at least, `diagonal`.
struct Triangle {
  const char* name;
  int64_t diagonal;
  bool lower;

  Tensor forward(Context& /*context*/, const Tensor& x) const {
    require(x.dim() >= 2, "{}: needs a matrix or a batch of them, not {}", name, x.shape());
    Tensor out = backend::allocate_like(x, x.dtype());
    if (x.numel() == 0) return out;
    const int64_t rows = x.size(-2), columns = x.size(-1), shift = std::clamp(diagonal, -rows, columns);
    // Positions are compared in the type of the values, which must hold them exactly.
    const DType widest = is_floating(x.dtype()) ? DType::Float64 : DType::Int64;
    const DType compute = rows + columns < (1 << 24) ? detail::compute_type(x.dtype()) : widest;
    const Tensor column = positions(columns, x, compute), limit = unsqueeze(positions(rows, x, compute) + shift, 1);
    detail::map_into(name, {detail::maths::number<detail::maths::KeepIfOrdered>}, compute, out,
                     lower ? std::array{&x, &column, &limit} : std::array{&x, &limit, &column});
    return out;
  }
  Gradients backward(const Context& /*context*/, const Tensor& g) const { return {apply(*this, g)}; }
};

/// These ops promise a new tensor even when there was nothing to do.
Tensor fresh(const Tensor& result, const Tensor& x) {
  return result.impl().storage.get() == x.impl().storage.get() ? result.clone() : result;
}

}  // namespace

Tensor stack(const std::vector<Tensor>& tensors, int64_t dim) {
  require(!tensors.empty(), "stack: there are no tensors to stack");
  const int64_t d = wrap_dim("stack", dim, tensors[0].dim() + 1);
  std::vector<Tensor> parts;
  for (const Tensor& x : tensors) {
    require(x.shape() == tensors[0].shape(), "stack: tensor {} has shape {}, but the first has {}", parts.size(),
            x.shape(), tensors[0].shape());
    require_same_device("stack", tensors[0], x);
    parts.push_back(unsqueeze(x, d));
  }
  return cat(parts, d);
}

Tensor flip(const Tensor& x, const Dims& dims) {
  Tensor y = x;
  for (const int64_t d : distinct_dims("flip", dims, x.dim()))
    if (x.numel() > 1) y = detail::index_select_as("flip", y, d, x.size(d) - 1 - positions(x.size(d), x));
  return fresh(y, x);
}

Tensor roll(const Tensor& x, const Dims& shifts, const Dims& dims) {
  if (dims.empty() && shifts.size() == 1) return roll(x.reshape({x.numel()}), shifts, 0).reshape(x.shape());
  require(!shifts.empty() && shifts.size() == dims.size(), "roll: shifts {} and dims {} do not pair up", shifts, dims);
  require(x.dim() > 0, "roll: a scalar has no dimensions");
  Tensor y = x;
  for (int64_t i = 0; i < dims.size(); ++i) {
    const int64_t d = wrap_dim("roll", dims[i], x.dim());
    if (x.numel() <= 1 || shifts[i] % x.size(d) == 0) continue;
    const int64_t cut = -(shifts[i] % x.size(d));
    y = cat({slice(y, d, cut), slice(y, d, 0, cut)}, d);
  }
  return fresh(y, x);
}

Tensor repeat(const Tensor& x, const Dims& times) {
  require(times.size() >= x.dim(), "repeat: {} needs a count for each dimension of {}", times, x.shape());
  Shape padded = x.shape(), source, spread, result;
  while (padded.size() < times.size()) padded = padded.inserted(0, 1);
  // Each count becomes a broadcast dimension before its own. Sizes of 1 are left out, to stay within the rank limit.
  for (int64_t d = 0; d < times.size(); ++d) {
    require(times[d] >= 0, "repeat: a count in {} is negative", times);
    if (times[d] != 1) {
      source.push_back(1);
      spread.push_back(times[d]);
    }
    if (padded[d] != 1) {
      source.push_back(padded[d]);
      spread.push_back(padded[d]);
    }
  }
  const Tensor copies = expand(x.reshape(source), spread);
  for (int64_t d = 0; d < times.size(); ++d) result.push_back(padded[d] * times[d]);
  return (copies.is_contiguous() ? copies.clone() : copies.contiguous()).reshape(result);
}

Tensor tril(const Tensor& x, int64_t diagonal) { return apply(Triangle{"tril", diagonal, true}, x); }
Tensor triu(const Tensor& x, int64_t diagonal) { return apply(Triangle{"triu", diagonal, false}, x); }

Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options) {
  require_integers("embedding", "indices", indices);
  require_same_device("embedding", weight, indices);
  require(weight.dim() == 2, "embedding: the weight must be [entries, width], not {}", weight.shape());
  const int64_t entries = weight.size(0);
  const Tensor flat = indices.reshape({indices.numel()}).to(DType::Int64);
  Tensor rows = detail::index_select_as("embedding", weight, 0, flat);
  if (const auto padding = options.padding_idx) {
    require(*padding >= -entries && *padding < entries, "embedding: padding_idx {} is out of range for {} entries",
            *padding, entries);
    if (rows.requires_grad()) rows = where(unsqueeze(flat, 1) == (*padding + entries) % entries, rows.detach(), rows);
  }
  return rows.contiguous().reshape(indices.shape().inserted(indices.dim(), weight.size(1)));
}

}  // namespace reel
