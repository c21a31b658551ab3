// Sorting, gathering and scattering.
#include "kernels/kernel.cuh"

namespace reel::gpu {
namespace {

/// A stable order on the positions of each row.
template <class T>
struct Order {
  const T* x;
  int64_t rows, width;
  bool descending;
  __device__ bool precedes(int64_t row, int64_t i, int64_t j) const {
    const T low = x[row * width + (descending ? j : i)], high = x[row * width + (descending ? i : j)];
    if (is_nan(low) != is_nan(high)) return is_nan(high);
    return low < high || (!(high < low) && i < j);
  }
};

/// Keeps the first `kept` positions of each row.
struct Sorted {
  int64_t* positions;
  int64_t kept;
  __device__ void put(int64_t row, int64_t rank, int64_t position) const {
    if (rank < kept) positions[row * kept + rank] = position;
  }
};

constexpr int64_t first_run = 128;

/// Sorts short runs: each value counts those of its run that precede it.
template <class T>
__global__ void sort_runs(Sorted out, Order<T> order) {
  const int64_t row = thread_index() / order.width, i = thread_index() % order.width;
  if (row >= order.rows) return;
  const int64_t start = i - i % first_run, end = std::min(order.width, start + first_run);
  int64_t rank = start;
  for (int64_t j = start; j < end; ++j) rank += order.precedes(row, j, i);
  out.put(row, rank, i);
}

/// Merges pairs of sorted runs: each value finds by bisection how many of the other run precede it.
template <class T>
__global__ void merge_runs(Sorted out, const int64_t* runs, int64_t length, Order<T> order) {
  const int64_t row = thread_index() / order.width, i = thread_index() % order.width;
  if (row >= order.rows) return;
  const int64_t* positions = runs + row * order.width;
  const int64_t own = i / length * length, other = std::min(order.width, (i / length ^ 1) * length);
  int64_t low = other, high = std::min(order.width, other + length);
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (order.precedes(row, positions[middle], positions[i]))
      low = middle + 1;
    else
      high = middle;
  }
  out.put(row, std::min(own, other) + (i - own) + (low - other), positions[i]);
}

template <class T>
void sort(Runtime& gpu, Sorted out, Order<T> order) {
  const int64_t count = order.rows * order.width;
  const Scratch<int64_t> buffers(gpu, order.width > first_run ? 2 * count : 0);
  const auto target = [&](int pass) {
    return first_run << pass >= order.width ? out : Sorted{buffers.get() + pass % 2 * count, order.width};
  };
  launch(gpu, sort_runs<T>, threads(count), target(0), order);
  for (int pass = 0; first_run << pass < order.width; ++pass)
    launch(gpu, merge_runs<T>, threads(count), target(pass + 1), target(pass).positions, first_run << pass, order);
}

/// Calls action(T()) with an integer type of the dtype's size: enough to move values.
template <class Action>
void dispatch_size(DType dtype, const Action& action) {
  const int64_t size = item_size(dtype);
  if (size == 1) action(uint8_t());
  if (size == 2) action(uint16_t());
  if (size == 4) action(uint32_t());
  if (size == 8) action(uint64_t());
}

/// The loop's operands are out, index and x.
template <class T>
__global__ void gather_values(T* out, const int64_t* index, const T* x, int64_t x_step, int64_t count, Bounds bounds,
                              const __grid_constant__ Loop loop) {
  if (thread_index() >= count) return;
  const auto at = locate<3>(loop, loop.rank, thread_index());
  const int64_t chosen = index[at.of[1]];
  out[at.of[0]] = bounds.admit(chosen) ? x[at.of[2] + chosen * x_step] : T(0);
}

/// A line is all that differs only along the scatter's dimension. No two threads write to one place, and each takes
/// its values in order, so sums repeat bit for bit.
struct Scatter {
  Loop lines;  ///< of source, index, out and order
  int64_t line_count, length;
  int64_t source_step, index_step, out_step;
  const int64_t* index;
  const int64_t* order;  ///< optional: each line's positions, stably sorted by index
  Bounds bounds;
};

/// Without an order a thread does a whole line. With one it does one stretch of equal indices, if that starts at its
/// own position.
template <class T, bool add>
__global__ void scatter_values(T* out, const T* source, const __grid_constant__ Scatter job) {
  const int64_t first = thread_index() / job.line_count;
  if (first >= (job.order ? job.length : 1)) return;
  const auto line = locate<4>(job.lines, job.lines.rank, thread_index() % job.line_count);
  const auto position = [&](int64_t i) { return job.order ? job.order[line.of[3] + i] : i; };
  const auto target = [&](int64_t i) { return job.index[line.of[1] + position(i) * job.index_step]; };
  if (first > 0 && target(first - 1) == target(first)) return;
  for (int64_t i = first; i < job.length;) {
    const int64_t chosen = target(i);
    if (!job.bounds.admit(chosen)) return;
    T& place = out[line.of[2] + chosen * job.out_step];
    T value = add ? place : T(0);
    for (; i < job.length && target(i) == chosen; ++i) {
      const T next = source[line.of[0] + position(i) * job.source_step];
      value = add ? T(value + next) : next;
    }
    place = value;
    if (job.order) return;
  }
}

/// A view of `index` with `dim` last, and a size of 1 wherever else it is broadcast.
Tensor distinct_lines(const Tensor& index, int64_t dim) {
  Shape shape = index.shape().erased(dim);
  Dims steps = strides(index).erased(dim);
  for (int64_t d = 0; d < shape.size(); ++d)
    if (steps[d] == 0) shape[d] = 1;
  shape.push_back(index.size(dim));
  steps.push_back(strides(index)[dim]);
  return strided_view(index, shape, steps);
}

}  // namespace

