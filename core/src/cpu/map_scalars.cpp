// The elementwise tables for float64 and the integers.
#include "cpu/map.h"

namespace reel::cpu {
namespace {

#include "reel/core/backend/scalar_maths-inl.h"
// The functions need the vocabulary,
#include "reel/core/backend/functions-inl.h"
// and the table the functions.
#include "reel/core/backend/function_table-inl.h"

template <class Part, class T>
struct ScalarKernel {
  static void run(void* out, const MapInput* inputs, int64_t count) {
    const T* from[Part::arity];
    for (int k = 0; k < Part::arity; ++k) from[k] = static_cast<const T*>(inputs[k].values);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) static_cast<T*>(out)[i] = at(from, i);
  }
  static T at(const T* const* from, int64_t i) {
    T values[Part::arity];
    for (int k = 0; k < Part::arity; ++k) values[k] = from[k][i];
    return Part::evaluate(values);
  }
};

template <class T>
constexpr auto table = function_table<MapFunction, ScalarKernel, T>(Functions{});

}  // namespace

MapFunction scalar_function(MapKernel kernel, DType compute) {
  const auto& all = compute == DType::Float64 ? table<double>
                    : compute == DType::Int64 ? table<int64_t>
                                              : table<int32_t>;
  return all[kernel.function][kernel.part];
}

}  // namespace reel::cpu
