// Convolution, pooling and resizing.
#pragma once

#include "reel/core/ops/conv.h"
#include "reel/nn/activations.h"

namespace reel::nn {

struct ConvLayerOptions {
  Pair stride = 1;
  Padding padding = 0;
  Pair dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

/// What the convolutions share.
class Convolution : public Module {
 public:
  Tensor weight, bias;

 protected:
  /// The weight is [rows, columns / groups, kernel...].
  Convolution(const char* layer, int64_t rows, int64_t columns, const Shape& kernel, int64_t groups,
              std::optional<int64_t> bias_size);
};

class Conv1d : public Convolution {
 public:
  Conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, const ConvLayerOptions& options = {});
  Tensor operator()(const Tensor& x) const;

 private:
  ConvOptions options_;
};

class Conv2d : public Convolution {
 public:
  Conv2d(int64_t in_channels, int64_t out_channels, Pair kernel_size, const ConvLayerOptions& options = {});
  Tensor operator()(const Tensor& x) const;

 private:
  ConvOptions options_;
};

struct ConvTransposeLayerOptions {
  Pair stride = 1;
  Pair padding = 0;
  Pair output_padding = 0;
  int64_t groups = 1;
  bool bias = true;
  Pair dilation = 1;
};
class ConvTranspose2d : public Convolution {
 public:
  ConvTranspose2d(int64_t in_channels, int64_t out_channels, Pair kernel_size,
                  const ConvTransposeLayerOptions& options = {});
  Tensor operator()(const Tensor& x) const;

 private:
  ConvTransposeOptions options_;
};

struct MaxPool1d : OpLayer<max_pool1d, int64_t, MaxPoolOptions> {
  explicit MaxPool1d(int64_t kernel_size, const MaxPoolOptions& options = {}) : OpLayer(kernel_size, options) {}
};
struct MaxPool2d : OpLayer<max_pool2d, Pair, MaxPoolOptions> {
  explicit MaxPool2d(Pair kernel_size, const MaxPoolOptions& options = {}) : OpLayer(kernel_size, options) {}
};
struct AvgPool1d : OpLayer<avg_pool1d, int64_t, AvgPoolOptions> {
  explicit AvgPool1d(int64_t kernel_size, const AvgPoolOptions& options = {}) : OpLayer(kernel_size, options) {}
};
struct AvgPool2d : OpLayer<avg_pool2d, Pair, AvgPoolOptions> {
  explicit AvgPool2d(Pair kernel_size, const AvgPoolOptions& options = {}) : OpLayer(kernel_size, options) {}
};
struct AdaptiveAvgPool2d : OpLayer<adaptive_avg_pool2d, Pair> {
  explicit AdaptiveAvgPool2d(Pair output_size) : OpLayer(output_size) {}
};
struct AdaptiveMaxPool2d : OpLayer<adaptive_max_pool2d, Pair> {
  explicit AdaptiveMaxPool2d(Pair output_size) : OpLayer(output_size) {}
};
struct Upsample : OpLayer<interpolate, InterpolateOptions> {
  explicit Upsample(const InterpolateOptions& options) : OpLayer(options) {}
};

}  // namespace reel::nn
