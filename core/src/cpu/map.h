#pragma once

#include "cpu/kernel.h"
#include "reel/core/backend/reads.h"

namespace reel::cpu {

struct MapInput {
  const void* values;
  bool repeats;  ///< for float32 alone: there is just one value, which stands for all
};
/// out[i] = f(inputs[0][i], ...) over packed values of the compute type.
using MapFunction = void (*)(void* out, const MapInput* inputs, int64_t count);
MapFunction float_function(MapKernel kernel);
MapFunction scalar_function(MapKernel kernel, DType compute);
/// Null unless it compares or combines two values.
MapFunction bool_function(MapKernel kernel);

/// Values in rows and columns. Strides are in elements.
struct Tile {
  std::byte* data;
  DType dtype;
  int64_t row_stride, column_stride;
};
void convert_tile(const Tile& to, const Tile& from, int64_t rows, int64_t columns);

}  // namespace reel::cpu
