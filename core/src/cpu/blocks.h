// The float32 inner kernels that matrix products and convolutions are made of. Each runs on the calling thread, on a
// block that its caller has sized for the caches. Strides are in floats.
#pragma once

#include "cpu/kernel.h"

namespace reel::cpu {

/// Floats in a vector on this processor.
int64_t vector_lanes();

/// A matrix with any strides.
struct Strided {
  const float* data;
  int64_t row, column;
  Strided from(int64_t i, int64_t j) const { return {data + i * row + j * column, row, column}; }
  Strided transposed() const { return {data, column, row}; }
};

/// to[i * stride + j] = from(i, j), for a matrix that is packed along its rows or its columns.
void copy_block(float* to, int64_t stride, Strided from, int64_t rows, int64_t columns);

/// Whether all values are finite, and far enough from overflow that no transform reaches it. The paths that skip zeros
/// or mix neighbours would lose or smear anything else.
bool all_moderate(const float* values, int64_t count);

/// c = a b + (c, or bias, or nothing).
struct DenseBlock {
  static constexpr int64_t tile_rows = 6, tile_vectors = 2;
  float* c;
  int64_t c_row;
  Strided a;
  const float* b;
  int64_t b_row;
  int64_t b_panel;  ///< from one tile's columns of b to the next's
  int64_t m, n, k;
  bool accumulate = false;
  const float* bias = nullptr;
  int64_t segments = 1, a_segment = 0;  ///< a's row may be several runs of k, which follow each other in b
};
void multiply_dense(const DenseBlock& block);
inline int64_t panel_width() { return DenseBlock::tile_vectors * vector_lanes(); }
/// Lays out [rows, columns] as zero-padded panels [rows, panel_width()].
void pack_panels(float* to, Strided from, int64_t rows, int64_t columns);

/// c(i, j) = row i of a, dot row j of b, + (c, or bias, or nothing).
struct DotBlock {
  float* c;
  int64_t c_row;
  const float *a, *b;
  int64_t a_row, b_row;
  int64_t m, n, k;
  bool accumulate;
  const float* bias;
};
void multiply_dots(const DotBlock& block);

/// Bit j of masks[i * words + w] says that a(i, 64 w + j) is not 0, where words = ceil(columns / 64).
void find_nonzeros(uint64_t* masks, Strided a, int64_t rows, int64_t columns);

/// As DenseBlock, for a few vectors of columns and only the entries of `a` that the masks name.
struct SparseBlock {
  static constexpr int64_t most_vectors = 13;
  float* c;
  int64_t c_row;
  Strided a;
  const uint64_t* masks;
  int64_t mask_row, words;
  const float* b;
  int64_t b_row;
  int64_t b_vector;  ///< from one vector of a row of b to the next
  int64_t m, n;
  bool accumulate = true;
  const float* bias = nullptr;
  /// Rows of n floats that will be needed soon. One is fetched for each row of a, while the sums keep the core busy.
  const float* upcoming = nullptr;
  int64_t upcoming_row = 0, upcoming_rows = 0;
  void fetch(const float* first, int64_t stride, int64_t rows) {
    upcoming = first;
    upcoming_row = stride;
    upcoming_rows = rows;
  }
};
void multiply_sparse(const SparseBlock& block);
/// An even cut of `columns` into slabs, 64 rows of which fit the first-level cache.
int64_t slab_width(int64_t columns);

}  // namespace reel::cpu
