// The op table. Every function of core/include/reel/core/ops needs a row here, and one of the same name in table/.
#include "ops/table.h"

#include "reel/core/modes.h"

namespace reel::test {
namespace {

using Input = const Tensor&;
using Number = const Operand&;
using Made = const TensorOptions&;
// These pick among overloads.
using Unary = Tensor (*)(Tensor);
using Binary = Tensor (*)(Operand, Operand);
using Logical = Tensor (*)(Tensor, Tensor);
using Whole = Tensor (*)(Input);
using Ranking = Ranked (*)(Input, int64_t, const ReduceOptions&);

template <Tensor& (*assign)(Tensor&, Number)>
Tensor assigned(Input x, Number other) {
  Tensor copy = x.clone();
  return assign(copy, other);
}

template <Tensor (Tensor::*write)(Number) const>
Tensor written(Input x, Number other) {
  const NoGrad allowed;
  return (x.clone().*write)(other);
}

Tensor through_bytes(Input x, Made options) {
  const Tensor host = x.detach().to(Device::cpu()).contiguous();
  return from_bytes(host.bytes(), x.shape(), x.dtype(), options);
}

Outputs batch_norm_and_statistics(Input x, Input mean, Input variance, const BatchNormOptions& options) {
  if (!mean.defined() || !options.training) return {batch_norm(x, mean, variance, options)};
  const Tensor moved_mean = mean.detach().clone(), moved_variance = variance.detach().clone();
  return {batch_norm(x, moved_mean, moved_variance, options), moved_mean, moved_variance};
}

}  // namespace

const std::vector<Row>& op_table() {
  // clang-format off
  static const std::vector<Row> rows = {
      // creation.h
      {"zeros", zeros}, {"ones", ones}, {"full", full}, {"linspace", linspace}, {"zeros_like", zeros_like},
      {"ones_like", ones_like}, {"full_like", full_like}, {"one_hot", one_hot}, {"empty", empty, Random},
      {"empty_like", empty_like, Random}, {"rand", rand, Random}, {"randn", randn, Random},
      {"randint", randint, Random}, {"randperm", randperm, Random}, {"bernoulli", bernoulli, Random},
      {"multinomial", multinomial, Random}, {"rand_like", rand_like, Random}, {"randn_like", randn_like, Random},
      {"randint_like", randint_like, Random}, {"one_hot:counted", one_hot, ReadsBack},
      {"from_bytes", through_bytes, ReadsBack},
      {"tensor", +[](Input x, Made options) { return tensor(x.to_vector<double>(), options); }, ReadsBack},
      {"arange", +[](Number end, Made options) { return arange(end, options); }},
      {"arange:step", +[](Number start, Number end, Number step, Made made) { return arange(start, end, step, made); }},
      {"eye", +[](int64_t n, Made options) { return eye(n, options); }},
      {"eye:wide", +[](int64_t n, int64_t m, Made options) { return eye(n, m, options); }},

      // elementwise.h
      {"add", add}, {"sub", sub}, {"mul", mul}, {"div", div}, {"floor_divide", floor_divide}, {"remainder", remainder},
      {"pow", pow}, {"atan2", atan2}, {"maximum", maximum}, {"minimum", minimum}, {"xlogy", xlogy},
      {"addcmul", addcmul}, {"lerp", lerp}, {"clamp", clamp}, {"clamp_min", clamp_min}, {"clamp_max", clamp_max},
      {"where", where}, {"masked_fill", masked_fill}, {"neg", neg}, {"abs", abs}, {"sign", sign}, {"square", square},
      {"reciprocal", reciprocal}, {"sqrt", sqrt}, {"rsqrt", rsqrt}, {"exp", exp}, {"expm1", expm1}, {"log", log},
      {"log1p", log1p}, {"log2", log2}, {"log10", log10}, {"sin", sin}, {"cos", cos}, {"tan", tan}, {"asin", asin},
      {"acos", acos}, {"atan", atan}, {"sinh", sinh}, {"cosh", cosh}, {"erf", erf}, {"floor", floor}, {"ceil", ceil},
      {"trunc", trunc}, {"round", round}, {"relu", relu}, {"sigmoid", sigmoid}, {"tanh", tanh}, {"silu", silu},
      {"leaky_relu", leaky_relu}, {"elu", elu}, {"gelu", gelu}, {"softplus", softplus}, {"eq", eq}, {"ne", ne},
      {"lt", lt}, {"le", le}, {"gt", gt}, {"ge", ge}, {"logical_and", logical_and}, {"logical_or", logical_or},
      {"logical_xor", logical_xor}, {"logical_not", logical_not}, {"isnan", isnan}, {"isinf", isinf},
      {"isfinite", isfinite}, {"add:promotion", add}, {"operator+", Binary(reel::operator+)},
      {"operator-", Binary(reel::operator-)}, {"operator*", Binary(reel::operator*)},
      {"operator/", Binary(reel::operator/)}, {"operator%", Binary(reel::operator%)},
      {"operator==", Binary(reel::operator==)}, {"operator!=", Binary(reel::operator!=)},
      {"operator<", Binary(reel::operator<)}, {"operator<=", Binary(reel::operator<=)},
      {"operator>", Binary(reel::operator>)}, {"operator>=", Binary(reel::operator>=)},
      {"operator&", Logical(reel::operator&)}, {"operator|", Logical(reel::operator|)},
      {"operator^", Logical(reel::operator^)}, {"operator~", Unary(reel::operator~)},
      {"operator-:unary", Unary(reel::operator-)}, {"operator+=", assigned<(reel::operator+=)>},
      {"operator-=", assigned<(reel::operator-=)>}, {"operator*=", assigned<(reel::operator*=)>},
      {"operator/=", assigned<(reel::operator/=)>},

      // views.h
      {"unflatten", unflatten, View}, {"permute", permute, View}, {"transpose", transpose, View},
      {"movedim", movedim, View}, {"slice", slice, View}, {"narrow", narrow, View}, {"select", select, View},
      {"expand", expand, View}, {"unsqueeze", unsqueeze, View}, {"unfold", unfold, View}, {"split", split, View},
      {"split_with_sizes", split_with_sizes, View}, {"chunk", chunk, View}, {"unbind", unbind, View},
      {"reshape", reshape, MayAlias}, {"flatten", flatten, MayAlias}, {"squeeze", Whole(squeeze), View},
      {"squeeze:dim", +[](Input x, int64_t dim) { return squeeze(x, dim); }, View},

      // rearrange.h
      {"cat", cat}, {"stack", stack}, {"pad", pad}, {"flip", flip}, {"roll", roll}, {"repeat", repeat}, {"tril", tril},
      {"triu", triu}, {"index_select", index_select}, {"gather", gather}, {"scatter", scatter},
      {"scatter_add", scatter_add}, {"embedding", embedding},

      // reduce.h
      {"sum", sum}, {"prod", prod}, {"mean", mean}, {"amax", amax}, {"amin", amin}, {"any", any}, {"all", all},
      {"logsumexp", logsumexp}, {"var", var}, {"stddev", stddev}, {"norm", norm}, {"argmax", argmax},
      {"argmin", argmin}, {"cumsum", cumsum}, {"sort", sort}, {"argsort", argsort}, {"topk", topk}, {"max", Whole(max)},
      {"min", Whole(min)}, {"max:dim", Ranking(max)}, {"min:dim", Ranking(min)}, {"equal", equal, ReadsBack},
      {"allclose", allclose, ReadsBack},

      // matmul.h, conv.h
      {"matmul", matmul}, {"linear", linear}, {"scaled_dot_product_attention", scaled_dot_product_attention},
      {"conv1d", conv1d}, {"conv2d", conv2d}, {"conv_transpose2d", conv_transpose2d}, {"max_pool1d", max_pool1d},
      {"max_pool2d", max_pool2d}, {"avg_pool1d", avg_pool1d}, {"avg_pool2d", avg_pool2d},
      {"adaptive_avg_pool2d", adaptive_avg_pool2d}, {"adaptive_max_pool2d", adaptive_max_pool2d},
      {"interpolate", interpolate},

      // normalize.h
      {"softmax", softmax}, {"log_softmax", log_softmax}, {"layer_norm", layer_norm}, {"group_norm", group_norm},
      {"rms_norm", rms_norm}, {"batch_norm", batch_norm_and_statistics}, {"dropout", dropout, Random | MayAlias},
      {"dropout:certain", dropout, MayAlias},

      // loss.h
      {"cross_entropy", cross_entropy}, {"nll_loss", nll_loss}, {"mse_loss", mse_loss}, {"l1_loss", l1_loss},
      {"huber_loss", huber_loss}, {"binary_cross_entropy_with_logits", binary_cross_entropy_with_logits},
      {"kl_div", kl_div}, {"cross_entropy:defaults", cross_entropy}, {"cross_entropy:soft", cross_entropy},

      // Tensor's own methods
      {"copy_", written<&Tensor::copy_>}, {"fill_", written<&Tensor::fill_>}, {"add_", written<&Tensor::add_>},
      {"sub_", written<&Tensor::sub_>}, {"mul_", written<&Tensor::mul_>}, {"div_", written<&Tensor::div_>},
      {"clone", +[](Input x) { return x.clone(); }},
      {"to", +[](Input x, DType dtype) { return x.to(dtype); }, MayAlias},
  };
  // clang-format on
  return rows;
}

}  // namespace reel::test
