#include <cmath>

#include "composite/common.h"

namespace reel {
using namespace composite;
namespace {

constexpr const char* op = "scaled_dot_product_attention";

/// The shape of the scores.
Shape check(const Tensor& query, const Tensor& key, const Tensor& value) {
  const bool cast = detail::thread_state.precision == Precision::BFloat16;
  for (const Tensor& x : {query, key, value}) {
    require_floating(op, x, "query, key and value");
    require_same_device(op, query, x);
    require(cast || x.dtype() == query.dtype(), "{}: cannot mix {} and {}", op, query.dtype(), x.dtype());
  }
  require(query.dim() >= 2 && key.dim() >= 2 && value.dim() >= 2 && query.size(-1) == key.size(-1) &&
              key.size(-2) == value.size(-2),
          "{}: query {}, key {} and value {} are not [..., L, E], [..., S, E] and [..., S, V]", op, query.shape(),
          key.shape(), value.shape());
  const auto batch = [](const Tensor& x) { return x.shape().range(0, x.dim() - 2); };
  Shape scores = broadcast_shapes(op, batch(query), batch(key));
  broadcast_shapes(op, scores, batch(value));
  scores.push_back(query.size(-2));
  scores.push_back(key.size(-2));
  return scores;
}

/// What the mask and causality add to the scores; undefined if nothing.
Tensor score_bias(const Tensor& scores, const AttentionOptions& options) {
  Tensor bias = options.attn_mask;
  if (bias.defined()) bias = (bias.dtype() == DType::Bool ? where(bias, 0.0, -infinity) : bias).to(scores.dtype());
  if (!options.is_causal) return bias;
  const Tensor later = positions(scores.size(-1), scores) > unsqueeze(positions(scores.size(-2), scores), 1);
  return where(later, -infinity, bias.defined() ? Operand(bias) : Operand(0.0)).to(scores.dtype());
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  const Tensor& mask = options.attn_mask;
  require_broadcasts(op, "a mask", mask, check(query, key, value));
  require_same_device(op, query, mask);
  if (mask.defined() && mask.dtype() != DType::Bool) require_floating(op, mask, "a mask that is not bool");
  require(options.dropout_p >= 0 && options.dropout_p <= 1, "{}: dropout_p must be in [0, 1], not {}", op,
          options.dropout_p);

  const double scale = options.scale.value_or(1 / std::sqrt(double(query.size(-1))));
  Tensor scores = detail::widen(matmul(query * scale, transpose(key, -2, -1)));
  Tensor bias = score_bias(scores, options), blind;
  if (mask.defined()) {
    // A query that may see no key would turn softmax NaN, so it sees them all, and its result is then dropped.
    blind = all(bias == -infinity, -1, {.keepdim = true});
    bias = where(blind, 0, bias);
  }
  if (bias.defined()) scores = std::move(scores) + bias;
  Tensor weights = softmax(scores, -1);
  if (options.dropout_p > 0) weights = dropout(weights, options.dropout_p);
  Tensor result = matmul(weights.to(value.dtype()), value);
  return blind.defined() ? where(blind, 0, std::move(result)) : result;
}

}  // namespace reel
