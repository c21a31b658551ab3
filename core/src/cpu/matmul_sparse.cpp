// ReLU and dropout leave gradients mostly zero, and many inputs are so to begin with.
#include "cpu/product.h"

namespace reel::cpu {
namespace {

/// The share of non-zeros, from a fixed sample.
double density(Strided a, int64_t rows, int64_t columns) {
  constexpr int64_t samples = 256;
  int64_t found = 0;
  for (uint32_t i = 0, x = 0, y = 0; i < samples; ++i, x += 0xc13fa9a9U, y += 0x91e10da5U)  // spreads points evenly
    found += int64_t(*a.from(int64_t(x * uint64_t(rows) >> 32U), int64_t(y * uint64_t(columns) >> 32U)).data != 0);
  return double(found) / samples;
}

/// The time that skipping the zeros of a [m, k] takes, as a share of the dense product's.
double relative_cost(Strided a, int64_t m, int64_t n, int64_t k) {
  const double fixed = 0.08 + 10.0 / double(n) + 4.0 / double(m);  // sums in memory, finding zeros, packing
  const double vectors = double(slab_width(n)) / double(vector_lanes());
  return fixed > 0.6 ? 1 : fixed + 1.5 * density(a, m, k) * std::max(1.0, 8 / vectors);
}

/// One thread's part. With `turned`, p.c is [n, m] and gets the transpose.
bool multiply_part(const Product& p, Share rows, Share columns, bool turned) {
  constexpr int64_t rows_at_once = 512;
  const int64_t width = slab_width(columns.end - columns.begin), words = ceil_div(p.k, 64), lanes = vector_lanes();
  const Scratch<uint64_t> masks(rows_at_once * words);
  const Scratch<float> slab(64 * width), upright(turned ? rows_at_once * width : 0);
  std::fill_n(slab.get(), 64 * width, 0.0F);
  for (int64_t i = rows.begin; i < rows.end; i += rows_at_once) {
    const int64_t m = std::min(rows_at_once, rows.end - i);
    find_nonzeros(masks, p.a.from(i, 0), m, p.k);
    for (int64_t j = columns.begin; j < columns.end; j += width) {
      const int64_t n = std::min(width, columns.end - j);
      for (int64_t word = 0; word < words; ++word) {
        const int64_t depth = std::min<int64_t>(64, p.k - 64 * word);
        copy_block(slab, width, p.b.from(64 * word, j), depth, n);
        if (!all_moderate(slab, depth * width)) return false;  // 0 times infinity is not 0
        SparseBlock block{.c = turned ? upright.get() : p.c + i * p.n + j,
                          .c_row = turned ? width : p.n,
                          .a = p.a.from(i, 64 * word),
                          .masks = masks + word,
                          .mask_row = words,
                          .words = 1,
                          .b = slab,
                          .b_row = width,
                          .b_vector = lanes,
                          .m = m,
                          .n = turned ? round_up(n, lanes) : n,
                          .accumulate = word > 0,
                          .bias = word == 0 && p.bias ? p.bias + j : nullptr};
        // Slabs cut across rows, where the processor cannot guess what comes next.
        if (word == 0 && m > 64 && !turned)
          block.fetch(block.c + 4 * p.n, p.n, m - 4);
        else if (word + 1 < words && p.b.column == 1)
          block.fetch(p.b.from(64 * (word + 1), j).data, p.b.row, std::min<int64_t>(64, p.k - 64 * (word + 1)));
        multiply_sparse(block);
      }
      if (turned) copy_block(p.c + j * p.m + i, p.m, {upright, 1, width}, n, m);
    }
  }
  return true;
}

bool multiply_sparse_rows(const Product& p, bool turned) {
  const int threads = threads_for(p.m * p.n, p.k / 32 + 1);
  const Grid grid(threads, p.m, p.n > 2 * slab_width(p.n) ? p.n : 0);  // narrower slabs would be slower
  std::atomic<bool> right = true;
  parallel(threads, [&](int part) {
    const Share rows = grid.rows(part, p.m, 16), columns = grid.columns(part, p.n, panel_width());
    if (columns.begin < columns.end && !multiply_part(p, rows, columns, turned)) right = false;
  });
  return right;
}

}  // namespace

bool multiply_skipping_zeros(const Product& p) {
  if (p.k < 16 || p.m * p.n * p.k < 1'000'000 || std::max({p.m, p.n, p.k}) > INT32_MAX) return false;
  const double left = relative_cost(p.a, p.m, p.n, p.k);
  const double right = p.bias ? 1 : relative_cost(p.b.transposed(), p.n, p.m, p.k) + 16.0 / double(p.k);
  if (std::min(left, right) > 0.85) return false;
  if (left <= right) return multiply_sparse_rows(p, false);
  return multiply_sparse_rows({p.c, p.b.transposed(), p.a.transposed(), nullptr, p.n, p.m, p.k}, true);
}

}  // namespace reel::cpu
