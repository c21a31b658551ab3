// One op serves every function of functions-inl.h.
#include "ops/functions.h"
#include "tensor/deferred.h"
#include "tensor/storage.h"

namespace reel {
namespace detail {
namespace {

using backend::reads::Reads;
using Operands = std::span<const Tensor* const>;

struct Derivative {
  bool defined = false, has_kernel = false;
  unsigned reads = 0;
  Operand (*on_tensors)(const Operand&, const maths::At<Operand>&) = nullptr;
};

struct FunctionFacts {
  int number;
  bool integers, gives_bool;
  std::array<Derivative, 3> derivatives;
};

template <class Function, int operand>
constexpr Derivative derivative_of() {
  using Part = maths::Part<Function, operand + 1>;
  if constexpr (Part::has_kernel) return {true, true, Part::read_values, &Part::template derivative<Operand>};
  return {Part::defined, false, Part::read_values, nullptr};
}

template <class F>
constexpr FunctionFacts facts{maths::number<F>,
                              F::integers,
                              F::gives_bool,
                              {derivative_of<F, 0>(), derivative_of<F, 1>(), derivative_of<F, 2>()}};

/// A tensor for the result: the memory of an operand that nobody else holds, or new memory in the operands' layout.
Tensor result_for(const char* op, Operands operands, DType dtype, bool may_reuse) {
  const Tensor* first = operands[0];
  for (const Tensor* operand : operands)
    if (backend::is_literal(*first)) first = operand;
  Shape shape = first->shape();
  for (const Tensor* operand : operands) {
    const TensorImpl& impl = operand->impl();
    if (impl.literal) continue;
    if (impl.device != first->device()) require_same_device(op, *first, *operand);
    if (impl.shape != shape) shape = broadcast_shapes(op, shape, impl.shape);
  }
  const Tensor* like = nullptr;
  for (const Tensor* operand : operands) {
    const TensorImpl& impl = operand->impl();
    if (impl.literal || impl.shape != shape) continue;
    const bool dense = backend::is_dense(*operand);
    const bool whole = impl.storage->bytes == impl.numel * item_size(dtype);
    if (may_reuse && dense && whole && impl.dtype == dtype && exclusive(*operand)) {
      impl.storage->reshape_copy = false;
      return alias(*operand);
    }
    if (!like || (dense && !backend::is_dense(*like))) like = operand;
  }
  return like ? backend::allocate_like(*like, dtype) : backend::allocate(shape, dtype, first->device());
}

/// Its operands must be the caller's own copies, since it may overwrite one that has no other holder.
struct Elementwise {
  const char* name;
  const FunctionFacts& function;
  DType dtype;

  template <class... Tensors>
  Tensor forward(Context& context, const Tensors&... operands) const {
    return run(context, std::array<const Tensor*, sizeof...(Tensors)>{&operands...});
  }

  Tensor run(Context& context, Operands operands) const {
    if (context.recording()) save(context, operands);
    if (name == relu_name)
      if (auto work = deferred_work(*operands[0]); work && !work->relu) {
        work->relu = true;
        work->before_relu = *operands[0];
        return defer(*work);
      }
    Tensor out = result_for(name, operands, function.gives_bool ? DType::Bool : dtype, true);
    map_into(name, {function.number}, compute_type(dtype), out, operands);
    return out;
  }

  void save(Context& context, Operands operands) const {
    unsigned reads = 0;
    for (size_t i = 0; i < operands.size(); ++i)
      if (context.needs(i)) reads |= function.derivatives[i].reads;
    const Tensor unused;
    for (size_t i = 0; i < operands.size(); ++i) context.save((reads & Reads::a << i) != 0 ? *operands[i] : unused);
    if ((reads & Reads::y) != 0) context.save_output();
  }

  template <size_t arity>
  Gradients gradients(const Context& context, const Tensor& g) const {
    Gradients result;
    for (size_t i = 0; i < arity; ++i) {
      bool last = true;
      for (size_t later = i + 1; later < arity; ++later) last = last && !context.needs(later);
      result.push_back(context.needs(i) ? gradient(context, g, i, last) : Tensor());
    }
    return result;
  }

