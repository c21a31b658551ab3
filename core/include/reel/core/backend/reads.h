// Finds, at compile time, which values a derivative in functions-inl.h reads: it is run on this type in place of
// numbers.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "reel/core/backend/descriptors.h"

namespace reel::backend::reads {

struct Reads {
  static constexpr unsigned g = 1, a = 2, b = 4, c = 8, y = 16;
  unsigned values = 0;
  bool computes = true;  ///< false if the result is just one of the values

  REEL_HOST_DEVICE constexpr explicit Reads(double /*constant*/ = 0) {}
  REEL_HOST_DEVICE static constexpr Reads only(unsigned values, bool computes = false) {
    Reads reads;
    reads.values = values;
    reads.computes = computes;
    return reads;
  }
};

#define REEL_READS(function)                                             \
  template <class... Rest>                                               \
  REEL_HOST_DEVICE constexpr Reads function(Reads first, Rest... rest) { \
    return Reads::only((first.values | ... | rest.values), true);        \
  }
#define REEL_READS_OPERATOR(symbol) \
  REEL_HOST_DEVICE constexpr Reads operator symbol(Reads a, Reads b) { return Reads::only(a.values | b.values, true); }
// clang-format off
REEL_READS(where) REEL_READS(sqrt) REEL_READS(exp) REEL_READS(log) REEL_READS(power) REEL_READS(floor_divide)
REEL_READS(sin) REEL_READS(cos) REEL_READS(sinh) REEL_READS(cosh) REEL_READS(erfc) REEL_READS(sigmoid)
REEL_READS(log1p)
REEL_READS_OPERATOR(+) REEL_READS_OPERATOR(-) REEL_READS_OPERATOR(*) REEL_READS_OPERATOR(/) REEL_READS_OPERATOR(&)
REEL_READS_OPERATOR(|) REEL_READS_OPERATOR(<) REEL_READS_OPERATOR(>) REEL_READS_OPERATOR(<=) REEL_READS_OPERATOR(>=)
REEL_READS_OPERATOR(==) REEL_READS_OPERATOR(!=)
REEL_HOST_DEVICE constexpr Reads operator-(Reads a) { return Reads::only(a.values, true); }
// clang-format on
#undef REEL_READS
#undef REEL_READS_OPERATOR

}  // namespace reel::backend::reads
