// The rest of the vocabulary of functions-inl.h for Floats, right for every input: Highway's own functions hold only
// within a range.
#if defined(REEL_CPU_SIMD_MATHS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_SIMD_MATHS_INL_H
#undef REEL_CPU_SIMD_MATHS_INL_H
#else
#define REEL_CPU_SIMD_MATHS_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

HWY_INLINE Floats floor(Floats a) { return hn::Floor(a.raw); }
HWY_INLINE Floats ceil(Floats a) { return hn::Ceil(a.raw); }
HWY_INLINE Floats trunc(Floats a) { return hn::Trunc(a.raw); }
HWY_INLINE Floats round_to_even(Floats a) { return hn::Round(a.raw); }
HWY_INLINE Floats with_sign_of(Floats sign, Floats size) { return hn::CopySign(size.raw, sign.raw); }
HWY_INLINE Floats at_most(Floats a, float limit) { return where(a > Floats(limit), Floats(limit), a); }  // NaN stays
HWY_INLINE Floats at_least(Floats a, float limit) { return where(a < Floats(limit), Floats(limit), a); }

/// For what is too rare to vectorise.
template <class Function>
HWY_INLINE Floats lane_by_lane(Function function, Floats a, Floats b = Floats(0)) {
  alignas(64) float x[lanes], y[lanes];
  store(a, x);
  store(b, y);
  for (int64_t i = 0; i < lanes; ++i) x[i] = function(x[i], y[i]);
  return load(x);
}

/// The lowest coefficient first.
template <class... Higher>
HWY_INLINE Floats polynomial(Floats x, double lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0)
    return Floats(lowest);
  else
    return mul_add(polynomial(x, higher...), x, Floats(lowest));
}

/// exp(x) = 2^power (1 + rest), with Taylor's series on what is left of x.
struct SplitExp {
  IntVector power;
  Floats rest;

  HWY_INLINE explicit SplitExp(Floats x) {
    const Floats shifted = mul_add(x, Floats(1.4426950408889634), Floats(0x1.8p23));  // rounds into the low bits
    const Floats n = shifted - Floats(0x1.8p23);
    const Floats r = mul_add(n, Floats(2.1219444005469057e-4), mul_add(n, Floats(-0.693359375), x));  // ln 2, in two
    power = hn::Sub(hn::BitCast(ints, shifted.raw), hn::BitCast(ints, Floats(0x1.8p23).raw));
    rest = mul_add(r * r, polynomial(r, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040), r);
  }
  static HWY_INLINE Floats two_to(IntVector n) {
    return hn::BitCast(floats, hn::ShiftLeft<23>(hn::Add(n, hn::Set(ints, 127))));
  }
};

HWY_INLINE Floats exp(Floats x) {
  // Far below the range the answer is put in at the end: arithmetic that underflows is slow.
  const Mask vanishes = x < Floats(-104);
  const SplitExp split(where(vanishes, Floats(0), at_most(x, 89)));
  const IntVector half = hn::ShiftRight<1>(split.power);  // 2^power itself may be out of range
  const Floats scale = SplitExp::two_to(half);
  return where(vanishes, Floats(0), mul_add(scale, split.rest, scale) * SplitExp::two_to(hn::Sub(split.power, half)));
}

/// For x within +-88.
HWY_INLINE Floats moderate_expm1(Floats x) {
  const SplitExp split(x);
  const Floats scale = SplitExp::two_to(split.power);
  return mul_add(scale, split.rest, scale - Floats(1));
}

HWY_INLINE Floats expm1(Floats x) {
  const Mask moderate = x < Floats(80);
  const Floats result = moderate_expm1(at_least(x, -80));
  return every(moderate) ? result : where(moderate, result, exp(x));
}

HWY_INLINE Floats sigmoid(Floats x) { return Floats(1) / (Floats(1) + exp(-x)); }

HWY_INLINE Floats tanh(Floats x) {
  const Floats e = moderate_expm1(at_most(abs(x + x), 20));
  return with_sign_of(x, e / (e + Floats(2)));
}

// Squaring exp(x / 2) keeps these finite for as long as the result is.
HWY_INLINE Floats cosh(Floats x) {
  const Floats root = exp(Floats(0.5) * abs(x));
  return Floats(0.5) * root * root + Floats(0.5) / (root * root);
}

HWY_INLINE Floats sinh(Floats x) { return tanh(x) * cosh(x); }

/// `inside` where x is positive and finite.
HWY_INLINE Floats logarithm_of(Floats x, Floats inside) {
  const Floats edge = where(x == Floats(0), Floats(-infinity), where(x > Floats(0), x, Floats(not_a_number)));
  return where((x > Floats(0)) & (x < Floats(infinity)), inside, edge);
}

HWY_INLINE Floats log(Floats x) { return logarithm_of(x, hn::Log(floats, x.raw)); }
HWY_INLINE Floats log1p(Floats x) { return logarithm_of(x + Floats(1), hn::Log1p(floats, x.raw)); }
HWY_INLINE Floats log2(Floats x) { return logarithm_of(x, hn::Log2(floats, x.raw)); }
HWY_INLINE Floats log10(Floats x) { return logarithm_of(x, hn::Log10(floats, x.raw)); }

