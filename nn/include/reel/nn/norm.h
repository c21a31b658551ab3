#pragma once

#include "reel/nn/module.h"

namespace reel::nn {

struct BatchNormLayerOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = true;
  bool track_running_stats = true;  ///< false uses the batch's own statistics after eval() too
};
/// Of [N, C, ...].
class BatchNorm : public Module {
 public:
  explicit BatchNorm(int64_t num_features, const BatchNormLayerOptions& options = {});
  Tensor operator()(const Tensor& x) const;
  Tensor weight, bias, running_mean, running_var, num_batches_tracked;

 private:
  BatchNormLayerOptions options_;
};
/// Of [N, C] or [N, C, L].
struct BatchNorm1d : BatchNorm {
  using BatchNorm::BatchNorm;
  Tensor operator()(const Tensor& x) const;
};
/// Of [N, C, H, W].
struct BatchNorm2d : BatchNorm {
  using BatchNorm::BatchNorm;
  Tensor operator()(const Tensor& x) const;
};

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
};
class LayerNorm : public Module {
 public:
  explicit LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options = {});
  explicit LayerNorm(std::initializer_list<int64_t> sizes) : LayerNorm(Shape(sizes)) {}
  Tensor operator()(const Tensor& x) const;
  Tensor weight, bias;

 private:
  Shape shape_;
  double eps_;
};

struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;
};
class GroupNorm : public Module {
 public:
  GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options = {});
  Tensor operator()(const Tensor& x) const;
  Tensor weight, bias;

 private:
  int64_t groups_;
  double eps_;
};

struct RMSNormOptions {
  std::optional<double> eps{};
  bool elementwise_affine = true;
};
class RMSNorm : public Module {
 public:
  explicit RMSNorm(const Shape& normalized_shape, const RMSNormOptions& options = {});
  explicit RMSNorm(std::initializer_list<int64_t> sizes) : RMSNorm(Shape(sizes)) {}
  Tensor operator()(const Tensor& x) const;
  Tensor weight;

 private:
  Shape shape_;
  std::optional<double> eps_;
};

}  // namespace reel::nn
