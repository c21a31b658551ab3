#pragma once

#include <unordered_map>
#include <unordered_set>

#include "reel/core/op.h"

namespace reel::detail {

struct NodeSet : std::unordered_set<const Node*> {};

/// Every node that `root` depends on, itself included, in the order they were made. The walk does not go on past
/// nodes older than `oldest`.
std::vector<Node*> ancestors(Node& root, uint64_t oldest = 0);

/// One backward pass.
struct Rewind {
  BackwardOptions options;
  /// If there are any, gradients go here instead of into the leaves.
  std::unordered_map<const Node*, Tensor> requested{};
  /// The requested nodes belong to an outer pass, which will run their hooks and go on from them.
  bool nested = false;
  /// The nodes that lead to a requested one; null if all count.
  const NodeSet* wanted = nullptr;
  /// Whether some gradient has reached a node that is still to run. Set while the pass runs.
  std::function<bool(const Node&)> has_gradient{};

  /// An undefined `gradient` is 1.
  void run(Node& root, const Tensor& gradient);
  /// The node that made the first input of `node`, if nobody else can see its gradient; else null.
  Node* private_input(const Node& node) const;
};

/// The gradients for the inputs of `last`, worked out at once for a chain of nodes that leads there by first inputs.
struct Fused {
  Node* last = nullptr;
  Gradients gradients{};
};

/// Defined with the pool: a ReLU, a max-pool and a convolution. `last` is null if `node` starts no such chain.
Fused fuse_pool_gradient(const Rewind& pass, Node& node, const Tensor& gradient);

}  // namespace reel::detail
