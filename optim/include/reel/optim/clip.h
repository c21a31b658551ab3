// Gradient clipping. Nothing is read back from the device, so it may be part of a captured step.
#pragma once

#include "reel/core/tensor.h"

namespace reel::optim {

struct ClipOptions {
  double norm_type = 2;  ///< may be infinite
};
/// Scales the gradients so that their joint norm is at most `max_norm`. Returns the norm that they had.
Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm, const ClipOptions& options = {});
/// Clamps every gradient to [-clip_value, clip_value].
void clip_grad_value_(const std::vector<Tensor>& parameters, double clip_value);

}  // namespace reel::optim
