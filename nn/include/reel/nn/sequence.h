// Attention and recurrent layers. Sequences are [L, N, features], or [N, L, features] with batch_first, or
// [L, features] without a batch.
#pragma once

#include "reel/nn/linear.h"

namespace reel::nn {

struct MultiheadAttentionOptions {
  double dropout = 0;
  bool bias = true;
  std::optional<int64_t> kdim{}, vdim{};  ///< embed_dim by default
  bool batch_first = false;
};

/// A mask is bool, where true hides a key, or floats added to the scores.
struct AttendOptions {
  Tensor key_padding_mask{};  ///< [N, S]
  bool need_weights = false;
  Tensor attn_mask{};  ///< [L, S] or [N * heads, L, S]
  bool average_attn_weights = true;
  bool is_causal = false;  ///< hides later keys; it needs no attn_mask
};

class MultiheadAttention : public Module {
 public:
  struct Result {
    Tensor output;
    Tensor weights;  ///< with need_weights: [N, L, S], or [N, heads, L, S] if not averaged
  };

  MultiheadAttention(int64_t embed_dim, int64_t num_heads, const MultiheadAttentionOptions& options = {});
  Result operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttendOptions& options = {}) const;
  /// The output of self-attention.
  Tensor operator()(const Tensor& x, const AttendOptions& options = {}) const {
    return (*this)(x, x, x, options).output;
  }

  Tensor in_proj_weight, in_proj_bias;
  Tensor q_proj_weight, k_proj_weight, v_proj_weight;  ///< instead of in_proj_weight, if kdim or vdim differ
  Linear& out_proj;

 private:
  std::vector<Tensor> project(const Tensor& query, const Tensor& key, const Tensor& value) const;
  int64_t heads_;
  MultiheadAttentionOptions options_;
};

struct RecurrentOptions {
  int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;  ///< between layers
  bool bidirectional = false;
};

/// What LSTM and GRU share. States are [num_layers * directions, N, hidden_size], and zeros if not given.
class Recurrent : public Module {
 protected:
  using States = std::vector<Tensor>;
  /// The states after one step, from the input's and the hidden state's shares of the gates.
  using Cell = States (*)(const Tensor& from_input, const Tensor& from_hidden, const States& states);

  Recurrent(const char* layer, int64_t gates, int64_t input_size, int64_t hidden_size, const RecurrentOptions& options);
  /// Gives the output, and replaces `states` by the last ones.
  Tensor run(Cell cell, Tensor x, States& states) const;

 private:
  struct Weights {
    Tensor input, hidden, input_bias, hidden_bias;
  };
  static Tensor scan(Cell cell, const Weights& weights, const Tensor& x, bool reverse, States& states);
  const char* layer_;
  int64_t input_size_, hidden_size_;
  RecurrentOptions options_;
  std::vector<Weights> weights_;  ///< by layer, then direction
};

class LSTM : public Recurrent {
 public:
  struct Result {
    Tensor output, h, c;
  };
  LSTM(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {})
      : Recurrent("LSTM", 4, input_size, hidden_size, options) {}
  Result operator()(const Tensor& x, const Tensor& h = {}, const Tensor& c = {}) const;
};

class GRU : public Recurrent {
 public:
  struct Result {
    Tensor output, h;
  };
  GRU(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {})
      : Recurrent("GRU", 3, input_size, hidden_size, options) {}
  Result operator()(const Tensor& x, const Tensor& h = {}) const;
};

}  // namespace reel::nn
