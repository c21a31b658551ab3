// Elementwise functions. Dense float32 has a small kernel for each function. All else goes through one kernel for each
// compute type, which picks the function at run time: the choice is the same for every thread, so it costs little.
#include "kernels/kernel.cuh"
#include "reel/core/backend/reads.h"

namespace reel::gpu {
namespace maths {
#include "reel/core/backend/scalar_maths-inl.h"
// The vocabulary comes first.
#include "reel/core/backend/functions-inl.h"
// Then the functions.
#include "reel/core/backend/function_table-inl.h"
}  // namespace maths

namespace {

constexpr int parts = 4;
constexpr MapKernel copy_kernel{0, 0}, add_kernel{1, 0};
template <class... Rest>
constexpr bool starts_with_copy_and_add(maths::FunctionList<maths::Copy, maths::Add, Rest...> /*list*/) {
  return true;
}
static_assert(starts_with_copy_and_add(maths::Functions()));

template <class T>
using Values = Run<T, run_length<T>>;

template <class Part, class T>
__device__ Values<T> evaluate(const Values<T>* inputs) {
  Values<T> result;
#pragma unroll
  for (int lane = 0; lane < run_length<T>; ++lane) {
    T operands[Part::arity];
#pragma unroll
    for (int i = 0; i < Part::arity; ++i) operands[i] = inputs[i].at[lane];
    result.at[lane] = Part::evaluate(operands);
  }
  return result;
}

template <class T>
__device__ Values<T> repeated(T value) {
  Values<T> values;
#pragma unroll
  for (T& each : values.at) each = value;
  return values;
}

template <class T>
T literal_value(const Tensor& literal) {
  T result{};
  dispatch<bool, int64_t, double>(literal.dtype(), [&]<class S>(S) { result = convert<T>(*address<S>(literal)); });
  return result;
}

struct DenseMap {
  float* out;
  const float* inputs[max_map_inputs];  ///< null for a literal
  float literals[max_map_inputs];
  int64_t runs;
};

template <class Part>
__global__ void dense_map(const DenseMap map) {
  if (thread_index() >= map.runs) return;
  const int64_t first = thread_index() * run_length<float>;
  Values<float> inputs[Part::arity];
#pragma unroll
  for (int i = 0; i < Part::arity; ++i)
    inputs[i] = map.inputs[i] ? load_run<run_length<float>>(map.inputs[i] + first) : repeated(map.literals[i]);
  store_run(map.out + first, evaluate<Part>(inputs));
}

template <class Part, class /*float*/>
struct DenseKernel {
  static void run(Runtime& gpu, const DenseMap& map) { launch(gpu, dense_map<Part>, threads(map.runs), map); }
};

bool try_dense_map(Runtime& gpu, MapKernel kernel, const Loop& loop, const Tensor& out,
                   std::span<const Tensor* const> inputs) {
  const auto fits = [&](const Tensor& tensor, size_t operand) {
    return tensor.dtype() == DType::Float32 && loop.strides[operand][0] == 1 && alignment_of(address(tensor), 16) == 16;
  };
  if (loop.rank != 1 || loop.sizes[0] % run_length<float> != 0 || !fits(out, 0)) return false;
  DenseMap map{address<float>(out), {}, {}, loop.sizes[0] / run_length<float>};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_literal(*inputs[i]))
      map.literals[i] = literal_value<float>(*inputs[i]);
    else if (fits(*inputs[i], 1 + i))
      map.inputs[i] = address<float>(*inputs[i]);
    else
      return false;
  }
  static const auto table =
      maths::function_table<void (*)(Runtime&, const DenseMap&), DenseKernel, float>(maths::Functions());
  table[kernel.function][kernel.part](gpu, map);
  return true;
}

/// Operand 0 is the output. A thread does one run along the loop's last dimension.
template <class T>
struct GeneralMap {
  Loop loop;
  int64_t runs, runs_per_line;
  void* memory[Loop::max_operands];  ///< null for a literal, or where there is no operand
  DType dtypes[Loop::max_operands];
  T literals[Loop::max_operands];
  int kernel;
};

template <class Action>
__device__ void with_element_type(DType dtype, void* memory, const Action& action) {
  if (dtype == DType::Float32) return action(static_cast<float*>(memory));
  if (dtype == DType::BFloat16) return action(static_cast<BFloat16*>(memory));
  if (dtype == DType::Float16) return action(static_cast<Half*>(memory));
  if (dtype == DType::Float64) return action(static_cast<double*>(memory));
  if (dtype == DType::Int64) return action(static_cast<int64_t*>(memory));
  if (dtype == DType::Int32) return action(static_cast<int32_t*>(memory));
  if (dtype == DType::UInt8) return action(static_cast<uint8_t*>(memory));
  action(static_cast<bool*>(memory));
}

