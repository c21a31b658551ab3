// The backward pass. Nodes run newest first, so each has its whole gradient when its turn comes.
#include "autograd/rewind.h"

#include <algorithm>

#include "autograd/leaf.h"
#include "ops/internal.h"
#include "reel/core/autograd.h"
#include "tensor/storage.h"

namespace reel {
namespace detail {
namespace {

constexpr std::array fusions{&fuse_pool_gradient};

template <class T>
struct Pooled {
  using value_type = T;
  Pooled() = default;
  template <class Other>
  Pooled(const Pooled<Other>& /*other*/) {}
  T* allocate(size_t count) { return static_cast<T*>(allocate_object(count * sizeof(T))); }
  void deallocate(T* object, size_t count) { release_object(object, count * sizeof(T)); }
  bool operator==(const Pooled&) const = default;
};

/// The one place where a gradient is brought to the shape and type of the tensor that it belongs to.
Tensor conform(const char* op, Tensor gradient, const Node& to) {
  const TensorImpl& impl = gradient.impl();
  if (impl.shape == to.shape && impl.dtype == to.dtype && impl.device == to.device) return gradient;
  bool fits = impl.shape.size() >= to.shape.size();
  for (int64_t d = 1; fits && d <= to.shape.size(); ++d) {
    const int64_t size = to.shape[to.shape.size() - d];
    fits = size == 1 || size == gradient.size(-d);
  }
  require(fits && impl.device == to.device, "{}: a gradient of shape {} on {} does not fit a tensor of shape {} on {}",
          op, impl.shape, impl.device, to.shape, to.device);
  return sum_to(gradient, to.shape).to(to.dtype);
}

void add_to(Tensor& total, Tensor gradient) {
  total = total.defined() ? add(std::move(total), std::move(gradient)) : std::move(gradient);
}

class Walk {
 public:
  explicit Walk(Rewind& pass)
      : pass_(pass),
        anomalies_(thread_state.detect_anomaly),
        fuses_(thread_state.fast_paths && !anomalies_ && !pass.options.create_graph),
        grad_mode_(pass.options.create_graph) {
    pass.has_gradient = [this](const Node& node) { return waiting_.contains(node.sequence); };
  }

  void run(Node& root, Tensor gradient) {
    const bool plain =
        !root.leaf && !root.observed() && !pass_.options.create_graph && !pass_.requested.contains(&root);
    if (!gradient.defined() && !plain) gradient = ones(root.shape, {.dtype = root.dtype, .device = root.device});
    if (pass_.nested)
      deliver(root, std::move(gradient));
    else
      visit(root, std::move(gradient));
    while (!waiting_.empty()) {
      Waiting next = std::move(waiting_.begin()->second);
      waiting_.erase(waiting_.begin());
      visit(*next.node, std::move(next.gradient));
    }
  }

 private:
  // The root keeps every node alive.
  struct Waiting {
    Node* node;
    Tensor gradient;
    int32_t missing;
  };

  void deliver(Node& to, Tensor gradient) {
    if (pass_.nested) {
      const auto outer = pass_.requested.find(&to);
      if (outer != pass_.requested.end()) return add_to(outer->second, std::move(gradient));
    }
    // A leaf is served as soon as its gradient is whole: its hooks can then overlap with the rest of the pass.
    const int32_t consumers = to.consumers.load(std::memory_order_relaxed);
    if (to.leaf && consumers == 1 && !waiting_.contains(to.sequence)) return visit(to, std::move(gradient));
    const auto entry = waiting_.try_emplace(to.sequence, Waiting{&to, {}, consumers}).first;
    add_to(entry->second.gradient, std::move(gradient));
    if (--entry->second.missing == 0 && to.leaf) {
      Tensor whole = std::move(entry->second.gradient);
      waiting_.erase(entry);
      visit(to, std::move(whole));
    }
  }

