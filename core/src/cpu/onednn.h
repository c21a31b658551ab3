// Float32 work that goes to oneDNN.
#pragma once

#include "cpu/kernel.h"

namespace reel::cpu::onednn {

enum class Pass : uint8_t { Forward, InputGrad, WeightGrad };

/// Writes `output`, `image` or `weight`, as `pass` says, from the other two. False if oneDNN has no fast code for it.
bool convolve(Pass pass, const Tensor& output, const Tensor& image, const Tensor& weight, const Tensor& bias,
              const ConvSpec& spec);

/// Packed out [m, n] = a b + (out if `accumulate`).
void multiply(float* out, const float* a, Matrix a_layout, const float* b, Matrix b_layout, int64_t m, int64_t n,
              int64_t k, bool accumulate);

}  // namespace reel::cpu::onednn
