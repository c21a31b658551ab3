// Every elementwise function with its derivatives, written once over a type V: a number (CUDA, and the CPU's float64
// and integers), a Highway vector, or a Tensor (which gives gradients of gradients).
//
// No include guard: Highway needs a copy compiled for each instruction set, so this is included inside a namespace
// that already has the vocabulary for its V.
//
// da, db and dc give the gradient of operand a, b or c from g, that of the result y. The tape saves just what they
// read. `where` evaluates both arms, so an arm that is not taken must still be finite or second derivatives turn NaN.
// Constants are written V(2): a bare double would turn float code double. In a derivative, never combine two of them:
// as tensors, they would give a result on the CPU.

// NOLINTBEGIN(performance-unnecessary-value-param): V is mostly a register
#ifndef REEL_MATHS
#define REEL_MATHS   \
  template <class V> \
  REEL_HOST_DEVICE static constexpr V
#endif

template <class V>
struct At {
  V a, b, c, y;
};

/// Integers stay integers.
template <int operands>
struct Exact {
  static constexpr int arity = operands;
  static constexpr bool integers = true, gives_bool = false;
};
/// Integers become floats.
template <int operands>
struct Real : Exact<operands> {
  static constexpr bool integers = false;
};
template <int operands>
struct Test : Exact<operands> {
  static constexpr bool gives_bool = true;
  template <class V, class Mask>
  REEL_HOST_DEVICE static constexpr V truth(Mask holds) {
    return where(holds, V(1), V(0));
  }
};
/// Constant between its jumps.
template <class Kind>
struct Stepped : Kind {
  REEL_MATHS da(V /*g*/, const At<V>& /*at*/) { return V(0); }
  REEL_MATHS db(V /*g*/, const At<V>& /*at*/) { return V(0); }
};

