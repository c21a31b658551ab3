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
  require_floating(op, x);
  const double freedom = std::max(double(reduced_count(op, x, dims)) - options.correction, 0.0);
  const Tensor wide = detail::widen(x);
  return detail::sum_of_squares(op, wide, dims, options.keepdim, mean(wide.detach(), dims, {.keepdim = true})) /
         freedom;
}

Tensor wide_norm(const Tensor& x, double p, const Dims& dims, const ReduceOptions& keep) {
  if (p == 0) return sum(where(x == 0, abs(x), 1), dims, keep);
  if (p == 1) return sum(abs(x), dims, keep);
  if (std::isinf(p)) return p > 0 ? amax(abs(x), dims, keep) : amin(abs(x), dims, keep);
  if (p == 2) return flat_at_zero_pow(detail::sum_of_squares("norm", x, dims, keep.keepdim), 0.5);
  return flat_at_zero_pow(sum(flat_at_zero_pow(abs(x), p), dims, keep), 1 / p);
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
  require_floating("norm", x);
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

}  // namespace reel
