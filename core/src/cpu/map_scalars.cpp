// The elementwise tables for float64 and the integers, as plain loops that the compiler vectorises.
#include "cpu/map.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/map_scalars.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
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

MapFunction look_up_scalar(MapKernel kernel, DType compute) {
  const auto& all = compute == DType::Float64 ? table<double>
                    : compute == DType::Int64 ? table<int64_t>
                                              : table<int32_t>;
  return all[kernel.function][kernel.part];
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(look_up_scalar);
MapFunction scalar_function(MapKernel kernel, DType compute) {
  return HWY_DYNAMIC_DISPATCH(look_up_scalar)(kernel, compute);
}
}  // namespace reel::cpu
#endif
