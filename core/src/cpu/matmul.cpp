// Chooses how a matrix product runs.
#include "cpu/onednn.h"
#include "cpu/product.h"
#include "reel/core/modes.h"

namespace reel::cpu {
namespace {

/// For float64 and integers, which oneDNN lacks.
template <class T>
void multiply_plainly(T* out, const T* a, Matrix a_layout, const T* b, Matrix b_layout, int64_t m, int64_t n,
                      int64_t k) {
  constexpr int64_t depth = 64, width = 256;
  const int64_t a_row = a_layout.column_major ? 1 : a_layout.leading,
                a_column = a_layout.column_major ? a_layout.leading : 1;
  const int64_t b_row = b_layout.column_major ? 1 : b_layout.leading,
                b_column = b_layout.column_major ? b_layout.leading : 1;
  parallel_for(m, n * k, [&](int64_t begin, int64_t end) {
    const Scratch<T> panel(depth * width);
    for (int64_t j0 = 0; j0 < n; j0 += width)
      for (int64_t p0 = 0; p0 < k; p0 += depth) {
        const int64_t columns = std::min(width, n - j0), rows = std::min(depth, k - p0);
        for (int64_t p = 0; p < rows; ++p)
          for (int64_t j = 0; j < columns; ++j) panel[p * width + j] = b[(p0 + p) * b_row + (j0 + j) * b_column];
        for (int64_t i = begin; i < end; ++i)
          for (int64_t p = 0; p < rows; ++p) {
            const T factor = a[i * a_row + (p0 + p) * a_column];
#pragma omp simd
            for (int64_t j = 0; j < columns; ++j) out[i * n + j0 + j] += factor * panel[p * width + j];
          }
      }
  });
}

constexpr int64_t block_depth = 256, block_width = 256;

/// Kept, since a batch of tiny products would spend its time allocating.
float* packing_room() {
  struct Room {
    alignas(64) float values[(block_width + 8) * block_depth];
  };
  static thread_local const auto room = std::make_unique<Room>();
  return room->values;
}

void multiply_in_tiles(const Product& p, Share rows, Share columns) {
  constexpr int64_t tile_rows = DenseBlock::tile_rows;
  const int64_t m = rows.end - rows.begin, panel = panel_width(), depth = ceil_div(p.k, ceil_div(p.k, block_depth));
  const bool packs_b = p.b.column != 1 || (m > 4 * tile_rows && p.b.row > 4 * panel);
  float *panels = packing_room(), *strip = panels + block_width * block_depth;
  for (int64_t j = columns.begin; j < columns.end; j += block_width)
    for (int64_t start = 0; start < p.k; start += depth) {
      const int64_t n = std::min(block_width, columns.end - j), k = std::min(depth, p.k - start);
      DenseBlock block{p.c + rows.begin * p.n + j,
                       p.n,
                       p.a.from(rows.begin, start),
                       p.b.from(start, j).data,
                       p.b.row,
                       panel,
                       m,
                       n,
                       k,
                       start > 0,
                       start == 0 && p.bias ? p.bias + j : nullptr};
      if (packs_b) {
        pack_panels(panels, p.b.from(start, j), k, n);
        block.b = panels;
        block.b_row = panel;
        block.b_panel = panel * k;
      }
      if (p.a.column <= 64 || n <= 2 * panel) {
        multiply_dense(block);
        continue;
      }
      // Columns of a that lie far apart would crowd into a few sets of the cache.
      for (int64_t i = rows.begin; i < rows.end; i += tile_rows) {
        block.m = std::min(tile_rows, rows.end - i);
        copy_block(strip, 8, p.a.from(i, start).transposed(), k, std::min<int64_t>(8, p.m - i));
        block.a = {strip, 1, 8};
        block.c = p.c + i * p.n + j;
        multiply_dense(block);
      }
    }
}

/// Where both factors run along k, as in a dense layer, nothing needs packing.
void multiply_by_dots(const Product& p, Share rows, Share columns) {
  constexpr int64_t longest = 1024, rows_at_once = 60;
  const int64_t depth = round_up(ceil_div(p.k, ceil_div(p.k, longest)), 16);
  const int64_t band = p.n <= 16 ? 6 : rows_at_once;
  for (int64_t i = rows.begin; i < rows.end; i += band)
    for (int64_t start = 0; start < p.k; start += depth)
      multiply_dots({p.c + i * p.n + columns.begin, p.n, p.a.from(i, start).data, p.b.from(start, columns.begin).data,
                     p.a.row, p.b.column, std::min(band, rows.end - i), columns.end - columns.begin,
                     std::min(depth, p.k - start), start > 0, p.bias ? p.bias + columns.begin : nullptr});
}

/// About half a million multiply-adds repay a thread, and moving its data to it. A narrow product waits for memory, and
/// takes as long as a wider one.
int threads_worth(const Product& p) {
  const int64_t narrow = std::max<int64_t>(std::min(p.m, p.n), 16);
  return threads_for(narrow * std::max(p.m, p.n) * p.k / 32, 1);
}

/// oneDNN is best on large matrices. On small and narrow ones its packing and start-up cost more than the product.
void multiply_floats(Product p, Matrix a_layout, Matrix b_layout, bool fast_paths) {
  if (fast_paths && multiply_skipping_zeros(p)) return;
  const int64_t narrowest = std::min(p.m, p.n);
  const bool dots = p.a.column == 1 && p.b.row == 1 && p.k >= 64 && narrowest <= std::min<int64_t>(p.k / 8, 120);
  const bool large_by_vector = narrowest == 1 && !dots && p.m * p.n * p.k > thread_grain;  // tiles would read across it
  if (!fast_paths || vector_lanes() == 1 || std::min(narrowest, p.k) > 512 || large_by_vector) {
    if (p.bias)
      for (int64_t row = 0; row < p.m; ++row) std::copy_n(p.bias, p.n, p.c + row * p.n);
    return onednn::multiply(p.c, p.a.data, a_layout, p.b.data, b_layout, p.m, p.n, p.k, p.bias != nullptr);
  }
  const int threads = int(std::min<int64_t>(threads_worth(p), p.m * p.n));
  const Grid grid(threads, p.m, p.n);
  parallel(threads, [&](int part) {
    const Share rows = grid.rows(part, p.m, DenseBlock::tile_rows),
                columns = grid.columns(part, p.n, dots ? 4 : panel_width());
    if (rows.begin < rows.end) dots ? multiply_by_dots(p, rows, columns) : multiply_in_tiles(p, rows, columns);
  });
}

/// A weight's gradient is small, and sums over a long batch. Each thread takes the examples that it has in its cache.
void multiply_in_runs(const Product& p, Matrix a_layout, Matrix b_layout, int threads) {
  const int64_t size = p.m * p.n, spaced = round_up(size, 16);
  const Scratch<float> partial((threads - 1) * spaced);
  parallel(threads, [&](int part) {
    const Share run(p.k, part, threads);
    multiply_floats({part == 0 ? p.c : partial + (part - 1) * spaced, p.a.from(0, run.begin), p.b.from(run.begin, 0),
                     part == 0 ? p.bias : nullptr, p.m, p.n, run.end - run.begin},
                    a_layout, b_layout, true);
  });
  parallel_for(size, threads / 2, [&](int64_t begin, int64_t end) {
    for (int part = 1; part < threads; ++part)
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) p.c[i] += partial[(part - 1) * spaced + i];
  });
}

Strided strided(const float* data, Matrix layout) {
  return layout.column_major ? Strided{data, 1, layout.leading} : Strided{data, layout.leading, 1};
}

}  // namespace

