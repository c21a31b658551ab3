// How an op is written: the library's own and users' alike.
//
//   struct Cube {
//     static constexpr const char* name = "cube";
//     Tensor forward(Context& context, const Tensor& x) const { context.save(x); return x * x * x; }
//     Gradients backward(const Context& context, const Tensor& g) const { return {3 * g * square(context.saved(0))}; }
//   };
//   Tensor y = apply(Cube{}, x);
//
// forward records nothing. A backward made of Reel's ops can itself be differentiated. It returns one gradient per
// input, undefined where it is not needed; one of the broadcast shape, or of another float type, is put right for it.
#pragma once

#include "reel/core/detail/node.h"
#include "reel/core/modes.h"

namespace reel {

/// What an op's forward leaves for its backward.
class Context {
 public:
  Context(detail::Node* node, const detail::NodeSet* wanted) : node_(node), wanted_(wanted) {}

  /// False when no gradient will be asked for, so that forward can skip work.
  bool recording() const { return node_ != nullptr; }
  /// Whether input `i` needs a gradient.
  bool needs(size_t i) const { return node_ && node_->inputs[i] && (!wanted_ || is_wanted(i)); }
  Shape input_shape(size_t i) const { return node_->inputs[i]->shape; }  ///< of an input that needs a gradient

  /// Appends to the saved tensors, which may be undefined. Backward throws if one was overwritten meanwhile.
  template <class... Tensors>
  void save(const Tensors&... tensors) {
    if (node_) (node_->saved.push_back(detail::Saved(tensors)), ...);
  }
  void save_output() {
    if (node_) node_->saves_output = true;
  }
  Tensor saved(size_t i) const;
  Tensor output() const;

 private:
  bool is_wanted(size_t i) const;
  detail::Node* node_;
  const detail::NodeSet* wanted_;
};

namespace detail {

template <class Op>
struct OpNode final : Node {
  explicit OpNode(Op&& from) : op(std::move(from)) {}
  const char* name() const override { return op.name; }

  Gradients backward(const Context& context, const Tensor& gradient) override {
    if constexpr (requires { op.backward(context, gradient); })
      return op.backward(context, gradient);
    else
      fail("{}: this op has no gradient; detach its inputs, or give it a backward", name());
  }
  bool add_gradient(const Tensor& gradient, const Tensor& total) override {
    if constexpr (requires { op.add_gradient(gradient, total); }) {
      op.add_gradient(gradient, total);
      return true;
    }
    return false;
  }
  Gradients backward_from_one(const Context& context) override {
    if constexpr (requires { op.backward_from_one(context); }) return op.backward_from_one(context);
    return Node::backward_from_one(context);
  }

  Op op;
};

inline bool any_requires_grad(const Tensor& input) { return input.defined() && input.requires_grad(); }
bool any_requires_grad(std::span<const Tensor> inputs);

/// Times an op for the profiler and checks its result in anomaly mode.
class OpWatch {
 public:
  explicit OpWatch(const char* name, bool backward = false) : name_(name), backward_(backward) {
    if (thread_state.profiler) begin();
  }
  OpWatch(const OpWatch&) = delete;
  OpWatch& operator=(const OpWatch&) = delete;
  ~OpWatch() {
    if (profiler_) end();
  }
  void check(const Tensor& result) const {
    if (thread_state.detect_anomaly) throw_on_nan(result);
  }

 private:
  void begin();
  void end() noexcept;
  void throw_on_nan(const Tensor& result) const;
  const char* name_;
  bool backward_;
  Profiler* profiler_ = nullptr;
};

/// An op's forward sees plain tensors: nothing is recorded, cast or checked a second time.
class ForwardMode {
  NoGrad no_grad_;
  ModeGuard<&ThreadState::detect_anomaly> unchecked_{false};
};

struct Apply {
  template <class Op, class... Inputs>
  Tensor operator()(Op op, const Inputs&... inputs) const {
    const OpWatch watch(op.name);
    OpNode<Op>* node = nullptr;
    Op* stored = &op;
    if (is_grad_enabled() && (any_requires_grad(inputs) || ...)) {
      node = new OpNode<Op>(std::move(op));
      stored = &node->op;
    }
    Ref<Node> owner(node);
    if (node) (node->connect(inputs), ...);
    Tensor result;
    {
      const ForwardMode plain;
      Context context(node, nullptr);
      result = stored->forward(context, inputs...);
    }
    watch.check(result);
    return node ? attach(std::move(owner), std::move(result)) : result;
  }
};

}  // namespace detail

/// Runs `op` on the inputs (tensors, or vectors of them), and records it if any of them requires a gradient.
/// An object, so that argument-dependent lookup cannot find std::apply instead.
inline constexpr detail::Apply apply;

}  // namespace reel
