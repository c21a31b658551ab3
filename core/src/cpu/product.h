#pragma once

#include "cpu/blocks.h"

namespace reel::cpu {

/// Packed c [m, n] = a [m, k] b [k, n] + optional bias [n], in float32.
struct Product {
  float* c;
  Strided a, b;
  const float* bias;
  int64_t m, n, k;
};

/// Skips the zeros of whichever factor is mostly zeros. False, with `c` undefined, if that would not pay or be right.
bool multiply_skipping_zeros(const Product& product);

/// Threads laid over a result in rows and columns, so that their parts are as square as can be.
struct Grid {
  int64_t down = 1, across = 1;
  Grid(int threads, int64_t m, int64_t n) {
    for (int64_t rows = 1; rows <= threads; ++rows)
      if (threads % rows == 0 && (rows == 1 || m / rows + n * rows / threads <= m / down + n / across)) {
        down = rows;
        across = threads / rows;
      }
  }
  /// A part's rows or columns, cut at multiples of `unit`.
  static Share cut(int64_t count, int64_t unit, int64_t part, int64_t parts) {
    Share share(ceil_div(count, unit), part, parts);
    share.begin = std::min(share.begin * unit, count);
    share.end = std::min(share.end * unit, count);
    return share;
  }
  Share rows(int part, int64_t m, int64_t unit) const { return cut(m, unit, part / across, down); }
  Share columns(int part, int64_t n, int64_t unit) const { return cut(n, unit, part % across, across); }
};

}  // namespace reel::cpu
