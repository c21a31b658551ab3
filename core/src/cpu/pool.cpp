#include "cpu/pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pool.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

/// The rows, or columns, of the image that a window covers.
struct Covered {
  int64_t begin, end;
  Covered(int64_t start, int64_t taps, int64_t dilation, int64_t size)
      : begin(start >= 0 ? start : start + round_up(-start, dilation)), end(std::min(size, start + taps * dilation)) {}
};

HWY_INLINE IntVector beside(Floats /*values*/, int64_t position) { return hn::Set(ints, int32_t(position)); }
HWY_INLINE int32_t beside(double /*value*/, int64_t position) { return int32_t(position); }
HWY_INLINE IntVector complement(IntVector positions) { return hn::Not(positions); }
HWY_INLINE int32_t complement(int32_t position) { return ~position; }

template <class V>
class WindowMaximum {
 public:
  /// A ReLU raises the whole window to 0, so until a value is above that, the first one leads.
  HWY_INLINE WindowMaximum(int64_t first_position, bool relu)
      : best_(V(relu ? 0 : -std::numeric_limits<float>::infinity())), position_(beside(best_, first_position)) {}

  HWY_INLINE void offer(V value, int64_t position) {
    const auto wins = (value > best_) | is_nan(value);
    position_ = where(wins, beside(value, position), position_);
    best_ = where(wins, value, best_);
  }

  /// `switches` may be null.
  template <class T, class Count>
  HWY_INLINE void write(T* out, int32_t* switches, int64_t at, Count count) const {
    store(best_, out + at, count);
    if (switches) store(where(best_ <= V(0), complement(position_), position_), switches + at, count);
  }

 private:
  V best_;
  decltype(beside(V(), 0)) position_;
};

HWY_INLINE IntVector load_switches(const int32_t* from, float /*type*/) { return hn::LoadU(ints, from); }
HWY_INLINE int32_t load_switches(const int32_t* from, double /*type*/) { return *from; }
HWY_INLINE IntVector opened(IntVector switches) { return hn::Xor(switches, hn::ShiftRight<31>(switches)); }
HWY_INLINE int32_t opened(int32_t position) { return position < 0 ? ~position : position; }
HWY_INLINE Mask same(IntVector a, IntVector b) { return {hn::RebindMask(floats, hn::Eq(a, b))}; }
HWY_INLINE bool same(int32_t a, int32_t b) { return a == b; }

/// Calls visit(offset in the pooled rows, image, first position, each_tap) for each window of pooled rows [begin, end).
/// each_tap(f) calls f(y, x). Whole 2x2 windows, by far the commonest, get code without loops.
template <class Visit>
HWY_INLINE void for_windows(const Pooling& from, int64_t begin, int64_t end, const Visit& visit) {
  const Pooling p = from;
  const Window& w = p.window;
  const bool two_by_two = w.kernel == 2 && w.dilation == 1 && w.before == 0 && w.after == 0;
  for (int64_t row = begin; row < end; ++row) {
    const int64_t image = row / p.out.h;
    const Covered ys((row - image * p.out.h) * w.stride.h - w.before.h, w.kernel.h, w.dilation.h, p.in.h);
    for (int64_t column = 0; column < p.out.w; ++column) {
      const int64_t at = (row * p.out.w + column) * p.channels, left = column * w.stride.w - w.before.w;
      if (two_by_two) {
        visit(at, image, ys.begin * p.in.w + left,
              [&](const auto& tap) { unrolled<4>([&](int i) { tap(ys.begin + i / 2, left + i % 2); }); });
        continue;
      }
      const Covered xs(left, w.kernel.w, w.dilation.w, p.in.w);
      visit(at, image, std::min(ys.begin, p.in.h - 1) * p.in.w + std::min(xs.begin, p.in.w - 1), [&](const auto& tap) {
        for (int64_t y = ys.begin; y < ys.end; y += w.dilation.h)
          for (int64_t x = xs.begin; x < xs.end; x += w.dilation.w) tap(y, x);
      });
    }
  }
}