void CpuBackend::matmul(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias, bool /*tf32*/) {
  const int64_t batch = out.dim() == 3 ? out.size(0) : 1, m = out.size(-2), n = out.size(-1), k = a.size(-1);
  const Matrix a_layout = as_matrix(a), b_layout = as_matrix(b);
  const bool fast_paths = detail::thread_state.fast_paths;
  with_wide(out.dtype(), [&]<class T>(T) {
    T* results = address<T>(out);
    const T *left = address<T>(a), *right = address<T>(b), *offsets = address<T>(bias);
    parallel_for(batch, m * n * (k / 16 + 1), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        T* to = results + i * m * n;
        const T *x = left + i * strides(a)[0], *y = right + i * strides(b)[0];
        if constexpr (std::is_same_v<T, float>) {
          const Product p{to, strided(x, a_layout), strided(y, b_layout), offsets, m, n, k};
          const int threads = int(std::min<int64_t>(threads_worth(p), k));
          if (fast_paths && threads > 1 && p.a.row == 1 && p.b.column == 1 && k >= 2 * threads * std::min(m, n))
            multiply_in_runs(p, a_layout, b_layout, threads);
          else
            multiply_floats(p, a_layout, b_layout, fast_paths);
        } else {
          for (int64_t row = 0; row < m; ++row)
            offsets ? std::copy_n(offsets, n, to + row * n) : std::fill_n(to + row * n, n, T(0));
          multiply_plainly(to, x, a_layout, y, b_layout, m, n, k);
        }
      }
    });
  });
}

}  // namespace reel::cpu
