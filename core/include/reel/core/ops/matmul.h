#pragma once

#include "reel/core/tensor.h"

namespace reel {

/// Vectors, matrices and broadcast batches of them, floating or integer. Both must have one dtype.
Tensor matmul(const Tensor& a, const Tensor& b);
/// x [..., in] times weight [out, in] transposed, plus bias [out].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

struct AttentionOptions {
  Tensor attn_mask{};  ///< bool (true takes part), or floats added to the scores
  double dropout_p = 0;
  bool is_causal = false;
  std::optional<double> scale{};
};
/// A query whose keys are all masked gives zeros.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace reel