template <class T>
HWY_FLATTEN void pool(const Pooling& from, T* out, int32_t* switches, const T* images, const T* bias, int64_t begin,
                      int64_t end) {
  const Pooling p = from;
  for_windows(p, begin, end, [&](int64_t at, int64_t n, int64_t first_position, const auto& each_tap) {
    const T* image = images + n * p.in.h * p.in.w * p.channels;
    for_lanes<T>(p.channels, [&](int64_t c, auto count) {
      const Pack<T> offset = bias ? load(bias + c) : Pack<T>(-0.0);
      WindowMaximum<Pack<T>> maximum(first_position, p.relu);
      each_tap([&](int64_t y, int64_t x) {
        maximum.offer(load(image + (y * p.in.w + x) * p.channels + c) + offset, y * p.in.w + x);
      });
      maximum.write(out, switches, at + c, count);
    });
  });
}

template <class T>
HWY_FLATTEN void unpool(const Pooling& from, T* images, Pair pitch, const T* gradient, const int32_t* switches, T* sums,
                        int64_t count) {
  using V = Pack<T>;
  const Pooling p = from;
  const bool overlapping = p.overlaps();
  for_windows(p, 0, count * p.out.h, [&](int64_t at, int64_t n, int64_t /*first_position*/, const auto& each_tap) {
    T* image = images + n * pitch.h * pitch.w * p.channels;
    for_lanes<T>(p.channels, [&](int64_t c, auto present) {
      const auto stored = load_switches(switches + at + c, T()), winner = opened(stored);
      const V g = p.relu ? where(same(stored, winner), load(gradient + at + c), V(0)) : load(gradient + at + c);
      if (sums) store(load(sums + c) + g, sums + c);
      each_tap([&](int64_t y, int64_t x) {
        T* to = image + (y * pitch.w + x) * p.channels + c;
        const V share = where(same(winner, beside(g, y * p.in.w + x)), g, V(0));
        store(overlapping ? load(to) + share : share, to, present);
      });
    });
  });
}

}  // namespace

std::tuple<PoolKernels<float>, PoolKernels<double>> both_kernels() {
  return {{pool<float>, unpool<float>}, {pool<double>, unpool<double>}};
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(both_kernels);

template <class T>
PoolKernels<T> pool_kernels() {
  return std::get<PoolKernels<T>>(HWY_DYNAMIC_DISPATCH(both_kernels)());
}
template PoolKernels<float> pool_kernels();

void CpuBackend::max_pool(const Tensor& out, const Tensor& switches, const Tensor& x, const Tensor& bias, bool relu,
                          const Window& window) {
  const Pooling p{window, relu, x.size(1), {x.size(2), x.size(3)}, {out.size(2), out.size(3)}};
  with_real(x.dtype(), [&]<class T>(T) {
    const T *images = address<T>(x), *offsets = address<T>(bias);
    parallel_for(x.size(0) * p.out.h, p.out.w * p.channels * window.kernel.h * window.kernel.w,
                 [&](int64_t begin, int64_t end) {
                   pool_kernels<T>().pool(p, address<T>(out), address<int32_t>(switches), images, offsets, begin, end);
                 });
  });
}

void CpuBackend::max_pool_grad(const Tensor& x_grad, const Tensor& gradient, const Tensor& switches, bool relu,
                               const Window& window) {
  const Pooling p{window, relu, x_grad.size(1), {x_grad.size(2), x_grad.size(3)}, {gradient.size(2), gradient.size(3)}};
  const Tensor packed = gradient.contiguous(Layout::ChannelsLast);
  const int64_t size = x_grad.numel() / x_grad.size(0), pooled = packed.numel() / packed.size(0);
  with_real(gradient.dtype(), [&]<class T>(T) {
    const T* g = address<T>(packed);
    parallel_for(x_grad.size(0), size, [&](int64_t begin, int64_t end) {
      for (int64_t n = begin; n < end; ++n) {
        T* image = address<T>(x_grad) + n * size;
        std::fill_n(image, size, T(0));
        pool_kernels<T>().unpool(p, image, p.in, g + n * pooled, address<int32_t>(switches) + n * pooled, nullptr, 1);
      }
    });
  });
}
}  // namespace reel::cpu
#endif
