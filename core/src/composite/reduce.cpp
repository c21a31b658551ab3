#include <algorithm>
#include <cmath>

#include "composite/common.h"

namespace reel {
using namespace composite;
namespace {

/// How many values each result is made from.
int64_t reduced_count(const char* op, const Tensor& x, const Dims& dims) {
  int64_t count = 1;
  for (const int64_t d : distinct_dims(op, dims, x.dim())) count *= x.dim() == 0 ? 1 : x.size(d);
  return dims.empty() ? x.numel() : count;
}

/// x^p, with a gradient of 0 at 0, where the true one may be infinite.
Tensor flat_at_zero_pow(const Tensor& x, double p) {
  if (!x.requires_grad()) return pow(x, p);
  const Tensor zero = x == 0;
  return where(zero, p > 0 ? 0 : infinity, pow(where(zero, 1, x), p));
}

Tensor wide_variance(const char* op, const Tensor& x, const Dims& dims, const VarOptions& options) {
  require_floats(op, "the input", x);
  const double freedom = std::max(double(reduced_count(op, x, dims)) - options.correction, 0.0);
  const Tensor wide = detail::widen(x);
  return sum(square(wide - mean(wide, dims, {.keepdim = true})), dims, {.keepdim = options.keepdim}) / freedom;
}

Tensor wide_norm(const Tensor& x, double p, const Dims& dims, const ReduceOptions& keep) {
  if (p == 0) return sum(where(x == 0, abs(x), 1), dims, keep);
  if (p == 1) return sum(abs(x), dims, keep);
  if (std::isinf(p)) return p > 0 ? amax(abs(x), dims, keep) : amin(abs(x), dims, keep);
  return flat_at_zero_pow(sum(p == 2 ? square(x) : flat_at_zero_pow(abs(x), p), dims, keep), 1 / p);
}

}  // namespace

Tensor any(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  return sum(x.to(DType::Bool), distinct_dims("any", dims, x.dim()), options) != 0;
}

Tensor all(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  return sum(logical_not(x), distinct_dims("all", dims, x.dim()), options) == 0;
}

Tensor logsumexp(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  if (!is_floating(x.dtype())) return logsumexp(x.to(DType::Float32), dims, options);
  if (reduced_count("logsumexp", x, dims) == 0) return log(sum(x, dims, options));
  const Tensor wide = detail::widen(x), largest = amax(wide.detach(), dims, {.keepdim = true});
  const Tensor shift = where(isinf(largest), 0, largest);
  const Tensor total = sum(exp(wide - shift), dims, options);
  return detail::narrow_back(log(total) + shift.reshape(total.shape()), x.dtype());
}

Tensor var(const Tensor& x, const Dims& dims, const VarOptions& options) {
  return detail::narrow_back(wide_variance("var", x, dims, options), x.dtype());
}

Tensor stddev(const Tensor& x, const Dims& dims, const VarOptions& options) {
  return detail::narrow_back(flat_at_zero_pow(wide_variance("stddev", x, dims, options), 0.5), x.dtype());
}

Tensor norm(const Tensor& x, const NormOptions& options) {
  require_floats("norm", "the input", x);
  require(!std::isnan(options.p), "norm: p is NaN");
  require(reduced_count("norm", x, options.dim) > 0 || (options.p >= 0 && options.p < infinity),
          "norm: with p = {} there is no norm of no values, as in {}", options.p, x.shape());
  return detail::narrow_back(wide_norm(detail::widen(x), options.p, options.dim, {.keepdim = options.keepdim}),
                             x.dtype());
}

bool equal(const Tensor& a, const Tensor& b) {
  require_same_device("equal", a, b);
  return a.shape() == b.shape() && all(a == b).item<bool>();
}

bool allclose(const Tensor& a, const Tensor& b, const CloseOptions& options) {
  require_same_device("allclose", a, b);
  broadcast_shapes("allclose", a.shape(), b.shape());
  require(options.rtol >= 0 && options.atol >= 0, "allclose: rtol {} and atol {} must not be negative", options.rtol,
          options.atol);
  const detail::ForwardMode plain;
  const Tensor x = a.to(DType::Float64), y = b.to(DType::Float64), distance = abs(x - y);
  const Tensor close = (x == y) | (isfinite(distance) & (distance <= options.atol + options.rtol * abs(y)));
  return all(options.equal_nan ? close | (isnan(x) & isnan(y)) : close).item<bool>();
}

Tensor group_norm(const Tensor& x, int64_t num_groups, const AffineNormOptions& options) {
  require_floats("group_norm", "the input", x);
  require(x.dim() >= 2, "group_norm: the input must be [N, C, ...], not {}", x.shape());
  require(num_groups > 0 && x.size(1) % num_groups == 0,
          "group_norm: cannot split the {} channels of {} into {} groups", x.size(1), x.shape(), num_groups);
  require_one_each("group_norm", "the weight", options.weight, x, 1);
  require_one_each("group_norm", "the bias", options.bias, x, 1);
  const int64_t width = x.shape().erased(0).product() / num_groups;
  const Tensor rows = detail::widen(x).reshape({x.size(0), num_groups, width});
  Tensor y = layer_norm(rows, {width}, {.eps = options.eps}).contiguous().reshape(x.shape());
  const auto per_channel = [&](const Tensor& values, int absent) {
    return values.defined() ? Operand(along(values.to(rows.dtype()), x, 1)) : Operand(absent);
  };
  if (options.weight.defined() || options.bias.defined())
    y = addcmul(per_channel(options.bias, 0), std::move(y), per_channel(options.weight, 1));
  return detail::narrow_back(y, x.dtype());
}

}  // namespace reel
