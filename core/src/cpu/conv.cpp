// Chooses how a convolution runs, from the tensors alone: our own kernels where they do less arithmetic or touch less
// memory, and oneDNN for the rest.
#include "cpu/conv.h"

#include "cpu/onednn.h"
#include "reel/core/modes.h"

namespace reel::cpu {
namespace {

std::optional<ConvShape> own_shape(const Tensor& x, int64_t filters, Pair out, const ConvSpec& spec) {
  const Window& w = spec.window;
  if (!detail::thread_state.fast_paths || x.dtype() != DType::Float32 || spec.groups != 1 || w.dilation != 1) return {};
  return ConvShape{x.size(0), x.size(1), filters, {x.size(2), x.size(3)}, out, w.kernel, w.stride, w.before};
}

std::optional<ConvShape> own_shape(const Tensor& x, const Tensor& y, const ConvSpec& spec) {
  return own_shape(x, y.size(1), {y.size(2), y.size(3)}, spec);
}

bool moderate(const Tensor& dense) { return all_moderate(address<float>(dense), dense.numel()); }

bool weights_stay_near(const ConvShape& s) { return s.taps() * s.filters <= 65536; }

std::unique_ptr<Convolver> choose_forward(const ConvShape& s, const Tensor& weight, const Tensor& bias) {
  const bool winograd = winograd_pays(s);
  if ((!winograd && !weights_stay_near(s)) || !moderate(weight)) return nullptr;
  if (winograd) return winograd_convolver(s, address<float>(weight), address<float>(bias), false);
  return direct_convolver(s, address<float>(weight), address<float>(bias));
}

int64_t image_cost(const ConvShape& s) { return s.out_size() * (s.taps() / 16 + 1); }

bool run_all(const Convolver& convolver, const ConvShape& s, const Tensor& out, const Tensor& x) {
  float *to = address<float>(out), *from = address<float>(x);
  const int64_t pieces = convolver.pieces_per_image();
  std::atomic<bool> right = true;
  parallel_for(s.images * pieces, image_cost(s) / pieces + 1, [&](int64_t begin, int64_t end) {
    if (!convolver.run(to, from, begin, end)) right = false;
  });
  return right;
}

}  // namespace

bool CpuBackend::conv(const Tensor& out, const Tensor& x, const Tensor& weight, const Tensor& bias,
                      const ConvSpec& spec) {
  if (const auto shape = own_shape(x, out, spec))
    if (const auto convolver = choose_forward(*shape, weight, bias); convolver && run_all(*convolver, *shape, out, x))
      return true;
  return onednn::convolve(onednn::Pass::Forward, out, x, weight, bias, spec);
}

bool CpuBackend::conv_input_grad(const Tensor& x_grad, const Tensor& gradient, const Tensor& weight,
                                 const ConvSpec& spec) {
  // At stride 1 this is a convolution too, of the gradient with the kernels turned round.
  if (auto back = own_shape(gradient, x_grad, spec)) {
    back->before = {back->kernel.h - 1 - back->before.h, back->kernel.w - 1 - back->before.w};
    if (winograd_pays(*back) && moderate(weight) &&
        run_all(*winograd_convolver(*back, address<float>(weight), nullptr, true), *back, x_grad, gradient))
      return true;
  }
  if (const auto shape = own_shape(x_grad, gradient, spec); shape && shape->stride != 1)
    if (weights_stay_near(*shape) && moderate(weight))
      return run_all(*transposed_convolver(*shape, address<float>(weight)), *shape, x_grad, gradient);
  return onednn::convolve(onednn::Pass::InputGrad, gradient, x_grad, weight, {}, spec);
}

bool CpuBackend::conv_weight_grad(const Tensor& weight_grad, const Tensor& gradient, const Tensor& x,
                                  const ConvSpec& spec) {
  if (const auto shape = own_shape(x, gradient, spec); shape && winograd_pays(*shape))
    if (winograd_weight_grad(*shape, address<float>(weight_grad), address<float>(gradient), address<float>(x)))
      return true;
  return onednn::convolve(onednn::Pass::WeightGrad, gradient, x, weight_grad, {}, spec);
}

bool CpuBackend::conv_pool(const Tensor& out, const Tensor& switches, const Tensor& x, const Tensor& weight,
                           const Tensor& bias, const ConvPool& spec) {
  const auto shape = own_shape(x, out.size(1), spec.size, spec.conv);
  if (!shape || shape->images < num_threads()) return false;
  const ConvShape& s = *shape;
  const auto convolver = choose_forward(s, weight, bias);
  if (!convolver) return false;
  const Pooling pooling{spec.pool, spec.relu, s.filters, s.out, {out.size(2), out.size(3)}};
  const int64_t pooled = out.numel() / s.images, group = convolver->images_at_once();
  float *to = address<float>(out), *from = address<float>(x);
  auto* winners = address<int32_t>(switches);
  std::atomic<bool> right = true;
  parallel_for(s.images, image_cost(s), [&](int64_t begin, int64_t end) {
    const Scratch<float> images(group * s.out_size());
    for (int64_t first = begin; first < end && right; first += group) {
      const int64_t count = std::min(group, end - first);
      if (!convolver->run(images, from + first * s.in_size(), 0, count * convolver->pieces_per_image())) right = false;
      pool_kernels<float>().pool(pooling, to + first * pooled, winners ? winners + first * pooled : nullptr, images,
                                 nullptr, 0, count * pooling.out.h);
    }
  });
  return right;
}

bool CpuBackend::conv_pool_grad(const Tensor& x_grad, const Tensor& weight_grad, const Tensor& bias_grad,
                                const Tensor& gradient, const Tensor& switches, const Tensor& x, const Tensor& weight,
                                const ConvPool& spec) {
  const auto shape = own_shape(x, weight.size(0), spec.size, spec.conv);
  const Pair pooled{gradient.size(2), gradient.size(3)};
  // The pool bounds the share of gradients that are not zero; above about a third, dense kernels are faster.
  if (!shape || shape->stride != 1 || 3 * pooled.h * pooled.w > spec.size.h * spec.size.w ||
      2 * shape->images < num_threads())
    return false;
  const Tensor packed = gradient.contiguous(Layout::ChannelsLast);
  return sparse_conv_gradients(
      *shape, {spec.pool, spec.relu, shape->filters, spec.size, pooled},
      {address<float>(x_grad), address<float>(weight_grad), address<float>(bias_grad), address<float>(packed),
       address<int32_t>(switches), address<float>(x), address<float>(weight)});
}

}  // namespace reel::cpu
