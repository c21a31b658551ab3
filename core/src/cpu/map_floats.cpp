// The elementwise table for float32, in vectors.
#include "cpu/map.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/map_floats.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd_maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

#include "reel/core/backend/functions-inl.h"
// The table needs the functions.
#include "reel/core/backend/function_table-inl.h"

template <class Part, class T>
struct VectorKernel {
  HWY_FLATTEN static void run(void* out, const MapInput* inputs, int64_t count) {
    const T* from[Part::arity];
    int64_t moves[Part::arity];
    for (int k = 0; k < Part::arity; ++k) {
      from[k] = static_cast<const T*>(inputs[k].values);
      moves[k] = inputs[k].repeats ? 0 : ~int64_t(0);
    }
    for (int64_t i = 0; i < count; i += lanes) {
      Floats values[Part::arity];
      for (int k = 0; k < Part::arity; ++k) values[k] = load(from[k] + (i & moves[k]));
      // Whatever lies past the end must not choose a slower, slightly different path for the other lanes.
      if (HWY_UNLIKELY(count - i < lanes))
        for (Floats& value : values) value = first(value, count - i, 1);
      store(Part::evaluate(values), static_cast<T*>(out) + i, count - i);
    }
  }
};

}  // namespace

MapFunction look_up(MapKernel kernel) {
  static constexpr auto table = function_table<MapFunction, VectorKernel, float>(Functions{});
  return table[kernel.function][kernel.part];
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(look_up);
MapFunction float_function(MapKernel kernel) { return HWY_DYNAMIC_DISPATCH(look_up)(kernel); }
}  // namespace reel::cpu
#endif
