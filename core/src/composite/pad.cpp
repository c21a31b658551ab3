#include <algorithm>

#include "composite/common.h"

namespace reel {
using namespace composite;
namespace {

/// Sets x at `corner` of a larger tensor, and fills the margins. An op of its own, so that x is copied once, however
/// many dimensions grow.
struct Surround {
  static constexpr const char* name = "pad";
  Shape inner, outer;
  Dims corner;
  PadOptions options;

  /// Where x is in `whole`, along its first `count` dimensions.
  Tensor middle(Tensor whole, int64_t count) const {
    for (int64_t d = 0; d < count; ++d)
      if (inner[d] != outer[d]) whole = narrow(whole, d, corner[d], inner[d]);
    return whole;
  }

  /// Calls visit(margin, index) on both sides of `whole` along `dim`. The index says which place of x each value of
  /// the margin repeats.
  template <class Visit>
  void for_margins(const Tensor& whole, int64_t dim, const Visit& visit) const {
    const int64_t size = inner[dim], last = size - 1;
    for (const auto& [begin, end] : {std::pair(-corner[dim], int64_t(0)), std::pair(size, outer[dim] - corner[dim])}) {
      const Tensor margin = narrow(whole, dim, corner[dim] + begin, end - begin);
      if (margin.numel() == 0) continue;
      const bool before = begin < 0, reflects = options.mode == PadMode::Reflect;
      const int64_t first = reflects                            ? (before ? -begin : last - 1)
                            : options.mode == PadMode::Circular ? (before ? size + begin : 0)
                                                                : (before ? 0 : last);
      const int64_t step = reflects ? -1 : int64_t(options.mode == PadMode::Circular);
      visit(margin, expand(along(addcmul(first, positions(end - begin, whole), step), whole, dim), margin.shape()));
    }
  }

  Tensor forward(Context& /*context*/, const Tensor& x) const {
    const bool channels_last = !x.is_contiguous() && x.is_contiguous(Layout::ChannelsLast);
    Tensor out =
        backend::allocate(outer, x.dtype(), x.device(), channels_last ? Layout::ChannelsLast : Layout::Contiguous);
    if (options.mode == PadMode::Constant) out.fill_(options.value);
    middle(out, x.dim()).copy_(x);
    for (int64_t d = x.dim() - 1; d >= 0 && options.mode != PadMode::Constant; --d) {
      if (inner[d] == outer[d]) continue;
      const Tensor grown = middle(out, d), known = narrow(grown, d, corner[d], inner[d]);
      for_margins(grown, d, [&](const Tensor& margin, const Tensor& index) {
        backend::launch<&backend::Backend::gather>(name, x.device(), name, margin, known, d, index);
      });
    }
    return out;
  }

  Gradients backward(const Context& /*context*/, const Tensor& gradient) const {
    if (options.mode == PadMode::Constant) return {middle(gradient, inner.size())};
    Tensor g = is_grad_enabled() ? detail::widen(gradient) : detail::widen(gradient).clone();
    for (int64_t d = 0; d < inner.size(); ++d) {
      if (inner[d] == outer[d]) continue;
      Tensor folded = narrow(g, d, corner[d], inner[d]);
      for_margins(g, d, [&](const Tensor& margin, const Tensor& index) {
        if (is_grad_enabled())
          folded = scatter_add(folded, d, index, margin);
        else
          backend::launch<&backend::Backend::scatter>(name, g.device(), name, folded, d, index, margin, true);
      });
      g = folded;
    }
    return {g};
  }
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

void require_source(const Tensor& x, int64_t dim, int64_t before, int64_t after, PadMode mode) {
  if (mode == PadMode::Constant || (before == 0 && after == 0)) return;
  const int64_t size = x.size(dim);
  const int64_t most = mode == PadMode::Reflect ? size - 1 : mode == PadMode::Circular ? size : INT64_MAX;
  require(size > 0 && size + before + after > 0, "pad: dimension {} of {} is too short to pad by ({}, {})", dim,
          x.shape(), before, after);
  require(std::max(before, after) <= most, "pad: this mode adds at most {} to each end of dimension {} of {}, not {}",
          most, dim, x.shape(), std::max(before, after));
}

}  // namespace

Tensor pad(const Tensor& x, const std::vector<int64_t>& amounts, const PadOptions& options) {
  const auto pairs = int64_t(amounts.size() / 2);
  require(amounts.size() % 2 == 0 && pairs <= x.dim(),
          "pad: {} amounts are not (before, after) pairs for the last dimensions of {}", amounts.size(), x.shape());
  require(options.mode == PadMode::Constant || options.value == 0, "pad: only the constant mode takes a value");
  // As in PyTorch, these two may repeat values that the other end crops away.
  const bool crops_last = options.mode == PadMode::Reflect || options.mode == PadMode::Replicate;
  Tensor y = x;
  Shape outer = x.shape();
  Dims corner = Dims::filled(x.dim(), 0);
  for (int64_t i = 0; i < pairs; ++i) {
    const int64_t dim = x.dim() - 1 - i;
    int64_t before = amounts[2 * i], after = amounts[2 * i + 1];
    for (const int64_t amount : {before, after})
      require(amount > INT64_MIN / 4 && amount < INT64_MAX / 4, "pad: the amount {} is out of range", amount);
    if (!crops_last) y = crop(y, dim, before, after);
    require_source(y, dim, before, after, options.mode);
    corner[dim] = std::max<int64_t>(before, 0);
    outer[dim] = corner[dim] + y.size(dim) + std::max<int64_t>(after, 0);
  }
  y = apply(Surround{y.shape(), outer, corner, options}, y);
  if (!crops_last || std::ranges::none_of(amounts, [](int64_t amount) { return amount < 0; })) return y;
  std::vector<int64_t> crops = amounts;
  for (int64_t& amount : crops) amount = std::min<int64_t>(amount, 0);
  return pad(y, crops);
}

}  // namespace reel