  Tensor gradient(const Context& context, const Tensor& g, size_t operand, bool may_overwrite_g) const {
    const Derivative& derivative = function.derivatives[operand];
    require(derivative.defined, "{}: operand {} has no gradient", name, operand);
    if (!derivative.has_kernel) return derivative.reads == Reads::g ? g : zeros_like(g);
    std::array<Operand, 4> values;  // a, b, c, y
    std::array<const Tensor*, backend::max_map_inputs> inputs{&g};
    size_t count = 1;
    for (size_t i = 0; i < values.size(); ++i) {
      if ((derivative.reads & Reads::a << i) == 0) continue;
      values[i] = i == 3 ? context.output() : context.saved(i);
      inputs[count++] = &values[i];
    }
    if (is_grad_enabled()) {
      for (Operand& value : values)
        if (value.defined() && backend::is_literal(value)) value = full({}, value, g.options());
      return derivative.on_tensors(g, {values[0], values[1], values[2], values[3]});
    }
    const Operands read(inputs.data(), count);
    Tensor out = result_for(name, read, g.dtype(), may_overwrite_g);
    map_into(name, {function.number, int(operand) + 1}, compute_type(g.dtype()), out, read);
    return out;
  }
};

template <size_t arity>
struct ElementwiseOf : Elementwise {
  Gradients backward(const Context& context, const Tensor& g) const { return gradients<arity>(context, g); }
};

template <class... Tensors>
Tensor elementwise(const char* name, const FunctionFacts& function, const Tensors&... operands) {
  const std::array<const Tensor*, sizeof...(Tensors)> all{&operands...};
  // The condition of `where` has no say in the result's type.
  DType dtype = result_type(Operands(all).subspan(function.number == maths::number<maths::Where> ? 1 : 0));
  if (!function.integers && !is_floating(dtype)) dtype = DType::Float32;
  const ElementwiseOf<sizeof...(Tensors)> op{{name, function, dtype}};
  if (!function.gives_bool) return apply(op, operands...);
  const NoGrad no_grad;
  return apply(op, operands...);
}

template <class Function, class... Tensors>
Tensor call(const char* name, const Tensors&... operands) {
  static_assert(Function::arity == sizeof...(Tensors));
  return elementwise(name, facts<Function>, static_cast<const Tensor&>(operands)...);
}

template <class Function>
Tensor call_on_floats(const char* name, const Tensor& x) {
  require_floating(name, x);
  return call<Function>(name, x);
}

template <class Function>
Tensor rounded(const char* name, const Tensor& x) {
  return is_floating(x.dtype()) ? call<Function>(name, x) : x.clone();
}

void refuse_bool(const char* op, const Tensor& x) {
  require(x.dtype() != DType::Bool, "{}: not defined for bool; use the logical ops, or convert with to()", op);
}

Tensor only_bool(const char* op, const Tensor& x) {
  require(x.dtype() == DType::Bool, "{}: expected a bool tensor, not {}", op, x.dtype());
  return x;
}

int kind(DType dtype) { return int(dtype != DType::Bool) + int(is_floating(dtype)); }

}  // namespace

DType result_type(std::span<const Tensor* const> operands) {
  std::array<std::optional<DType>, 3> by_rank;  // literals, scalars, the rest
  for (const Tensor* operand : operands) {
    const TensorImpl& impl = operand->impl();
    auto& slot = by_rank[impl.literal ? 0 : 1 + int(!impl.shape.empty())];
    const DType dtype = impl.literal && is_floating(impl.dtype) ? DType::Float32 : impl.dtype;
    slot = promote_types(slot.value_or(dtype), dtype);
  }
  DType result = DType::Bool;
  for (const auto& slot : by_rank)
    if (slot && kind(*slot) >= kind(result)) result = *slot;
  return result;
}

// Copies of the handles, so that their memory is not taken for the result.
Tensor huber(const Tensor& input, const Tensor& target, double delta) {
  return call<maths::Huber>("huber_loss", Tensor(input), Tensor(target), Operand(delta));
}

Tensor logistic_loss(const Tensor& logits, const Tensor& positive, const Tensor& negative) {
  return call<maths::LogisticLoss>("binary_cross_entropy_with_logits", Tensor(logits), Tensor(positive),
                                   Tensor(negative));
}

}  // namespace detail

using detail::call;
namespace maths = detail::maths;

// NOLINTBEGIN(performance-unnecessary-value-param): a temporary moved in here lends its memory to the result
Tensor add(Operand a, Operand b) { return call<maths::Add>("add", a, b); }
Tensor mul(Operand a, Operand b) { return call<maths::Mul>("mul", a, b); }
Tensor div(Operand a, Operand b) { return call<maths::Div>("div", a, b); }
Tensor floor_divide(Operand a, Operand b) { return call<maths::FloorDivide>("floor_divide", a, b); }
Tensor remainder(Operand a, Operand b) { return call<maths::Remainder>("remainder", a, b); }
Tensor atan2(Operand y, Operand x) { return call<maths::Atan2>("atan2", y, x); }
Tensor maximum(Operand a, Operand b) { return call<maths::Maximum>("maximum", a, b); }
Tensor minimum(Operand a, Operand b) { return call<maths::Minimum>("minimum", a, b); }
Tensor xlogy(Operand a, Operand b) { return call<maths::Xlogy>("xlogy", a, b); }
Tensor addcmul(Operand a, Operand b, Operand c) { return call<maths::AddCMul>("addcmul", a, b, c); }
Tensor lerp(Operand start, Operand end, Operand weight) { return call<maths::Lerp>("lerp", start, end, weight); }
Tensor clamp(Tensor x, Operand min, Operand max) { return call<maths::Clamp>("clamp", x, min, max); }
Tensor clamp_min(Tensor x, Operand min) { return call<maths::ClampMin>("clamp_min", x, min); }
Tensor clamp_max(Tensor x, Operand max) { return call<maths::ClampMax>("clamp_max", x, max); }

Tensor sub(Operand a, Operand b) {
  detail::refuse_bool("sub", a);
  detail::refuse_bool("sub", b);
  return call<maths::Sub>("sub", a, b);
}

Tensor pow(Operand base, Operand exponent) {
  if (backend::is_literal(exponent) && !backend::is_literal(base)) {
    const double p = detail::literal_value(exponent);
    if (is_floating(base.dtype())) {
      if (p == 2) return call<maths::Square>("pow", base);
      if (p == 3) return call<maths::Cube>("pow", base);
      if (p == 0.5) return call<maths::Sqrt>("pow", base);
      if (p == -0.5) return call<maths::Rsqrt>("pow", base);
      if (p == -1) return call<maths::Reciprocal>("pow", base);
    } else {
      require(p >= 0 || is_floating(exponent.dtype()), "pow: integers cannot be raised to the negative power {}", p);
    }
  }
  return call<maths::Pow>("pow", base, exponent);
}

Tensor where(Tensor condition, Operand a, Operand b) {
  return call<maths::Where>("where", detail::only_bool("where", condition), a, b);
}

Tensor masked_fill(Tensor x, Tensor mask, Operand value) {
  require(value.dim() == 0, "masked_fill: the value must be a single number, not of shape {}", value.shape());
  const DType dtype = x.dtype();
  const bool widens = detail::kind(value.dtype()) > detail::kind(dtype) || !backend::is_literal(value);
  if (widens) value = backend::is_literal(value) ? full({}, value, x.options()) : value.to(dtype);
  return call<maths::Where>("masked_fill", detail::only_bool("masked_fill", mask), value, x);
}

Tensor neg(Tensor x) {
  detail::refuse_bool("neg", x);
  return call<maths::Neg>("neg", x);
}

Tensor abs(Tensor x) { return call<maths::Abs>("abs", x); }
Tensor sign(Tensor x) { return call<maths::Sign>("sign", x); }
Tensor square(Tensor x) { return call<maths::Square>("square", x); }
Tensor reciprocal(Tensor x) { return call<maths::Reciprocal>("reciprocal", x); }
Tensor sqrt(Tensor x) { return call<maths::Sqrt>("sqrt", x); }
Tensor rsqrt(Tensor x) { return call<maths::Rsqrt>("rsqrt", x); }
Tensor exp(Tensor x) { return call<maths::Exp>("exp", x); }
Tensor expm1(Tensor x) { return call<maths::Expm1>("expm1", x); }
Tensor log(Tensor x) { return call<maths::Log>("log", x); }
Tensor log1p(Tensor x) { return call<maths::Log1p>("log1p", x); }
Tensor log2(Tensor x) { return call<maths::Log2>("log2", x); }
Tensor log10(Tensor x) { return call<maths::Log10>("log10", x); }
Tensor sin(Tensor x) { return call<maths::Sin>("sin", x); }
Tensor cos(Tensor x) { return call<maths::Cos>("cos", x); }
Tensor tan(Tensor x) { return call<maths::Tan>("tan", x); }
Tensor asin(Tensor x) { return call<maths::Asin>("asin", x); }
Tensor acos(Tensor x) { return call<maths::Acos>("acos", x); }
Tensor atan(Tensor x) { return call<maths::Atan>("atan", x); }
Tensor sinh(Tensor x) { return call<maths::Sinh>("sinh", x); }
Tensor cosh(Tensor x) { return call<maths::Cosh>("cosh", x); }
Tensor erf(Tensor x) { return call<maths::Erf>("erf", x); }
Tensor floor(Tensor x) { return detail::rounded<maths::Floor>("floor", x); }
Tensor ceil(Tensor x) { return detail::rounded<maths::Ceil>("ceil", x); }
Tensor trunc(Tensor x) { return detail::rounded<maths::Trunc>("trunc", x); }
Tensor round(Tensor x) { return detail::rounded<maths::Round>("round", x); }

Tensor relu(Tensor x) { return call<maths::Relu>(detail::relu_name, x); }
Tensor sigmoid(Tensor x) { return call<maths::Sigmoid>("sigmoid", x); }
Tensor tanh(Tensor x) { return call<maths::Tanh>("tanh", x); }
Tensor silu(Tensor x) { return detail::call_on_floats<maths::Silu>("silu", x); }

Tensor leaky_relu(Tensor x, const LeakyReluOptions& options) {
  detail::require_floating("leaky_relu", x);
  return call<maths::LeakyRelu>("leaky_relu", x, Operand(options.negative_slope));
}

Tensor elu(Tensor x, const EluOptions& options) {
  detail::require_floating("elu", x);
  return call<maths::Elu>("elu", x, Operand(options.alpha));
}

Tensor gelu(Tensor x, const GeluOptions& options) {
  if (options.approximate == Approximate::Tanh) return detail::call_on_floats<maths::GeluTanh>("gelu", x);
  return detail::call_on_floats<maths::Gelu>("gelu", x);
}

Tensor softplus(Tensor x, const SoftplusOptions& options) {
  detail::require_floating("softplus", x);
  return call<maths::Softplus>("softplus", x, Operand(options.beta), Operand(options.threshold));
}

Tensor eq(Operand a, Operand b) { return call<maths::Equal>("eq", a, b); }
Tensor ne(Operand a, Operand b) { return call<maths::NotEqual>("ne", a, b); }
Tensor lt(Operand a, Operand b) { return call<maths::Less>("lt", a, b); }
Tensor le(Operand a, Operand b) { return call<maths::LessEqual>("le", a, b); }
Tensor gt(Operand a, Operand b) { return call<maths::Less>("gt", b, a); }
Tensor ge(Operand a, Operand b) { return call<maths::LessEqual>("ge", b, a); }
Tensor logical_and(Operand a, Operand b) { return call<maths::And>("logical_and", a, b); }
Tensor logical_or(Operand a, Operand b) { return call<maths::Or>("logical_or", a, b); }
Tensor logical_xor(Operand a, Operand b) { return call<maths::Xor>("logical_xor", a, b); }
Tensor logical_not(Tensor x) { return call<maths::Equal>("logical_not", x, Operand(false)); }
Tensor isnan(Tensor x) { return call<maths::IsNan>("isnan", x); }
Tensor isinf(Tensor x) { return call<maths::IsInf>("isinf", x); }
Tensor isfinite(Tensor x) { return call<maths::IsFinite>("isfinite", x); }

using detail::only_bool;
Tensor operator&(Tensor a, Tensor b) { return call<maths::And>("&", only_bool("&", a), only_bool("&", b)); }
Tensor operator|(Tensor a, Tensor b) { return call<maths::Or>("|", only_bool("|", a), only_bool("|", b)); }
Tensor operator^(Tensor a, Tensor b) { return call<maths::Xor>("^", only_bool("^", a), only_bool("^", b)); }
Tensor operator~(Tensor x) { return call<maths::Equal>("~", only_bool("~", x), Operand(false)); }
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace reel
