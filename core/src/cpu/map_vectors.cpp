// The elementwise tables for float32 and bool, in vectors.
#include "cpu/map.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/map_vectors.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd_maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

#include "reel/core/backend/functions-inl.h"
// The table needs the functions.
#include "reel/core/backend/function_table-inl.h"

struct Stream {
  const float* values;
  int64_t step;
};
using VectorLoop = void (*)(float* out, const Stream* inputs, int64_t vectors);

/// A ragged end goes through the same loop, padded with ones: whatever lies past it must not choose a slower, slightly
/// different path for the other lanes.
HWY_NOINLINE void run_padded(VectorLoop loop, int arity, float* out, const MapInput* inputs, int64_t count) {
  alignas(64) float held[max_map_inputs + 1][lanes];
  Stream streams[max_map_inputs];
  for (int k = 0; k < arity; ++k) {
    const auto* values = static_cast<const float*>(inputs[k].values);
    if (inputs[k].repeats) store(Floats(*values), held[k]);
    streams[k] = inputs[k].repeats ? Stream{held[k], 0} : Stream{values, lanes};
  }
  const int64_t vectors = count / lanes, rest = count % lanes;
  if (vectors > 0) loop(out, streams, vectors);
  if (rest == 0) return;
  for (int k = 0; k < arity; ++k) {
    store(first(load(streams[k].values + vectors * streams[k].step), rest, 1), held[k]);
    streams[k].values = held[k];
  }
  loop(held[arity], streams, 1);
  store(load(held[arity]), out + vectors * lanes, rest);
}

template <class Part, class /*float*/>
struct VectorKernel {
  HWY_FLATTEN static void loop(float* out, const Stream* inputs, int64_t vectors) {
    Stream from[Part::arity];
    for (int k = 0; k < Part::arity; ++k) from[k] = inputs[k];
#pragma GCC unroll 4
    for (const float* end = out + vectors * lanes; out != end; out += lanes) {
      Floats values[Part::arity];
      for (int k = 0; k < Part::arity; ++k) {
        values[k] = load(from[k].values);
        from[k].values += from[k].step;
      }
      store(Part::evaluate(values), out);
    }
  }
  static void run(void* out, const MapInput* inputs, int64_t count) {
    run_padded(loop, Part::arity, static_cast<float*>(out), inputs, count);
  }
};

template <class Function>
void test_bytes(void* out, const MapInput* inputs, int64_t count) {
  const auto *a = static_cast<const uint8_t*>(inputs[0].values), *b = static_cast<const uint8_t*>(inputs[1].values);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    static_cast<uint8_t*>(out)[i] = Function::template value<uint8_t>(a[i] != 0, b[i] != 0);
}

template <class... Function>
constexpr auto tests_among(FunctionList<Function...> /*list*/) {
  auto entry = []<class F>(F /*function*/) -> MapFunction {
    if constexpr (F::gives_bool && F::arity == 2) return &test_bytes<F>;
    return nullptr;
  };
  return std::array{entry(Function{})...};
}

}  // namespace

MapFunction look_up_test(MapKernel kernel) {
  static constexpr auto tests = tests_among(Functions{});
  return tests[kernel.function];
}

MapFunction look_up(MapKernel kernel) {
  static constexpr auto table = function_table<MapFunction, VectorKernel, float>(Functions{});
  return table[kernel.function][kernel.part];
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(look_up);
HWY_EXPORT(look_up_test);
MapFunction bool_function(MapKernel kernel) { return HWY_DYNAMIC_DISPATCH(look_up_test)(kernel); }
MapFunction float_function(MapKernel kernel) { return HWY_DYNAMIC_DISPATCH(look_up)(kernel); }
}  // namespace reel::cpu
#endif