/// erfc, to within 2e-7, of a size that is not negative: formula 7.1.26 of Abramowitz and Stegun.
HWY_INLINE Floats gaussian_tail(Floats size) {
  const Floats t = Floats(1) / mul_add(size, Floats(0.3275911), Floats(1));
  const Floats factor = t * polynomial(t, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429);
  const Mask vanishes = size > Floats(6);
  const SplitExp split(where(vanishes, Floats(0), -size * size));
  const Floats scale = SplitExp::two_to(split.power);
  return where(vanishes, Floats(0), factor * mul_add(scale, split.rest, scale));
}

HWY_INLINE Floats erfc(Floats x) {
  const Floats tail = gaussian_tail(abs(x));
  return where(x < Floats(0), Floats(2) - tail, tail);
}

/// Near 0, where only a relative error will do, by Taylor's series.
HWY_INLINE Floats erf(Floats x) {
  const Floats size = abs(x);
  const Floats near =
      size * Floats(1.1283791670955126) * polynomial(x * x, 1, -1. / 3, 1. / 10, -1. / 42, 1. / 216, -1. / 1320);
  return with_sign_of(x, where(size < Floats(0.5), near, Floats(1) - gaussian_tail(size)));
}

HWY_INLINE bool small_angles(Floats x) { return every(abs(x) < Floats(1000)); }

HWY_INLINE Floats sin(Floats x) {
  return small_angles(x) ? hn::Sin(floats, x.raw) : lane_by_lane([](float a, float) { return std::sin(a); }, x);
}
HWY_INLINE Floats cos(Floats x) {
  return small_angles(x) ? hn::Cos(floats, x.raw) : lane_by_lane([](float a, float) { return std::cos(a); }, x);
}
HWY_INLINE Floats tan(Floats x) { return sin(x) / cos(x); }

HWY_INLINE Floats asin(Floats x) { return where(abs(x) <= Floats(1), hn::Asin(floats, x.raw), Floats(not_a_number)); }
HWY_INLINE Floats acos(Floats x) { return where(abs(x) <= Floats(1), hn::Acos(floats, x.raw), Floats(not_a_number)); }
HWY_INLINE Floats atan(Floats x) { return hn::Atan(floats, at_least(at_most(x, 1e30F), -1e30F).raw); }

HWY_INLINE Floats atan2(Floats y, Floats x) {
  const Floats slope = y / x;
  if (!every(slope - slope == Floats(0))) return lane_by_lane([](float a, float b) { return std::atan2(a, b); }, y, x);
  return atan(slope) + where(x < Floats(0), with_sign_of(y, Floats(3.141592653589793)), Floats(0));
}

/// In float64, since exp magnifies the error of the logarithm.
HWY_INLINE Floats power(Floats a, Floats b) {
  if (lanes == 1 || !every((a > Floats(0)) & (a < Floats(infinity)) & (abs(b) < Floats(infinity))))
    return lane_by_lane([](float x, float y) { return std::pow(x, y); }, a, b);
  constexpr hn::ScalableTag<double> doubles;
  constexpr hn::Rebind<float, decltype(doubles)> narrow;
  alignas(64) float x[lanes], y[lanes];
  alignas(64) double wide[lanes];
  store(a, x);
  store(b, y);
#pragma GCC unroll 2
  for (size_t i = 0; i < lanes; i += hn::MaxLanes(doubles)) {
    const auto exponent = hn::Mul(hn::PromoteTo(doubles, hn::Load(narrow, y + i)),
                                  hn::Log(doubles, hn::PromoteTo(doubles, hn::Load(narrow, x + i))));
    const auto in_range = hn::Clamp(exponent, hn::Set(doubles, -200), hn::Set(doubles, 200));
    hn::Store(hn::Exp(doubles, in_range), doubles, wide + i);
  }
  std::copy_n(wide, lanes, x);  // Highway's DemoteTo need not overflow to infinity
  return load(x);
}

/// Division that rounds down. A fused multiply-add gives the remainder with one rounding, as fmod and a sum would.
struct Division {
  Floats quotient, rest;
  bool holds;  ///< for all lanes

  HWY_INLINE Division(Floats a, Floats b) : quotient(floor(a / b)), rest(mul_add(-quotient, b, a)) {
    holds = HWY_NATIVE_FMA != 0 && every((abs(quotient) < Floats(0x1p22)) & (abs(b) < Floats(infinity)));
    // a / b may have been rounded up to an integer.
    const Mask overshot = (rest != Floats(0)) & ((rest < Floats(0)) ^ (b < Floats(0)));
    quotient = where(overshot, quotient - Floats(1), quotient);
    rest = where(overshot, rest + b, where(rest == Floats(0), with_sign_of(a, rest), rest));
  }
};

HWY_INLINE Floats modulo(Floats a, Floats b) {
  const Division division(a, b);
  return division.holds ? division.rest : lane_by_lane([](float x, float y) { return modulo(x, y); }, a, b);
}
HWY_INLINE Floats floor_divide(Floats a, Floats b) {
  const Division division(a, b);
  return division.holds ? division.quotient : lane_by_lane([](float x, float y) { return floor_divide(x, y); }, a, b);
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