  void visit(Node& node, Tensor gradient) {
    if (node.observed()) gradient = observe(node, std::move(gradient));
    if (!pass_.requested.empty()) {
      const auto asked = pass_.requested.find(&node);
      if (asked != pass_.requested.end()) asked->second = gradient;
      auto leads_on = [&](const Ref<Node>& input) { return !pass_.wanted || pass_.wanted->contains(input.get()); };
      if (std::ranges::none_of(node.inputs, leads_on)) return;
    }
    if (node.leaf) return static_cast<Leaf&>(node).accumulate(std::move(gradient));
    require(!node.released,
            "{}: backward has been through this op already and freed what it saved; pass {{.retain_graph = true}} the "
            "first time",
            node.name());
    if (!add_in_place(node, gradient)) differentiate(node, std::move(gradient));
  }

  Tensor observe(Node& node, Tensor gradient) const {
    const auto hooks = node.extra->hooks;  // a hook may remove itself
    for (const auto& [id, hook] : hooks) {
      Tensor replacement = hook(gradient);
      if (!replacement.defined()) continue;
      require(replacement.shape() == node.shape, "hook: it returned shape {} for a gradient of shape {}",
              replacement.shape(), node.shape);
      gradient = conform("hook", std::move(replacement), node);
    }
    if (node.extra->retains_grad && pass_.requested.empty())
      assign_grad(node, node.grad.defined() ? node.grad + gradient : gradient.clone());
    return gradient;
  }

  /// Spares each of many slices of one tensor a gradient of the whole tensor's size.
  bool add_in_place(Node& node, const Tensor& gradient) {
    if (!fuses_ || !gradient.defined() || node.inputs.size() != 1) return false;
    const auto entry = waiting_.find(node.inputs[0]->sequence);
    if (entry == waiting_.end()) return false;
    const Tensor& total = entry->second.gradient;
    if (!exclusive(total) || !backend::is_dense(total) || !node.add_gradient(gradient, total)) return false;
    --entry->second.missing;
    return true;
  }

  Fused gradients_of(Node& node, const Tensor& gradient) const {
    const Context context(&node, pass_.wanted);
    if (!gradient.defined()) return {&node, node.backward_from_one(context)};
    if (fuses_)
      for (const auto fusion : fusions)
        if (Fused fused = fusion(pass_, node, gradient); fused.last) return fused;
    return {&node, node.backward(context, gradient)};
  }

  void differentiate(Node& node, Tensor gradient) {
    const OpWatch watch(node.name(), true);
    auto [last, gradients] = gradients_of(node, gradient);
    gradient = {};
    require(gradients.size() == last->inputs.size(), "{}: backward gave {} gradients for {} inputs", last->name(),
            gradients.size(), last->inputs.size());
    const Context context(last, pass_.wanted);
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!context.needs(i)) continue;
      if (!gradients[i].defined())
        fail("{}: backward gave no gradient for input {}, which needs one; return zeros, or detach that input",
             last->name(), i);
      if (anomalies_) {
        const DetectAnomaly checking;
        watch.check(gradients[i]);
      }
      deliver(*last->inputs[i], conform(last->name(), std::move(gradients[i]), *last->inputs[i]));
    }
    if (pass_.options.retain_graph || pass_.options.create_graph) return;
    for (Node* done = &node; done; done = done == last ? nullptr : done->inputs[0].get()) done->release();
  }

  Rewind& pass_;
  const bool anomalies_, fuses_;
  const GradMode grad_mode_;
  // A NaN is blamed on the node, not on the ops that its backward is made of.
  const ModeGuard<&ThreadState::detect_anomaly> unchecked_{false};
  std::map<uint64_t, Waiting, std::greater<>, Pooled<std::pair<const uint64_t, Waiting>>> waiting_;
};

Node& root_of(const char* op, const Tensor& output, const Tensor& gradient) {
  require(output.requires_grad(),
          "{}: the result depends on no tensor that requires a gradient, or was computed under NoGrad", op);
  if (gradient.defined()) {
    require(gradient.shape() == output.shape(), "{}: a gradient of shape {} does not fit a result of shape {}", op,
            gradient.shape(), output.shape());
    require_same_device(op, output, gradient);
  } else {
    require(output.numel() == 1, "{}: a result of shape {} is not a single value; sum it, or pass its gradient", op,
            output.impl().shape);
  }
  return *output.impl().node;
}

}  // namespace

