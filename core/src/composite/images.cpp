// Average and adaptive pooling and resizing work on one dimension at a time. The 1-d ops are 2-d ones of height 1.
#include <algorithm>
#include <cmath>

#include "composite/common.h"

namespace reel {
using namespace composite;
namespace {

void require_images(const char* op, const Tensor& x) {
  require_floats(op, "the input", x);
  require((x.dim() == 3 || x.dim() == 4) && x.size(-2) > 0 && x.size(-1) > 0,
          "{}: the input must be [N, C, H, W] or [C, H, W], with pixels, not {}", op, x.shape());
}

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

/// The windows of an average pool along one dimension.
struct Sliding {
  int64_t size, kernel, stride, padding;
  bool ceil_mode;

  int64_t count() const {
    const int64_t room = size + 2 * padding - kernel + (ceil_mode ? stride - 1 : 0);
    if (room < 0) return 0;
    const int64_t last = room / stride;
    return last * stride < size + padding ? last + 1 : last;  // a window may not start in the padding after
  }
  /// How far the last window reaches past the input.
  int64_t overhang() const { return std::max<int64_t>((count() - 1) * stride + kernel - padding - size, 0); }

  /// x is already padded.
  Tensor sums(const Tensor& x, int64_t dim) const {
    const int64_t n = count();
    if (stride == kernel || n == 1) return sum(unflatten(narrow(x, dim, 0, n * kernel), dim, {n, kernel}), dim + 1);
    const auto tap = [&](int64_t i) { return slice(x, dim, i, i + (n - 1) * stride + 1, stride); };
    Tensor total = tap(0);
    for (int64_t i = 1; i < kernel; ++i) total = std::move(total) + tap(i);
    return total;
  }
  /// How many values each window averages.
  Operand divisors(const Tensor& x, int64_t dim, bool include_padding) const {
    const int64_t margin = include_padding ? padding : 0;
    if (margin == padding && overhang() <= margin) return kernel;
    const Tensor start = positions(count(), x) * stride - padding;
    return along(clamp_max(start + kernel, size + margin) - clamp_min(start, -margin), x, dim);
  }
};

/// The windows of an adaptive pool along `dim`, as a new dimension after it. A short window repeats its last value,
/// and `repeated` marks where; it stays undefined if all are as long.
Tensor adaptive_windows(const char* op, const Tensor& x, int64_t dim, int64_t count, Tensor& repeated) {
  const int64_t size = x.size(dim);
  if (size % count == 0) return unflatten(x, dim, {count, size / count});
  const int64_t longest = size / count + 2;
  const Tensor i = unsqueeze(positions(count, x), 1);
  const Tensor last = floor_divide((i + 1) * size - 1, count);
  const Tensor index = floor_divide(i * size, count) + positions(longest, x);
  Tensor windows = unflatten(detail::index_select_as(op, x, dim, flatten(minimum(index, last))), dim, {count, longest});
  repeated = along(index > last, windows, dim);
  return windows;
}

Tensor adaptive_mean(const Tensor& x, int64_t dim, int64_t count) {
  Tensor repeated;
  const Tensor windows = adaptive_windows("adaptive_avg_pool2d", x, dim, count, repeated);
  if (!repeated.defined()) return mean(windows, dim + 1);
  return sum(where(repeated, 0, windows), dim + 1) / sum(~repeated, 1);
}

Tensor adaptive_max(const Tensor& x, int64_t dim, int64_t count) {
  Tensor repeated;
  return max(adaptive_windows("adaptive_max_pool2d", x, dim, count, repeated), dim + 1).values;
}

void require_output_size(const char* op, Pair size) {
  require(size.h > 0 && size.w > 0, "{}: the output size must be positive, not {}", op, size);
}

Tensor resize(const Tensor& x, int64_t dim, int64_t count, const InterpolateOptions& options) {
  const int64_t size = x.size(dim);
  if (count == size) return x;
  const double step = options.scale_factor ? 1 / *options.scale_factor : double(size) / double(count);
  const auto pixels = [&](const Tensor& at) {
    return detail::index_select_as("interpolate", x, dim, clamp_max(at, size - 1));
  };
  // Positions are rounded as PyTorch rounds them, since that can decide which pixel is the nearest.
  if (options.mode == Interpolation::Nearest)
    return pixels((positions(count, x, DType::Float32) * step).to(DType::Int64));
  const Tensor i = positions(count, x, x.dtype());
  const Tensor at = options.align_corners ? i * (count > 1 ? double(size - 1) / double(count - 1) : 0)
                                          : clamp_min((i + 0.5) * step - 0.5, 0);
  const Tensor below = at.to(DType::Int64);
  return lerp(pixels(below), pixels(below + 1), along(at - below, x, dim));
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

Tensor avg_pool2d(const Tensor& x, Pair kernel_size, const AvgPoolOptions& options) {
  require_images("avg_pool2d", x);
  const Pair stride = options.stride.value_or(kernel_size);
  const Sliding down{x.size(-2), kernel_size.h, stride.h, options.padding.h, options.ceil_mode};
  const Sliding across{x.size(-1), kernel_size.w, stride.w, options.padding.w, options.ceil_mode};
  for (const Sliding& s : {down, across}) {
    require(s.kernel > 0 && s.stride > 0, "avg_pool2d: kernel {} and stride {} must be positive", kernel_size, stride);
    require(s.padding >= 0 && s.padding <= s.kernel / 2, "avg_pool2d: padding {} must be from 0 to half of kernel {}",
            options.padding, kernel_size);
    require(s.count() > 0, "avg_pool2d: kernel {} does not fit in {} with padding {}", kernel_size, x.shape(),
            options.padding);
  }
  Tensor y = detail::widen(x);
  const std::vector<int64_t> zeros{across.padding, across.overhang(), down.padding, down.overhang()};
  if (*std::ranges::max_element(zeros) > 0) y = pad(y, zeros);
  const int64_t h = x.dim() - 2, w = h + 1;
  y = across.sums(down.sums(y, h), w);
  const bool padded = options.count_include_pad;
  const Operand rows = down.divisors(x, h, padded), columns = across.divisors(x, w, padded);
  if (backend::is_literal(rows) && backend::is_literal(columns))
    return (std::move(y) / (kernel_size.h * kernel_size.w)).to(x.dtype());
  return (std::move(y) / (rows * columns)).to(x.dtype());
}

Tensor adaptive_avg_pool2d(const Tensor& x, Pair output_size) {
  require_images("adaptive_avg_pool2d", x);
  require_output_size("adaptive_avg_pool2d", output_size);
  if (output_size == Pair(1)) return mean(x, {-2, -1}, {.keepdim = true});
  const Tensor rows = adaptive_mean(detail::widen(x), x.dim() - 2, output_size.h);
  return adaptive_mean(rows, x.dim() - 1, output_size.w).to(x.dtype());
}

Tensor adaptive_max_pool2d(const Tensor& x, Pair output_size) {
  require_images("adaptive_max_pool2d", x);
  require_output_size("adaptive_max_pool2d", output_size);
  if (x.size(-2) % output_size.h == 0 && x.size(-1) % output_size.w == 0)
    return max_pool2d(x, {x.size(-2) / output_size.h, x.size(-1) / output_size.w});
  // Along rows first, so that the first of several equal values in row order wins.
  return adaptive_max(adaptive_max(x, x.dim() - 1, output_size.w), x.dim() - 2, output_size.h);
}

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  // To PyTorch three dimensions are a batch of sequences, so they are not taken for one image.
  require(x.dim() == 4 && x.size(2) > 0 && x.size(3) > 0,
          "interpolate: the input must be [N, C, H, W], with pixels, not {}", x.shape());
  require(options.size.has_value() != options.scale_factor.has_value(),
          "interpolate: give either size or scale_factor");
  const bool nearest = options.mode == Interpolation::Nearest;
  require(!nearest || !options.align_corners, "interpolate: align_corners needs the bilinear mode");
  if (!nearest) require_floats("interpolate", "the input of the bilinear mode", x);
  const double factor = options.scale_factor.value_or(1);
  require(factor > 0 && factor < 1e9, "interpolate: scale_factor {} is out of range", factor);
  const Pair size =
      options.size.value_or(Pair(int64_t(double(x.size(2)) * factor), int64_t(double(x.size(3)) * factor)));
  require_output_size("interpolate", size);
  if (size == Pair(x.size(2), x.size(3))) return x.clone();
  return resize(resize(nearest ? x : detail::widen(x), 3, size.w, options), 2, size.h, options).to(x.dtype());
}

}  // namespace reel
