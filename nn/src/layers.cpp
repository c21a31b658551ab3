#include "defaults.h"
#include "reel/core/ops.h"
#include "reel/nn/conv.h"
#include "reel/nn/linear.h"
#include "reel/nn/norm.h"

namespace reel::nn {
namespace {

std::optional<int64_t> size_if(bool wanted, int64_t size) { return wanted ? std::optional(size) : std::nullopt; }

ConvOptions for_op(const ConvLayerOptions& options) {
  return {options.stride, options.padding, options.dilation, options.groups};
}

}  // namespace

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options) {
  positive("Linear", "in_features", in_features);
  positive("Linear", "out_features", out_features);
  add_member(Role::Parameter, "weight", &Linear::weight, default_values({out_features, in_features}, in_features));
  add_member(Role::Parameter, "bias", &Linear::bias,
             options.bias ? default_values({out_features}, in_features) : Tensor());
}

Tensor Linear::operator()(const Tensor& x) const {
  check_registered();
  return linear(x, weight, bias);
}

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options)
    : options_(options) {
  const Tensor table = randn(
      {positive("Embedding", "num_embeddings", num_embeddings), positive("Embedding", "embedding_dim", embedding_dim)});
  if (auto& row = options_.padding_idx) {
    require(*row >= -num_embeddings && *row < num_embeddings, "Embedding: padding_idx {} is outside the {} rows", *row,
            num_embeddings);
    if (*row < 0) *row += num_embeddings;
    table[*row].zero_();
  }
  add_member(Role::Parameter, "weight", &Embedding::weight, table);
}

Tensor Embedding::operator()(const Tensor& indices) const {
  check_registered();
  return embedding(indices, weight, options_);
}

Convolution::Convolution(const char* layer, int64_t rows, int64_t columns, const Shape& kernel, int64_t groups,
                         std::optional<int64_t> bias_size) {
  positive(layer, "a number of channels", std::min(rows, columns));
  require(groups > 0 && rows % groups == 0 && columns % groups == 0, "{}: {} groups do not divide {} and {} channels",
          layer, groups, columns, rows);
  Shape shape{rows, columns / groups};
  for (const int64_t size : kernel) shape.push_back(positive(layer, "kernel_size", size));
  const int64_t fan_in = shape.product() / rows;
  // In the order that the back ends read, so that no step has to convert the weight or its gradient.
  const Layout layout = shape.size() == 4 ? Layout::ChannelsLast : Layout::Contiguous;
  add_member(Role::Parameter, "weight", &Convolution::weight, default_values(shape, fan_in).contiguous(layout));
  add_member(Role::Parameter, "bias", &Convolution::bias, bias_size ? default_values({*bias_size}, fan_in) : Tensor());
}

Conv1d::Conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, const ConvLayerOptions& options)
    : Convolution("Conv1d", out_channels, in_channels, {kernel_size}, options.groups,
                  size_if(options.bias, out_channels)),
      options_(for_op(options)) {}

Tensor Conv1d::operator()(const Tensor& x) const {
  check_registered();
  return conv1d(x, weight, bias, options_);
}

Conv2d::Conv2d(int64_t in_channels, int64_t out_channels, Pair kernel_size, const ConvLayerOptions& options)
    : Convolution("Conv2d", out_channels, in_channels, {kernel_size.h, kernel_size.w}, options.groups,
                  size_if(options.bias, out_channels)),
      options_(for_op(options)) {}

Tensor Conv2d::operator()(const Tensor& x) const {
  check_registered();
  return conv2d(x, weight, bias, options_);
}

ConvTranspose2d::ConvTranspose2d(int64_t in_channels, int64_t out_channels, Pair kernel_size,
                                 const ConvTransposeLayerOptions& options)
    : Convolution("ConvTranspose2d", in_channels, out_channels, {kernel_size.h, kernel_size.w}, options.groups,
                  size_if(options.bias, out_channels)),
      options_{options.stride, options.padding, options.output_padding, options.groups, options.dilation} {}

Tensor ConvTranspose2d::operator()(const Tensor& x) const {
  check_registered();
  return conv_transpose2d(x, weight, bias, options_);
}

BatchNorm::BatchNorm(int64_t num_features, const BatchNormLayerOptions& options) : options_(options) {
  const Shape shape = positive("BatchNorm", "num_features", num_features);
  if (options.affine) {
    add_member(Role::Parameter, "weight", &BatchNorm::weight, ones(shape));
    add_member(Role::Parameter, "bias", &BatchNorm::bias, zeros(shape));
  }
  if (options.track_running_stats) {
    add_member(Role::Buffer, "running_mean", &BatchNorm::running_mean, zeros(shape));
    add_member(Role::Buffer, "running_var", &BatchNorm::running_var, ones(shape));
    add_member(Role::Buffer, "num_batches_tracked", &BatchNorm::num_batches_tracked, tensor(int64_t{0}));
  }
}

Tensor BatchNorm::operator()(const Tensor& x) const {
  check_registered();
  Tensor y = batch_norm(x, running_mean, running_var,
                        {.weight = weight,
                         .bias = bias,
                         .training = is_training() || !options_.track_running_stats,
                         .momentum = options_.momentum,
                         .eps = options_.eps});
  if (is_training() && options_.track_running_stats) num_batches_tracked.add_(1);
  return y;
}

Tensor BatchNorm1d::operator()(const Tensor& x) const {
  require(x.dim() == 2 || x.dim() == 3, "BatchNorm1d: the input {} is neither [N, C] nor [N, C, L]", x.shape());
  return BatchNorm::operator()(x);
}

Tensor BatchNorm2d::operator()(const Tensor& x) const {
  require(x.dim() == 4, "BatchNorm2d: the input {} is not [N, C, H, W]", x.shape());
  return BatchNorm::operator()(x);
}

LayerNorm::LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options)
    : shape_(normalized_shape), eps_(options.eps) {
  if (!options.elementwise_affine) return;
  add_member(Role::Parameter, "weight", &LayerNorm::weight, ones(shape_));
  add_member(Role::Parameter, "bias", &LayerNorm::bias, options.bias ? zeros(shape_) : Tensor());
}

Tensor LayerNorm::operator()(const Tensor& x) const {
  check_registered();
  return layer_norm(x, shape_, {.weight = weight, .bias = bias, .eps = eps_});
}

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options)
    : groups_(num_groups), eps_(options.eps) {
  require(num_groups > 0 && num_channels % num_groups == 0, "GroupNorm: {} groups do not divide {} channels",
          num_groups, num_channels);
  if (!options.affine) return;
  add_member(Role::Parameter, "weight", &GroupNorm::weight, ones({num_channels}));
  add_member(Role::Parameter, "bias", &GroupNorm::bias, zeros({num_channels}));
}

Tensor GroupNorm::operator()(const Tensor& x) const {
  check_registered();
  return group_norm(x, groups_, {.weight = weight, .bias = bias, .eps = eps_});
}

RMSNorm::RMSNorm(const Shape& normalized_shape, const RMSNormOptions& options)
    : shape_(normalized_shape), eps_(options.eps) {
  if (options.elementwise_affine) add_member(Role::Parameter, "weight", &RMSNorm::weight, ones(shape_));
}

Tensor RMSNorm::operator()(const Tensor& x) const {
  check_registered();
  return rms_norm(x, shape_, {.weight = weight, .eps = eps_});
}

}  // namespace reel::nn
