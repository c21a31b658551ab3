#include "ops/conv.h"

#include <algorithm>

#include "tensor/deferred.h"
#include "tensor/storage.h"

namespace reel {
namespace detail {
namespace {

using backend::Backend;
using backend::launch;

Tensor per_channel(const Tensor& bias) { return reshape(bias, {bias.numel(), 1, 1}); }

/// Takes channels-last tensors of a type that the device computes in.
Tensor convolve(ConvResult result, const Shape& shape, const Tensor& a, const Tensor& b, const Tensor& bias,
                const backend::ConvSpec& spec) {
  const Device device = a.device();
  Tensor out = backend::allocate(shape, a.dtype(), device, Layout::ChannelsLast);
  if (out.numel() == 0) return out;
  if (a.numel() == 0 || b.numel() == 0) {
    copy_into(out, Operand(0.0));
  } else {
    const bool done = result == ConvResult::Output ? launch<&Backend::conv>("conv2d", device, out, a, b, bias, spec)
                      : result == ConvResult::InputGrad
                          ? launch<&Backend::conv_input_grad>("conv2d input gradient", device, out, a, b, spec)
                          : launch<&Backend::conv_weight_grad>("conv2d weight gradient", device, out, a, b, spec);
    if (done) return out;
    convolve_by_matmul(result, out, a, b, spec);
  }
  if (bias.defined()) add_into(out, per_channel(bias));
  return out;
}

void require_operands(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias, int64_t groups) {
  require(weight.dim() == 4, "{}: expected a weight of 4 dimensions, not {}", op, weight.impl().shape);
  require(groups > 0 && weight.size(0) % groups == 0, "{}: the weight {} does not divide into {} groups", op,
          weight.impl().shape, groups);
  require_floating(op, x);
  require_same_type(op, x, weight);
  require_same_type(op, x, bias);
}

void require_channels(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias, int64_t in,
                      int64_t out) {
  require(x.size(1) == in, "{}: an input of shape {} has {} channels, but the weight {} takes {}", op, x.impl().shape,
          x.size(1), weight.impl().shape, in);
  if (bias.defined())
    require(bias.shape() == Shape{out}, "{}: a bias of shape {} does not fit {} output channels", op, bias.shape(),
            out);
}

}  // namespace

backend::Window with_after(backend::Window window, Pair size, Pair out) {
  const Pair span = reach(window);
  window.after = {std::max<int64_t>(0, (out.h - 1) * window.stride.h + span.h - size.h - window.before.h),
                  std::max<int64_t>(0, (out.w - 1) * window.stride.w + span.w - size.w - window.before.w)};
  return window;
}

void require_window(const char* op, const Tensor& x, const backend::Window& w) {
  require(x.dim() == 4, "{}: expected images [N, C, H, W] or [C, H, W], not {}", op, x.impl().shape);
  require(x.size(2) > 0 && x.size(3) > 0, "{}: images of shape {} have no pixels", op, x.impl().shape);
  require(std::min({w.kernel.h, w.kernel.w, w.stride.h, w.stride.w, w.dilation.h, w.dilation.w}) > 0,
          "{}: kernel {}, stride {} and dilation {} must all be positive", op, w.kernel, w.stride, w.dilation);
  require(w.before.h >= 0 && w.before.w >= 0, "{}: padding {} must not be negative", op, w.before);
}

Tensor run_now(const ConvWork& work) {
  const Tensor& plain = work.before_relu;
  const bool wanted_anyway = plain.defined() && (views_of(*plain.impl().storage) > 0 || plain.impl().storage->data);
  Tensor out = wanted_anyway ? backend::allocate(work.shape, plain.dtype(), plain.device(), Layout::ChannelsLast)
                             : convolve(ConvResult::Output, work.shape, work.x, work.weight, work.bias, work.spec);
  if (work.relu) relu_into(out, wanted_anyway ? plain : out);
  return out;
}

Tensor Conv::forward(Context& context, const Tensor& a, const Tensor& b, const Tensor& bias) const {
  context.save(a, b);
  if (lacks_half(a))
    return convolve(result, shape, channels_last(widen(a)), channels_last(widen(b)), packed(widen(bias)), spec)
        .to(a.dtype());
  const bool defers = result == ConvResult::Output && thread_state.fast_paths && a.numel() > 0 && b.numel() > 0;
  if (defers) return defer({channels_last(a), channels_last(b), packed(bias), spec, shape});
  return convolve(result, shape, channels_last(a), channels_last(b), packed(bias), spec);
}

Gradients Conv::backward(const Context& context, const Tensor& upstream) const {
  const Tensor g = channels_last(upstream), a = context.saved(0), b = context.saved(1);
  auto conv = [&](size_t input, ConvResult kind, const Tensor& first, const Tensor& second) {
    if (!context.needs(input)) return Tensor();
    const char* op = kind == ConvResult::Output ? forward_name : "conv2d gradient";
    return apply(Conv{op, kind, spec, context.input_shape(input)}, first, second, Tensor());
  };
  using enum ConvResult;
  if (result == InputGrad) return {conv(0, Output, g, b), conv(1, WeightGrad, a, g), {}};
  if (result == WeightGrad) return {conv(0, Output, b, g), conv(1, InputGrad, a, g), {}};
  return {conv(0, InputGrad, g, b), conv(1, WeightGrad, g, a), context.needs(2) ? sum(g, {0, 2, 3}) : Tensor()};
}

}  // namespace detail

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  if (x.dim() == 3) return squeeze(conv2d(unsqueeze(x, 0), weight, bias, options), 0);
  const Tensor input = detail::autocast(x), w = detail::autocast(weight), b = detail::autocast(bias);
  detail::require_operands("conv2d", input, w, b, options.groups);
  backend::Window window{detail::image_size(w), options.stride, options.dilation, options.padding.amount};
  detail::require_window("conv2d", x, window);
  detail::require_channels("conv2d", x, w, b, w.size(1) * options.groups, w.size(0));

