#pragma once

#include <mutex>

#include "reel/core/op.h"

namespace reel::detail {

/// Where the gradient of a tensor that no op made is collected. It does not point back to the tensor.
struct Leaf final : Node {
  explicit Leaf(const Tensor& tensor);
  const char* name() const override { return "leaf"; }
  Gradients backward(const Context& /*context*/, const Tensor& /*gradient*/) override { return {}; }

  void follow(const Tensor& tensor);
  /// Adds to grad, which keeps the tensor's layout so that optimisers walk both together.
  void accumulate(Tensor gradient);

  Dims strides;
  std::mutex mutex;  ///< graphs on several threads may share a parameter
};

/// Sets node.grad, now and after every replay.
void assign_grad(Node& node, Tensor gradient);

}  // namespace reel::detail
