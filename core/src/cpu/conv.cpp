// Chooses how a convolution runs.
#include "cpu/onednn.h"

namespace reel::cpu {

bool CpuBackend::conv(const Tensor& out, const Tensor& x, const Tensor& weight, const Tensor& bias,
                      const ConvSpec& spec) {
  return onednn::convolve(onednn::Pass::Forward, out, x, weight, bias, spec);
}

bool CpuBackend::conv_input_grad(const Tensor& x_grad, const Tensor& gradient, const Tensor& weight,
                                 const ConvSpec& spec) {
  return onednn::convolve(onednn::Pass::InputGrad, gradient, x_grad, weight, {}, spec);
}

bool CpuBackend::conv_weight_grad(const Tensor& weight_grad, const Tensor& gradient, const Tensor& x,
                                  const ConvSpec& spec) {
  return onednn::convolve(onednn::Pass::WeightGrad, gradient, x, weight_grad, {}, spec);
}

bool CpuBackend::conv_pool(const Tensor&, const Tensor&, const Tensor&, const Tensor&, const Tensor&, const ConvPool&) {
  return false;
}
bool CpuBackend::conv_pool_grad(const Tensor&, const Tensor&, const Tensor&, const Tensor&, const Tensor&,
                                const Tensor&, const Tensor&, const ConvPool&) {
  return false;
}

}  // namespace reel::cpu