  const Pair size = detail::image_size(x), span = detail::reach(window), stride = window.stride;
  Pair out;
  if (options.padding.same) {
    out = {(size.h + stride.h - 1) / stride.h, (size.w + stride.w - 1) / stride.w};
    const Pair total = detail::with_after(window, size, out).after;
    window.before = {total.h / 2, total.w / 2};
  } else {
    const Pair padded{size.h + 2 * window.before.h, size.w + 2 * window.before.w};
    require(span.h <= padded.h && span.w <= padded.w,
            "conv2d: a kernel that spans {} is larger than the padded image {}", span, padded);
    out = {(padded.h - span.h) / stride.h + 1, (padded.w - span.w) / stride.w + 1};
  }
  const backend::ConvSpec spec{detail::with_after(window, size, out), options.groups,
                               detail::thread_state.precision == Precision::TF32};
  return apply(
      detail::Conv{detail::Conv::forward_name, detail::ConvResult::Output, spec, {x.size(0), w.size(0), out.h, out.w}},
      input, w, b);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  constexpr const char* op = "conv_transpose2d";
  if (x.dim() == 3) return squeeze(conv_transpose2d(unsqueeze(x, 0), weight, bias, options), 0);
  const Tensor input = detail::autocast(x), w = detail::autocast(weight), b = detail::autocast(bias);
  detail::require_operands(op, input, w, b, options.groups);
  const backend::Window window{detail::image_size(w), options.stride, options.dilation, options.padding};
  detail::require_window(op, x, window);
  const int64_t channels = w.size(1) * options.groups;
  detail::require_channels(op, x, w, b, w.size(0), channels);

  const Pair size = detail::image_size(x), span = detail::reach(window), extra = options.output_padding;
  require(extra.h >= 0 && extra.w >= 0 && extra.h < std::max(window.stride.h, window.dilation.h) &&
              extra.w < std::max(window.stride.w, window.dilation.w),
          "{}: output padding {} must be less than the stride {} or the dilation {}", op, extra, window.stride,
          window.dilation);
  const Pair out{(size.h - 1) * window.stride.h - 2 * window.before.h + span.h + extra.h,
                 (size.w - 1) * window.stride.w - 2 * window.before.w + span.w + extra.w};
  require(out.h > 0 && out.w > 0, "{}: padding {} leaves nothing of the output", op, window.before);
  const backend::ConvSpec spec{detail::with_after(window, out, size), options.groups,
                               detail::thread_state.precision == Precision::TF32};
  Tensor result = apply(detail::Conv{op, detail::ConvResult::InputGrad, spec, {x.size(0), channels, out.h, out.w}},
                        input, w, Tensor());
  return b.defined() ? std::move(result) + detail::per_channel(b) : result;
}

}  // namespace reel
