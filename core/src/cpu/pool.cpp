#include "cpu/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pool.cpp"
#include <hwy/foreach_target.h>

#include "cpu/pool-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

/// The rows, or columns, of the image that a window covers.
struct Covered {
  int64_t begin, end;
  Covered(int64_t start, int64_t taps, int64_t dilation, int64_t size)
      : begin(start >= 0 ? start : start + round_up(-start, dilation)), end(std::min(size, start + taps * dilation)) {}
};

template <class T>
void pool(T* out, int32_t* switches, const T* x, const T* bias, bool relu, const Window& window, const Shape& from,
          const Shape& to) {
  const int64_t channels = from[1], height = from[2], width = from[3];
  const int64_t cost = to[3] * channels * window.kernel.h * window.kernel.w;
  parallel_for(to[0] * to[2], cost, [=](int64_t begin, int64_t end) HWY_FLATTEN {
    const Window w = window;
    for (int64_t row = begin; row < end; ++row) {
      const T* image = x + row / to[2] * height * width * channels;
      const Covered ys(row % to[2] * w.stride.h - w.before.h, w.kernel.h, w.dilation.h, height);
      for (int64_t column = 0; column < to[3]; ++column) {
        const Covered xs(column * w.stride.w - w.before.w, w.kernel.w, w.dilation.w, width);
        for_lanes<T>(channels, [&](int64_t c, auto count) {
          const Pack<T> offset = bias ? load(bias + c) : Pack<T>(-0.0);
          WindowMaximum<Pack<T>> maximum(std::min(ys.begin, height - 1) * width + std::min(xs.begin, width - 1), relu);
          for (int64_t y = ys.begin; y < ys.end; y += w.dilation.h)
            for (int64_t at = y * width + xs.begin; at < y * width + xs.end; at += w.dilation.w)
              maximum.offer(load(image + at * channels + c) + offset, at);
          maximum.write(out, switches, (row * to[3] + column) * channels + c, count);
        });
      }
    }
  });
}

template <class T>
void unpool(const Tensor& x_grad, const Tensor& gradient, const int32_t* switches, bool relu) {
  const Shape to = gradient.shape();
  const Dims steps = strides(gradient);
  const int64_t channels = to[1], image_size = x_grad.numel() / to[0];
  T* out = address<T>(x_grad);
  const T* g = address<T>(gradient);
  parallel_for(to[0], 2 * image_size, [=](int64_t begin, int64_t end) {
    const int32_t* winner = switches + begin * to[2] * to[3] * channels;
    for (int64_t n = begin; n < end; ++n) {
      T* image = out + n * image_size;
      std::fill_n(image, image_size, T(0));
      for (int64_t y = 0; y < to[2]; ++y)
        for (int64_t x = 0; x < to[3]; ++x, winner += channels) {
          const T* pixel = g + n * steps[0] + y * steps[2] + x * steps[3];
          for (int64_t c = 0; c < channels; ++c) {
            const int32_t closed = winner[c] >> 31;  // all ones or none: a branch here would be a coin toss
            const T passed[2] = {pixel[c * steps[1]], 0};
            image[(winner[c] ^ closed) * channels + c] += passed[closed & int32_t(relu)];
          }
        }
    }
  });
}

}  // namespace

void pool_any(const Tensor& out, const Tensor& switches, const Tensor& x, const Tensor& bias, bool relu,
              const Window& window) {
  with_real(x.dtype(), [&]<class T>(T) {
    pool(address<T>(out), address<int32_t>(switches), address<T>(x), address<T>(bias), relu, window, x.shape(),
         out.shape());
  });
}

void unpool_any(const Tensor& x_grad, const Tensor& gradient, const Tensor& switches, bool relu) {
  with_real(gradient.dtype(), [&]<class T>(T) { unpool<T>(x_grad, gradient, address<int32_t>(switches), relu); });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(pool_any);
HWY_EXPORT(unpool_any);

void CpuBackend::max_pool(const Tensor& out, const Tensor& switches, const Tensor& x, const Tensor& bias, bool relu,
                          const Window& window) {
  HWY_DYNAMIC_DISPATCH(pool_any)(out, switches, x, bias, relu, window);
}

void CpuBackend::max_pool_grad(const Tensor& x_grad, const Tensor& gradient, const Tensor& switches, bool relu,
                               const Window& /*window*/) {
  HWY_DYNAMIC_DISPATCH(unpool_any)(x_grad, gradient, switches, relu);
}
}  // namespace reel::cpu
#endif
