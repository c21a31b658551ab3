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

}  // namespace

std::unique_ptr<Convolver> direct_convolver(const ConvShape& shape, const float* weight, const float* bias) {
  return std::make_unique<Direct>(shape, weight, bias);
}

}  // namespace reel::cpu
