// Copies in another type, layout or place, and reading values out.
#include <cstring>

#include "ops/internal.h"

namespace reel {
namespace detail {
namespace {

struct Convert {
  const char* name;
  DType dtype;
  std::optional<Layout> layout{};  ///< the input's own by default

  Tensor forward(Context& /*context*/, const Tensor& x) const {
    Tensor out = layout ? backend::allocate(x.shape(), dtype, x.device(), *layout) : backend::allocate_like(x, dtype);
    copy_into(out, x);
    return out;
  }
  Gradients backward(const Context& /*context*/, const Tensor& g) const { return {g}; }
};

struct Transfer {
  static constexpr const char* name = "to";
  Device from, to;

  Tensor forward(Context& /*context*/, const Tensor& x) const {
    backend::refuse_in_capture("moving a tensor between devices", "move it before the step, or pass it as an argument");
    if (from.is_cuda() && to.is_cuda()) return x.to(Device::cpu()).to(to);
    const Tensor source = densified(x);
    const Tensor memory = backend::allocate({x.numel()}, x.dtype(), to);
    const int64_t bytes = x.numel() * item_size(x.dtype());
    if (bytes > 0 && to.is_cuda())
      backend::backend_of(to).upload(backend::address(memory), backend::address(source), bytes);
    if (bytes > 0 && to.is_cpu())
      backend::backend_of(from).download(backend::address(memory), backend::address(source), bytes);
    return backend::strided_view(memory, x.shape(), backend::strides(source));
  }
  Gradients backward(const Context& /*context*/, const Tensor& g) const { return {g.to(from)}; }
};

void refuse_read() {
  backend::refuse_in_capture("reading a tensor's values", "return the tensor from the step, and read it afterwards");
}

std::span<std::byte> host_memory(const Tensor& tensor, Layout layout) {
  refuse_read();
  require(tensor.device().is_cpu(), "data: the tensor is on {}; move it with to(Device::cpu())", tensor.device());
  require(tensor.is_contiguous(layout), "data: the tensor is not laid out {}; call contiguous() with that layout first",
          layout == Layout::Contiguous ? "row by row" : "channels-last");
  return {backend::address<std::byte>(tensor), size_t(tensor.numel() * item_size(tensor.dtype()))};
}

}  // namespace

Tensor densified(const Tensor& x) {
  if (backend::is_dense(x)) return x;
  Tensor copy = backend::allocate_like(x, x.dtype());
  copy_into(copy, x);
  return copy;
}

double literal_value(const Tensor& literal) {
  if (literal.dtype() == DType::Bool) return double(*backend::address<bool>(literal));
  if (literal.dtype() == DType::Int64) return double(*backend::address<int64_t>(literal));
  return *backend::address<double>(literal);
}

}  // namespace detail

Tensor Tensor::to(DType type) const { return type == dtype() ? *this : apply(detail::Convert{"to", type}, *this); }
Tensor Tensor::to(Device place) const {
  return place == device() ? *this : apply(detail::Transfer{device(), place}, *this);
}
Tensor Tensor::clone() const { return apply(detail::Convert{"clone", dtype()}, *this); }

Tensor Tensor::contiguous(Layout layout) const {
  return is_contiguous(layout) ? *this : apply(detail::Convert{"contiguous", dtype(), layout}, *this);
}

int64_t Tensor::checked_slowly(int64_t d) const {
  require(dim() > 0, "size: a scalar has no dimension {}", d);
  return wrap_dim("size", d, dim());
}

void Tensor::read(void* values, DType as) const {
  detail::refuse_read();
  const detail::ForwardMode plain;
  const Tensor host = to(Device::cpu()).to(as).contiguous();
  if (numel() > 0) std::memcpy(values, backend::address(host), numel() * item_size(as));
}

std::span<const std::byte> Tensor::bytes(Layout layout) const& { return detail::host_memory(*this, layout); }

std::span<std::byte> Tensor::mutable_bytes(Layout layout) const& {
  const std::span<std::byte> memory = detail::host_memory(*this, layout);
  backend::prepare_write("mutable_data", *this);
  impl().storage->exposed = true;
  return memory;
}

}  // namespace reel
