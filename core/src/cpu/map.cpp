// Elementwise kernels see only packed values of one type. This walks any tensors in tiles that fit the first-level
// cache, and packs and converts those operands that are not in that form already.
#include "cpu/map.h"

namespace reel::cpu {
namespace {

constexpr int64_t tile_size = 1024, transposing_side = 32, floats_in_line = 16;
constexpr int copy_function = 0;

struct Job {
  MapFunction function;  ///< null for a plain copy
  DType compute;
  int operands;  ///< the output, then the inputs
  std::array<Tile, Loop::max_operands> tiles;

  /// Whether the kernel can take operand k where it is, or as one repeated value.
  bool is_ready(int k, int64_t rows, int64_t columns) const {
    const Tile& tile = tiles[k];
    return tile.dtype == compute && (tile.column_stride == 1 || columns == 1) &&
           (rows == 1 || tile.row_stride == columns);
  }
  bool repeats(int k, int64_t rows) const {
    return k > 0 && compute == DType::Float32 && tiles[k].column_stride == 0 && (rows == 1 || tiles[k].row_stride == 0);
  }
};

class TileRunner {
 public:
  explicit TileRunner(const Job& job) : job_(job) {}

  void run(const int64_t* offsets, int64_t rows, int64_t columns) {
    auto tile_of = [&](int k) {
      Tile tile = job_.tiles[k];
      tile.data += offsets[k] * item_size(tile.dtype);
      return tile;
    };
    const Tile out = tile_of(0);
    if (!job_.function) return convert_tile(out, tile_of(1), rows, columns);
    auto buffer = [&](int k) { return Tile{buffers_[k], job_.compute, columns, 1}; };
    if (rows != rows_ || columns != columns_) held_ = {};
    rows_ = rows;
    columns_ = columns;
    MapInput inputs[max_map_inputs];
    for (int k = 1; k < job_.operands; ++k) {
      const Tile in = tile_of(k);
      const bool ready = job_.is_ready(k, rows, columns), repeats = !ready && job_.repeats(k, rows);
      inputs[k - 1] = {ready ? in.data : buffers_[k], repeats};
      if (!ready && std::exchange(held_[k], in.data) != in.data)
        convert_tile(buffer(k), in, repeats ? 1 : rows, repeats ? floats_in_line : columns);
    }
    const bool direct = job_.is_ready(0, rows, columns);
    job_.function(direct ? out.data : buffers_[0], inputs, rows * columns);
    if (!direct) convert_tile(out, buffer(0), rows, columns);
  }

 private:
  const Job& job_;
  std::array<const std::byte*, Loop::max_operands> held_{};  // a broadcast operand is packed once
  int64_t rows_ = 0, columns_ = 0;
  alignas(64) std::byte buffers_[Loop::max_operands][tile_size * sizeof(double)];
};

/// For operands that are each packed like the output, or a single value.
void run_flat(const Job& job, int64_t count) {
  bool needs_tiles = false;
  for (int k = 0; k < job.operands && job.function; ++k)
    needs_tiles = needs_tiles || !(job.is_ready(k, 1, count) || job.repeats(k, 1));
  parallel_for(ceil_div(count, tile_size), tile_size, [&](int64_t begin, int64_t end) {
    TileRunner runner(job);
    const int64_t last = std::min(end * tile_size, count), step = needs_tiles ? tile_size : count;
    for (int64_t start = begin * tile_size; start < last; start += step) {
      int64_t offsets[Loop::max_operands];
      for (int k = 0; k < job.operands; ++k) offsets[k] = start * job.tiles[k].column_stride;
      runner.run(offsets, 1, std::min(step, last - start));
    }
  });
}

void swap_loops(Loop& loop, int a, int b) {
  std::swap(loop.sizes[a], loop.sizes[b]);
  for (auto& strides : loop.strides) std::swap(strides[a], strides[b]);
}

void run_nested(Job job, Loop loop) {
  const int column = loop.rank - 1, row = loop.rank - 2;
  // An input that is packed along another loop is read in squares, which use whole cache lines of both.
  bool transposes = false;
  for (int k = 1; k < job.operands && !transposes; ++k)
    for (int d = 0; d < column && !transposes; ++d)
      if (loop.strides[k][d] == 1 && loop.strides[k][column] > 1) {
        swap_loops(loop, d, row);
        transposes = true;
      }
  const int64_t all_rows = loop.sizes[row], all_columns = loop.sizes[column];
  const int64_t columns = std::min(all_columns, tile_size / (transposes ? std::min(transposing_side, all_rows) : 1));
  const int64_t rows = columns >= 256 && !transposes ? 1 : std::min(all_rows, tile_size / columns);
  for (int k = 0; k < job.operands; ++k) {
    job.tiles[k].row_stride = std::exchange(loop.strides[k][row], loop.strides[k][row] * rows);
    job.tiles[k].column_stride = std::exchange(loop.strides[k][column], loop.strides[k][column] * columns);
  }
  loop.sizes[row] = ceil_div(all_rows, rows);
  loop.sizes[column] = ceil_div(all_columns, columns);
  parallel_for(Odometer::count(loop, loop.rank), rows * columns, [&](int64_t begin, int64_t end) {
    TileRunner runner(job);
    Odometer tile(loop, loop.rank, job.operands, begin);
    for (int64_t i = begin; i < end; ++i, tile.next())
      runner.run(tile.offsets, std::min(rows, all_rows - tile.at[row] * rows),
                 std::min(columns, all_columns - tile.at[column] * columns));
  });
}

}  // namespace

void CpuBackend::map(MapKernel kernel, DType compute, const Tensor& out, std::span<const Tensor* const> inputs) {
  Job job;
  job.function = kernel.function == copy_function ? nullptr
                 : compute == DType::Float32      ? float_function(kernel)
                                                  : scalar_function(kernel, compute);
  job.compute = compute;
  if (compute == DType::Int32 && bool_function(kernel) &&
      std::ranges::all_of(inputs, [](const Tensor* input) { return input->dtype() == DType::Bool; })) {
    job.function = bool_function(kernel);
    job.compute = DType::Bool;
  }
  job.operands = int(inputs.size()) + 1;
  const int64_t count = out.numel();
  bool flat = true;
  for (int k = 0; k < job.operands; ++k) {
    const Tensor& tensor = k == 0 ? out : *inputs[k - 1];
    const detail::TensorImpl& impl = tensor.impl();
    job.tiles[k] = {address<std::byte>(tensor), impl.dtype, 0, impl.numel == 1 ? 0 : 1};
    flat = flat && impl.contiguous && (impl.numel == count || impl.numel == 1);
  }
  if (flat) return run_flat(job, count);

  std::array<Dims, Loop::max_operands> steps;
  for (int k = 0; k < job.operands; ++k) steps[k] = broadcast_strides(k == 0 ? out : *inputs[k - 1], out.impl().shape);
  const Loop loop = plan_loop(out.impl().shape, std::span(steps).first(job.operands));
  if (loop.rank > 1) return run_nested(job, loop);
  for (int k = 0; k < job.operands; ++k) job.tiles[k].column_stride = loop.strides[k][0];
  run_flat(job, count);
}

void CpuBackend::iota(const Tensor& out) {
  with_wide(out.dtype(), [&]<class T>(T) {
    T* values = address<T>(out);
    parallel_for(out.numel(), 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) values[i] = T(i);
    });
  });
}

}  // namespace reel::cpu
