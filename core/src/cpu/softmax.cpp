// Softmax and cross-entropy along rows.
#include "cpu/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/softmax.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd_maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t cost_of_exp = 4, cost_of_row = 64;

template <class T>
struct Exponentials {
  T peak, total;
};

/// Writes exp(x - max x), in whole vectors, to `work`.
template <class T>
HWY_INLINE Exponentials<T> exponentiate(T* work, const T* x, int64_t n) {
  using V = Pack<T>;
  V peaks(-infinity), sums(0);
  for_lanes<T>(n, [&](int64_t i, auto count) { peaks = larger(peaks, first(load(x + i), count, -infinity)); });
  const T peak = largest_lane(peaks);
  for_lanes<T>(n, [&](int64_t i, auto count) {
    const V e = exp(first(load(x + i) - V(peak), count, -infinity));
    store(e, work + i);
    sums = sums + e;
  });
  return {peak, sum_of_lanes(sums)};
}

template <class T>
HWY_FLATTEN void softmax_rows(T* out, const T* x, int64_t rows, int64_t n, bool logarithm) {
  using V = Pack<T>;
  const Scratch<T> work(round_up(n, lanes));
  for (int64_t row = 0; row < rows; ++row, x += n, out += n) {
    const Exponentials<T> e = exponentiate(work.get(), x, n);
    const V peak(e.peak), factor(logarithm ? std::log(e.total) : 1 / e.total);
    for_lanes<T>(n, [&](int64_t i, auto count) {
      store(logarithm ? load(x + i) - peak - factor : load(work + i) * factor, out + i, count);
    });
  }
}

template <class T>
HWY_FLATTEN void softmax_grad_rows(T* out, const T* g, const T* y, int64_t rows, int64_t n, bool logarithm) {
  using V = Pack<T>;
  for (int64_t row = 0; row < rows; ++row, g += n, y += n, out += n) {
    V sums(0);
    for_lanes<T>(n, [&](int64_t i, auto count) {
      sums = sums + first(logarithm ? load(g + i) : load(g + i) * load(y + i), count);
    });
    const V total(sum_of_lanes(sums));
    for_lanes<T>(n, [&](int64_t i, auto count) {
      store(logarithm ? load(g + i) - exp(load(y + i)) * total : load(y + i) * (load(g + i) - total), out + i, count);
    });
  }
}

/// Writes each row's loss, and its gradient times `scale`.
template <class T>
HWY_FLATTEN void cross_entropy_rows(T* losses, T* slope, const T* x, const int64_t* labels, int64_t rows, int64_t n,
                                    int64_t ignored, T scale) {
  const Scratch<T> work(round_up(n, lanes)), totals(rows);
  for (int64_t row = 0; row < rows; ++row, x += n) {
    const int64_t label = labels[row];
    if (label == ignored) {
      losses[row] = 0;
      totals[row] = 1;
      if (slope) std::fill_n(slope + row * n, n, T(0));
      continue;
    }
    const Exponentials<T> e = exponentiate(work.get(), x, n);
    losses[row] = e.peak - x[label];
    totals[row] = e.total;
    if (!slope) continue;
    const Pack<T> factor(scale / e.total);
    for_lanes<T>(n, [&](int64_t i, auto count) { store(load(work + i) * factor, slope + row * n + i, count); });
    slope[row * n + label] -= scale;
  }
  for_lanes<T>(rows,
               [&](int64_t i, auto count) { store(load(losses + i) + log(load(totals + i)), losses + i, count); });
}

}  // namespace

void softmax_any(const Tensor& out, const Tensor& x, bool logarithm) {
  with_real(x.dtype(), [&]<class T>(T) {
    const int64_t n = x.size(1);
    T *to = address<T>(out), *from = address<T>(x);
    parallel_for(x.size(0), cost_of_exp * n + cost_of_row, [&](int64_t begin, int64_t end) {
      softmax_rows(to + begin * n, from + begin * n, end - begin, n, logarithm);
    });
  });
}

void softmax_grad_any(const Tensor& x_grad, const Tensor& gradient, const Tensor& y, bool logarithm) {
  with_real(y.dtype(), [&]<class T>(T) {
    const int64_t n = y.size(1);
    T *to = address<T>(x_grad), *g = address<T>(gradient), *values = address<T>(y);
    parallel_for(y.size(0), 2 * n + cost_of_row, [&](int64_t begin, int64_t end) {
      softmax_grad_rows(to + begin * n, g + begin * n, values + begin * n, end - begin, n, logarithm);
    });
  });
}

void cross_entropy_any(const Tensor& loss, const Tensor& logits_grad, const Tensor& logits, const int64_t* labels,
                       int64_t ignored, bool mean) {
  const int64_t rows = logits.size(0), n = logits.size(1);
  int64_t counted = 0;
  for (int64_t row = 0; row < rows; ++row) {
    if (labels[row] == ignored) continue;
    require(labels[row] >= 0 && labels[row] < n, "cross_entropy: label {} is out of range for {} classes", labels[row],
            n);
    ++counted;
  }
  const double scale = mean ? 1 / double(std::max<int64_t>(counted, 1)) : 1;
  with_real(logits.dtype(), [&]<class T>(T) {
    T *slope = address<T>(logits_grad), *x = address<T>(logits);
    const Scratch<T> losses(rows);
    parallel_for(rows, cost_of_exp * n + cost_of_row, [&](int64_t begin, int64_t end) {
      cross_entropy_rows(losses + begin, slope ? slope + begin * n : nullptr, x + begin * n, labels + begin,
                         end - begin, n, ignored, T(scale));
    });
    double total = 0;
    for (int64_t row = 0; row < rows; ++row) total += losses[row];
    *address<T>(loss) = T(total * scale);
  });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(softmax_any);
HWY_EXPORT(softmax_grad_any);
HWY_EXPORT(cross_entropy_any);

void CpuBackend::softmax(const Tensor& out, const Tensor& x, bool log) {
  HWY_DYNAMIC_DISPATCH(softmax_any)(out, x, log);
}

void CpuBackend::softmax_grad(const Tensor& x_grad, const Tensor& gradient, const Tensor& y, bool log) {
  HWY_DYNAMIC_DISPATCH(softmax_grad_any)(x_grad, gradient, y, log);
}

void CpuBackend::cross_entropy(const Tensor& loss, const Tensor& logits_grad, const Tensor& logits,
                               const Tensor& labels, int64_t ignore_index, bool mean) {
  HWY_DYNAMIC_DISPATCH(cross_entropy_any)(loss, logits_grad, logits, address<int64_t>(labels), ignore_index, mean);
}
}  // namespace reel::cpu
#endif