template <class T, class S>
__device__ Values<T> load_values(const S* from, int64_t stride, int count) {
  Run<S, run_length<T>> stored;
  if (stride == 1 && count == run_length<T> && reinterpret_cast<uintptr_t>(from) % sizeof stored == 0) {
    stored = load_run<run_length<T>>(from);
  } else {
#pragma unroll
    for (int lane = 0; lane < run_length<T>; ++lane) stored.at[lane] = from[lane < count ? lane * stride : 0];
  }
  Values<T> values;
#pragma unroll
  for (int lane = 0; lane < run_length<T>; ++lane) values.at[lane] = convert<T>(stored.at[lane]);
  return values;
}

template <class T, class S>
__device__ void store_values(S* to, int64_t stride, int count, const Values<T>& values) {
  Run<S, run_length<T>> stored;
#pragma unroll
  for (int lane = 0; lane < run_length<T>; ++lane) stored.at[lane] = convert<S>(values.at[lane]);
  if (stride == 1 && count == run_length<T> && reinterpret_cast<uintptr_t>(to) % sizeof stored == 0)
    return store_run(to, stored);
#pragma unroll
  for (int lane = 0; lane < run_length<T>; ++lane)
    if (lane < count) to[lane * stride] = stored.at[lane];
}

template <class Part, class T>
__device__ bool evaluate_if(bool chosen, const Values<T>* inputs, Values<T>& result) {
  if constexpr (Part::has_kernel && (Part::integers || std::is_floating_point_v<T>)) {
    if (chosen) result = evaluate<Part>(inputs);
    return chosen;
  } else {
    return false;
  }
}

/// A chain of comparisons with constants, which the compiler turns into a switch.
template <class T, class... Function, int... number>
__device__ Values<T> evaluate_chosen(int kernel, const Values<T>* in, maths::FunctionList<Function...> /*list*/,
                                     std::integer_sequence<int, number...> /*numbers*/) {
  Values<T> result{};
  (void)((evaluate_if<maths::Part<Function, 0>>(kernel == number * parts, in, result) ||
          evaluate_if<maths::Part<Function, 1>>(kernel == number * parts + 1, in, result) ||
          evaluate_if<maths::Part<Function, 2>>(kernel == number * parts + 2, in, result) ||
          evaluate_if<maths::Part<Function, 3>>(kernel == number * parts + 3, in, result)) ||
         ...);
  return result;
}
template <class T, class... Function>
__device__ Values<T> evaluate_chosen(int kernel, const Values<T>* in, maths::FunctionList<Function...> list) {
  return evaluate_chosen<T>(kernel, in, list, std::make_integer_sequence<int, sizeof...(Function)>());
}

template <class T>
__global__ void general_map(const __grid_constant__ GeneralMap<T> map) {
  if (thread_index() >= map.runs) return;
  const int last = map.loop.rank - 1;
  const int64_t line = last > 0 ? thread_index() / map.runs_per_line : 0;
  const int64_t first = (thread_index() - line * map.runs_per_line) * run_length<T>;
  const int count = int(std::min(int64_t(run_length<T>), map.loop.sizes[last] - first));
  const auto offsets = locate<Loop::max_operands>(map.loop, last, line);

  Values<T> inputs[max_map_inputs];
#pragma unroll
  for (int i = 1; i <= max_map_inputs; ++i) {
    inputs[i - 1] = repeated(map.literals[i]);
    if (!map.memory[i]) continue;
    const int64_t stride = map.loop.strides[i][last];
    with_element_type(map.dtypes[i], map.memory[i], [&](const auto* from) {
      inputs[i - 1] = load_values<T>(from + offsets.of[i] + first * stride, stride, count);
    });
  }
  const Values<T> result = evaluate_chosen<T>(map.kernel, inputs, maths::Functions());
  const int64_t stride = map.loop.strides[0][last];
  with_element_type(map.dtypes[0], map.memory[0],
                    [&](auto* to) { store_values<T>(to + offsets.of[0] + first * stride, stride, count, result); });
}

