// Convolution as three ops. Each gives one of image, weight and output (or its gradient) from the other two, so each
// is differentiated through the other two.
#pragma once

#include "ops/internal.h"

namespace reel::detail {

enum class ConvResult : uint8_t { Output, InputGrad, WeightGrad };

struct Conv {
  static constexpr char forward_name[] = "conv2d";  ///< a node's name() by address, if it gives the Output
  const char* name;
  ConvResult result;
  backend::ConvSpec spec;
  Shape shape;  ///< of the result

  /// Output takes (x, weight), InputGrad (gradient, weight) and WeightGrad (gradient, x). Only Output takes a bias.
  Tensor forward(Context& context, const Tensor& a, const Tensor& b, const Tensor& bias) const;
  Gradients backward(const Context& context, const Tensor& g) const;
};

inline Tensor channels_last(const Tensor& x) { return x.contiguous(Layout::ChannelsLast); }

/// The same three through matmul, for whatever a back end declines. All are channels-last.
void convolve_by_matmul(ConvResult result, const Tensor& out, const Tensor& a, const Tensor& b,
                        const backend::ConvSpec& spec);

/// Completes a window over an image of `size`, for a result of `out`.
backend::Window with_after(backend::Window window, Pair size, Pair out);
inline Pair image_size(const Tensor& x) { return {x.size(-2), x.size(-1)}; }
/// How many rows and columns a window spans.
inline Pair reach(const backend::Window& w) {
  return {w.dilation.h * (w.kernel.h - 1) + 1, w.dilation.w * (w.kernel.w - 1) + 1};
}
void require_window(const char* op, const Tensor& x, const backend::Window& window);
void require_pooling(const char* op, const Tensor& x, Pair output_size);
/// How many windows a pool takes along one dimension.
int64_t pooled_size(int64_t size, int64_t span, int64_t stride, int64_t padding, bool ceil_mode);

}  // namespace reel::detail
