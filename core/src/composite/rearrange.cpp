#include <algorithm>

#include "composite/common.h"
#include "reel/core/backend/memory.h"

namespace reel {
using namespace composite;
namespace {

/// Sets x at `corner` in a tensor full of `value`. An op of its own, so that x is copied once, however many dimensions
/// grow.
struct Surround {
  static constexpr const char* name = "pad";
  Shape inner, outer;
  Dims corner;
  double value;

  Tensor middle(Tensor whole) const {
    for (int64_t d = 0; d < inner.size(); ++d)
      if (inner[d] != outer[d]) whole = narrow(whole, d, corner[d], inner[d]);
    return whole;
  }
  Tensor forward(Context& /*context*/, const Tensor& x) const {
    const bool channels_last = !x.is_contiguous() && x.is_contiguous(Layout::ChannelsLast);
    Tensor out =
        backend::allocate(outer, x.dtype(), x.device(), channels_last ? Layout::ChannelsLast : Layout::Contiguous);
    out.fill_(value);
    middle(out).copy_(x);
    return out;
  }
  Gradients backward(const Context& /*context*/, const Tensor& g) const { return {middle(g)}; }
};

/// Takes off what negative amounts ask for, and leaves those at 0.
Tensor crop(const Tensor& x, int64_t dim, int64_t& before, int64_t& after) {
  if (before >= 0 && after >= 0) return x;
  const int64_t first = -std::min<int64_t>(before, 0), last = x.size(dim) + std::min<int64_t>(after, 0);
  require(first <= last, "pad: cannot crop dimension {} of {} by ({}, {})", dim, x.shape(), before, after);
  before = std::max<int64_t>(before, 0);
  after = std::max<int64_t>(after, 0);
  return slice(x, dim, first, last);
}

Tensor pad_from_itself(Tensor x, int64_t dim, int64_t before, int64_t after, PadMode mode) {
  if (mode == PadMode::Circular) x = crop(x, dim, before, after);
  if (before == 0 && after == 0) return x;
  const int64_t size = x.size(dim), last = size - 1;
  const int64_t most = mode == PadMode::Reflect ? last : mode == PadMode::Circular ? size : INT64_MAX;
  require(size > 0 && size + before + after > 0, "pad: dimension {} of {} is too short to pad by ({}, {})", dim,
          x.shape(), before, after);
  require(std::max(before, after) <= most, "pad: this mode adds at most {} to each end of dimension {} of {}, not {}",
          most, dim, x.shape(), std::max(before, after));
  const Tensor i = positions(size + before + after, x) - before;
  if (mode == PadMode::Reflect) return detail::index_select_as("pad", x, dim, last - abs(last - abs(i)));
  return detail::index_select_as("pad", x, dim, mode == PadMode::Circular ? i % size : clamp(i, 0, last));
}

/// Where an element's column less its row is at most, or at least, `diagonal`.
Tensor triangle(const char* op, const Tensor& x, int64_t diagonal, Tensor (*compare)(Operand, Operand)) {
  require(x.dim() >= 2, "{}: needs a matrix or a batch of them, not {}", op, x.shape());
  const int64_t rows = x.size(-2), columns = x.size(-1);
  const DType exact = rows + columns < (1 << 24) ? DType::Float32 : DType::Int64;  // floats compare fastest
  return compare(positions(columns, x, exact),
                 unsqueeze(positions(rows, x, exact) + std::clamp(diagonal, -rows, columns), 1));
}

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

Tensor pad(const Tensor& x, const std::vector<int64_t>& amounts, const PadOptions& options) {
  const auto pairs = int64_t(amounts.size() / 2);
  require(amounts.size() % 2 == 0 && pairs <= x.dim(),
          "pad: {} amounts are not (before, after) pairs for the last dimensions of {}", amounts.size(), x.shape());
  const bool constant = options.mode == PadMode::Constant;
  require(constant || options.value == 0, "pad: only the constant mode takes a value");
  Tensor y = x;
  Shape outer = x.shape();
  Dims corner = Dims::filled(x.dim(), 0);
  for (int64_t i = 0; i < pairs; ++i) {
    const int64_t dim = x.dim() - 1 - i;
    int64_t before = amounts[2 * i], after = amounts[2 * i + 1];
    for (const int64_t amount : {before, after})
      require(amount > INT64_MIN / 4 && amount < INT64_MAX / 4, "pad: the amount {} is out of range", amount);
    if (constant) {
      y = crop(y, dim, before, after);
      corner[dim] = before;
      outer[dim] = before + y.size(dim) + after;
    } else {
      y = pad_from_itself(y, dim, before, after, options.mode);
    }
  }
  if (constant) return apply(Surround{y.shape(), outer, corner, options.value}, y);
  return fresh(y, x);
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

// `false` is the zero that keeps any dtype.
Tensor tril(const Tensor& x, int64_t diagonal) { return where(triangle("tril", x, diagonal, le), x, false); }
Tensor triu(const Tensor& x, int64_t diagonal) { return where(triangle("triu", x, diagonal, ge), x, false); }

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
