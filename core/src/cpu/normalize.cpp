// Layer and RMS norm along rows, and batch norm down columns.
#include "cpu/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/normalize.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

/// Floats are summed in runs of this many, and the runs in double.
constexpr int64_t longest_run = 64;

template <class V>
struct Two {
  V a, b;
};

template <class T>
struct Norm {
  int64_t rows, width;
  const T *x, *weight;
  T *mean, *scale;  ///< the saved statistics

  Norm(const Tensor& values, const Tensor& gain, const Tensor& stats)
      : rows(values.size(0)),
        width(values.size(1)),
        x(address<T>(values)),
        weight(address<T>(gain)),
        mean(address<T>(stats)),
        scale(mean + stats.size(1)) {}
  HWY_INLINE Pack<T> weight_at(int64_t column) const { return weight ? load(weight + column) : Pack<T>(1); }
};

/// The means of both terms(column) along a row.
template <class T, class Terms>
HWY_INLINE Two<T> row_means(int64_t width, const Terms& terms) {
  using V = Pack<T>;
  Two<double> total{0, 0};
  for (int64_t start = 0; start < width; start += longest_run * lanes) {
    V a(0), b(0);
    for_lanes<T>(std::min(longest_run * lanes, width - start), [&](int64_t i, auto count) {
      const Two<V> term = terms(start + i);
      a = a + first(term.a, count);
      b = b + first(term.b, count);
    });
    total = {total.a + sum_of_lanes(a), total.b + sum_of_lanes(b)};
  }
  const double share = 1 / double(width);
  return {T(total.a * share), T(total.b * share)};
}

/// Calls use(column, a, b) with the sums of both terms(row, column) down each column.
template <class T, class Terms, class Use>
void column_sums(int64_t rows, int64_t width, const Terms& terms, const Use& use) {
  using V = Pack<T>;
  // Rows that stay in the first-level cache while their columns are walked.
  const int64_t run = std::clamp<int64_t>(4096 / width, 8, longest_run), runs = ceil_div(rows, run);
  const int parts = threads_for(runs, run * width);
  const int64_t padded = round_up(width, 16);
  const Scratch<double> sums(parts * 2 * padded);
  parallel(parts, [&](int part) HWY_FLATTEN {
    double *a_sums = sums + part * 2 * padded, *b_sums = a_sums + padded;
    std::fill_n(a_sums, 2 * padded, 0.0);
    const Share share(runs, part, parts);
    for (int64_t start = share.begin * run; start < share.end * run; start += run)
      for (int64_t column = 0; column < width; column += lanes_of<T>) {
        V a(0), b(0);
        for (int64_t row = start; row < std::min(start + run, rows); ++row) {
          const Two<V> term = terms(row, column);
          a = a + term.a;
          b = b + term.b;
        }
        T spilled[2][lanes_of<T>];
        store(a, spilled[0]);
        store(b, spilled[1]);
        for (int64_t i = 0; i < lanes_of<T>; ++i) a_sums[column + i] += spilled[0][i];
        for (int64_t i = 0; i < lanes_of<T>; ++i) b_sums[column + i] += spilled[1][i];
      }
  });
  for (int64_t column = 0; column < width; ++column) {
    Two<double> total{0, 0};
    for (int64_t part = 0; part < parts; ++part)
      total = {total.a + sums[part * 2 * padded + column], total.b + sums[(part * 2 + 1) * padded + column]};
    use(column, total.a, total.b);
  }
}

template <class T, class Work>
void for_rows(const Norm<T>& norm, const Work& work) {
  parallel_for(norm.rows, 2 * norm.width, [&](int64_t begin, int64_t end) HWY_FLATTEN {
    const Work local = work;  // stores cannot alias a copy's captures
    for (int64_t row = begin; row < end; ++row) local(row, row * norm.width);
  });
}

template <class T>
void normalize_rows(T* out, const Norm<T> norm, const T* bias, const NormSpec spec) {
  using V = Pack<T>;
  for_rows(norm, [=](int64_t row, int64_t at) {
    const T* x = norm.x + at;
    auto moments_about = [&](V centre) {
      return row_means<T>(norm.width, [&](int64_t i) {
        return Two<V>{load(x + i) - centre, (load(x + i) - centre) * (load(x + i) - centre)};
      });
    };
    norm.mean[row] = spec.kind == NormKind::Rms ? 0 : moments_about(V(0)).a;
    const V mean(norm.mean[row]);
    norm.scale[row] = 1 / std::sqrt(moments_about(mean).b + T(spec.eps));
    const V scale(norm.scale[row]);
    for_lanes<T>(norm.width, [&](int64_t i, auto count) {
      store(mul_add((load(x + i) - mean) * scale, norm.weight_at(i), bias ? load(bias + i) : V(0)), out + at + i,
            count);
    });
  });
}

