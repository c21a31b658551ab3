// Elementwise maths, with broadcasting and PyTorch's promotion. Tensors are taken by value so that the memory of a
// temporary can serve for the result.
#pragma once

#include "reel/core/tensor.h"

namespace reel {

Tensor add(Operand a, Operand b);
Tensor sub(Operand a, Operand b);
Tensor mul(Operand a, Operand b);
/// True division: integers give float32.
Tensor div(Operand a, Operand b);
/// Rounds toward minus infinity. Integer division by zero gives 0.
Tensor floor_divide(Operand a, Operand b);
/// Has the sign of `b`.
Tensor remainder(Operand a, Operand b);
Tensor pow(Operand base, Operand exponent);
Tensor atan2(Operand y, Operand x);
Tensor maximum(Operand a, Operand b);
Tensor minimum(Operand a, Operand b);
/// a * log(b), and 0 where a is 0.
Tensor xlogy(Operand a, Operand b);
/// a + b * c.
Tensor addcmul(Operand a, Operand b, Operand c);
Tensor lerp(Operand start, Operand end, Operand weight);
Tensor clamp(Tensor x, Operand min, Operand max);
Tensor clamp_min(Tensor x, Operand min);
Tensor clamp_max(Tensor x, Operand max);
Tensor where(Tensor condition, Operand a, Operand b);
Tensor masked_fill(Tensor x, Tensor mask, Operand value);

Tensor neg(Tensor x);
Tensor abs(Tensor x);
Tensor sign(Tensor x);
Tensor square(Tensor x);
Tensor reciprocal(Tensor x);
Tensor sqrt(Tensor x);
Tensor rsqrt(Tensor x);
Tensor exp(Tensor x);
Tensor expm1(Tensor x);
Tensor log(Tensor x);
Tensor log1p(Tensor x);
Tensor log2(Tensor x);
Tensor log10(Tensor x);
Tensor sin(Tensor x);
Tensor cos(Tensor x);
Tensor tan(Tensor x);
Tensor asin(Tensor x);
Tensor acos(Tensor x);
Tensor atan(Tensor x);
Tensor sinh(Tensor x);
Tensor cosh(Tensor x);
Tensor erf(Tensor x);
Tensor floor(Tensor x);
Tensor ceil(Tensor x);
Tensor trunc(Tensor x);
/// Halves go to the even neighbour.
Tensor round(Tensor x);

Tensor relu(Tensor x);
Tensor sigmoid(Tensor x);
Tensor tanh(Tensor x);
Tensor silu(Tensor x);
struct LeakyReluOptions {
  double negative_slope = 0.01;
};
Tensor leaky_relu(Tensor x, const LeakyReluOptions& options = {});
struct EluOptions {
  double alpha = 1;
};
Tensor elu(Tensor x, const EluOptions& options = {});
enum class Approximate : uint8_t { None, Tanh };
struct GeluOptions {
  Approximate approximate = Approximate::None;
};
Tensor gelu(Tensor x, const GeluOptions& options = {});
struct SoftplusOptions {
  double beta = 1;
  double threshold = 20;
};
Tensor softplus(Tensor x, const SoftplusOptions& options = {});

// These give bool.
Tensor eq(Operand a, Operand b);
Tensor ne(Operand a, Operand b);
Tensor lt(Operand a, Operand b);
Tensor le(Operand a, Operand b);
Tensor gt(Operand a, Operand b);
Tensor ge(Operand a, Operand b);
Tensor logical_and(Operand a, Operand b);
Tensor logical_or(Operand a, Operand b);
Tensor logical_xor(Operand a, Operand b);
Tensor logical_not(Tensor x);
Tensor isnan(Tensor x);
Tensor isinf(Tensor x);
Tensor isfinite(Tensor x);

inline Tensor operator+(Operand a, Operand b) { return add(std::move(a), std::move(b)); }
inline Tensor operator-(Operand a, Operand b) { return sub(std::move(a), std::move(b)); }
inline Tensor operator*(Operand a, Operand b) { return mul(std::move(a), std::move(b)); }
inline Tensor operator/(Operand a, Operand b) { return div(std::move(a), std::move(b)); }
inline Tensor operator%(Operand a, Operand b) { return remainder(std::move(a), std::move(b)); }
inline Tensor operator-(Tensor x) { return neg(std::move(x)); }
inline Tensor operator==(Operand a, Operand b) { return eq(std::move(a), std::move(b)); }
inline Tensor operator!=(Operand a, Operand b) { return ne(std::move(a), std::move(b)); }
inline Tensor operator<(Operand a, Operand b) { return lt(std::move(a), std::move(b)); }
inline Tensor operator<=(Operand a, Operand b) { return le(std::move(a), std::move(b)); }
inline Tensor operator>(Operand a, Operand b) { return gt(std::move(a), std::move(b)); }
inline Tensor operator>=(Operand a, Operand b) { return ge(std::move(a), std::move(b)); }
// On bool tensors only: there are no bitwise ops on integers.
Tensor operator&(Tensor a, Tensor b);
Tensor operator|(Tensor a, Tensor b);
Tensor operator^(Tensor a, Tensor b);
Tensor operator~(Tensor x);

// In place where nothing is recorded. In a graph, `x` is rebound to the result if no other handle or view could tell
// the difference; otherwise these throw.
Tensor& operator+=(Tensor& x, const Operand& other);
Tensor& operator-=(Tensor& x, const Operand& other);
Tensor& operator*=(Tensor& x, const Operand& other);
Tensor& operator/=(Tensor& x, const Operand& other);

}  // namespace reel
