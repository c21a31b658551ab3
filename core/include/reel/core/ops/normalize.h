// Softmax, the norms and dropout.
#pragma once

#include "reel/core/tensor.h"

namespace reel {

Tensor softmax(const Tensor& x, int64_t dim);
Tensor log_softmax(const Tensor& x, int64_t dim);

struct BatchNormOptions {
  Tensor weight{}, bias{};
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
};
/// x is [N, C, ...]. In training the running statistics, which may be undefined, are updated in place.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const BatchNormOptions& options = {});

struct AffineNormOptions {
  Tensor weight{}, bias{};
  double eps = 1e-5;
};
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const AffineNormOptions& options = {});
Tensor group_norm(const Tensor& x, int64_t num_groups, const AffineNormOptions& options = {});

struct RmsNormOptions {
  Tensor weight{};
  std::optional<double> eps{};  ///< the machine epsilon of the type it computes in, by default
};
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const RmsNormOptions& options = {});

struct DropoutOptions {
  bool training = true;
};
Tensor dropout(const Tensor& x, double p = 0.5, const DropoutOptions& options = {});

}  // namespace reel
