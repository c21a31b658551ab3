// Softmax, and cross-entropy fused with its gradient.
#include "ops/internal.h"

namespace reel {
namespace detail {
namespace {

using backend::Backend;
using backend::launch;

Tensor rows_of(const Tensor& x) { return reshape(x.contiguous(), {-1, x.size(-1)}); }

/// Along the last dimension.
struct Softmax {
  const char* name;
  bool log;

  Tensor forward(Context& context, const Tensor& x) const {
    context.save_output();
    Tensor out = backend::allocate(x.shape(), x.dtype(), x.device());
    if (out.numel() > 0) launch<&Backend::softmax>(name, x.device(), rows_of(out), rows_of(x), log);
    return out;
  }
  Gradients backward(const Context& context, const Tensor& g) const {
    const Tensor y = context.output();
    if (is_grad_enabled() || g.numel() == 0)
      return {log ? g - exp(y) * sum(g, {-1}, {.keepdim = true}) : y * (g - sum(g * y, {-1}, {.keepdim = true}))};
    const Tensor out = backend::allocate(g.shape(), g.dtype(), g.device());
    launch<&Backend::softmax_grad>(name, g.device(), rows_of(out), rows_of(g), rows_of(y), log);
    return {out};
  }
};

Tensor softmax_along(const char* op, const Tensor& x, int64_t dim, bool log) {
  require_floating(op, x);
  dim = wrap_dim(op, dim, x.dim());
  if (x.dim() == 0) return reshape(softmax_along(op, reshape(x, {1}), 0, log), {});
  if (dim != x.dim() - 1) return movedim(softmax_along(op, movedim(x, dim, -1), -1, log), -1, dim);
  return narrow_back(apply(Softmax{op, log}, widen(x)), x.dtype());
}

struct CrossEntropy {
  static constexpr const char* name = "cross_entropy";
  int64_t ignore_index;
  bool mean;

  Tensor forward(Context& context, const Tensor& logits, const Tensor& labels) const {
    const Tensor slope =
        context.recording() ? backend::allocate(logits.shape(), logits.dtype(), logits.device()) : Tensor();
    context.save(logits, labels, slope);
    if (labels.numel() == 0) return zeros({}, logits.options());
    require(logits.size(1) > 0, "cross_entropy: logits of shape {} have no classes", logits.impl().shape);
    Tensor loss = backend::allocate({}, logits.dtype(), logits.device());
    launch<&Backend::cross_entropy>(name, logits.device(), loss, slope, logits.contiguous(), labels.contiguous(),
                                    ignore_index, mean);
    return loss;
  }

  Gradients backward_from_one(const Context& context) const { return {context.saved(2), {}}; }

  Gradients backward(const Context& context, const Tensor& g) const {
    if (!is_grad_enabled()) return {g * context.saved(2), {}};
    const Tensor logits = context.saved(0), labels = unsqueeze(context.saved(1), 1);
    const Tensor counted = labels != ignore_index;
    const Tensor truth = (labels == arange(logits.size(1), {.device = g.device()})).to(g.dtype());
    const Tensor scale = mean ? g / clamp_min(sum(counted), 1) : g;
    return {where(counted, (softmax(logits, 1) - truth) * scale, 0), {}};
  }
};

}  // namespace

Tensor fused_cross_entropy(const Tensor& logits, const Tensor& labels, int64_t ignore_index, bool mean) {
  require_same_device("cross_entropy", logits, labels);
  const Tensor loss = apply(CrossEntropy{ignore_index, mean}, widen(logits), as_indices("cross_entropy", labels));
  return narrow_back(loss, logits.dtype());
}

}  // namespace detail

Tensor softmax(const Tensor& x, int64_t dim) { return detail::softmax_along("softmax", x, dim, false); }
Tensor log_softmax(const Tensor& x, int64_t dim) { return detail::softmax_along("log_softmax", x, dim, true); }

}  // namespace reel
