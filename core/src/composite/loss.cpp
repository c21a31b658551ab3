#include <algorithm>

#include "composite/common.h"

namespace reel {
using namespace composite;
namespace {

using detail::widen;

/// weight * value, where no weight cancels even an infinite value.
Tensor weighted(const Tensor& weight, const Tensor& value) {
  return weight * where((weight == 0) & isinf(value), 0, value);
}

Tensor reduced(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::None) return losses;
  return reduction == Reduction::Mean ? mean(losses) : sum(losses);
}

/// A loss of pairs of values, which `each` gets in at least float32.
template <class Each>
Tensor pairwise(const char* op, const Tensor& input, const Tensor& target, Reduction reduction, const Each& each) {
  require_floating(op, input);
  require_same_device(op, input, target);
  require(input.shape() == target.shape(), "{}: the target has shape {}, but the input has {}; it is never broadcast",
          op, target.shape(), input.shape());
  const DType dtype = promote_types(input.dtype(), target.dtype()), wide = promote_types(dtype, DType::Float32);
  return detail::narrow_back(reduced(each(input.to(wide), target.to(wide)), reduction), dtype);
}

/// Checks the scores and the weight, and gives the dimension of the classes.
int64_t class_dim(const char* op, const Tensor& scores, const Tensor& target, const Tensor& weight) {
  require_floating(op, scores);
  require_same_device(op, scores, target);
  const int64_t dim = scores.dim() == 1 ? 0 : 1;
  require(scores.dim() > 0 && scores.size(dim) > 0, "{}: the input must be [N, C, ...] or [C], with classes, not {}",
          op, scores.shape());
  require_one_each(op, "the weight", weight, scores, dim);
  return dim;
}

void require_labels(const char* op, const Tensor& scores, int64_t dim, const Tensor& labels) {
  require_integers(op, "labels", labels);
  require(labels.shape() == scores.shape().erased(dim), "{}: an input of {} needs labels of {}, not {}{}", op,
          scores.shape(), scores.shape().erased(dim), labels.shape(),
          labels.shape() == scores.shape() ? "; a one-hot target must be floating-point, and cross_entropy's" : "");
}

Tensor label_loss(const char* op, const Tensor& log_p, int64_t dim, const Tensor& target,
                  const CrossEntropyOptions& options) {
  const Tensor labels = target.to(DType::Int64), counted = labels != options.ignore_index;
  const Tensor index = unsqueeze(where(counted, labels, 0), dim);
  const auto of_label = [&](const Tensor& x) { return squeeze(detail::gather_as(op, x, dim, index), dim); };
  const bool has_weight = options.weight.defined();
  const Tensor weight = has_weight ? along(options.weight.to(log_p.dtype()), log_p, dim) : Tensor();
  const Tensor terms = has_weight ? weighted(weight, log_p) : log_p;

  const double smoothing = options.label_smoothing;
  Tensor likelihood = of_label(terms);
  if (smoothing == 1)
    likelihood = mean(terms, dim);
  else if (smoothing > 0)
    likelihood = (1 - smoothing) * likelihood + smoothing * mean(terms, dim);
  const Tensor losses = where(counted, -std::move(likelihood), 0);
  if (options.reduction != Reduction::Mean) return reduced(losses, options.reduction);
  if (!has_weight) return sum(losses) / clamp_min(sum(counted), 1);
  const Tensor total = sum(where(counted, of_label(expand(weight, log_p.shape())), 0));
  return sum(losses) / where(total == 0, 1, total);
}

Tensor probability_loss(const Tensor& log_p, int64_t dim, Tensor target, const CrossEntropyOptions& options) {
  const double smoothing = options.label_smoothing;
  if (smoothing > 0) target = target * (1 - smoothing) + smoothing / double(log_p.size(dim));
  if (options.weight.defined()) target = target * along(options.weight.to(log_p.dtype()), log_p, dim);
  const Tensor losses = -sum(weighted(target, log_p), dim);
  return reduced(losses,
                 options.reduction == Reduction::Mean && losses.numel() == 0 ? Reduction::Sum : options.reduction);
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  constexpr const char* op = "cross_entropy";
  const int64_t dim = class_dim(op, logits, target, options.weight);
  require(options.label_smoothing >= 0 && options.label_smoothing <= 1,
          "cross_entropy: label_smoothing must be in [0, 1], not {}", options.label_smoothing);
  const Tensor wide = widen(logits);
  if (is_floating(target.dtype())) {
    require(target.shape() == logits.shape(),
            "cross_entropy: a {} target holds probabilities, so its shape must be that of the logits, {}, not {}; "
            "labels must be integers",
            target.dtype(), logits.shape(), target.shape());
    return detail::narrow_back(probability_loss(log_softmax(wide, dim), dim, widen(target), options),
                               promote_types(logits.dtype(), target.dtype()));
  }
  require_labels(op, logits, dim, target);
  if (options.weight.defined() || options.label_smoothing > 0 || options.reduction == Reduction::None ||
      target.numel() == 0)
    return detail::narrow_back(label_loss(op, log_softmax(wide, dim), dim, target, options), logits.dtype());
  const bool matrix = logits.dim() == 2;
  const Tensor rows = matrix ? wide : movedim(wide, dim, -1).reshape({target.numel(), logits.size(dim)});
  const Tensor loss = detail::fused_cross_entropy(rows, matrix ? target : target.reshape({target.numel()}),
                                                  options.ignore_index, options.reduction == Reduction::Mean);
  return detail::narrow_back(loss, logits.dtype());
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const NllOptions& options) {
  const int64_t dim = class_dim("nll_loss", log_probabilities, target, options.weight);
  require_labels("nll_loss", log_probabilities, dim, target);
  const Tensor loss =
      label_loss("nll_loss", widen(log_probabilities), dim, target,
                 {.weight = options.weight, .ignore_index = options.ignore_index, .reduction = options.reduction});
  return detail::narrow_back(loss, log_probabilities.dtype());
}

Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return pairwise("mse_loss", input, target, Reduction::None, [&](const Tensor& x, const Tensor& t) {
    if (options.reduction == Reduction::None) return square(x - t);
    const Tensor total = detail::sum_of_squares("mse_loss", x - t, {}, false);
    return options.reduction == Reduction::Mean ? total / x.numel() : total;
  });
}

Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return pairwise("l1_loss", input, target, options.reduction,
                  [](const Tensor& x, const Tensor& t) { return abs(x - t); });
}

Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberOptions& options) {
  require(options.delta > 0, "huber_loss: delta must be positive, not {}", options.delta);
  return pairwise("huber_loss", input, target, options.reduction,
                  [&](const Tensor& x, const Tensor& t) { return detail::huber(x, t, options.delta); });
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target, const BceOptions& options) {
  constexpr const char* op = "binary_cross_entropy_with_logits";
  require_same_device(op, logits, options.weight);
  require_same_device(op, logits, options.pos_weight);
  require_broadcasts(op, "a weight", options.weight, logits.shape());
  require_broadcasts(op, "a pos_weight", options.pos_weight, logits.shape());
  return pairwise(op, logits, target, options.reduction, [&](const Tensor& x, const Tensor& t) {
    const Tensor positive = options.pos_weight.defined() ? t * options.pos_weight.to(x.dtype()) : t;
    const Tensor losses = detail::logistic_loss(x, positive, 1 - t);
    return options.weight.defined() ? weighted(options.weight.to(x.dtype()), losses) : losses;
  });
}

Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, const KlOptions& options) {
  return pairwise("kl_div", log_probabilities, target, options.reduction, [&](const Tensor& x, const Tensor& t) {
    if (!options.log_target) return xlogy(t, t) - weighted(t, x);
    const Tensor p = exp(t);
    return weighted(p, t) - weighted(p, x);
  });
}

}  // namespace reel
