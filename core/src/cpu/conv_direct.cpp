// In a padded channels-last image, each kernel row of a window is one run of memory. So a row of windows is a matrix
// whose rows overlap, and the product needs no im2col.
#include "cpu/conv.h"

namespace reel::cpu {
namespace {

class Direct final : public Convolver {
 public:
  Direct(const ConvShape& shape, const float* weight, const float* bias)
      : shape_(shape), bias_(bias), panels_(shape.taps() * round_up(shape.filters, panel_width())) {
    pack_panels(panels_, {weight, 1, shape.taps()}, shape.taps(), shape.filters);
  }
  int64_t pieces_per_image() const override { return shape_.out.h; }
  int64_t images_at_once() const override { return 1; }

  bool run(float* out, const float* x, int64_t begin, int64_t end) const override {
    const ConvShape& s = shape_;
    const int64_t pitch = s.padded().w * s.channels, panel = panel_width();
    const Scratch<float> padded(s.padded().h * pitch);
    std::fill_n(padded.get(), s.padded().h * pitch, 0.0F);
    for (int64_t row = begin; row < end; ++row) {
      const int64_t y = row % s.out.h;
      if (y == 0 || row == begin) s.pad(padded, x + row / s.out.h * s.in_size());
      multiply_dense({out + row * s.out.w * s.filters,
                      s.filters,
                      {padded + y * s.stride.h * pitch, s.stride.w * s.channels, 1},
                      panels_,
                      panel,
                      panel * s.taps(),
                      s.out.w,
                      s.filters,
                      s.kernel.w * s.channels,
                      false,
                      bias_,
                      s.kernel.h,
                      pitch});
    }
    return true;
  }

 private:
  ConvShape shape_;
  const float* bias_;
  Scratch<float> panels_;
};

/// The input's gradient. Its pixels fall into phases, by which taps of a strided kernel reach them, and each phase is a
/// convolution of the output's gradient, at stride 1, with just those taps.
class Transposed final : public Convolver {
 public:
  Transposed(const ConvShape& s, const float* weight)
      : s_(s), size_(s.filters * round_up(s.channels, panel_width())), panels_(s.kernel.h * s.kernel.w * size_) {
    const Scratch<float> taps(s.kernel.h * s.kernel.w * s.filters * s.channels);
    for (int64_t top = 0; top < std::min(s.stride.h, s.kernel.h); ++top)
      for (int64_t left = 0; left < std::min(s.stride.w, s.kernel.w); ++left) {
        const Pair count = taps_of({top, left});
        float* next = taps;
        for (int64_t r = count.h - 1; r >= 0; --r)
          for (int64_t t = count.w - 1; t >= 0; --t, next += s.filters * s.channels) {
            const int64_t tap = (top + r * s.stride.h) * s.kernel.w + left + t * s.stride.w;
            copy_block(next, s.channels, {weight + tap * s.channels, s.taps(), 1}, s.filters, s.channels);
          }
        pack_panels(panels_of({top, left}), {taps, s.channels, 1}, count.h * count.w * s.filters, s.channels);
      }
  }
  int64_t pieces_per_image() const override { return s_.in.h; }
  int64_t images_at_once() const override { return 1; }

  bool run(float* x_grad, const float* gradient, int64_t begin, int64_t end) const override {
    const ConvShape& s = s_;
    const Pair most = taps_of(0), padded{most.h + std::max((s.before.h + s.in.h) / s.stride.h, s.out.h),
                                         most.w + std::max((s.before.w + s.in.w) / s.stride.w, s.out.w)};
    const int64_t pitch = padded.w * s.filters, line = s.out.w * s.filters, panel = panel_width();
    const Scratch<float> g(padded.h * pitch);
    std::fill_n(g.get(), padded.h * pitch, 0.0F);
    for (int64_t row = begin; row < end; ++row) {
      if (row % s.in.h == 0 || row == begin)
        copy_block(g + (most.h - 1) * pitch + (most.w - 1) * s.filters, pitch,
                   {gradient + row / s.in.h * s.out_size(), line, 1}, s.out.h, line);
      const int64_t y = row % s.in.h + s.before.h;
      for (int64_t column = 0; column < std::min(s.stride.w, s.in.w); ++column) {
        const int64_t x = column + s.before.w;
        const Pair phase{y % s.stride.h, x % s.stride.w}, count = taps_of(phase);
        const int64_t corner =
            (y / s.stride.h + most.h - count.h) * pitch + (x / s.stride.w + most.w - count.w) * s.filters;
        multiply_dense({.c = x_grad + (row * s.in.w + column) * s.channels,
                        .c_row = s.stride.w * s.channels,
                        .a = {g + corner, s.filters, 1},
                        .b = panels_of(phase),
                        .b_row = panel,
                        .b_panel = panel * count.h * count.w * s.filters,
                        .m = ceil_div(s.in.w - column, s.stride.w),
                        .n = s.channels,
                        .k = count.w * s.filters,
                        .segments = count.h,
                        .a_segment = pitch});
      }
    }
    return true;
  }

 private:
  Pair taps_of(Pair phase) const {
    return {ceil_div(s_.kernel.h - phase.h, s_.stride.h), ceil_div(s_.kernel.w - phase.w, s_.stride.w)};
  }
  /// After those of the phases above it, and to its left.
  float* panels_of(Pair phase) const {
    auto before = [](int64_t place, int64_t kernel, int64_t stride) {
      return place * (kernel / stride) + std::min(place, kernel % stride);
    };
    return panels_ + size_ * (before(phase.h, s_.kernel.h, s_.stride.h) * s_.kernel.w +
                              before(phase.w, s_.kernel.w, s_.stride.w) * taps_of(phase).h);
  }

  ConvShape s_;
  int64_t size_;  ///< of one tap's panels
  Scratch<float> panels_;
};

}  // namespace

std::unique_ptr<Convolver> transposed_convolver(const ConvShape& shape, const float* weight) {
  return std::make_unique<Transposed>(shape, weight);
}

std::unique_ptr<Convolver> direct_convolver(const ConvShape& shape, const float* weight, const float* bias) {
  return std::make_unique<Direct>(shape, weight, bias);
}

}  // namespace reel::cpu