template <class T>
void launch_general_map(Runtime& gpu, MapKernel kernel, const Loop& loop, const Tensor& out,
                        std::span<const Tensor* const> inputs) {
  const int64_t line = loop.sizes[loop.rank - 1], runs_per_line = divide_up(line, run_length<T>);
  GeneralMap<T> map{loop, out.numel() / line * runs_per_line,   runs_per_line, {address(out)}, {out.dtype()},
                    {},   kernel.function * parts + kernel.part};
  for (size_t i = 0; i < inputs.size(); ++i) {
    map.dtypes[1 + i] = inputs[i]->dtype();
    if (is_literal(*inputs[i]))
      map.literals[1 + i] = literal_value<T>(*inputs[i]);
    else
      map.memory[1 + i] = address(*inputs[i]);
  }
  launch(gpu, general_map<T>, threads(map.runs), map);
}

/// Copies tiles of the loop's last two dimensions through shared memory, so that both the reads, which run along the
/// first of them, and the writes, which run along the second, fill whole cache lines.
template <class S>
__global__ void transposing_copy(S* out, const S* x, const __grid_constant__ Loop loop) {
  constexpr int side = warp_threads;
  __shared__ Computed<S> tile[side][side + 1];  // the spare column spreads a column over all banks
  const int row_dim = loop.rank - 2;
  const int64_t rows = loop.sizes[row_dim], columns = loop.sizes[row_dim + 1];
  const int64_t across = divide_up(columns, side), down = divide_up(rows, side);
  const int64_t left = blockIdx.x % across * side, top = blockIdx.x / across % down * side;
  const auto matrix = locate<2>(loop, row_dim, blockIdx.x / across / down);
  const int lane = threadIdx.x % side;
  for (int i = threadIdx.x / side; i < side; i += block_threads / side)
    if (left + i < columns && top + lane < rows)
      tile[i][lane] = convert<Computed<S>>(x[matrix.of[1] + (left + i) * loop.strides[1][row_dim + 1] + top + lane]);
  __syncthreads();
  for (int i = threadIdx.x / side; i < side; i += block_threads / side)
    if (top + i < rows && left + lane < columns)
      out[matrix.of[0] + (top + i) * loop.strides[0][row_dim] + left + lane] = convert<S>(tile[lane][i]);
}

bool try_transposing_copy(Runtime& gpu, const Loop& loop, const Tensor& out, const Tensor& x) {
  constexpr int64_t shortest_side = 16;
  if (loop.rank < 2 || x.dtype() != out.dtype() || (x.dtype() != DType::Float32 && x.dtype() != DType::BFloat16))
    return false;
  const int64_t rows = loop.sizes[loop.rank - 2], columns = loop.sizes[loop.rank - 1];
  if (loop.strides[0][loop.rank - 1] != 1 || loop.strides[1][loop.rank - 2] != 1) return false;
  if (std::min(rows, columns) < shortest_side) return false;
  const Grid tiles{out.numel() / (rows * columns) * divide_up(rows, warp_threads) * divide_up(columns, warp_threads)};
  dispatch<float, BFloat16>(
      x.dtype(), [&]<class S>(S) { launch(gpu, transposing_copy<S>, tiles, address<S>(out), address<S>(x), loop); });
  return true;
}

DType compute_type(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }

}  // namespace

void CudaBackend::map(MapKernel kernel, DType compute, const Tensor& out, std::span<const Tensor* const> inputs) {
  const Shape shape = out.shape();
  std::array<Dims, Loop::max_operands> operand_strides{strides(out)};
  for (size_t i = 0; i < inputs.size(); ++i) operand_strides[1 + i] = broadcast_strides(*inputs[i], shape);
  const Loop loop = plan_loop(shape, std::span(operand_strides).first(1 + inputs.size()));
  if (compute == DType::Float32) {
    if (try_dense_map(*this, kernel, loop, out, inputs)) return;
    if (kernel.function == copy_kernel.function && try_transposing_copy(*this, loop, out, *inputs[0])) return;
  }
  dispatch<float, double, int32_t, int64_t>(
      compute, [&]<class T>(T) { launch_general_map<T>(*this, kernel, loop, out, inputs); });
}

void CudaBackend::copy(const Tensor& out, const Tensor& x) {
  map(copy_kernel, compute_type(out.dtype()), out, std::array{&x});
}

void CudaBackend::add_to(const Tensor& out, const Tensor& addend) {
  map(add_kernel, compute_type(out.dtype()), out, std::array{&out, &addend});
}

}  // namespace reel::gpu
