// The vocabulary of functions-inl.h for plain numbers. No include guard; needs <cmath>, <type_traits> and
// descriptors.h.

// NOLINTBEGIN(misc-unused-using-decls): templates use them
using ::reel::backend::is_nan;
using std::abs, std::sqrt, std::exp, std::expm1, std::log, std::log1p, std::log2, std::log10, std::pow, std::erf;
using std::erfc, std::floor, std::ceil, std::trunc;
using std::sin, std::cos, std::tan, std::asin, std::acos, std::atan, std::atan2, std::sinh, std::cosh, std::tanh;
// NOLINTEND(misc-unused-using-decls)

template <class T>
  requires std::is_arithmetic_v<T>
REEL_HOST_DEVICE constexpr T where(bool condition, T a, T b) {
  return condition ? a : b;
}

template <class T>
  requires std::is_floating_point_v<T>
REEL_HOST_DEVICE T round_to_even(T x) {
  return std::nearbyint(x);
}

/// Has the sign of b.
template <class T>
  requires std::is_arithmetic_v<T>
REEL_HOST_DEVICE T modulo(T a, T b) {
  T rest = 0;
  if constexpr (std::is_floating_point_v<T>)
    rest = std::fmod(a, b);
  else if (b != 0 && b != -1)
    rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T>
  requires std::is_arithmetic_v<T>
REEL_HOST_DEVICE T floor_divide(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (b == 0) return a / b;
    // Not floor(a / b): the rounded quotient may reach an integer that the true one falls short of.
    const T rest = std::fmod(a, b);
    return std::nearbyint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? T(1) : T(0));
  } else {
    if (b == 0 || b == -1) return a * b;
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  }
}

template <class T>
  requires std::is_arithmetic_v<T>
REEL_HOST_DEVICE T power(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    return pow(base, exponent);
  } else {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    std::make_unsigned_t<T> result = 1, factor = base;
    for (; exponent != 0; exponent /= 2, factor *= factor)
      if (exponent % 2 != 0) result *= factor;
    return T(result);
  }
}

template <class T>
  requires std::is_floating_point_v<T>
REEL_HOST_DEVICE T sigmoid(T x) {
  return T(1) / (T(1) + exp(-x));
}