struct Copy : Exact<1> {
  REEL_MATHS value(V a) { return a; }
  REEL_MATHS da(V g, const At<V>& /*at*/) { return g; }
};
struct Add : Exact<2> {
  REEL_MATHS value(V a, V b) { return a + b; }
  REEL_MATHS da(V g, const At<V>& /*at*/) { return g; }
  REEL_MATHS db(V g, const At<V>& /*at*/) { return g; }
};
struct Sub : Exact<2> {
  REEL_MATHS value(V a, V b) { return a - b; }
  REEL_MATHS da(V g, const At<V>& /*at*/) { return g; }
  REEL_MATHS db(V g, const At<V>& /*at*/) { return -g; }
};
struct Mul : Exact<2> {
  REEL_MATHS value(V a, V b) { return a * b; }
  REEL_MATHS da(V g, const At<V>& at) { return g * at.b; }
  REEL_MATHS db(V g, const At<V>& at) { return g * at.a; }
};
struct Div : Real<2> {
  REEL_MATHS value(V a, V b) { return a / b; }
  REEL_MATHS da(V g, const At<V>& at) { return g / at.b; }
  REEL_MATHS db(V g, const At<V>& at) { return -g * (at.a / at.b / at.b); }
};
struct FloorDivide : Stepped<Exact<2>> {
  REEL_MATHS value(V a, V b) { return floor_divide(a, b); }
};
struct Remainder : Exact<2> {
  REEL_MATHS value(V a, V b) { return modulo(a, b); }
  REEL_MATHS da(V g, const At<V>& /*at*/) { return g; }
  REEL_MATHS db(V g, const At<V>& at) { return -g * floor_divide(at.a, at.b); }
};
struct Pow : Exact<2> {
  REEL_MATHS value(V a, V b) { return power(a, b); }
  REEL_MATHS da(V g, const At<V>& at) {
    return g * at.b * power(at.a, V(where((at.b == V(0)) & (at.a == V(0)), V(0), at.b - V(1))));
  }
  REEL_MATHS db(V g, const At<V>& at) { return g * at.y * log(V(where((at.a == V(0)) & (at.b >= V(0)), V(1), at.a))); }
};
struct Atan2 : Real<2> {
  REEL_MATHS value(V a, V b) { return atan2(a, b); }
  REEL_MATHS radius2(const At<V>& at) {
    return where((at.a == V(0)) & (at.b == V(0)), V(1), at.a * at.a + at.b * at.b);
  }
  REEL_MATHS da(V g, const At<V>& at) { return g * at.b / radius2(at); }
  REEL_MATHS db(V g, const At<V>& at) { return -g * at.a / radius2(at); }
};
struct Maximum : Exact<2> {
  REEL_MATHS value(V a, V b) { return where((a > b) | is_nan(a), a, b); }
  REEL_MATHS share(V g, V mine, V other) { return where(mine < other, V(0), V(where(mine == other, g * V(0.5), g))); }
  REEL_MATHS da(V g, const At<V>& at) { return share(g, at.a, at.b); }
  REEL_MATHS db(V g, const At<V>& at) { return share(g, at.b, at.a); }
};
struct Minimum : Exact<2> {
  REEL_MATHS value(V a, V b) { return where((a < b) | is_nan(a), a, b); }
  REEL_MATHS da(V g, const At<V>& at) { return Maximum::share(g, at.b, at.a); }
  REEL_MATHS db(V g, const At<V>& at) { return Maximum::share(g, at.a, at.b); }
};
struct Xlogy : Real<2> {
  REEL_MATHS value(V a, V b) { return where(is_nan(b) | (a != V(0)), a * log(b), V(0)); }
  REEL_MATHS usable(const At<V>& at) { return where((at.a == V(0)) & (at.b <= V(0)), V(1), at.b); }
  REEL_MATHS da(V g, const At<V>& at) { return g * log(usable(at)); }
  REEL_MATHS db(V g, const At<V>& at) { return g * at.a / usable(at); }
};
struct IsNan : Test<1> {
  REEL_MATHS value(V a) { return truth<V>(is_nan(a)); }
};
struct FloatTest : Test<1> {
  static constexpr bool integers = false;
};
struct IsFinite : FloatTest {
  REEL_MATHS value(V a) { return truth<V>(abs(a) < V(HUGE_VAL)); }
};
struct IsInf : FloatTest {
  REEL_MATHS value(V a) { return truth<V>(abs(a) == V(HUGE_VAL)); }
};
struct AddCMul : Exact<3> {
  REEL_MATHS value(V a, V b, V c) { return a + b * c; }
  REEL_MATHS da(V g, const At<V>& /*at*/) { return g; }
  REEL_MATHS db(V g, const At<V>& at) { return g * at.c; }
  REEL_MATHS dc(V g, const At<V>& at) { return g * at.b; }
};
struct Lerp : Real<3> {
  REEL_MATHS value(V a, V b, V c) { return where(abs(c) < V(0.5), a + c * (b - a), b - (b - a) * (V(1) - c)); }
  REEL_MATHS da(V g, const At<V>& at) { return g * (V(1) - at.c); }
  REEL_MATHS db(V g, const At<V>& at) { return g * at.c; }
  REEL_MATHS dc(V g, const At<V>& at) { return g * (at.b - at.a); }
};
struct ClampMin : Exact<2> {
  REEL_MATHS value(V a, V b) { return Maximum::value(a, b); }
  REEL_MATHS da(V g, const At<V>& at) { return where(at.a >= at.b, g, V(0)); }
  REEL_MATHS db(V g, const At<V>& at) { return where(at.a < at.b, g, V(0)); }
};
struct ClampMax : Exact<2> {
  REEL_MATHS value(V a, V b) { return Minimum::value(a, b); }
  REEL_MATHS da(V g, const At<V>& at) { return where(at.a <= at.b, g, V(0)); }
  REEL_MATHS db(V g, const At<V>& at) { return where(at.a > at.b, g, V(0)); }
};
struct Clamp : Exact<3> {
  REEL_MATHS value(V a, V b, V c) { return Minimum::value(Maximum::value(a, b), c); }
  REEL_MATHS da(V g, const At<V>& at) { return where((at.a >= at.b) & (at.a <= at.c), g, V(0)); }
  REEL_MATHS db(V g, const At<V>& at) { return where((at.a < at.b) & (at.b < at.c), g, V(0)); }
  REEL_MATHS dc(V g, const At<V>& at) { return where((at.a > at.c) | (at.c < at.b), g, V(0)); }
};
struct Where : Exact<3> {
  REEL_MATHS value(V a, V b, V c) { return where(a != V(0), b, c); }
  REEL_MATHS db(V g, const At<V>& at) { return where(at.a != V(0), g, V(0)); }
  REEL_MATHS dc(V g, const At<V>& at) { return where(at.a != V(0), V(0), g); }
};
/// a where b <= c, else 0.
struct KeepIfOrdered : Exact<3> {
  REEL_MATHS value(V a, V b, V c) { return where(b <= c, a, V(0)); }
};

