#include "cpu/blocks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/blocks_dense.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

/// Sums in registers, from one broadcast of a for each row and one load of b for each vector.
template <int rows, int vectors>
HWY_NOINLINE HWY_FLATTEN void dense_tile(const DenseBlock& block, int64_t i, int64_t j, const float* b) {
  Floats sums[rows][vectors];
  unrolled<vectors>([&](int v) {
    const Floats start = block.bias ? load(block.bias + j + v * lanes) : Floats(0);
    unrolled<rows>([&](int r) { sums[r][v] = start; });
  });
  const int64_t a_row = block.a.row, a_column = block.a.column, b_row = block.b_row;
  for (int64_t segment = 0; segment < block.segments; ++segment) {
    const float* a = block.a.data + i * a_row + segment * block.a_segment;
#pragma GCC unroll 2
    for (int64_t left = block.k; left > 0; --left, a += a_column, b += b_row) {
      Floats columns[vectors];
      unrolled<vectors>([&](int v) { columns[v] = load(b + v * lanes); });
      unrolled<rows>([&](int r) {
        const Floats factor(a[r * a_row]);
        unrolled<vectors>([&](int v) { sums[r][v] = mul_add(factor, columns[v], sums[r][v]); });
      });
    }
  }
  const int64_t c_row = block.c_row, last = block.n - j - (vectors - 1) * lanes;
  float* c = block.c + i * c_row + j;
  if (block.accumulate)
    unrolled<rows>(
        [&](int r) { unrolled<vectors>([&](int v) { sums[r][v] = sums[r][v] + load(c + r * c_row + v * lanes); }); });
  unrolled<rows>([&](int r) {
    unrolled<vectors>([&](int v) { store(sums[r][v], c + r * c_row + v * lanes, v + 1 < vectors ? lanes : last); });
  });
}

constexpr int dot_rows = 3, dot_columns = 4;

template <int rows, int columns>
HWY_NOINLINE HWY_FLATTEN void dot_tile(const DotBlock& block, int64_t i, int64_t j) {
  const int64_t a_row = block.a_row, b_row = block.b_row;
  const float *a = block.a + i * a_row, *b = block.b + j * b_row;
  Floats sums[rows][columns];
  unrolled<rows>([&](int r) { unrolled<columns>([&](int s) { sums[r][s] = Floats(0); }); });
  // Each pass over these rows of b fetches one of the rows that come next.
  const int64_t pass = i / dot_rows;
  const float* upcoming = b + (pass < columns && j + columns + pass < block.n ? columns + pass : 0) * b_row;
  for_lanes<float>(block.k, [&](int64_t p, auto count) {
    __builtin_prefetch(upcoming + p, 0, 2);
    Floats left[rows];
    unrolled<rows>([&](int r) { left[r] = first(load(a + r * a_row + p), count); });
    unrolled<columns>([&](int s) {
      const Floats right = first(load(b + s * b_row + p), count);
      unrolled<rows>([&](int r) { sums[r][s] = mul_add(left[r], right, sums[r][s]); });
    });
  });
  unrolled<rows>([&](int r) {
    unrolled<columns>([&](int s) {
      float& c = block.c[(i + r) * block.c_row + j + s];
      c = sum_of_lanes(sums[r][s]) + (block.accumulate ? c : block.bias ? block.bias[j + s] : 0);
    });
  });
}

template <int... row>
constexpr auto dense_tiles(std::integer_sequence<int, row...> /*rows*/) {
  return std::array{std::array{&dense_tile<row + 1, 1>, &dense_tile<row + 1, 2>}...};
}

template <int rows>
constexpr std::array dot_tiles{&dot_tile<rows, 1>, &dot_tile<rows, 2>, &dot_tile<rows, 3>, &dot_tile<rows, 4>};

using Four = float __attribute__((vector_size(16)));

HWY_INLINE void transpose_four(float* to, int64_t to_row, const float* from, int64_t from_row) {
  Four in[4];
  unrolled<4>([&](int i) { std::memcpy(in + i, from + i * from_row, sizeof(Four)); });
  const Four low01 = __builtin_shufflevector(in[0], in[1], 0, 4, 1, 5),
             high01 = __builtin_shufflevector(in[0], in[1], 2, 6, 3, 7);
  const Four low23 = __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5),
             high23 = __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7);
  const Four out[4] = {
      __builtin_shufflevector(low01, low23, 0, 1, 4, 5), __builtin_shufflevector(low01, low23, 2, 3, 6, 7),
      __builtin_shufflevector(high01, high23, 0, 1, 4, 5), __builtin_shufflevector(high01, high23, 2, 3, 6, 7)};
  unrolled<4>([&](int i) { std::memcpy(to + i * to_row, out + i, sizeof(Four)); });
}

}  // namespace