void CudaBackend::argsort(const Tensor& indices, const Tensor& x, bool descending) {
  dispatch_wide(x.dtype(), [&]<class T>(T) {
    sort(*this, {address<int64_t>(indices), indices.size(1)},
         Order<T>{address<T>(x), x.size(0), x.size(1), descending});
  });
}

void CudaBackend::gather(const char* op, const Tensor& out, const Tensor& x, int64_t dim, const Tensor& index) {
  const Loop loop = plan_loop(out.shape(), std::array{strides(out), strides(index), strides(x).with(dim, 0)});
  dispatch_size(x.dtype(), [&]<class T>(T) {
    launch(*this, gather_values<T>, threads(out.numel()), address<T>(out), address<int64_t>(index), address<T>(x),
           strides(x)[dim], out.numel(), Bounds{fault(), op, x.size(dim)}, loop);
  });
}

void CudaBackend::scatter(const char* op, const Tensor& out, int64_t dim, const Tensor& index, const Tensor& source,
                          bool add) {
  constexpr int64_t longest_unsorted = 32;
  const int64_t length = source.size(dim), line_count = source.numel() / length;
  const Shape line_shape = source.shape().erased(dim);
  Tensor order;
  Dims order_strides = Dims::filled(line_shape.size(), 0);
  if (length > longest_unsorted) {
    const Tensor lines = distinct_lines(index, dim);
    const Tensor keys = lines.is_contiguous() ? lines : backend::allocate(lines.shape(), DType::Int64, out.device());
    if (!keys.is_same(lines)) copy(keys, lines);
    order = backend::allocate(keys.shape(), DType::Int64, out.device());
    sort(*this, {address<int64_t>(order), length},
         Order<int64_t>{address<int64_t>(keys), keys.numel() / length, length, false});
    for (int64_t d = 0; d < line_shape.size(); ++d) order_strides[d] = order.size(d) > 1 ? strides(order)[d] : 0;
  }
  const std::array line_strides{strides(source).erased(dim), strides(index).erased(dim), strides(out).erased(dim),
                                order_strides};
  const Scatter job{.lines = plan_loop(line_shape, line_strides),
                    .line_count = line_count,
                    .length = length,
                    .source_step = strides(source)[dim],
                    .index_step = strides(index)[dim],
                    .out_step = strides(out)[dim],
                    .index = address<int64_t>(index),
                    .order = address<int64_t>(order),
                    .bounds = {fault(), op, out.size(dim)}};
  const Grid grid = threads(order.defined() ? source.numel() : line_count);
  if (add)
    dispatch_wide(out.dtype(), [&]<class T>(T) {
      launch(*this, scatter_values<T, true>, grid, address<T>(out), address<T>(source), job);
    });
  else
    dispatch_size(out.dtype(), [&]<class T>(T) {
      launch(*this, scatter_values<T, false>, grid, address<T>(out), address<T>(source), job);
    });
}

}  // namespace reel::gpu
