// Elementwise kernels see only packed values of one type. Tensors whose rows are in that form are taken where they are.
// Any others are walked in tiles that fit the first-level cache, where they are packed and converted.
#include "cpu/map.h"

namespace reel::cpu {
namespace {

constexpr int64_t tile_size = 1024, transposing_side = 32;
constexpr int copy_function = 0;

struct Job {
  MapFunction function;  ///< null for a plain copy
  DType compute;
  int operands;  ///< the output, then the inputs
  std::array<Tile, Loop::max_operands> tiles;

  Tile tile_at(int k, const int64_t* offsets) const {
    Tile tile = tiles[k];
    tile.data += offsets[k] * item_size(tile.dtype);
    return tile;
  }

  bool has_usable_rows() const {
    for (int k = 0; k < operands; ++k) {
      const bool repeats = k > 0 && tiles[k].column_stride == 0 && compute == DType::Float32;
      if (function && (tiles[k].dtype != compute || (tiles[k].column_stride != 1 && !repeats))) return false;
    }
    return true;
  }

  void run_rows(const int64_t* offsets, int64_t rows, int64_t columns) const {
    const Tile out = tile_at(0, offsets);
    if (!function) return convert_tile(out, tile_at(1, offsets), rows, columns);
    const int64_t size = item_size(compute);
    MapInput inputs[max_map_inputs];
    for (int64_t row = 0; row < rows; ++row) {
      for (int k = 1; k < operands; ++k)
        inputs[k - 1] = {tiles[k].data + (offsets[k] + row * tiles[k].row_stride) * size, tiles[k].column_stride == 0};
      function(out.data + row * out.row_stride * size, inputs, columns);
    }
  }
};

class TileRunner {
 public:
  explicit TileRunner(const Job& job) : job_(job) {}

  void run(const int64_t* offsets, int64_t rows, int64_t columns) {
    if (!job_.function) return job_.run_rows(offsets, rows, columns);
    const Tile out = job_.tile_at(0, offsets);
    auto is_ready = [&](const Tile& tile) {
      return tile.dtype == job_.compute && (tile.column_stride == 1 || columns == 1) &&
             (rows == 1 || tile.row_stride == columns);
    };
    auto buffer = [&](int k) { return Tile{buffers_[k], job_.compute, columns, 1}; };
    if (rows != rows_ || columns != columns_) held_ = {};
    rows_ = rows;
    columns_ = columns;
    MapInput inputs[max_map_inputs];
    for (int k = 1; k < job_.operands; ++k) {
      const Tile in = job_.tile_at(k, offsets);
      inputs[k - 1] = {is_ready(in) ? in.data : buffers_[k], rows * columns == 1};  // a number has no padding
      if (!is_ready(in) && std::exchange(held_[k], in.data) != in.data) convert_tile(buffer(k), in, rows, columns);
    }
    job_.function(is_ready(out) ? out.data : buffers_[0], inputs, rows * columns);
    if (!is_ready(out)) convert_tile(out, buffer(0), rows, columns);
  }

 private:
  const Job& job_;
  std::array<const std::byte*, Loop::max_operands> held_{};  // a broadcast operand is packed once
  int64_t rows_ = 0, columns_ = 0;
  alignas(64) std::byte buffers_[Loop::max_operands][tile_size * sizeof(double)];
};

/// For operands that are each packed like the output, or a single value.
void run_flat(const Job& job, int64_t count) {
  const bool in_place = job.has_usable_rows();
  parallel_for(ceil_div(count, tile_size), tile_size, [&](int64_t begin, int64_t end) {
    TileRunner runner(job);
    const int64_t last = std::min(end * tile_size, count), step = in_place ? count : tile_size;
    for (int64_t start = begin * tile_size; start < last; start += step) {
      int64_t offsets[Loop::max_operands];
      for (int k = 0; k < job.operands; ++k) offsets[k] = start * job.tiles[k].column_stride;
      const int64_t length = std::min(step, last - start);
      in_place ? job.run_rows(offsets, 1, length) : runner.run(offsets, 1, length);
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
  bool packs_once = true;  // then tiles cost less than a call for each short row
  for (int k = 0; k < job.operands; ++k) {
    job.tiles[k].column_stride = loop.strides[k][column];
    packs_once = packs_once && (loop.strides[k][row] == 0 || loop.strides[k][row] == all_columns);
  }
  const bool in_place = !transposes && all_columns >= (packs_once ? 256 : 64) && job.has_usable_rows();
  const int64_t area = in_place ? thread_grain : tile_size;
  const int64_t columns = std::min(all_columns, area / (transposes ? std::min(transposing_side, all_rows) : 1));
  const int64_t rows = columns >= 256 && !transposes && !in_place ? 1 : std::min(all_rows, area / columns);
  for (int k = 0; k < job.operands; ++k) {
    job.tiles[k].row_stride = std::exchange(loop.strides[k][row], loop.strides[k][row] * rows);
    loop.strides[k][column] *= columns;
  }
  loop.sizes[row] = ceil_div(all_rows, rows);
  loop.sizes[column] = ceil_div(all_columns, columns);
  parallel_for(Odometer::count(loop, loop.rank), rows * columns, [&](int64_t begin, int64_t end) {
    TileRunner runner(job);
    Odometer tile(loop, loop.rank, job.operands, begin);
    for (int64_t i = begin; i < end; ++i, tile.next()) {
      const int64_t height = std::min(rows, all_rows - tile.at[row] * rows);
      const int64_t width = std::min(columns, all_columns - tile.at[column] * columns);
      in_place ? job.run_rows(tile.offsets, height, width) : runner.run(tile.offsets, height, width);
    }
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
  float numbers[Loop::max_operands];
  for (int k = 0; k < job.operands; ++k) {
    const Tensor& tensor = k == 0 ? out : *inputs[k - 1];
    const detail::TensorImpl& impl = tensor.impl();
    job.tiles[k] = {address<std::byte>(tensor), impl.dtype, 0, impl.numel == 1 && count > 1 ? 0 : 1};
    if (impl.literal && job.function && compute == DType::Float32) {
      const Tile number{reinterpret_cast<std::byte*>(&numbers[k]), compute, 0, 0};
      convert_tile(number, std::exchange(job.tiles[k], number), 1, 1);
    }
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
