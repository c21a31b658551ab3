// A vector of floats with the vocabulary of plain numbers, so that one template serves float (vectorised) and double.
// Compiled once for each instruction set: Highway flips HWY_TARGET_TOGGLE between them.
#if defined(REEL_CPU_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_SIMD_INL_H
#undef REEL_CPU_SIMD_INL_H
#else
#define REEL_CPU_SIMD_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#include "reel/core/backend/scalar_maths-inl.h"

constexpr hn::ScalableTag<float> floats;
constexpr hn::ScalableTag<int32_t> ints;
using IntVector = hn::Vec<decltype(ints)>;

struct Floats {
  hn::Vec<decltype(floats)> raw;
  Floats() = default;
  HWY_INLINE Floats(decltype(raw) vector) : raw(vector) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  HWY_INLINE explicit Floats(T number) : raw(hn::Set(floats, float(number))) {}
};

struct Mask {
  hn::Mask<decltype(floats)> raw;
};

template <class T>
using Pack = std::conditional_t<std::is_same_v<T, float>, Floats, T>;
template <class T>
constexpr int64_t lanes_of = std::is_same_v<T, float> ? hn::MaxLanes(floats) : 1;
constexpr int64_t lanes = lanes_of<float>;

HWY_INLINE Floats operator+(Floats a, Floats b) { return hn::Add(a.raw, b.raw); }
HWY_INLINE Floats operator-(Floats a, Floats b) { return hn::Sub(a.raw, b.raw); }
HWY_INLINE Floats operator*(Floats a, Floats b) { return hn::Mul(a.raw, b.raw); }
HWY_INLINE Floats operator/(Floats a, Floats b) { return hn::Div(a.raw, b.raw); }
HWY_INLINE Floats operator-(Floats a) { return hn::Neg(a.raw); }
HWY_INLINE Mask operator<(Floats a, Floats b) { return {hn::Lt(a.raw, b.raw)}; }
HWY_INLINE Mask operator>(Floats a, Floats b) { return {hn::Gt(a.raw, b.raw)}; }
HWY_INLINE Mask operator<=(Floats a, Floats b) { return {hn::Le(a.raw, b.raw)}; }
HWY_INLINE Mask operator>=(Floats a, Floats b) { return {hn::Ge(a.raw, b.raw)}; }
HWY_INLINE Mask operator==(Floats a, Floats b) { return {hn::Eq(a.raw, b.raw)}; }
HWY_INLINE Mask operator!=(Floats a, Floats b) { return {hn::Not(hn::Eq(a.raw, b.raw))}; }  // Ne is false for NaN
HWY_INLINE Mask operator&(Mask a, Mask b) { return {hn::And(a.raw, b.raw)}; }
HWY_INLINE Mask operator|(Mask a, Mask b) { return {hn::Or(a.raw, b.raw)}; }
HWY_INLINE Mask operator^(Mask a, Mask b) { return {hn::Xor(a.raw, b.raw)}; }
HWY_INLINE Mask is_nan(Floats a) { return {hn::IsNaN(a.raw)}; }
HWY_INLINE bool every(Mask mask) { return hn::AllTrue(floats, mask.raw); }
HWY_INLINE Floats where(Mask mask, Floats a, Floats b) { return hn::IfThenElse(mask.raw, a.raw, b.raw); }
HWY_INLINE IntVector where(Mask mask, IntVector a, IntVector b) {
  return hn::IfThenElse(hn::RebindMask(ints, mask.raw), a, b);
}
HWY_INLINE Floats abs(Floats a) { return hn::Abs(a.raw); }
HWY_INLINE Floats sqrt(Floats a) { return hn::Sqrt(a.raw); }
HWY_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return hn::MulAdd(a.raw, b.raw, c.raw); }
HWY_INLINE double mul_add(double a, double b, double c) { return a * b + c; }
/// Either, if one is NaN.
HWY_INLINE Floats larger(Floats a, Floats b) { return hn::Max(a.raw, b.raw); }
HWY_INLINE double larger(double a, double b) { return a > b ? a : b; }
HWY_INLINE float sum_of_lanes(Floats a) { return hn::GetLane(hn::SumOfLanes(floats, a.raw)); }
HWY_INLINE double sum_of_lanes(double a) { return a; }
HWY_INLINE float largest_lane(Floats a) { return hn::GetLane(hn::MaxOfLanes(floats, a.raw)); }
HWY_INLINE double largest_lane(double a) { return a; }

/// In place of a count of lanes: all of them.
struct Whole {};

/// Memory from the back end can be read past its end, so there is no partial load.
HWY_INLINE Floats load(const float* from) { return hn::LoadU(floats, from); }
HWY_INLINE double load(const double* from) { return *from; }

HWY_INLINE void store(Floats value, float* to, Whole /*count*/ = {}) { hn::StoreU(value.raw, floats, to); }
HWY_INLINE void store(double value, double* to, Whole /*count*/ = {}) { *to = value; }
HWY_INLINE void store(IntVector value, int32_t* to, Whole /*count*/ = {}) { hn::StoreU(value, ints, to); }
HWY_INLINE void store(int32_t value, int32_t* to, Whole /*count*/ = {}) { *to = value; }

/// The first `count` lanes, or all if there are no more than that.
template <class Vector, class T>
HWY_INLINE void store(Vector value, T* to, int64_t count) {
  if (count >= lanes) return store(value, to);
  alignas(64) T spilled[lanes];
  store(value, spilled);
  const T* from = spilled;
  // Masked stores are slow on AMD's processors.
#pragma GCC unroll 4
  for (int64_t part = lanes / 2; part > 0; part /= 2) {
    if ((count & part) == 0) continue;
    std::memcpy(to, from, part * sizeof(T));
    to += part;
    from += part;
  }
}

/// The first `count` lanes of `value`, and `rest` in the others.
template <class V>
HWY_INLINE V first(V value, Whole /*count*/, double /*rest*/ = 0) {
  return value;
}
HWY_INLINE Floats first(Floats value, int64_t count, double rest = 0) {
  return where({hn::FirstN(floats, count)}, value, Floats(rest));
}

/// Calls step(0) to step(count - 1) without a loop, so that arrays of vectors stay in registers.
template <int count, class Step>
HWY_INLINE void unrolled(const Step& step) {
  if constexpr (count > 0) {
    unrolled<count - 1>(step);
    step(std::integral_constant<int, count - 1>());
  }
}

/// Calls step(i, count) along [0, n), a Pack<T> at a time. `count` is Whole, except at a ragged end.
template <class T, class Step>
HWY_INLINE void for_lanes(int64_t n, const Step& step) {
  int64_t i = 0;
  for (; i + lanes_of<T> <= n; i += lanes_of<T>) step(i, Whole{});
  if constexpr (lanes_of<T> > 1)
    if (i < n) step(i, n - i);
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
