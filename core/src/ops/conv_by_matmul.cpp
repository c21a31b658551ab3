// im2col: with each window of the image laid out as a row, a convolution is one matrix product per group.
#include "ops/conv.h"

namespace reel::detail {
namespace {

using backend::strided_view;
using backend::strides;

struct Geometry {
  backend::ConvSpec spec;
  Shape image, output;

  Tensor zero_padded(const Tensor& like) const {
    const backend::Window& w = spec.window;
    const Shape shape{image[0], image[1], w.before.h + image[2] + w.after.h, w.before.w + image[3] + w.after.w};
    Tensor padded = backend::allocate(shape, like.dtype(), like.device(), Layout::ChannelsLast);
    copy_into(padded, Operand(0.0));
    return padded;
  }

  Tensor interior(const Tensor& padded) const {
    const Dims& s = strides(padded);
    return strided_view(padded, image, s, spec.window.before.h * s[2] + spec.window.before.w * s[3]);
  }

  /// [groups, N, out h, out w, kernel h, kernel w, channels of a group]
  Tensor windows(const Tensor& padded) const {
    const backend::Window& w = spec.window;
    const Dims& s = strides(padded);
    const int64_t channels = image[1] / spec.groups;
    return strided_view(
        padded, {spec.groups, image[0], output[2], output[3], w.kernel.h, w.kernel.w, channels},
        {channels, s[0], s[2] * w.stride.h, s[3] * w.stride.w, s[2] * w.dilation.h, s[3] * w.dilation.w, 1});
  }

  /// [groups, pixels, taps]
  Tensor rows(const Tensor& x) const {
    const Tensor padded = zero_padded(x);
    copy_into(interior(padded), x);
    return reshape(windows(padded).contiguous(), {spec.groups, pixels(), -1});
  }

  /// [groups, pixels, filters of a group]
  Tensor by_group(const Tensor& y) const {
    const int64_t filters = output[1] / spec.groups;
    return strided_view(y, {spec.groups, pixels(), filters}, {filters, output[1], 1});
  }

  /// [groups, filters of a group, taps]
  Tensor filters(const Tensor& weight) const {
    const int64_t count = output[1] / spec.groups, taps = weight.numel() / output[1];
    return strided_view(weight, {spec.groups, count, taps}, {count * taps, taps, 1});
  }

  int64_t pixels() const { return output[0] * output[2] * output[3]; }
};

}  // namespace

void convolve_by_matmul(ConvResult result, const Tensor& out, const Tensor& a, const Tensor& b,
                        const backend::ConvSpec& spec) {
  if (result == ConvResult::Output) {
    const Geometry g{spec, a.shape(), out.shape()};
    copy_into(g.by_group(out), multiply(g.rows(a), transpose(g.filters(b), 1, 2), {}, spec.tf32));
  } else if (result == ConvResult::WeightGrad) {
    const Geometry g{spec, b.shape(), a.shape()};
    copy_into(g.filters(out), multiply(transpose(g.by_group(a), 1, 2), g.rows(b), {}, spec.tf32));
  } else {
    const Geometry g{spec, out.shape(), a.shape()};
    const Tensor padded = g.zero_padded(a), windows = g.windows(padded);
    const Tensor parts = reshape(multiply(g.by_group(a), g.filters(b), {}, spec.tf32), windows.shape());
    // Windows overlap, but not at any one tap.
    for (int64_t r = 0; r < spec.window.kernel.h; ++r)
      for (int64_t s = 0; s < spec.window.kernel.w; ++s)
        add_into(select(select(windows, 4, r), 4, s), select(select(parts, 4, r), 4, s));
    copy_into(out, g.interior(padded));
  }
}

}  // namespace reel::detail
