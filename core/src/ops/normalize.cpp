// Layer, RMS and batch norm: one op on [rows, width].
#include <limits>

#include "autograd/checkpoint.h"
#include "ops/internal.h"

namespace reel {
namespace detail {
namespace {

using backend::Backend;
using backend::NormKind;

struct Normalize {
  const char* name;
  backend::NormSpec spec;
  Tensor running_mean{}, running_var{};

  Tensor forward(Context& context, const Tensor& x, const Tensor& weight, const Tensor& bias) const {
    Tensor out = backend::allocate(x.shape(), x.dtype(), x.device());
    const Tensor stats = backend::allocate({2, x.size(spec.kind == NormKind::Batch ? 1 : 0)}, x.dtype(), x.device());
    context.save(x, weight, stats);
    if (x.numel() > 0)
      backend::launch<&Backend::normalize>(name, x.device(), out, stats, running_mean, running_var, x, packed(weight),
                                           packed(bias), spec);
    return out;
  }

  Gradients backward(const Context& context, const Tensor& g) const {
    const Tensor x = context.saved(0), weight = context.saved(1);
    if (is_grad_enabled() || g.numel() == 0) return composite_gradients(g, x, weight);
    auto gradient = [&](size_t i) {
      return context.needs(i) ? backend::allocate(context.input_shape(i), g.dtype(), g.device()) : Tensor();
    };
    Gradients out{gradient(0), gradient(1), gradient(2)};
    backend::launch<&Backend::normalize_grad>(name, g.device(), out[0], out[1], out[2], g.contiguous(), x,
                                              context.saved(2), packed(weight), spec.kind);
    return out;
  }

  /// The saved statistics know nothing of x, so a gradient that will be differentiated works them out again.
  Gradients composite_gradients(const Tensor& g, const Tensor& x, const Tensor& weight) const {
    auto average = [&](const Tensor& t) { return mean(t, {spec.kind == NormKind::Batch ? 0 : 1}, {.keepdim = true}); };
    auto centred = [&](const Tensor& t) { return spec.kind == NormKind::Rms ? t : t - average(t); };
    const Tensor deviation = centred(x);
    const Tensor scale = rsqrt(average(square(deviation)) + spec.eps), unit = deviation * scale;
    const Tensor weighted = weight.defined() ? g * weight : g;
    return {(centred(weighted) - unit * average(weighted * unit)) * scale, g * unit, g};
  }
};

/// A parameter or statistic of the shape that the op expects, as a vector in the type it computes in.
Tensor as_vector(const char* op, const char* role, const Tensor& values, const Shape& shape, const Tensor& x) {
  if (!values.defined()) return values;
  require(values.shape() == shape, "{}: expected a {} of shape {}, not {}", op, role, shape, values.impl().shape);
  const Tensor wide = widen(values);
  require_same_type(op, x, wide);
  return shape.size() == 1 ? wide : flatten(wide);
}

Tensor normalize_rows(const char* op, const Tensor& x, const Shape& last, const AffineNormOptions& options,
                      NormKind kind) {
  require_floating(op, x);
  const int64_t lead = x.dim() - last.size();
  require(!last.empty() && lead >= 0 && x.shape().range(lead, x.dim()) == last,
          "{}: an input of shape {} does not end in {}", op, x.impl().shape, last);
  const Tensor rows = reshape(widen(x).contiguous(), {x.shape().range(0, lead).product(), last.product()});
  const Tensor out =
      apply(Normalize{op, {kind, options.eps}}, rows, as_vector(op, "weight", options.weight, last, rows),
            as_vector(op, "bias", options.bias, last, rows));
  return narrow_back(reshape(out, x.shape()), x.dtype());
}

}  // namespace
}  // namespace detail

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const AffineNormOptions& options) {
  return detail::normalize_rows("layer_norm", x, normalized_shape, options, backend::NormKind::Layer);
}

Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const RmsNormOptions& options) {
  const double eps = options.eps.value_or(x.dtype() == DType::Float64 ? std::numeric_limits<double>::epsilon()
                                                                      : std::numeric_limits<float>::epsilon());
  return detail::normalize_rows("rms_norm", x, normalized_shape, {.weight = options.weight, .eps = eps},
                                backend::NormKind::Rms);
}

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const BatchNormOptions& options) {
  constexpr const char* op = "batch_norm";
  detail::require_floating(op, x);
  require(x.dim() >= 2, "{}: expected an input [N, C, ...], not {}", op, x.impl().shape);
  require(running_mean.defined() == running_var.defined() && (options.training || running_mean.defined()),
          "{}: needs both running statistics, or, in training, neither", op);
  if (options.training && running_mean.defined() && detail::is_recomputing()) return batch_norm(x, {}, {}, options);
  const Tensor last = movedim(detail::widen(x), 1, -1);
  auto per_channel = [&](const char* role, const Tensor& values) {
    return detail::as_vector(op, role, values, {x.size(1)}, last);
  };
  const Tensor weight = per_channel("weight", options.weight), bias = per_channel("bias", options.bias);
  const Tensor mean = detail::packed(per_channel("running mean", running_mean));
  const Tensor var = detail::packed(per_channel("running variance", running_var));
  Tensor out;
  if (options.training) {
    const int64_t rows = x.shape().erased(1).product();
    require(rows != 1, "{}: training needs more than one value a channel, but the input is {}", op, x.impl().shape);
    for (const Tensor& statistic : {mean, var})
      if (statistic.defined()) backend::prepare_write(op, statistic);
    constexpr int64_t least_plane = 128;  // smaller ones repay a change of layout
    if (x.is_contiguous() && !last.is_contiguous() && rows >= least_plane * x.size(0)) {
      const detail::PlaneNormSpec spec{op, 0, options.eps, options.momentum, mean, var};
      out = movedim(detail::normalize_planes(spec, x, x.size(1), weight, bias), 1, -1);
    } else {
      const detail::Normalize norm{op, {backend::NormKind::Batch, options.eps, options.momentum}, mean, var};
      out = reshape(apply(norm, reshape(last.contiguous(), {rows, x.size(1)}), weight, bias), last.shape());
    }
    if (mean.defined() && !mean.is_same(running_mean)) running_mean.copy_(mean);
    if (var.defined() && !var.is_same(running_var)) running_var.copy_(var);
  } else {
    const Tensor scale = weight.defined() ? weight * rsqrt(var + options.eps) : rsqrt(var + options.eps);
    out = addcmul(bias.defined() ? bias - mean * scale : -mean * scale, last, scale);
  }
  return movedim(out, -1, 1).to(x.dtype());
}

}  // namespace reel
