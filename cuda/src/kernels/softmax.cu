// Softmax, and cross-entropy with its gradient. A row is read several times, but only the first comes from memory.
#include "kernels/reduce.cuh"

namespace reel::gpu {
namespace {

/// softmax(x) is exp(x - largest) / sum, which cannot overflow.
template <class T>
struct Exponentials {
  __device__ Exponentials(const RowShare& row, const T* x) {
    largest = row.combine(-std::numeric_limits<T>::infinity(), Larger(), [&](int64_t i, int64_t) { return x[i]; });
    sum = row.combine(T(0), Plus(), [&](int64_t i, int64_t) { return std::exp(x[i] - largest); });
  }
  T largest, sum;
};

template <class T>
__global__ void softmax_rows(T* out, const T* x, Rows rows, bool log) {
  const RowShare row(rows, thread_index());
  const Exponentials<T> e(row, x);
  const T log_sum = std::log(e.sum), scale = T(1) / e.sum;
  row.for_each(
      [&](int64_t i, int64_t) { out[i] = log ? (x[i] - e.largest) - log_sum : std::exp(x[i] - e.largest) * scale; });
}

template <class T>
__global__ void softmax_rows_grad(T* x_grad, const T* g, const T* y, Rows rows, bool log) {
  const RowShare row(rows, thread_index());
  const T sum = row.combine(T(0), Plus(), [&](int64_t i, int64_t) { return log ? g[i] : g[i] * y[i]; });
  row.for_each([&](int64_t i, int64_t) { x_grad[i] = log ? g[i] - std::exp(y[i]) * sum : y[i] * (g[i] - sum); });
}

struct Labels {
  const int64_t* values;
  int64_t ignored;
  bool mean;
  const int64_t* counted;  ///< how many are not ignored; null where each block can afford to count them itself
  Bounds bounds;
};

struct CountLabels : Summing<int64_t> {
  int64_t* count;
  Labels labels;
  __device__ int64_t load(int64_t at, int64_t /*position*/, int64_t /*column*/) const {
    return labels.values[at] != labels.ignored;
  }
  __device__ void finish(int64_t /*output*/, int64_t sum) const { *count = sum; }
};

/// What each row's loss is multiplied by.
__device__ double loss_scale(const Labels& labels, int64_t rows) {
  if (!labels.mean) return 1;
  int own = 0;
  if (!labels.counted)
    for (int64_t i = threadIdx.x; i < rows; i += block_threads) own += labels.values[i] != labels.ignored;
  const int64_t count = labels.counted ? *labels.counted : combine_lanes(own, block_threads, Plus());
  return count > 0 ? 1 / double(count) : 0;
}

template <class T>
__global__ void cross_entropy_rows(T* loss, T* x_grad, const T* x, Rows rows, Labels labels, double* parts,
                                   unsigned* ticket) {
  const double scale = loss_scale(labels, rows.count);
  double sum = 0;
  const int64_t step = int64_t(gridDim.x) * block_threads;
  for (int64_t first = int64_t(blockIdx.x) * block_threads; first < rows.count * rows.lanes; first += step) {
    const RowShare row(rows, first + threadIdx.x);
    const Exponentials<T> e(row, x);
    const int64_t label = row.width > 0 ? labels.values[row.row] : labels.ignored;
    const bool counts = label != labels.ignored && labels.bounds.admit(label);
    if (counts && row.leads()) sum += std::log(e.sum) - (x[row.start + label] - e.largest);
    if (!x_grad) continue;
    row.for_each([&](int64_t i, int64_t column) {
      x_grad[i] = counts ? (std::exp(x[i] - e.largest) / e.sum - T(column == label)) * T(scale) : T(0);
    });
  }
  sum = combine_lanes(sum, block_threads, Plus());
  if (gridDim.x > 1) {
    if (threadIdx.x == 0) parts[blockIdx.x] = sum;
    if (!is_last_block(ticket, gridDim.x)) return;
    sum = 0;
    for (unsigned i = threadIdx.x; i < gridDim.x; i += block_threads) sum += parts[i];
    sum = combine_lanes(sum, block_threads, Plus());
  }
  if (threadIdx.x == 0) *loss = T(sum * scale);
}

}  // namespace

void CudaBackend::softmax(const Tensor& out, const Tensor& x, bool log) {
  const Rows rows(x);
  dispatch_real(x.dtype(), [&]<class T>(T) {
    launch(*this, softmax_rows<T>, rows.grid(), address<T>(out), address<T>(x), rows, log);
  });
}

void CudaBackend::softmax_grad(const Tensor& x_grad, const Tensor& gradient, const Tensor& y, bool log) {
  const Rows rows(y);
  dispatch_real(y.dtype(), [&]<class T>(T) {
    launch(*this, softmax_rows_grad<T>, rows.grid(), address<T>(x_grad), address<T>(gradient), address<T>(y), rows,
           log);
  });
}

void CudaBackend::cross_entropy(const Tensor& loss, const Tensor& logits_grad, const Tensor& logits,
                                const Tensor& labels, int64_t ignore_index, bool mean) {
  constexpr int64_t most_counted_in_place = 4096;
  const Rows rows(logits);
  const Scratch<int64_t> count(*this, mean && rows.count > most_counted_in_place ? 1 : 0);
  const Labels classes{
      address<int64_t>(labels), ignore_index, mean, count.get(), {fault(), "cross_entropy", rows.width, true}};
  if (count.get()) launch_reduce(*this, CountLabels{{}, count.get(), classes}, {1, rows.count, 1});
  const Grid grid{std::min<int64_t>(rows.grid().x, 8 * multiprocessors())};
  const Scratch<double> parts(*this, grid.x);
  dispatch_real(logits.dtype(), [&]<class T>(T) {
    launch(*this, cross_entropy_rows<T>, grid, address<T>(loss), address<T>(logits_grad), address<T>(logits), rows,
           classes, parts.get(), tickets());
  });
}

}  // namespace reel::gpu
