// Products that skip zeros. A bit mask stands for each 64 entries, so nothing is compressed or sorted.
#include "cpu/blocks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/blocks_sparse.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

template <int vectors, bool packed>
HWY_FLATTEN void sparse_rows(const SparseBlock& from) {
  const SparseBlock block = from;
  const int64_t b_vector = packed ? lanes : block.b_vector, last = block.n - (vectors - 1) * lanes;
  for (int64_t i = 0; i < block.m; ++i) {
    if (i < block.upcoming_rows)
      unrolled<ceil_div(vectors * lanes, 16)>(
          [&](int line) { __builtin_prefetch(block.upcoming + i * block.upcoming_row + 16 * line, 0, 2); });
    const uint64_t* masks = block.masks + i * block.mask_row;
    if (block.accumulate && block.words == 1 && masks[0] == 0) continue;
    float* c = block.c + i * block.c_row;
    Floats sums[vectors];
    unrolled<vectors>([&](int v) { sums[v] = block.bias ? load(block.bias + v * lanes) : Floats(0); });
    const float *a = block.a.data + i * block.a.row, *b = block.b;
    for (int64_t word = 0; word < block.words; ++word, a += 64 * block.a.column, b += 64 * block.b_row)
      for (uint64_t mask = masks[word]; mask != 0; mask &= mask - 1) {
        const int64_t p = uint32_t(__builtin_ctzll(mask));
        const Floats factor(a[p * block.a.column]);
        const float* row = b + p * block.b_row;
        unrolled<vectors>([&](int v) { sums[v] = mul_add(factor, load(row + v * b_vector), sums[v]); });
      }
    // Added last: rows of c may overlap, and the sums need not wait for the row before.
    if (block.accumulate) unrolled<vectors>([&](int v) { sums[v] = sums[v] + load(c + v * lanes); });
    unrolled<vectors>([&](int v) { store(sums[v], c + v * lanes, v + 1 < vectors ? lanes : last); });
  }
}

template <int... count>
constexpr auto kernels_of(std::integer_sequence<int, count...> /*counts*/) {
  return std::array{std::array{&sparse_rows<count + 1, false>, &sparse_rows<count + 1, true>}...};
}

HWY_INLINE uint64_t nonzero_bits(const float* values) {
  uint8_t zeros[8] = {};
  hn::StoreMaskBits(floats, (load(values) == Floats(0)).raw, zeros);
  return ~(zeros[0] | uint64_t(zeros[1]) << 8U) & ((uint64_t(1) << lanes) - 1);
}

HWY_INLINE void masks_of_rows(uint64_t* masks, Strided a, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; ++i) {
    const float* row = a.data + i * a.row;
    int64_t start = 0;
    for (; start + 64 <= columns; start += 64) {
      uint64_t mask = 0;
      unrolled<64 / lanes>([&](int v) { mask |= nonzero_bits(row + start + v * lanes) << (v * lanes); });
      *masks++ = mask;
    }
    if (start == columns) continue;
    uint64_t mask = 0;
    for (int64_t j = start; j < columns; j += lanes) mask |= nonzero_bits(row + j) << (j - start);
    *masks++ = mask & ((uint64_t(1) << (columns - start)) - 1);
  }
}

/// Each lane gathers the bits of one row of a column-major matrix, half a mask at a time.
HWY_INLINE void masks_of_columns(uint64_t* masks, Strided a, int64_t rows, int64_t columns) {
  const int64_t words = ceil_div(columns, 64);
  for (int64_t word = 0; word < words; ++word)
    for (int64_t i = 0; i < rows; i += lanes) {
      int32_t halves[2][lanes];
      for (int64_t half = 0; half < 2; ++half) {
        const int64_t start = 64 * word + 32 * half;
        IntVector bits = hn::Zero(ints);
#pragma GCC unroll 4
        for (int64_t j = std::min(start + 32, columns) - 1; j >= start; --j) {
          const Mask nonzero = load(a.data + j * a.column + i) != Floats(0);
          bits = hn::Sub(hn::Add(bits, bits), hn::VecFromMask(ints, hn::RebindMask(ints, nonzero.raw)));
        }
        store(bits, halves[half]);
      }
      for (int64_t lane = 0; lane < std::min(lanes, rows - i); ++lane)
        masks[(i + lane) * words + word] = uint32_t(halves[0][lane]) | uint64_t(uint32_t(halves[1][lane])) << 32U;
    }
}

}  // namespace

void sparse(const SparseBlock& block) {
  static constexpr auto kernels = kernels_of(std::make_integer_sequence<int, SparseBlock::most_vectors>());
  kernels[ceil_div(block.n, lanes) - 1][block.b_vector == lanes ? 1 : 0](block);
}

HWY_FLATTEN void nonzeros(uint64_t* masks, Strided a, int64_t rows, int64_t columns) {
  a.column == 1 ? masks_of_rows(masks, a, rows, columns) : masks_of_columns(masks, a, rows, columns);
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(sparse);
HWY_EXPORT(nonzeros);

void multiply_sparse(const SparseBlock& block) { HWY_DYNAMIC_DISPATCH(sparse)(block); }

void find_nonzeros(uint64_t* masks, Strided a, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(nonzeros)(masks, a, rows, columns);
}

int64_t slab_width(int64_t columns) {
  const int64_t lanes = vector_lanes(), vectors = ceil_div(columns, lanes);
  const int64_t most = lanes > 8 ? 8 : SparseBlock::most_vectors;
  if (vectors <= most) return vectors * lanes;
  // An even count keeps slabs on whole cache lines.
  return round_up(ceil_div(vectors, ceil_div(vectors, most / 2 * 2)), 2) * lanes;
}
}  // namespace reel::cpu
#endif
