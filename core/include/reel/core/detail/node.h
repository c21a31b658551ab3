#pragma once

#include "reel/core/detail/small_vector.h"
#include "reel/core/tensor.h"

namespace reel {
class Context;
using Gradients = detail::SmallVector<Tensor, 3>;
}  // namespace reel

namespace reel::detail {

struct NodeSet;

/// A value kept for later, with the version it had. It holds the memory, but does not count as a user's handle.
class Saved {
 public:
  Saved() = default;
  explicit Saved(const Tensor& tensor);
  Saved(Saved&& other) noexcept = default;
  Saved& operator=(Saved other) noexcept {
    std::swap(alias_, other.alias_);
    version_ = other.version_;
    return *this;
  }
  ~Saved() {
    if (alias_.defined()) alias_.impl().storage->saved.fetch_sub(1, std::memory_order_relaxed);
  }
  bool defined() const { return alias_.defined(); }
  /// Throws, naming `op`, if the value was overwritten.
  const Tensor& get(const char* op) const;

 private:
  Tensor alias_;
  uint32_t version_ = 0;
};

/// What few nodes have.
struct NodeExtras {
  std::map<int64_t, std::function<Tensor(const Tensor&)>> hooks;
  std::string label, scope;
  bool retains_grad = false;
};

/// One entry of the tape: the op that made a tensor, or a leaf.
class Node : public Counted {
 public:
  Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  virtual ~Node();

  virtual const char* name() const = 0;
  virtual Gradients backward(const Context& context, const Tensor& gradient) = 0;
  /// For views of a part: adds `gradient` straight into the input's running total. False if the op cannot.
  virtual bool add_gradient(const Tensor& /*gradient*/, const Tensor& /*total*/) { return false; }
  /// backward for the loss itself, whose gradient is 1.
  virtual Gradients backward_from_one(const Context& context);

  void connect(const Tensor& input);
  void connect(std::span<const Tensor> list);
  /// Frees what backward needed. A second backward through here then throws.
  void release();
  NodeExtras& extras();
  /// Whether somebody wants to see this node's gradient.
  bool observed() const { return extra && (extra->retains_grad || !extra->hooks.empty()); }

  uint64_t sequence;                 ///< larger than that of every input
  SmallVector<Ref<Node>, 3> inputs;  ///< null where an input needs no gradient
  SmallVector<Saved, 3> saved;
  Saved output;
  std::atomic<int32_t> consumers = 0;  ///< how many live edges lead here
  Shape shape;                         ///< of the tensor that it made
  DType dtype = DType::Float32;
  Device device;
  bool leaf = false, saves_output = false, released = false;
  Tensor grad;  ///< of a leaf, or after retain_grad()
  std::unique_ptr<NodeExtras> extra;
  Node* next_to_delete = nullptr;
};

/// Makes `node` the origin of `result`.
Tensor attach(Ref<Node> node, Tensor result);

}  // namespace reel::detail
