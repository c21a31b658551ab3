#include "reel/nn/sequence.h"

#include "defaults.h"
#include "reel/core/ops.h"

namespace reel::nn {
namespace {

/// A mask as values to add to the scores of `query`.
Tensor additive(const Tensor& mask, const Tensor& query) {
  if (mask.dtype() == DType::Bool) return masked_fill(zeros(mask.shape(), query.options()), mask, -INFINITY);
  require(is_floating(mask.dtype()), "MultiheadAttention: a mask must be bool or floating, not {}", mask.dtype());
  return mask.to(query.dtype());
}

/// The sum of the masks, which broadcasts to [N, heads, L, S]; undefined if there is none.
Tensor merged_mask(const AttendOptions& options, bool causal, const Tensor& query, int64_t keys) {
  const int64_t batch = query.size(0), heads = query.size(1), queries = query.size(2);
  Tensor total;
  const auto add_mask = [&](const Tensor& mask) {
    total = total.defined() ? total + additive(mask, query) : additive(mask, query);
  };
  if (const Tensor& mask = options.attn_mask; mask.defined()) {
    const Shape shared{queries, keys}, each{batch * heads, queries, keys};
    require(mask.shape() == shared || mask.shape() == each, "MultiheadAttention: attn_mask is {}, not {} or {}",
            mask.shape(), shared, each);
    add_mask(mask.dim() == 2 ? mask : unflatten(mask, 0, {batch, heads}));
  }
  if (const Tensor& mask = options.key_padding_mask; mask.defined()) {
    require(mask.shape() == Shape{batch, keys} || (batch == 1 && mask.shape() == Shape{keys}),
            "MultiheadAttention: key_padding_mask is {}, not {}", mask.shape(), Shape{batch, keys});
    add_mask(reshape(mask, {batch, 1, 1, keys}));
  }
  if (causal) add_mask(triu(ones({queries, keys}, {.dtype = DType::Bool, .device = query.device()}), 1));
  return total;
}

/// Zeros for a query whose keys are all hidden, as in scaled_dot_product_attention.
Tensor attention_weights(const Tensor& query, const Tensor& key, const Tensor& mask) {
  const Tensor scores = matmul(query / std::sqrt(double(query.size(-1))), transpose(key, -1, -2));
  if (!mask.defined()) return softmax(scores, -1);
  const Tensor blind = all(mask == -INFINITY, {-1}, {.keepdim = true});
  return masked_fill(softmax(scores + masked_fill(mask, blind, 0), -1), blind, 0);
}

std::vector<Tensor> lstm_cell(const Tensor& from_input, const Tensor& from_hidden, const std::vector<Tensor>& states) {
  const std::vector<Tensor> gates = chunk(from_input + from_hidden, 4, 1);  // input, forget, cell, output
  const Tensor c = addcmul(sigmoid(gates[1]) * states[1], sigmoid(gates[0]), tanh(gates[2]));
  return {sigmoid(gates[3]) * tanh(c), c};
}

std::vector<Tensor> gru_cell(const Tensor& from_input, const Tensor& from_hidden, const std::vector<Tensor>& states) {
  const std::vector<Tensor> x = chunk(from_input, 3, 1), h = chunk(from_hidden, 3, 1);  // reset, update, new
  const Tensor fresh = tanh(addcmul(x[2], sigmoid(x[0] + h[0]), h[2]));
  return {lerp(fresh, states[0], sigmoid(x[1] + h[1]))};
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads, const MultiheadAttentionOptions& options)
    : out_proj(add_module("out_proj",
                          Linear(positive("MultiheadAttention", "embed_dim", embed_dim), embed_dim, {options.bias}))),
      heads_(num_heads),
      options_(options) {
  require(num_heads > 0 && embed_dim % num_heads == 0, "MultiheadAttention: {} heads do not divide embed_dim {}",
          num_heads, embed_dim);
  require(options.dropout >= 0 && options.dropout <= 1, "MultiheadAttention: dropout is {}, not from 0 to 1",
          options.dropout);
  using Self = MultiheadAttention;
  const auto add_weight = [this](const char* name, Tensor Self::* member, const Shape& shape) {
    add_member(Role::Parameter, name, member, init::xavier_uniform_(empty(shape)));
  };
  const int64_t kdim = options.kdim.value_or(embed_dim), vdim = options.vdim.value_or(embed_dim);
  if (kdim == embed_dim && vdim == embed_dim) {
    add_weight("in_proj_weight", &Self::in_proj_weight, {3 * embed_dim, embed_dim});
  } else {
    add_weight("q_proj_weight", &Self::q_proj_weight, {embed_dim, embed_dim});
    add_weight("k_proj_weight", &Self::k_proj_weight, {embed_dim, kdim});
    add_weight("v_proj_weight", &Self::v_proj_weight, {embed_dim, vdim});
  }
  if (options.bias) {
    add_member(Role::Parameter, "in_proj_bias", &Self::in_proj_bias, zeros({3 * embed_dim}));
    init::zeros_(out_proj.bias);
  }
}

std::vector<Tensor> MultiheadAttention::project(const Tensor& query, const Tensor& key, const Tensor& value) const {
  const bool packed = in_proj_weight.defined();
  if (packed && query.is_same(key) && key.is_same(value))
    return chunk(linear(query, in_proj_weight, in_proj_bias), 3, -1);
  const auto w = packed ? chunk(in_proj_weight, 3) : std::vector{q_proj_weight, k_proj_weight, v_proj_weight};
  const auto b = in_proj_bias.defined() ? chunk(in_proj_bias, 3) : std::vector<Tensor>(3);
  return {linear(query, w[0], b[0]), linear(key, w[1], b[1]), linear(value, w[2], b[2])};
}

MultiheadAttention::Result MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                                          const AttendOptions& options) const {
  check_registered();
  const bool batched = query.dim() == 3;
  const int64_t batch_dim = options_.batch_first ? 0 : 1;
  require((batched || query.dim() == 2) && key.dim() == query.dim() && value.dim() == query.dim() &&
              key.shape().with(key.dim() - 1, 0) == value.shape().with(key.dim() - 1, 0) &&
              (!batched || query.size(batch_dim) == key.size(batch_dim)),
          "MultiheadAttention: query {}, key {} and value {} are not sequences of one batch, with batch_first {}",
          query.shape(), key.shape(), value.shape(), options_.batch_first);
  std::vector<Tensor> parts = project(query, key, value);
  for (Tensor& part : parts) {  // to [N, heads, length, head size]
    part = batched ? movedim(part, batch_dim, 0) : unsqueeze(part, 0);
    part = transpose(unflatten(part, 2, {heads_, part.size(2) / heads_}), 1, 2);
  }
  const Tensor &q = parts[0], &k = parts[1], &v = parts[2];
  const bool only_causal =
      options.is_causal && !options.need_weights && !options.attn_mask.defined() && !options.key_padding_mask.defined();
  const Tensor mask = merged_mask(options, options.is_causal && !only_causal, q, k.size(2));
  const double p = is_training() ? options_.dropout : 0;

  Tensor mixed, weights;
  if (options.need_weights) {
    weights = dropout(attention_weights(q, k, mask), p, {.training = p > 0});
    mixed = matmul(weights.to(v.dtype()), v);
    if (options.average_attn_weights) weights = mean(weights, {1});
    if (!batched) weights = squeeze(weights, 0);
  } else {
    mixed = scaled_dot_product_attention(q, k, v, {.attn_mask = mask, .dropout_p = p, .is_causal = only_causal});
  }
  mixed = transpose(mixed, 1, 2);
  return {out_proj(flatten(batched ? movedim(mixed, 0, batch_dim) : squeeze(mixed, 0), -2)), weights};
}

Recurrent::Recurrent(const char* layer, int64_t gates, int64_t input_size, int64_t hidden_size,
                     const RecurrentOptions& options)
    : layer_(layer),
      input_size_(positive(layer, "input_size", input_size)),
      hidden_size_(positive(layer, "hidden_size", hidden_size)),
      options_(options) {
  positive(layer, "num_layers", options.num_layers);
  require(options.dropout >= 0 && options.dropout <= 1, "{}: dropout is {}, not from 0 to 1", layer, options.dropout);
  const int64_t directions = options.bidirectional ? 2 : 1, rows = gates * hidden_size;
  for (int64_t i = 0; i < options.num_layers * directions; ++i) {
    const auto make = [&](const char* stem, const Shape& shape) {
      return parameter(fmt::format("{}_l{}{}", stem, i / directions, i % directions == 1 ? "_reverse" : ""),
                       default_values(shape, hidden_size));
    };
    weights_.push_back({make("weight_ih", {rows, i < directions ? input_size : directions * hidden_size}),
                        make("weight_hh", {rows, hidden_size}), options.bias ? make("bias_ih", {rows}) : Tensor(),
                        options.bias ? make("bias_hh", {rows}) : Tensor()});
  }
}

Tensor Recurrent::scan(Cell cell, const Weights& weights, const Tensor& x, bool reverse, States& states) {
  // One product serves the inputs of all steps.
  std::vector<Tensor> steps = unbind(linear(x, weights.input, weights.input_bias));
  for (size_t i = 0; i < steps.size(); ++i) {
    Tensor& step = steps[reverse ? steps.size() - 1 - i : i];
    states = cell(step, linear(states[0], weights.hidden, weights.hidden_bias), states);
    step = states[0];
  }
  return stack(steps);
}

Tensor Recurrent::run(Cell cell, Tensor x, States& states) const {
  check_registered();
  const bool batched = x.dim() == 3, transposed = batched && options_.batch_first;
  require((batched || x.dim() == 2) && x.size(-1) == input_size_ && x.size(transposed ? 1 : 0) > 0,
          "{}: the input {} is not a sequence of at least one step with {} features", layer_, x.shape(), input_size_);
  if (transposed) x = transpose(x, 0, 1);
  if (!batched) x = unsqueeze(x, 1);
  const Shape shape{int64_t(weights_.size()), x.size(1), hidden_size_}, given = batched ? shape : shape.erased(1);
  for (Tensor& state : states) {
    if (!state.defined()) state = zeros(given, x.options());
    require(state.shape() == given, "{}: the state is {}, but this input needs {}", layer_, state.shape(), given);
    state = reshape(state, shape);
  }

  std::vector<States> last(states.size());
  const int64_t directions = options_.bidirectional ? 2 : 1;
  for (int64_t level = 0; level < options_.num_layers; ++level) {
    if (level > 0 && is_training() && options_.dropout > 0) x = dropout(x, options_.dropout);
    std::vector<Tensor> outputs;
    for (int64_t i = level * directions; i < (level + 1) * directions; ++i) {
      States now;
      for (const Tensor& state : states) now.push_back(state[i]);
      outputs.push_back(scan(cell, weights_[i], x, i % directions == 1, now));
      for (size_t s = 0; s < now.size(); ++s) last[s].push_back(now[s]);
    }
    x = directions == 1 ? outputs[0] : cat(outputs, 2);
  }
  for (size_t s = 0; s < states.size(); ++s) states[s] = reshape(stack(last[s]), given);
  if (transposed) return transpose(x, 0, 1);
  return batched ? x : squeeze(x, 1);
}

LSTM::Result LSTM::operator()(const Tensor& x, const Tensor& h, const Tensor& c) const {
  States states{h, c};
  Tensor output = run(lstm_cell, x, states);
  return {std::move(output), states[0], states[1]};
}

GRU::Result GRU::operator()(const Tensor& x, const Tensor& h) const {
  States states{h};
  Tensor output = run(gru_cell, x, states);
  return {std::move(output), states[0]};
}

}  // namespace reel::nn
