// Losses. A target must have exactly the shape that the loss expects: it is never broadcast.
#pragma once

#include "reel/core/tensor.h"

namespace reel {

enum class Reduction : uint8_t { None, Mean, Sum };

struct CrossEntropyOptions {
  Tensor weight{};
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::Mean;  ///< the mean of no labels is 0
  double label_smoothing = 0;
};
/// logits are [N, C, ...] or [C]. The target holds classes [N, ...] of any integer type, or probabilities like logits.
Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options = {});

struct NllOptions {
  Tensor weight{};
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::Mean;
};
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const NllOptions& options = {});

struct LossOptions {
  Reduction reduction = Reduction::Mean;
};
Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});
Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});

struct HuberOptions {
  Reduction reduction = Reduction::Mean;
  double delta = 1;
};
Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberOptions& options = {});

struct BceOptions {
  Tensor weight{};
  Reduction reduction = Reduction::Mean;
  Tensor pos_weight{};
};
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target, const BceOptions& options = {});

struct KlOptions {
  Reduction reduction = Reduction::Mean;
  bool log_target = false;
};
Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, const KlOptions& options = {});

}  // namespace reel
