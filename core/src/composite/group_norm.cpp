// Group norm on [N, groups, channels of a group, positions], which is a view in either layout. Once the statistics are
// known, each channel of each example is only scaled and shifted, and so is its gradient.
#include "composite/common.h"

namespace reel {
using namespace composite;
namespace {

struct GroupNorm {
  static constexpr const char* name = "group_norm";
  double eps;

  static double share(const Tensor& x) { return 1 / double(std::max<int64_t>(x.size(2) * x.size(3), 1)); }

  /// Each group's mean, and 1 / sqrt(variance + eps).
  std::pair<Tensor, Tensor> statistics(const Tensor& x) const {
    const Tensor centre = sum(x, {2, 3}, {.keepdim = true}) * share(x);
    return {centre, rsqrt(addcmul(eps, detail::sum_of_squares(name, x, {2, 3}, true, centre), share(x)))};
  }

  /// The weight and the bias are optional, and [groups, channels of a group, 1].
  Tensor forward(Context& context, const Tensor& x, const Tensor& weight, const Tensor& bias) const {
    const auto [centre, scale] = statistics(x);
    context.save(x, weight, centre, scale);
    const Tensor gain = weight.defined() ? scale * weight : scale;
    return addcmul(addcmul(bias.defined() ? Operand(bias) : Operand(0), -centre, gain), x, gain);
  }

  Gradients backward(const Context& context, const Tensor& g) const {
    const Tensor x = context.saved(0), weight = context.saved(1);
    // The saved statistics know nothing of x, so a gradient that will be differentiated works them out again.
    const auto [centre, scale] = is_grad_enabled() ? statistics(x) : std::pair(context.saved(2), context.saved(3));
    const Tensor bias_grad = sum(g, 3, {.keepdim = true});
    const Tensor weight_grad = (sum(g * x, 3, {.keepdim = true}) - bias_grad * centre) * scale;
    if (!context.needs(0)) return {{}, weight_grad, bias_grad};
    const Tensor gain = weight.defined() ? scale * weight : scale;
    auto group_mean = [&](const Tensor& sums) { return sum(sums * gain, 2, {.keepdim = true}) * share(x); };
    const Tensor slope = -group_mean(weight_grad) * scale;
    return {addcmul(addcmul(-group_mean(bias_grad) - slope * centre, x, slope), g, gain), weight_grad, bias_grad};
  }
};

}  // namespace

Tensor group_norm(const Tensor& x, int64_t num_groups, const AffineNormOptions& options) {
  require_floating("group_norm", x);
  require(x.dim() >= 2, "group_norm: the input must be [N, C, ...], not {}", x.shape());
  require(num_groups > 0 && x.size(1) % num_groups == 0,
          "group_norm: cannot split the {} channels of {} into {} groups", x.size(1), x.shape(), num_groups);
  require_one_each("group_norm", "the weight", options.weight, x, 1);
  require_one_each("group_norm", "the bias", options.bias, x, 1);
  const int64_t channels = x.size(1) / num_groups;
  const Tensor groups =
      detail::widen(x).reshape({x.size(0), num_groups, channels, x.shape().range(2, x.dim()).product()});
  const auto grouped = [&](const Tensor& values) {
    return values.defined() ? values.to(groups.dtype()).reshape({num_groups, channels, 1}) : values;
  };
  const Tensor y = apply(GroupNorm{options.eps}, groups, grouped(options.weight), grouped(options.bias));
  return detail::narrow_back(y.reshape(x.shape()), x.dtype());
}

}  // namespace reel
