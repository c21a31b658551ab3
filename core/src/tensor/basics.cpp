// Dtypes and shapes.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "reel/core/detail/thread_state.h"
#include "reel/core/dtype.h"
#include "reel/core/shape.h"

namespace reel {

constinit thread_local detail::ThreadState detail::thread_state;

std::string to_string(DType dtype) {
  constexpr std::array names{"bool", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64"};
  return names.at(size_t(dtype));
}

Dims Dims::inserted(int64_t at, int64_t value) const {
  Dims longer = *this;
  longer.push_back(value);
  std::rotate(longer.begin() + at, longer.end() - 1, longer.end());
  return longer;
}

Dims Dims::erased(int64_t at) const {
  Dims shorter;
  for (int64_t i = 0; i < size(); ++i)
    if (i != at) shorter.push_back(values_[i]);
  return shorter;
}

Dims Dims::range(int64_t first, int64_t last) const {
  Dims part;
  for (int64_t i = first; i < last; ++i) part.push_back(values_[i]);
  return part;
}

std::string to_string(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims.begin(), dims.end(), ", ")); }
std::string to_string(const Pair& pair) { return fmt::format("{}x{}", pair.h, pair.w); }

int64_t wrap_dim(const char* op, int64_t dim, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  require(dim >= -count && dim < count, "{}: dimension {} is out of range for a tensor of {} dimensions", op, dim,
          rank);
  return dim < 0 ? dim + count : dim;
}

Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  for (int64_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    require(size == shorter[i] || size == 1 || shorter[i] == 1,
            "{}: cannot broadcast {} with {}: sizes {} and {} differ and neither is 1", op, a, b, size, shorter[i]);
    if (size == 1) size = shorter[i];
  }
  return result;
}

}  // namespace reel
