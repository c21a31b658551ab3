// Ways for threads to combine values. The order never depends on timing, so results repeat bit for bit.
#pragma once

#include "kernels/kernel.cuh"

namespace reel::gpu {

struct Plus {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};
/// NaN wins.
struct Larger {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a > b || is_nan(a) ? a : b;
  }
};

/// Gives each of `lanes` neighbouring threads the combination of all their values. `lanes` is a power of two up to a
/// warp, or the whole block. Every thread of the block must call this.
template <class T, class Combine>
__device__ T combine_lanes(T value, int lanes, Combine combine) {
  for (int distance = (lanes < warp_threads ? lanes : warp_threads) / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(~0U, value, distance));
  if (lanes <= warp_threads) return value;
  __shared__ T of_warps[block_threads / warp_threads];
  if (threadIdx.x % warp_threads == 0) of_warps[threadIdx.x / warp_threads] = value;
  __syncthreads();
  value = of_warps[0];
  for (int warp = 1; warp < block_threads / warp_threads; ++warp) value = combine(value, of_warps[warp]);
  __syncthreads();  // before the next call writes
  return value;
}

/// True in the last of `blocks` blocks to get here, which then sees all that the others wrote.
__device__ inline bool is_last_block(unsigned* ticket, unsigned blocks) {
  __shared__ bool is_last;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    is_last = atomicInc(ticket, blocks - 1) == blocks - 1;  // which wraps the ticket to zero
    __threadfence();
  }
  __syncthreads();
  return is_last;
}

/// A packed matrix in which each row is shared by `lanes` neighbouring threads.
struct Rows {
  explicit Rows(const Tensor& matrix)
      : count(matrix.size(0)),
        width(matrix.size(1)),
        lanes(width > 32 * warp_threads ? block_threads : lanes_for(divide_up(width, 2), warp_threads)) {}
  Grid grid() const { return threads(count * lanes); }
  int64_t count, width;
  int lanes;
};

/// One thread's share of a row. Past the last row it is empty, as the thread must still take part in combine().
struct RowShare {
  __device__ RowShare(const Rows& rows, int64_t thread)
      : row(thread / rows.lanes),
        start(row * rows.width),
        width(row < rows.count ? rows.width : 0),
        lane(int(threadIdx.x) & (rows.lanes - 1)),
        lanes(rows.lanes) {}

  /// Calls action(position in the matrix, column).
  template <class Action>
  __device__ void for_each(const Action& action) const {
#pragma unroll 4
    for (int64_t column = lane; column < width; column += lanes) action(start + column, column);
  }
  /// Over the whole row.
  template <class T, class Combine, class Term>
  __device__ T combine(T value, Combine both, const Term& term) const {
    for_each([&](int64_t i, int64_t column) { value = both(value, T(term(i, column))); });
    return combine_lanes(value, lanes, both);
  }
  /// True in one thread of each real row.
  __device__ bool leads() const { return lane == 0 && width > 0; }

  int64_t row, start, width;
  int lane, lanes;
};

/// A block works on `across` outputs, with `along` threads for each. Where there are too few outputs to fill the GPU,
/// gridDim.y blocks share them, and the last to finish combines their parts.
struct ReducePlan {
  Axis axis;
  int along, across;
};

/// Combines the states of the threads that share an output, which are `step` apart, for the one with lane 0.
template <class Op, class State>
__device__ State combine_states(const Op& op, State state, int lane, int lanes, int step) {
  __shared__ State states[block_threads];
  for (int half = lanes / 2; half > 0; half /= 2) {
    if (lane >= half && lane < 2 * half) states[threadIdx.x] = state;
    __syncthreads();
    if (lane < half) state = op.combine(state, states[threadIdx.x + half * step]);
  }
  return state;
}

/// Folds load(first), load(first + step) and so on, with several loads in flight at a time.
template <class Op, class Load>
__device__ auto fold(const Op& op, int64_t first, int64_t step, int64_t end, const Load& load) {
  auto state = op.identity();
  int64_t i = first;
  for (; i + 3 * step < end; i += 4 * step) {
    const auto a = load(i), b = load(i + step), c = load(i + 2 * step), d = load(i + 3 * step);
    state = op.combine(state, op.combine(op.combine(a, b), op.combine(c, d)));
  }
  for (; i < end; i += step) state = op.combine(state, load(i));
  return state;
}

template <class Op>
__global__ void reduce_axis(const Op op, const ReducePlan plan, typename Op::State* parts, unsigned* tickets) {
  const auto [outer, size, inner] = plan.axis;
  // Neighbouring threads read neighbouring values.
  const int thread = int(threadIdx.x), step = inner == 1 ? 1 : plan.across;
  const int lane = inner == 1 ? thread % plan.along : thread / plan.across;
  const int64_t output = int64_t(blockIdx.x) * plan.across + (inner == 1 ? thread / plan.along : thread % plan.across);
  const int64_t outputs = outer * inner, stride = inner, column = output % inner;
  const int64_t start = (output - column) * size + column;
  const bool is_real = output < outputs;

  auto state = fold(op, int64_t(blockIdx.y) * plan.along + lane, int64_t(gridDim.y) * plan.along, is_real ? size : 0,
                    [&](int64_t i) { return op.load(start + i * stride, i, column); });
  state = combine_states(op, state, lane, plan.along, step);
  if (gridDim.y > 1) {
    if (is_real && lane == 0) parts[blockIdx.y * outputs + output] = state;
    if (!is_last_block(tickets + blockIdx.x, gridDim.y)) return;
    state = fold(op, lane, plan.along, is_real ? gridDim.y : 0, [&](int64_t i) { return parts[i * outputs + output]; });
    state = combine_states(op, state, lane, plan.along, step);
  }
  if (is_real && lane == 0) op.finish(output, state);
}

/// Reduces along an axis in one launch. An Op has a plain type State and the members identity(), combine(a, b),
/// load(position in memory, position along the axis, position in `inner`) and finish(output, state).
template <class Op>
void launch_reduce(Runtime& gpu, const Op& op, Axis axis) {
  constexpr int64_t values_per_thread = 16, parts_per_thread = 32;
  const int64_t outputs = axis.outer * axis.inner;
  const int along = lanes_for(divide_up(axis.size, 4), block_threads / lanes_for(axis.inner, warp_threads));
  const ReducePlan plan{axis, along, block_threads / along};
  Grid grid{divide_up(outputs, plan.across)};
  if (grid.x <= gpu.ticket_count())
    grid.y = std::min(
        {divide_up(axis.size, along * values_per_thread), 2 * gpu.ticket_count() / grid.x, along * parts_per_thread});
  const Scratch<typename Op::State> parts(gpu, grid.y > 1 ? grid.y * outputs : 0);
  launch(gpu, reduce_axis<Op>, grid, op, plan, parts.get(), gpu.tickets());
}

/// The part that all sums have in common.
template <class Sum>
struct Summing {
  using State = Sum;
  __device__ State identity() const { return {}; }
  __device__ State combine(State a, State b) const { return a + b; }
};

}  // namespace reel::gpu