void Rewind::run(Node& root, const Tensor& gradient) {
  const auto alive = Ref<Node>::share(&root);
  Walk(*this).run(root, gradient.defined() ? gradient.to(root.dtype) : gradient);
}

Node* Rewind::private_input(const Node& node) const {
  Node* input = node.inputs[0].get();
  // Consumers that have run may have been released, and so are no longer counted.
  const bool is_private = input && !input->leaf && !input->released && !input->observed() && input->consumers == 1 &&
                          !requested.contains(input) && !has_gradient(*input);
  return is_private ? input : nullptr;
}

std::vector<Node*> ancestors(Node& root, uint64_t oldest) {
  std::vector<Node*> found{&root};
  std::unordered_set<const Node*> seen{&root};
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i]->sequence < oldest) continue;
    for (const Ref<Node>& input : found[i]->inputs)
      if (input && seen.insert(input.get()).second) found.push_back(input.get());
  }
  std::ranges::sort(found, {}, &Node::sequence);
  return found;
}

}  // namespace detail

void Tensor::backward(const BackwardOptions& options) const { backward(Tensor(), options); }

void Tensor::backward(const Tensor& gradient, const BackwardOptions& options) const {
  detail::Rewind{options}.run(detail::root_of("backward", *this, gradient), gradient);
}

std::vector<Tensor> grad(const Tensor& output, const std::vector<Tensor>& inputs, const GradOptions& options) {
  detail::Node& root = detail::root_of("grad", output, options.grad_output);
  require(!inputs.empty(), "grad: there are no inputs to differentiate by");
  detail::NodeSet wanted;
  detail::Rewind pass{.options = {options.retain_graph, options.create_graph}, .wanted = &wanted};
  uint64_t oldest = root.sequence;
  for (size_t i = 0; i < inputs.size(); ++i) {
    require(inputs[i].requires_grad(), "grad: input {} does not require a gradient", i);
    pass.requested[inputs[i].impl().node];
    oldest = std::min(oldest, inputs[i].impl().node->sequence);
  }
  auto is_wanted = [&](const detail::Ref<detail::Node>& node) { return wanted.contains(node.get()); };
  for (const detail::Node* node : detail::ancestors(root, oldest))
    if (pass.requested.contains(node) || std::ranges::any_of(node->inputs, is_wanted)) wanted.insert(node);
  for (size_t i = 0; i < inputs.size(); ++i)
    require(options.allow_unused || wanted.contains(inputs[i].impl().node),
            "grad: the result does not depend on input {}; pass {{.allow_unused = true}} if that is expected", i);

  pass.run(root, options.grad_output);
  std::vector<Tensor> gradients;
  for (const Tensor& input : inputs) {
    const Tensor& found = pass.requested[input.impl().node];
    gradients.push_back(found.defined() || !wanted.contains(input.impl().node) ? found : zeros_like(input));
  }
  return gradients;
}

std::vector<TapeEntry> tape_of(const Tensor& output) {
  require(output.requires_grad(), "tape_of: nothing was recorded, as this tensor does not require a gradient");
  std::vector<TapeEntry> tape;
  std::unordered_map<const detail::Node*, size_t> positions;
  for (const detail::Node* node : detail::ancestors(*output.impl().node)) {
    positions[node] = tape.size();
    tape.push_back({node->name(),
                    node->extra ? node->extra->label : "",
                    node->extra ? node->extra->scope : "",
                    node->shape,
                    node->dtype,
                    {}});
    for (const auto& input : node->inputs)
      if (input) tape.back().inputs.push_back(positions.at(input.get()));
  }
  return tape;
}

}  // namespace reel
