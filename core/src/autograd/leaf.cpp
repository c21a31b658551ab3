// Leaves, and the autograd side of Tensor.
#include "autograd/leaf.h"

#include "ops/internal.h"
#include "tensor/storage.h"

namespace reel {
namespace detail {

Leaf::Leaf(const Tensor& tensor) {
  leaf = true;
  follow(tensor);
}

void Leaf::follow(const Tensor& tensor) {
  shape = tensor.shape();
  dtype = tensor.dtype();
  device = tensor.device();
  strides = tensor.impl().strides;
}

void Leaf::accumulate(Tensor gradient) {
  const std::lock_guard lock(mutex);
  if (is_grad_enabled()) return assign_grad(*this, grad.defined() ? grad + gradient : gradient.clone());
  if (grad.defined()) {
    grad.add_(gradient);
    return;
  }
  bool adoptable = exclusive(gradient) && !gradient.requires_grad() && backend::is_dense(gradient);
  for (int64_t d = 0; d < shape.size(); ++d)
    adoptable = adoptable && (shape[d] == 1 || backend::strides(gradient)[d] == strides[d]);
  if (adoptable) {
    gradient.impl().storage->reshape_copy = false;
    return assign_grad(*this, std::move(gradient));
  }
  Tensor copy = allocate_ordered(shape, strides, dtype, device);
  copy_into(copy, gradient);
  assign_grad(*this, std::move(copy));
}

void assign_grad(Node& node, Tensor gradient) {
  if (thread_state.recorder)
    backend::host_effect([owner = Ref<Node>::share(&node), gradient] { owner->grad = gradient; });
  else
    node.grad = std::move(gradient);
}

namespace {

Node& node_of(const char* op, const Tensor& tensor) {
  require(tensor.requires_grad(), "{}: this tensor does not require a gradient", op);
  return *tensor.impl().node;
}

}  // namespace
}  // namespace detail

Tensor Tensor::requires_grad_(bool required) const {
  if (required == requires_grad()) return *this;
  if (required) {
    require(is_floating(dtype()), "requires_grad_: only floating-point tensors have gradients, not {}", dtype());
    impl().node = new detail::Leaf(*this);
  } else {
    require(is_leaf(), "requires_grad_: an op made this tensor; use detach() to take it out of its graph");
    const detail::Ref<detail::Node> dropped(std::exchange(impl().node, nullptr));
  }
  return *this;
}

bool Tensor::is_leaf() const { return !requires_grad() || impl().node->leaf; }
Tensor Tensor::detach() const { return detail::alias(*this); }
Tensor Tensor::grad() const { return requires_grad() ? impl().node->grad : Tensor(); }

void Tensor::set_grad(const Tensor& gradient) const {
  if (gradient.defined()) {
    require(gradient.shape() == shape(), "set_grad: a gradient of shape {} does not fit a tensor of shape {}",
            gradient.shape(), shape());
    detail::require_same_type("set_grad", *this, gradient);
  } else if (!requires_grad()) {
    return;
  }
  detail::assign_grad(detail::node_of("set_grad", *this), gradient);
}

void Tensor::set_data(const Tensor& values) const {
  require(is_leaf(), "set_data: an op made this tensor; only a leaf can be given other memory");
  require(!requires_grad() || is_floating(values.dtype()), "set_data: a tensor that requires a gradient cannot hold {}",
          values.dtype());
  backend::refuse_in_capture("set_data()", "use copy_(), which keeps the tensor's memory");
  detail::TensorImpl& mine = impl();
  const detail::TensorImpl& theirs = values.impl();
  mine.dtype = theirs.dtype;
  mine.device = theirs.device;
  mine.shape = theirs.shape;
  mine.strides = theirs.strides;
  mine.offset = theirs.offset;
  mine.numel = theirs.numel;
  mine.contiguous = theirs.contiguous;
  mine.storage = theirs.storage;
  if (!mine.node) return;
  auto& leaf = static_cast<detail::Leaf&>(*mine.node);
  leaf.follow(*this);
  const bool fits = leaf.grad.defined() && leaf.grad.shape() == shape();
  leaf.grad = fits ? leaf.grad.detach().to(device()).to(dtype()) : Tensor();
}

void Tensor::retain_grad() const {
  detail::Node& node = detail::node_of("retain_grad", *this);
  if (!node.leaf) node.extras().retains_grad = true;
}

int64_t Tensor::register_hook(std::function<Tensor(const Tensor&)> hook) const {
  static std::atomic<int64_t> next_id = 0;
  return detail::node_of("register_hook", *this).extras().hooks.emplace(next_id++, std::move(hook)).first->first;
}

void Tensor::remove_hook(int64_t id) const {
  if (requires_grad()) impl().node->extras().hooks.erase(id);
}

Tensor Tensor::named(const std::string& name) const {
  detail::node_of("named", *this).extras().label = name;
  return *this;
}

}  // namespace reel