struct Neg : Exact<1> {
  REEL_MATHS value(V a) { return -a; }
  REEL_MATHS da(V g, const At<V>& /*at*/) { return -g; }
};
struct Sign : Stepped<Exact<1>> {
  REEL_MATHS value(V a) { return where(a > V(0), V(1), V(where(a < V(0), V(-1), V(0)))); }
};
struct Abs : Exact<1> {
  REEL_MATHS value(V a) { return abs(a); }
  REEL_MATHS da(V g, const At<V>& at) { return g * Sign::value(at.a); }
};
struct Square : Exact<1> {
  REEL_MATHS value(V a) { return a * a; }
  REEL_MATHS da(V g, const At<V>& at) { return V(2) * g * at.a; }
};
struct Cube : Exact<1> {
  REEL_MATHS value(V a) { return a * a * a; }
  REEL_MATHS da(V g, const At<V>& at) { return V(3) * g * at.a * at.a; }
};
struct Reciprocal : Real<1> {
  REEL_MATHS value(V a) { return V(1) / a; }
  REEL_MATHS da(V g, const At<V>& at) { return -g * at.y * at.y; }
};
struct Sqrt : Real<1> {
  REEL_MATHS value(V a) { return sqrt(a); }
  REEL_MATHS da(V g, const At<V>& at) { return g / (V(2) * at.y); }
};
struct Rsqrt : Real<1> {
  REEL_MATHS value(V a) { return V(1) / sqrt(a); }
  REEL_MATHS da(V g, const At<V>& at) { return V(-0.5) * g * at.y * at.y * at.y; }
};
struct Exp : Real<1> {
  REEL_MATHS value(V a) { return exp(a); }
  REEL_MATHS da(V g, const At<V>& at) { return g * at.y; }
};
struct Expm1 : Real<1> {
  REEL_MATHS value(V a) { return expm1(a); }
  REEL_MATHS da(V g, const At<V>& at) { return g * (at.y + V(1)); }
};
struct Log : Real<1> {
  REEL_MATHS value(V a) { return log(a); }
  REEL_MATHS da(V g, const At<V>& at) { return g / at.a; }
};
struct Log1p : Real<1> {
  REEL_MATHS value(V a) { return log1p(a); }
  REEL_MATHS da(V g, const At<V>& at) { return g / (at.a + V(1)); }
};
struct Log2 : Real<1> {
  REEL_MATHS value(V a) { return log2(a); }
  REEL_MATHS da(V g, const At<V>& at) { return g / (at.a * V(0.6931471805599453)); }
};
struct Log10 : Real<1> {
  REEL_MATHS value(V a) { return log10(a); }
  REEL_MATHS da(V g, const At<V>& at) { return g / (at.a * V(2.302585092994046)); }
};
struct Sin : Real<1> {
  REEL_MATHS value(V a) { return sin(a); }
  REEL_MATHS da(V g, const At<V>& at) { return g * cos(at.a); }
};
struct Cos : Real<1> {
  REEL_MATHS value(V a) { return cos(a); }
  REEL_MATHS da(V g, const At<V>& at) { return -g * sin(at.a); }
};
struct Tan : Real<1> {
  REEL_MATHS value(V a) { return tan(a); }
  REEL_MATHS da(V g, const At<V>& at) { return g * (V(1) + at.y * at.y); }
};
struct Asin : Real<1> {
  REEL_MATHS value(V a) { return asin(a); }
  REEL_MATHS da(V g, const At<V>& at) { return g / sqrt(V(V(1) - at.a * at.a)); }
};
struct Acos : Real<1> {
  REEL_MATHS value(V a) { return acos(a); }
  REEL_MATHS da(V g, const At<V>& at) { return -Asin::da(g, at); }
};
struct Atan : Real<1> {
  REEL_MATHS value(V a) { return atan(a); }
  REEL_MATHS da(V g, const At<V>& at) { return g / (V(1) + at.a * at.a); }
};
struct Sinh : Real<1> {
  REEL_MATHS value(V a) { return sinh(a); }
  REEL_MATHS da(V g, const At<V>& at) { return g * cosh(at.a); }
};
struct Cosh : Real<1> {
  REEL_MATHS value(V a) { return cosh(a); }
  REEL_MATHS da(V g, const At<V>& at) { return g * sinh(at.a); }
};
struct Erf : Real<1> {
  REEL_MATHS value(V a) { return erf(a); }
  REEL_MATHS da(V g, const At<V>& at) { return g * V(1.1283791670955126) * exp(V(-at.a * at.a)); }
};
struct Floor : Stepped<Real<1>> {
  REEL_MATHS value(V a) { return floor(a); }
};
struct Ceil : Stepped<Real<1>> {
  REEL_MATHS value(V a) { return ceil(a); }
};
struct Trunc : Stepped<Real<1>> {
  REEL_MATHS value(V a) { return trunc(a); }
};
struct Round : Stepped<Real<1>> {
  REEL_MATHS value(V a) { return round_to_even(a); }
};

