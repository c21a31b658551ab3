#include "ops/internal.h"

namespace reel {
namespace {

struct Dropout {
  static constexpr const char* name = "dropout";
  double p;

  Tensor forward(Context& context, const Tensor& x) const {
    // Packed, so that which values drop does not depend on the layout.
    const Tensor values = detail::widen(x).contiguous();
    const Tensor out = backend::allocate(x.shape(), values.dtype(), x.device());
    const Tensor mask = backend::allocate(x.shape(), values.dtype(), x.device());
    const auto stream = backend::next_random_stream();
    if (x.numel() > 0) backend::launch<&backend::Backend::dropout>(name, x.device(), out, mask, values, p, stream);
    context.save(mask);
    return out.to(x.dtype());
  }
  Gradients backward(const Context& context, const Tensor& g) const { return {g * context.saved(0)}; }
};

}  // namespace

Tensor dropout(const Tensor& x, double p, const DropoutOptions& options) {
  require(p >= 0 && p <= 1, "dropout: the probability must be between 0 and 1, not {}", p);
  if (!options.training || p == 0) return x;
  detail::require_floating("dropout", x);
  return p == 1 ? x * 0 : apply(Dropout{p}, x);
}

}  // namespace reel
