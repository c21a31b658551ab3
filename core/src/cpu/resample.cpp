// A row of the result is first blended from the rows that it reads, then along itself, while it is in the cache.
#include "cpu/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/resample.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

/// What each place along one dimension reads.
template <class T>
struct Blends {
  struct Blend {
    int64_t first, count, weights;
  };
  std::vector<Blend> of_place;
  std::vector<T> weights;

  Blends(const Resampling& spec, int64_t places) : of_place(places) {
    weights.reserve(2 * std::max(spec.inputs, spec.results));
    for (int64_t i = 0; i < places; ++i) {
      const Resampling::Run run = spec.reads<T>(i);
      of_place[i] = {run.begin, run.end - run.begin, std::ssize(weights)};
      for (int64_t j = run.begin; j < run.end; ++j) weights.push_back(spec.weight<T>(i, j));
    }
  }

  /// Writes one place, where each is a line of n values. Up to `room` values may be written.
  HWY_INLINE void apply(T* to, const T* lines, int64_t n, int64_t place, int64_t room) const {
    using V = Pack<T>;
    const Blend blend = of_place[place];
    const T *from = lines + blend.first * n, *factors = weights.data() + blend.weights;
    auto write = [&](const auto& sum_at) {
      for_lanes<T>(std::min(room, round_up(n, lanes_of<T>)),
                   [&](int64_t i, auto count) { store(sum_at(i), to + i, count); });
    };
    // By far the commonest counts get code without an inner loop.
    if (blend.count == 1) return write([=, a = V(factors[0])](int64_t i) { return load(from + i) * a; });
    if (blend.count == 2)
      return write([=, a = V(factors[0]), b = V(factors[1])](int64_t i) {
        return mul_add(load(from + i), a, load(from + n + i) * b);
      });
    write([=](int64_t i) {
      V sum(0);
      for (int64_t tap = 0; tap < blend.count; ++tap) sum = mul_add(load(from + tap * n + i), V(factors[tap]), sum);
      return sum;
    });
  }
};

}  // namespace

void resample_any(const Tensor& out, const Tensor& x, const Resampling& down, const Resampling& across) {
  with_real(x.dtype(), [&]<class T>(T) {
    const int64_t channels = x.size(1), height = out.size(2), width = out.size(3);
    const int64_t line = x.size(3) * channels, image = x.size(2) * line, result_line = width * channels;
    const Blends<T> rows(down, height), columns(across, width);
    T *results = address<T>(out), *images = address<T>(x);
    const int64_t cost = line * std::ssize(rows.weights) / height + result_line;
    parallel_for(x.size(0) * height, cost, [&](int64_t begin, int64_t end) HWY_FLATTEN {
      const Scratch<T> blended(line);
      for (int64_t row = begin; row < end; ++row) {
        const T *source = images + row / height * image, *pixels = blended;
        if (const auto blend = rows.of_place[row % height]; blend.count == 1 && rows.weights[blend.weights] == 1)
          pixels = source + blend.first * line;
        else
          rows.apply(blended, source, line, row % height, line);
        // A whole vector may spill into the next pixels, which are written later.
        for (int64_t column = 0; column < width; ++column)
          columns.apply(results + row * result_line + column * channels, pixels, channels, column,
                        result_line - column * channels);
      }
    });
  });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(resample_any);

void CpuBackend::resample(const Tensor& out, const Tensor& x, const Resampling& down, const Resampling& across) {
  HWY_DYNAMIC_DISPATCH(resample_any)(out, x, down, across);
}
}  // namespace reel::cpu
#endif