int64_t lanes_here() { return lanes; }

void dense(const DenseBlock& block) {
  constexpr int64_t most = DenseBlock::tile_rows;
  static constexpr auto tiles = dense_tiles(std::make_integer_sequence<int, most>());
  for (int64_t i = 0, rows = 0; i < block.m; i += rows) {
    const int64_t left = block.m - i;
    rows = left > most && left < most + 4 ? 4 : std::min(left, most);  // too few sums would wait on each other
    const float* b = block.b;
    for (int64_t j = 0; j < block.n; j += DenseBlock::tile_vectors * lanes, b += block.b_panel)
      tiles[rows - 1][block.n - j > lanes ? 1 : 0](block, i, j, b);
  }
}

void dots(const DotBlock& block) {
  static constexpr std::array tiles{dot_tiles<1>, dot_tiles<2>, dot_tiles<3>};
  for (int64_t j = 0; j < block.n; j += dot_columns)
    for (int64_t i = 0; i < block.m; i += dot_rows)
      tiles[std::min<int64_t>(block.m - i, dot_rows) - 1][std::min<int64_t>(block.n - j, dot_columns) - 1](block, i, j);
}

HWY_FLATTEN void copy(float* to, int64_t stride, Strided from, int64_t rows, int64_t columns) {
  constexpr int64_t rows_ahead = 8, line = 16;
  if (from.column == 1) {
    for (int64_t i = 0; i < rows; ++i) {
      const float* row = from.data + i * from.row;
      if (i + rows_ahead < rows && from.row > 4 * columns)
        for (int64_t j = 0; j < columns; j += line) __builtin_prefetch(row + rows_ahead * from.row + j);
      for_lanes<float>(columns, [&](int64_t j, auto count) { store(load(row + j), to + i * stride + j, count); });
    }
    return;
  }
  const int64_t whole_rows = from.row == 1 ? rows / 4 * 4 : 0, whole_columns = columns / 4 * 4;
  for (int64_t band = 0; band < whole_rows; band += 4 * line)
    for (int64_t j = 0; j < whole_columns; j += 4)
      for (int64_t i = band; i < std::min(band + 4 * line, whole_rows); i += 4)
        transpose_four(to + i * stride + j, stride, from.data + j * from.column + i, from.column);
  for (int64_t i = whole_columns < columns ? 0 : whole_rows; i < rows; ++i)
    for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; ++j) to[i * stride + j] = *from.from(i, j).data;
}

HWY_FLATTEN bool moderate(const float* values, int64_t count) {
  // As integers, magnitudes keep their order and NaN is above them all.
  IntVector largest = hn::Zero(ints);
  for_lanes<float>(count, [&](int64_t i, auto present) {
    largest = hn::Max(largest, hn::BitCast(ints, abs(first(load(values + i), present)).raw));
  });
  return hn::AllTrue(ints, hn::Lt(largest, hn::BitCast(ints, Floats(1e15).raw)));
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(lanes_here);
HWY_EXPORT(dense);
HWY_EXPORT(dots);
HWY_EXPORT(copy);
HWY_EXPORT(moderate);

int64_t vector_lanes() { return HWY_DYNAMIC_DISPATCH(lanes_here)(); }
void multiply_dense(const DenseBlock& block) { HWY_DYNAMIC_DISPATCH(dense)(block); }
void multiply_dots(const DotBlock& block) { HWY_DYNAMIC_DISPATCH(dots)(block); }
bool all_moderate(const float* values, int64_t count) { return HWY_DYNAMIC_DISPATCH(moderate)(values, count); }

void copy_block(float* to, int64_t stride, Strided from, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(copy)(to, stride, from, rows, columns);
}

void pack_panels(float* to, Strided from, int64_t rows, int64_t columns) {
  const int64_t width = panel_width();
  if (columns % width != 0) std::fill_n(to + columns / width * width * rows, rows * width, 0.0F);
  // A few rows at a time, so that a row-major source is read along its rows.
  const int64_t band = from.column == 1 ? 16 : rows;
  for (int64_t i = 0; i < rows; i += band)
    for (int64_t j = 0; j < columns; j += width)
      copy_block(to + j * rows + i * width, width, from.from(i, j), std::min(band, rows - i),
                 std::min(width, columns - j));
}
}  // namespace reel::cpu
#endif