struct Relu : Exact<1> {
  REEL_MATHS value(V a) { return where(a <= V(0), V(0), a); }
  REEL_MATHS da(V g, const At<V>& at) { return where(at.y <= V(0), V(0), g); }
};
struct LeakyRelu : Real<2> {
  REEL_MATHS value(V a, V slope) { return where(a > V(0), a, a * slope); }
  REEL_MATHS da(V g, const At<V>& at) { return where(at.a > V(0), g, g * at.b); }
};
struct Elu : Real<2> {
  REEL_MATHS value(V a, V alpha) { return where(a > V(0), a, alpha * expm1(a)); }
  REEL_MATHS da(V g, const At<V>& at) {
    return where(at.a > V(0), g, g * at.b * exp(V(where(at.a > V(0), V(0), at.a))));
  }
};
struct Sigmoid : Real<1> {
  REEL_MATHS value(V a) { return sigmoid(a); }
  REEL_MATHS da(V g, const At<V>& at) { return g * at.y * (V(1) - at.y); }
};
struct Tanh : Real<1> {
  REEL_MATHS value(V a) { return tanh(a); }
  REEL_MATHS da(V g, const At<V>& at) { return g * (V(1) - at.y * at.y); }
};
struct Silu : Real<1> {
  REEL_MATHS value(V a) { return a * sigmoid(a); }
  REEL_MATHS da(V g, const At<V>& at) {
    const V s = sigmoid(at.a);
    return g * s * (V(1) + at.a * (V(1) - s));
  }
};
struct Gelu : Real<1> {
  REEL_MATHS below(V a) { return V(0.5) * erfc(V(a * V(-0.7071067811865476))); }
  REEL_MATHS value(V a) { return a * below(a); }
  REEL_MATHS da(V g, const At<V>& at) {
    return g * (below(at.a) + at.a * V(0.3989422804014327) * exp(V(V(-0.5) * at.a * at.a)));
  }
};
/// (1 + tanh(u)) / 2 is sigmoid(2u).
struct GeluTanh : Real<1> {
  REEL_MATHS below(V a) { return sigmoid(V(a * (V(1.5957691216057308) + V(0.07135481627260025) * a * a))); }
  REEL_MATHS value(V a) { return a * below(a); }
  REEL_MATHS da(V g, const At<V>& at) {
    const V s = below(at.a);
    return g * (s + at.a * s * (V(1) - s) * (V(1.5957691216057308) + V(0.21406444881780076) * at.a * at.a));
  }
};
struct Softplus : Real<3> {
  REEL_MATHS value(V a, V beta, V threshold) {
    const V z = a * beta;
    return where(z > threshold, a, (Relu::value(z) + log1p(V(exp(V(-abs(z)))))) / beta);
  }
  REEL_MATHS da(V g, const At<V>& at) { return where(at.a * at.b > at.c, g, g * sigmoid(V(at.a * at.b))); }
};

