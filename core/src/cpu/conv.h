// Our own float32 convolutions, without groups or dilation. Images are channels-last and weights [K, R, S, C].
#pragma once

#include "cpu/blocks.h"
#include "cpu/pool.h"

namespace reel::cpu {

struct ConvShape {
  int64_t images, channels, filters;
  Pair in, out, kernel, stride, before;

  int64_t in_size() const { return in.h * in.w * channels; }
  int64_t out_size() const { return out.h * out.w * filters; }
  int64_t taps() const { return kernel.h * kernel.w * channels; }
  /// An image with all the zeros that windows reach.
  Pair padded() const {
    return {std::max(before.h + in.h, (out.h - 1) * stride.h + kernel.h),
            std::max(before.w + in.w, (out.w - 1) * stride.w + kernel.w)};
  }
  /// Where an image's own pixels start in the padded one.
  int64_t interior() const { return (before.h * padded().w + before.w) * channels; }
  /// Copies an image into a padded one whose border is zero already.
  void pad(float* to, const float* image) const {
    copy_block(to + interior(), padded().w * channels, {image, in.w * channels, 1}, in.h, in.w * channels);
  }
};

/// A convolution with its weights made ready. Threads share it, and each computes its own pieces: tiles or rows of
/// the output, counted through all images.
class Convolver {
 public:
  virtual ~Convolver() = default;
  virtual int64_t pieces_per_image() const = 0;
  /// How many images to take at once, when there is a choice.
  virtual int64_t images_at_once() const = 0;
  /// `out` and `x` are those of image 0. False if the input holds values that this method must not be given.
  virtual bool run(float* out, const float* x, int64_t begin, int64_t end) const = 0;
};

/// For few input channels.
std::unique_ptr<Convolver> direct_convolver(const ConvShape& shape, const float* weight, const float* bias);
/// Leads from the gradient of the output to that of the input, at any stride.
std::unique_ptr<Convolver> transposed_convolver(const ConvShape& shape, const float* weight);

/// Whether Winograd's method applies, and saves enough arithmetic to pay for its transforms.
bool winograd_pays(const ConvShape& shape);
/// With `backward`, `shape` leads from the output's gradient to the input's, and `weight` is the forward one.
std::unique_ptr<Convolver> winograd_convolver(const ConvShape& shape, const float* weight, const float* bias,
                                              bool backward);
bool winograd_weight_grad(const ConvShape& shape, float* weight_grad, const float* gradient, const float* x);

/// The gradients, each optional, of a stride-1 convolution under a max-pool, which leaves most of its gradient zero.
/// False if the values do not allow skipping zeros.
struct PooledGradients {
  float *x_grad, *weight_grad, *bias_grad;
  const float* gradient;
  const int32_t* switches;
  const float *x, *weight;
};
bool sparse_conv_gradients(const ConvShape& shape, const Pooling& pooling, const PooledGradients& tensors);

}  // namespace reel::cpu
