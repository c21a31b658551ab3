#include "reel/optim/clip.h"

#include <set>

#include "reel/core/modes.h"
#include "reel/core/ops.h"

namespace reel::optim {
namespace {

/// Those that exist, each once.
std::vector<Tensor> gradients_of(const std::vector<Tensor>& parameters) {
  std::vector<Tensor> gradients;
  std::set<const void*> seen;
  for (const Tensor& parameter : parameters) {
    const bool counts = parameter.requires_grad() && parameter.numel() > 0 && seen.insert(&parameter.impl()).second;
    if (counts && parameter.grad().defined()) gradients.push_back(parameter.grad());
  }
  return gradients;
}

}  // namespace

Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm, const ClipOptions& options) {
  require(max_norm >= 0 && options.norm_type > 0,
          "clip_grad_norm_: max_norm {} must be at least 0, and norm_type {} positive", max_norm, options.norm_type);
  const NoGrad no_grad;
  const std::vector<Tensor> gradients = gradients_of(parameters);
  if (gradients.empty()) return tensor(0.0f);
  std::vector<Tensor> norms;
  norms.reserve(gradients.size());
  for (const Tensor& gradient : gradients) {
    const Tensor wide = gradient.to(promote_types(gradient.dtype(), DType::Float32));
    norms.push_back(norm(wide, {.p = options.norm_type}).to(gradients[0].device()));
  }
  Tensor total = norm(stack(norms), {.p = options.norm_type});
  const Tensor scale = clamp_max(max_norm / (total + 1e-6), 1);
  for (const Tensor& gradient : gradients) gradient.mul_(scale.to(gradient.device()));
  return total;
}

void clip_grad_value_(const std::vector<Tensor>& parameters, double clip_value) {
  require(clip_value >= 0, "clip_grad_value_: the bound must be at least 0, not {}", clip_value);
  const NoGrad no_grad;
  for (const Tensor& gradient : gradients_of(parameters)) gradient.copy_(clamp(gradient, -clip_value, clip_value));
}

}  // namespace reel::optim