struct Huber : Real<3> {
  REEL_MATHS slope(V error, V delta) { return where(error > delta, delta, V(where(error < -delta, -delta, error))); }
  REEL_MATHS value(V input, V target, V delta) {
    const V error = input - target, limited = slope(error, delta);
    return limited * (error - V(0.5) * limited);
  }
  REEL_MATHS da(V g, const At<V>& at) { return g * slope(V(at.a - at.b), at.c); }
  REEL_MATHS db(V g, const At<V>& at) { return -da(g, at); }
};
/// -b log(sigmoid(a)) - c log(sigmoid(-a)), in which a weight of 0 cancels even an infinite term.
struct LogisticLoss : Real<3> {
  /// -abs(a), which would flatten the gradient at 0.
  REEL_MATHS near(V a) { return where(a < V(0), a, -a); }
  REEL_MATHS shared(V a) { return log1p(V(exp(near(a)))); }
  REEL_MATHS value(V a, V b, V c) {
    const V steep = where(a < V(0), b, c);
    return (b + c) * shared(a) - steep * V(where((steep == V(0)) & (near(a) == V(-HUGE_VAL)), V(0), near(a)));
  }
  REEL_MATHS da(V g, const At<V>& at) { return g * (at.c * sigmoid(at.a) - at.b * sigmoid(V(-at.a))); }
  REEL_MATHS db(V g, const At<V>& at) { return g * (shared(at.a) - where(at.a < V(0), at.a, V(0))); }
  REEL_MATHS dc(V g, const At<V>& at) { return g * (shared(at.a) + where(at.a < V(0), V(0), at.a)); }
};

struct Equal : Test<2> {
  REEL_MATHS value(V a, V b) { return truth<V>(a == b); }
};
struct NotEqual : Test<2> {
  REEL_MATHS value(V a, V b) { return truth<V>(a != b); }
};
struct Less : Test<2> {
  REEL_MATHS value(V a, V b) { return truth<V>(a < b); }
};
struct LessEqual : Test<2> {
  REEL_MATHS value(V a, V b) { return truth<V>(a <= b); }
};
struct And : Test<2> {
  REEL_MATHS value(V a, V b) { return truth<V>((a != V(0)) & (b != V(0))); }
};
struct Or : Test<2> {
  REEL_MATHS value(V a, V b) { return truth<V>((a != V(0)) | (b != V(0))); }
};
struct Xor : Test<2> {
  REEL_MATHS value(V a, V b) { return truth<V>((a != V(0)) ^ (b != V(0))); }
};

template <class... Function>
struct FunctionList {};

/// A function's position here is its number in every back end's table.
using Functions =
    FunctionList<Copy, Add, Sub, Mul, Div, FloorDivide, Remainder, Pow, Atan2, Maximum, Minimum, Xlogy, AddCMul, Lerp,
                 ClampMin, ClampMax, Clamp, Where, KeepIfOrdered, Neg, Sign, Abs, Square, Cube, Reciprocal, Sqrt, Rsqrt,
                 Exp, Expm1, Log, Log1p, Log2, Log10, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Erf, Floor, Ceil,
                 Trunc, Round, Relu, LeakyRelu, Elu, Sigmoid, Tanh, Silu, Gelu, GeluTanh, Softplus, Huber, LogisticLoss,
                 Equal, NotEqual, Less, LessEqual, And, Or, Xor, IsNan, IsFinite, IsInf>;
// NOLINTEND(performance-unnecessary-value-param)
