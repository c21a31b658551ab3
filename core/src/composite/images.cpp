// The 1-d ops, which are 2-d ones of height 1, and adaptive max-pooling.
#include "composite/common.h"
#include "ops/conv.h"

namespace reel {
using namespace composite;
namespace {

/// A 1-d op's option as that of an image of height 1.
Pair widthwise(const char* op, Pair option, int64_t height) {
  require(option.h == option.w, "{}: an option takes one number, not {}", op, option);
  return {height, option.w};
}

template <class ImageOp>
Tensor as_images(const char* op, const Tensor& x, const ImageOp& image_op) {
  require(x.dim() == 2 || x.dim() == 3, "{}: the input must be [N, C, L] or [C, L], not {}", op, x.shape());
  try {
    return squeeze(image_op(unsqueeze(x, -2)), -2);
  } catch (const Error& error) {
    fail("{}, on images of height 1: {}", op, error.what());
  }
}

/// A window that is shorter than the longest repeats its last value.
Tensor adaptive_max(const Tensor& x, int64_t dim, int64_t count) {
  const int64_t size = x.size(dim), longest = size / count + 2;
  const Tensor i = unsqueeze(positions(count, x), 1);
  const Tensor index =
      minimum(floor_divide(i * size, count) + positions(longest, x), floor_divide((i + 1) * size - 1, count));
  const Tensor windows = detail::index_select_as("adaptive_max_pool2d", x, dim, flatten(index));
  return max(unflatten(windows, dim, {count, longest}), dim + 1).values;
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  require(weight.dim() == 3, "conv1d: the weight must be [out, in / groups, k], not {}", weight.shape());
  ConvOptions flat = options;
  flat.stride = widthwise("conv1d", options.stride, 1);
  flat.padding.amount = widthwise("conv1d", options.padding.amount, 0);
  flat.dilation = widthwise("conv1d", options.dilation, 1);
  return as_images("conv1d", x, [&](const Tensor& rows) { return conv2d(rows, unsqueeze(weight, 2), bias, flat); });
}

Tensor max_pool1d(const Tensor& x, int64_t kernel_size, const MaxPoolOptions& options) {
  const MaxPoolOptions flat{.stride = widthwise("max_pool1d", options.stride.value_or(kernel_size), 1),
                            .padding = widthwise("max_pool1d", options.padding, 0),
                            .dilation = widthwise("max_pool1d", options.dilation, 1),
                            .ceil_mode = options.ceil_mode};
  return as_images("max_pool1d", x, [&](const Tensor& rows) { return max_pool2d(rows, {1, kernel_size}, flat); });
}

Tensor avg_pool1d(const Tensor& x, int64_t kernel_size, const AvgPoolOptions& options) {
  AvgPoolOptions flat = options;
  flat.stride = widthwise("avg_pool1d", options.stride.value_or(kernel_size), 1);
  flat.padding = widthwise("avg_pool1d", options.padding, 0);
  return as_images("avg_pool1d", x, [&](const Tensor& rows) { return avg_pool2d(rows, {1, kernel_size}, flat); });
}

Tensor adaptive_max_pool2d(const Tensor& x, Pair output_size) {
  detail::require_pooling("adaptive_max_pool2d", x, output_size);
  if (x.size(-2) % output_size.h == 0 && x.size(-1) % output_size.w == 0)
    return max_pool2d(x, {x.size(-2) / output_size.h, x.size(-1) / output_size.w});
  // Along rows first, so that the first of several equal values in row order wins.
  return adaptive_max(adaptive_max(x, x.dim() - 1, output_size.w), x.dim() - 2, output_size.h);
}

}  // namespace reel
