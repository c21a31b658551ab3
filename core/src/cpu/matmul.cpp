// Chooses how a matrix product runs.
#include "cpu/onednn.h"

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

}  // namespace

void CpuBackend::matmul(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias, bool /*tf32*/) {
  const int64_t batch = out.dim() == 3 ? out.size(0) : 1, m = out.size(-2), n = out.size(-1), k = a.size(-1);
  const Matrix a_layout = as_matrix(a), b_layout = as_matrix(b);
  with_wide(out.dtype(), [&]<class T>(T) {
    T* results = address<T>(out);
    const T *left = address<T>(a), *right = address<T>(b), *offsets = address<T>(bias);
    parallel_for(batch, m * n * k, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        T* to = results + i * m * n;
        const T *x = left + i * strides(a)[0], *y = right + i * strides(b)[0];
        if (offsets)
          for (int64_t row = 0; row < m; ++row) std::copy_n(offsets, n, to + row * n);
        if constexpr (std::is_same_v<T, float>) {
          onednn::multiply(to, x, a_layout, y, b_layout, m, n, k, offsets != nullptr);
        } else {
          if (!offsets) std::fill_n(to, m * n, T(0));
          multiply_plainly(to, x, a_layout, y, b_layout, m, n, k);
        }
      }
    });
  });
}

}  // namespace reel::cpu
