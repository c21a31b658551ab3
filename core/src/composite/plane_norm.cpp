// Group norm, and batch norm of row-major images, without a change of layout. Once the statistics are known, each plane
// is only scaled and shifted, and so is its gradient.
#include "composite/common.h"

namespace reel {
using namespace composite;
namespace {

struct PlaneNorm : detail::PlaneNormSpec {
  int64_t count(const Tensor& x) const { return x.size(across) * x.size(3); }
  double share(const Tensor& x) const { return 1 / double(std::max<int64_t>(count(x), 1)); }

  struct Statistics {
    Tensor centre, scale;
    Tensor squares{};
  };
  Statistics statistics(const Tensor& x) const {
    const Tensor centre = sum(x, {across, 3}, {.keepdim = true}) * share(x);
    const Tensor squares = detail::sum_of_squares(name, x, {across, 3}, true, centre);
    return {centre, rsqrt(addcmul(eps, squares, share(x))), squares};
  }

  Tensor forward(Context& context, const Tensor& x, const Tensor& weight, const Tensor& bias) const {
    const auto [centre, scale, squares] = statistics(x);
    context.save(x, weight, centre, scale);
    if (running_mean.defined()) {
      running_mean.copy_(lerp(running_mean, flatten(centre), momentum));
      running_var.copy_(lerp(running_var, flatten(squares) / (count(x) - 1), momentum));
    }
    const Tensor gain = weight.defined() ? scale * weight : scale;
    return addcmul(addcmul(bias.defined() ? Operand(bias) : Operand(0), -centre, gain), x, gain);
  }

  Gradients backward(const Context& context, const Tensor& g) const {
    const Tensor x = context.saved(0), weight = context.saved(1);
    // The saved statistics know nothing of x, so a gradient that will be differentiated works them out again.
    const auto [centre, scale, squares] =
        is_grad_enabled() ? statistics(x) : Statistics{context.saved(2), context.saved(3)};
    const Tensor bias_grad = sum(g, 3, {.keepdim = true});
    const Tensor weight_grad = (sum(g * x, 3, {.keepdim = true}) - bias_grad * centre) * scale;
    if (!context.needs(0)) return {{}, weight_grad, bias_grad};
    const Tensor gain = weight.defined() ? scale * weight : scale;
    auto mean_of = [&](const Tensor& sums) { return sum(sums * gain, across, {.keepdim = true}) * share(x); };
    const Tensor slope = -mean_of(weight_grad) * scale;
    return {addcmul(addcmul(-mean_of(bias_grad) - slope * centre, x, slope), g, gain), weight_grad, bias_grad};
  }
};

}  // namespace

Tensor detail::normalize_planes(const PlaneNormSpec& spec, const Tensor& x, int64_t groups, const Tensor& weight,
                                const Tensor& bias) {
  const int64_t channels = x.size(1) / groups;
  const Tensor planes = widen(x).reshape({x.size(0), groups, channels, x.shape().range(2, x.dim()).product()});
  const auto grouped = [&](const Tensor& values) {
    return values.defined() ? values.to(planes.dtype()).reshape({groups, channels, 1}) : values;
  };
  return apply(PlaneNorm{spec}, planes, grouped(weight), grouped(bias)).reshape(x.shape());
}

Tensor group_norm(const Tensor& x, int64_t num_groups, const AffineNormOptions& options) {
  require_floating("group_norm", x);
  require(x.dim() >= 2, "group_norm: the input must be [N, C, ...], not {}", x.shape());
  require(num_groups > 0 && x.size(1) % num_groups == 0,
          "group_norm: cannot split the {} channels of {} into {} groups", x.size(1), x.shape(), num_groups);
  require_one_each("group_norm", "the weight", options.weight, x, 1);
  require_one_each("group_norm", "the bias", options.bias, x, 1);
  const Tensor y =
      detail::normalize_planes({"group_norm", 2, options.eps}, x, num_groups, options.weight, options.bias);
  return detail::narrow_back(y, x.dtype());
}

}  // namespace reel
