// Layer, RMS and batch normalisation of a packed matrix.
#include "kernels/reduce.cuh"

namespace reel::gpu {
namespace {

/// The statistics of each row, or of each column.
template <class T>
struct Stats {
  explicit Stats(const Tensor& stats) : mean(address<T>(stats)), scale(mean + stats.size(1)) {}
  __device__ T normalized(T value, int64_t of) const { return (value - mean[of]) * scale[of]; }
  T *mean, *scale;
};

template <class T>
struct Affine {
  const T *weight, *bias;
  __device__ T weighted(T value, int64_t column) const { return weight ? value * weight[column] : value; }
  __device__ T operator()(T value, int64_t column) const {
    return weighted(value, column) + (bias ? bias[column] : T(0));
  }
};

struct TwoSums {
  double first, second;
  __device__ TwoSums operator+(TwoSums other) const { return {first + other.first, second + other.second}; }
};

template <class T>
__global__ void normalize_rows(T* out, Stats<T> stats, const T* x, Affine<T> affine, Rows rows, bool centred,
                               double eps) {
  const RowShare row(rows, thread_index());
  const T mean = centred ? T(row.combine(0.0, Plus(), [&](int64_t i, int64_t) { return x[i]; }) / rows.width) : T(0);
  const double squares = row.combine(0.0, Plus(), [&](int64_t i, int64_t) { return (x[i] - mean) * (x[i] - mean); });
  const T scale = T(1) / std::sqrt(T(squares / rows.width + eps));
  row.for_each([&](int64_t i, int64_t column) { out[i] = affine((x[i] - mean) * scale, column); });
  if (row.leads()) {
    stats.mean[row.row] = mean;
    stats.scale[row.row] = scale;
  }
}

template <class T>
__global__ void normalize_rows_grad(T* x_grad, const T* g, const T* x, Stats<T> stats, Affine<T> affine, Rows rows,
                                    bool centred) {
  const RowShare row(rows, thread_index());
  const T mean = row.width > 0 ? stats.mean[row.row] : T(0), scale = row.width > 0 ? stats.scale[row.row] : T(0);
  const auto weighted = [&](int64_t i, int64_t column) { return affine.weighted(g[i], column); };
  const auto product = [&](int64_t i, int64_t column) { return weighted(i, column) * (x[i] - mean) * scale; };
  const T shift = centred ? T(row.combine(0.0, Plus(), weighted) / rows.width) : T(0);
  const T slope = T(row.combine(0.0, Plus(), product) / rows.width);
  row.for_each([&](int64_t i, int64_t column) {
    x_grad[i] = scale * (weighted(i, column) - shift - (x[i] - mean) * scale * slope);
  });
}

/// Sums each column's distances from its first value, and their squares: one pass, yet a large mean does no harm.
template <class T>
struct ColumnStats : Summing<TwoSums> {
  Stats<T> stats;
  T *running_mean, *running_var;
  const T* x;
  double rows;
  NormSpec spec;
  __device__ TwoSums load(int64_t at, int64_t /*row*/, int64_t column) const {
    const double distance = double(x[at]) - double(x[column]);
    return {distance, distance * distance};
  }
  __device__ void finish(int64_t column, TwoSums sums) const {
    const double shift = sums.first / rows, mean = x[column] + shift;
    const double variance = Larger()(sums.second / rows - shift * shift, 0.0);
    stats.mean[column] = T(mean);
    stats.scale[column] = T(1 / std::sqrt(variance + spec.eps));
    if (running_mean) running_mean[column] += T(spec.momentum * (mean - running_mean[column]));
    if (running_var) running_var[column] += T(spec.momentum * (variance * rows / (rows - 1) - running_var[column]));
  }
};

/// The gradients of the bias and the weight.
template <class T>
struct ColumnGrads : Summing<TwoSums> {
  T *bias_grad, *weight_grad;
  const T *g, *x;
  Stats<T> stats;
  bool stats_by_column;
  __device__ TwoSums load(int64_t at, int64_t row, int64_t column) const {
    return {g[at], g[at] * stats.normalized(x[at], stats_by_column ? column : row)};
  }
  __device__ void finish(int64_t column, TwoSums sums) const {
    if (bias_grad) bias_grad[column] = T(sums.first);
    if (weight_grad) weight_grad[column] = T(sums.second);
  }
};

/// A thread does a few rows of one column, so that it reads that column's numbers once.
struct ColumnShare {
  static constexpr int rows = 4;
  static Grid grid(const Axis& axis) { return threads(divide_up(axis.size, rows) * axis.inner); }
  __device__ explicit ColumnShare(const Axis& axis)
      : column(thread_index() % axis.inner),
        first((thread_index() - column) * rows + column),
        step(axis.inner),
        end(axis.size * axis.inner) {}
  /// out = value(position), with all reads before the first write.
  template <class T, class Value>
  __device__ void fill(T* out, const Value& value) const {
    T values[rows];
#pragma unroll
    for (int r = 0; r < rows; ++r) values[r] = first + r * step < end ? value(first + r * step) : T(0);
#pragma unroll
    for (int r = 0; r < rows; ++r)
      if (first + r * step < end) out[first + r * step] = values[r];
  }
  int64_t column, first, step, end;
};

template <class T>
__global__ void normalize_columns(T* out, const T* x, Stats<T> stats, Affine<T> affine, Axis axis) {
  const ColumnShare share(axis);
  share.fill(out, [&](int64_t i) { return affine(stats.normalized(x[i], share.column), share.column); });
}

template <class T>
__global__ void normalize_columns_grad(T* x_grad, ColumnGrads<T> sums, Affine<T> affine, Axis axis) {
  const ColumnShare share(axis);
  const int64_t column = share.column;
  const T shift = sums.bias_grad[column] / T(axis.size), slope = sums.weight_grad[column] / T(axis.size);
  const T scale = affine.weighted(sums.stats.scale[column], column);
  share.fill(x_grad,
             [&](int64_t i) { return scale * (sums.g[i] - shift - sums.stats.normalized(sums.x[i], column) * slope); });
}

}  // namespace

void CudaBackend::normalize(const Tensor& out, const Tensor& stats, const Tensor& running_mean,
                            const Tensor& running_var, const Tensor& x, const Tensor& weight, const Tensor& bias,
                            const NormSpec& spec) {
  const Rows rows(x);
  const Axis columns{1, rows.count, rows.width};
  dispatch_real(x.dtype(), [&]<class T>(T) {
    const Affine<T> affine{address<T>(weight), address<T>(bias)};
    const Stats<T> found(stats);
    if (spec.kind != NormKind::Batch)
      return launch(*this, normalize_rows<T>, rows.grid(), address<T>(out), found, address<T>(x), affine, rows,
                    spec.kind == NormKind::Layer, spec.eps);
    const ColumnStats<T> op{
        {}, found, address<T>(running_mean), address<T>(running_var), address<T>(x), double(rows.count), spec};
    launch_reduce(*this, op, columns);
    launch(*this, normalize_columns<T>, ColumnShare::grid(columns), address<T>(out), op.x, found, affine, columns);
  });
}

void CudaBackend::normalize_grad(const Tensor& x_grad, const Tensor& weight_grad, const Tensor& bias_grad,
                                 const Tensor& gradient, const Tensor& x, const Tensor& stats, const Tensor& weight,
                                 NormKind kind) {
  const Rows rows(x);
  const Axis columns{1, rows.count, rows.width};
  const bool is_batch = kind == NormKind::Batch;
  dispatch_real(x.dtype(), [&]<class T>(T) {
    const Affine<T> affine{address<T>(weight), nullptr};
    ColumnGrads<T> sums{
        {},      address<T>(bias_grad), address<T>(weight_grad), address<T>(gradient), address<T>(x), Stats<T>(stats),
        is_batch};
    // Batch norm's own gradient needs both sums, wanted or not.
    const Scratch<T> spare(*this, is_batch ? 2 * rows.width : 0);
    if (is_batch && !sums.bias_grad) sums.bias_grad = spare.get();
    if (is_batch && !sums.weight_grad) sums.weight_grad = spare.get() + rows.width;
    if (sums.bias_grad || sums.weight_grad) launch_reduce(*this, sums, columns);
    if (!x_grad.defined()) return;
    if (is_batch)
      launch(*this, normalize_columns_grad<T>, ColumnShare::grid(columns), address<T>(x_grad), sums, affine, columns);
    else
      launch(*this, normalize_rows_grad<T>, rows.grid(), address<T>(x_grad), sums.g, sums.x, sums.stats, affine, rows,
             kind == NormKind::Layer);
  });
}

}  // namespace reel::gpu