template <class T>
void normalize_columns(T* out, T* running_mean, T* running_var, const Norm<T> norm, const T* bias,
                       const NormSpec& spec) {
  using V = Pack<T>;
  const auto rows = double(norm.rows);
  // Moments about a rough mean lose nothing to cancellation, and need only one pass over everything.
  auto moments = [&](int64_t count, int64_t step, const auto& use) {
    column_sums<T>(
        count, norm.width,
        [=](int64_t row, int64_t column) {
          const V offset = load(norm.x + row * step * norm.width + column) - load(norm.mean + column);
          return Two<V>{offset, offset * offset};
        },
        use);
  };
  const int64_t step = std::max<int64_t>(1, norm.rows / 64), samples = norm.rows / step;
  std::fill_n(norm.mean, norm.width, T(0));
  moments(samples, step,
          [&](int64_t column, double sum, double /*squares*/) { norm.mean[column] = T(sum / double(samples)); });
  moments(norm.rows, 1, [&](int64_t column, double sum, double squares) {
    const double shift = sum / rows, variance = std::max(squares / rows - shift * shift, 0.0);
    norm.mean[column] += T(shift);
    norm.scale[column] = T(1 / std::sqrt(variance + spec.eps));
    if (!running_mean) return;
    running_mean[column] += T(spec.momentum * (norm.mean[column] - running_mean[column]));
    running_var[column] += T(spec.momentum * (variance * rows / (rows - 1) - running_var[column]));
  });
  for_rows(norm, [=](int64_t /*row*/, int64_t at) {
    for_lanes<T>(norm.width, [&](int64_t i, auto count) {
      const V unit = (load(norm.x + at + i) - load(norm.mean + i)) * load(norm.scale + i);
      store(mul_add(unit, norm.weight_at(i), bias ? load(bias + i) : V(0)), out + at + i, count);
    });
  });
}

template <class T, bool by_column>
void normalize_gradients(T* x_grad, T* weight_grad, T* bias_grad, const T* g, const Norm<T> norm, bool centred) {
  using V = Pack<T>;
  auto scale = [=](int64_t row, int64_t column) { return by_column ? load(norm.scale + column) : V(norm.scale[row]); };
  auto unit = [=](int64_t row, int64_t column) {
    const V mean = by_column ? load(norm.mean + column) : V(norm.mean[row]);
    return (load(norm.x + row * norm.width + column) - mean) * scale(row, column);
  };
  const Scratch<T> column_means(2 * norm.width);
  T *mean_g = column_means, *mean_g_unit = mean_g + norm.width;
  if (by_column || weight_grad || bias_grad)
    column_sums<T>(
        norm.rows, norm.width,
        [=](int64_t row, int64_t column) {
          const V upstream = load(g + row * norm.width + column);
          return Two<V>{upstream, upstream * unit(row, column)};
        },
        [&](int64_t column, double plain, double weighted) {
          if (bias_grad) bias_grad[column] = T(plain);
          if (weight_grad) weight_grad[column] = T(weighted);
          mean_g[column] = T(plain / double(norm.rows));
          mean_g_unit[column] = T(weighted / double(norm.rows));
        });
  if (!x_grad) return;
  for_rows(norm, [=](int64_t row, int64_t at) {
    if constexpr (by_column) {
      for_lanes<T>(norm.width, [&](int64_t i, auto count) {
        const V rest = load(g + at + i) - load(mean_g + i) - unit(row, i) * load(mean_g_unit + i);
        store(rest * scale(row, i) * norm.weight_at(i), x_grad + at + i, count);
      });
    } else {
      auto upstream = [&](int64_t i) { return load(g + at + i) * norm.weight_at(i); };
      const Two<T> means =
          row_means<T>(norm.width, [&](int64_t i) { return Two<V>{upstream(i), upstream(i) * unit(row, i)}; });
      for_lanes<T>(norm.width, [&](int64_t i, auto count) {
        store((upstream(i) - V(centred ? means.a : 0) - unit(row, i) * V(means.b)) * scale(row, i), x_grad + at + i,
              count);
      });
    }
  });
}

}  // namespace

void normalize_any(const Tensor& out, const Tensor& stats, const Tensor& running_mean, const Tensor& running_var,
                   const Tensor& x, const Tensor& weight, const Tensor& bias, const NormSpec& spec) {
  with_real(x.dtype(), [&]<class T>(T) {
    const Norm<T> norm(x, weight, stats);
    if (spec.kind != NormKind::Batch) return normalize_rows(address<T>(out), norm, address<T>(bias), spec);
    normalize_columns(address<T>(out), address<T>(running_mean), address<T>(running_var), norm, address<T>(bias), spec);
  });
}

void normalize_grad_any(const Tensor& x_grad, const Tensor& weight_grad, const Tensor& bias_grad,
                        const Tensor& gradient, const Tensor& x, const Tensor& stats, const Tensor& weight,
                        NormKind kind) {
  with_real(x.dtype(), [&]<class T>(T) {
    const auto kernel = kind == NormKind::Batch ? &normalize_gradients<T, true> : &normalize_gradients<T, false>;
    kernel(address<T>(x_grad), address<T>(weight_grad), address<T>(bias_grad), address<T>(gradient),
           Norm<T>(x, weight, stats), kind != NormKind::Rms);
  });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(normalize_any);
HWY_EXPORT(normalize_grad_any);

void CpuBackend::normalize(const Tensor& out, const Tensor& stats, const Tensor& running_mean,
                           const Tensor& running_var, const Tensor& x, const Tensor& weight, const Tensor& bias,
                           const NormSpec& spec) {
  HWY_DYNAMIC_DISPATCH(normalize_any)(out, stats, running_mean, running_var, x, weight, bias, spec);
}

void CpuBackend::normalize_grad(const Tensor& x_grad, const Tensor& weight_grad, const Tensor& bias_grad,
                                const Tensor& gradient, const Tensor& x, const Tensor& stats, const Tensor& weight,
                                NormKind kind) {
  HWY_DYNAMIC_DISPATCH(normalize_grad_any)(x_grad, weight_grad, bias_grad, gradient, x, stats, weight, kind);
}
}  // namespace reel::cpu
#endif
