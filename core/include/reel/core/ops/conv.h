// Convolution, pooling and resizing. Images are [N, C, H, W], or [C, H, W]; sequences [N, C, L], or [C, L].
#pragma once

#include "reel/core/tensor.h"

namespace reel {

/// Zeros around an image: a number, a height and a width, or Padding::Same.
struct Padding {
  /// Same makes the output ceil(size / stride) long; an odd zero goes after.
  enum class Rule : uint8_t { Valid, Same };
  using enum Rule;
  constexpr Padding(int64_t both = 0) : amount(both) {}
  constexpr Padding(int64_t height, int64_t width) : amount(height, width) {}
  constexpr Padding(Pair both) : amount(both) {}
  constexpr Padding(Rule rule) : same(rule == Same) {}
  Pair amount;
  bool same = false;
};

struct ConvOptions {
  Pair stride = 1;
  Padding padding = 0;
  Pair dilation = 1;
  int64_t groups = 1;
};
/// weight is [out, in / groups, kh, kw]. An undefined bias is none.
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});
/// weight is [out, in / groups, k].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});

struct ConvTransposeOptions {
  Pair stride = 1;
  Pair padding = 0;
  Pair output_padding = 0;
  int64_t groups = 1;
  Pair dilation = 1;
};
/// weight is [in, out / groups, kh, kw].
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});

struct MaxPoolOptions {
  std::optional<Pair> stride{};  ///< the kernel's size by default
  Pair padding = 0;
  Pair dilation = 1;
  bool ceil_mode = false;
};
/// Among ties the first in row order gets the gradient. NaN wins.
Tensor max_pool2d(const Tensor& x, Pair kernel_size, const MaxPoolOptions& options = {});
Tensor max_pool1d(const Tensor& x, int64_t kernel_size, const MaxPoolOptions& options = {});

struct AvgPoolOptions {
  std::optional<Pair> stride{};
  Pair padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
};
Tensor avg_pool2d(const Tensor& x, Pair kernel_size, const AvgPoolOptions& options = {});
Tensor avg_pool1d(const Tensor& x, int64_t kernel_size, const AvgPoolOptions& options = {});
Tensor adaptive_avg_pool2d(const Tensor& x, Pair output_size);
Tensor adaptive_max_pool2d(const Tensor& x, Pair output_size);

enum class Interpolation : uint8_t { Nearest, Bilinear };
struct InterpolateOptions {
  std::optional<Pair> size{};  ///< this or scale_factor
  std::optional<double> scale_factor{};
  Interpolation mode = Interpolation::Nearest;
  bool align_corners = false;
};
Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

}  // namespace reel
