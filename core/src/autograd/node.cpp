// Recording: nodes, their saved values, and their end.
#include <algorithm>

#include "autograd/rewind.h"
#include "ops/internal.h"
#include "reel/core/profiler.h"
#include "tensor/storage.h"

namespace reel {
namespace detail {
namespace {

std::atomic<uint64_t> nodes_made = 0;
constinit thread_local Node* to_delete = nullptr;
constinit thread_local bool deleting = false;

void disconnect(const Node& node) {
  for (const Ref<Node>& input : node.inputs)
    if (input) input->consumers.fetch_sub(1, std::memory_order_relaxed);
}

}  // namespace

Saved::Saved(const Tensor& tensor) {
  if (!tensor.defined()) return;
  const TensorImpl& from = tensor.impl();
  alias_ = from.literal ? tensor : alias(tensor);
  if (from.node) {
    from.node->refs.fetch_add(1, std::memory_order_relaxed);
    alias_.impl().node = from.node;
  }
  from.storage->saved.fetch_add(1, std::memory_order_relaxed);
  version_ = from.storage->version.load(std::memory_order_relaxed);
}

const Tensor& Saved::get(const char* op) const {
  if (alias_.defined())
    require(alias_.impl().storage->version.load(std::memory_order_relaxed) == version_,
            "{}: a tensor of shape {} that its gradient needs was overwritten after the op ran; write to a clone(), or "
            "after backward",
            op, alias_.impl().shape);
  return alias_;
}

Node::Node() : sequence(nodes_made.fetch_add(1, std::memory_order_relaxed)) {
  if (thread_state.scope) extras().scope = *thread_state.scope;
}

Node::~Node() {
  if (!released) disconnect(*this);
}

// A node frees its inputs, and they theirs. A list in place of that recursion lets a chain be any length.
void destroy(Node* node) noexcept {
  node->next_to_delete = std::exchange(to_delete, node);
  if (std::exchange(deleting, true)) return;
  while (to_delete) delete std::exchange(to_delete, to_delete->next_to_delete);
  deleting = false;
}

Gradients Node::backward_from_one(const Context& context) {
  return backward(context, ones(shape, {.dtype = dtype, .device = device}));
}

void Node::connect(const Tensor& input) {
  Node* origin = input.defined() ? input.impl().node : nullptr;
  inputs.push_back(origin ? Ref<Node>::share(origin) : Ref<Node>());
  if (origin) origin->consumers.fetch_add(1, std::memory_order_relaxed);
}

void Node::connect(std::span<const Tensor> list) {
  for (const Tensor& input : list) connect(input);
}

void Node::release() {
  // As in PyTorch, an op that saved nothing can be gone through again.
  if (!output.defined() && std::ranges::none_of(saved, &Saved::defined)) return;
  saved.clear();
  output = Saved();
  released = true;
  disconnect(*this);
}

NodeExtras& Node::extras() {
  if (!extra) extra = std::make_unique<NodeExtras>();
  return *extra;
}

bool any_requires_grad(std::span<const Tensor> inputs) {
  return std::ranges::any_of(inputs, [](const Tensor& input) { return any_requires_grad(input); });
}

Tensor attach(Ref<Node> node, Tensor result) {
  if (!is_floating(result.dtype())) return result;
  if (result.impl().refs.load(std::memory_order_acquire) > 1 || result.requires_grad()) result = alias(result);
  TensorImpl& impl = result.impl();
  node->shape = impl.shape;
  node->dtype = impl.dtype;
  node->device = impl.device;
  if (node->saves_output) node->output = Saved(result);  // before it points to the node, which would be a cycle
  impl.node = node.release();
  return result;
}

void OpWatch::begin() {
  thread_state.profiler->enter(name_, backward_);
  profiler_ = thread_state.profiler;
}

void OpWatch::end() noexcept { profiler_->leave(); }

void OpWatch::throw_on_nan(const Tensor& result) const {
  if (!result.defined() || !is_floating(result.dtype())) return;
  const ForwardMode plain;
  require(sum(isnan(result)).item<int64_t>() == 0, "{}{} made a NaN, in a tensor of shape {}", name_,
          backward_ ? " backward" : "", result.shape());
}

}  // namespace detail

bool Context::is_wanted(size_t i) const { return wanted_->contains(node_->inputs[i].get()); }

Tensor Context::saved(size_t i) const {
  require(i < node_->saved.size(), "{}: backward asks for saved tensor {}, but forward saved {}", node_->name(), i,
          node_->saved.size());
  return node_->saved[i].get(node_->name());
}

Tensor Context::output() const {
  require(node_->output.defined(), "{}: backward asks for the output, but forward did not call save_output()",
          node_->name());
  const Tensor& values = node_->output.get(node_->name());
  if (!is_grad_enabled()) return values;
  Tensor in_graph = detail::alias(values);
  in_graph.impl().node = detail::Ref<detail::Node>::share(node_).release();
  return in_graph;
}

}  // namespace reel
