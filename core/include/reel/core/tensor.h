#pragma once

#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "reel/core/detail/tensor_impl.h"

namespace reel {

class Operand;

/// The order of a tensor's values in memory. It never changes a result.
enum class Layout : uint8_t {
  Contiguous,   ///< row-major
  ChannelsLast  ///< [N, C, H, W], stored as N, H, W, C
};

struct TensorOptions {
  std::optional<DType> dtype{};    ///< float32, unless the function says otherwise
  std::optional<Device> device{};  ///< the CPU, unless the function says otherwise
  bool requires_grad = false;
};

struct BackwardOptions {
  bool retain_graph = false;
  bool create_graph = false;  ///< implies retain_graph
};

/// A handle: copies refer to the same tensor, and const does not protect its values.
class Tensor {
 public:
  /// An undefined tensor, which stands for an absent one.
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  /// Rebinds this handle. `x[i] = y` would rebind a temporary and be lost, so it does not compile: write x[i].copy_(y).
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;
  bool defined() const { return bool(impl_); }
  bool is_same(const Tensor& other) const { return impl_.get() == other.impl_.get(); }

  Shape shape() const { return impl().shape; }
  int64_t dim() const { return impl().shape.size(); }
  int64_t size(int64_t dim) const { return impl().shape[checked(dim)]; }
  int64_t numel() const { return impl().numel; }
  DType dtype() const { return impl().dtype; }
  Device device() const { return impl().device; }
  /// Its dtype and device, for making another tensor like it.
  TensorOptions options() const { return {.dtype = dtype(), .device = device()}; }

  /// These return the tensor itself when there is nothing to do.
  Tensor to(DType dtype) const;
  Tensor to(Device device) const;
  Tensor contiguous(Layout layout = Layout::Contiguous) const;
  Tensor clone() const;
  /// A view where the layout allows, else a copy that refuses writes. One size may be -1.
  Tensor reshape(const Shape& shape) const;
  /// select(*this, 0, index).
  Tensor operator[](int64_t index) const;

  /// The only value, converted to T.
  template <Element T>
  T item() const {
    require(numel() == 1, "item: a tensor of shape {} is not a single value", shape());
    T value{};
    read(&value, dtype_of<T>());
    return value;
  }
  /// All values in logical row-major order, converted to T.
  template <Element T>
  std::vector<T> to_vector() const {
    std::vector<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>> values(numel());
    read(values.data(), dtype_of<T>());
    if constexpr (std::is_same_v<T, bool>)
      return {values.begin(), values.end()};
    else
      return values;
  }

  bool is_contiguous(Layout layout = Layout::Contiguous) const;
  /// The memory of a CPU tensor. Throws unless it has that layout (and T is its element type). Valid while the tensor
  /// lives.
  std::span<const std::byte> bytes(Layout layout = Layout::Contiguous) const&;
  std::span<std::byte> mutable_bytes(Layout layout = Layout::Contiguous) const&;
  template <Element T>
  std::span<const T> data(Layout layout = Layout::Contiguous) const& {
    return as<const T>(bytes(layout));
  }
  template <Element T>
  std::span<T> mutable_data(Layout layout = Layout::Contiguous) const& {
    return as<T>(mutable_bytes(layout));
  }
  void bytes(Layout = {}) const&& = delete;
  void mutable_bytes(Layout = {}) const&& = delete;
  template <Element T>
  void data(Layout = {}) const&& = delete;
  template <Element T>
  void mutable_data(Layout = {}) const&& = delete;

  // Writes are allowed where nothing is recorded: under NoGrad, or among tensors that need no gradient.
  /// Broadcasts and converts `source`, which may be on another device.
  Tensor copy_(const Operand& source) const;
  Tensor fill_(const Operand& value) const;
  Tensor zero_() const;
  Tensor add_(const Operand& other) const;
  Tensor sub_(const Operand& other) const;
  Tensor mul_(const Operand& other) const;
  Tensor div_(const Operand& other) const;
  /// Makes every handle of this leaf refer to the memory of `values`, which may differ in shape, dtype and device.
  /// Its gradient follows.
  void set_data(const Tensor& values) const;

  bool requires_grad() const { return impl().node != nullptr; }
  Tensor requires_grad_(bool required = true) const;
  bool is_leaf() const;
  /// The same memory, outside any graph.
  Tensor detach() const;
  /// Undefined until backward has reached this leaf, or this tensor after retain_grad().
  Tensor grad() const;
  /// An undefined tensor clears it.
  void set_grad(const Tensor& gradient) const;
  void retain_grad() const;
  void backward(const BackwardOptions& options = {}) const;
  void backward(const Tensor& gradient, const BackwardOptions& options = {}) const;
  /// `hook` sees the tensor's whole gradient, and returns a replacement or an undefined tensor. Gives an id for
  /// remove_hook.
  int64_t register_hook(std::function<Tensor(const Tensor&)> hook) const;
  void remove_hook(int64_t id) const;
  /// Labels a tensor that requires a gradient, for pictures of the tape.
  Tensor named(const std::string& name) const;

  // For the library's own use.
  explicit Tensor(detail::Ref<detail::TensorImpl> impl) : impl_(std::move(impl)) {}
  detail::TensorImpl& impl() const {
    if (!impl_) fail("this tensor is undefined: it was never assigned, or is a gradient that backward has not reached");
    return *impl_;
  }

 private:
  int64_t checked(int64_t d) const { return d >= 0 && d < dim() ? d : checked_slowly(d); }
  int64_t checked_slowly(int64_t d) const;
  void read(void* values, DType as) const;
  template <class T, class Byte>
  std::span<T> as(std::span<Byte> memory) const {
    constexpr DType wanted = dtype_of<std::remove_const_t<T>>();
    require(dtype() == wanted, "data: the tensor holds {}, not {}", dtype(), wanted);
    return {reinterpret_cast<T*>(memory.data()), memory.size() / sizeof(T)};
  }

  detail::Ref<detail::TensorImpl> impl_;
};

/// A tensor or a C++ number. As in PyTorch, a number widens a result's kind (bool, integer, float) but never its size.
class Operand : public Tensor {
 public:
  Operand() = default;
  Operand(Tensor tensor) : Tensor(std::move(tensor)) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number)
      : Tensor(literal(std::conditional_t<std::is_same_v<T, bool>, bool,
                                          std::conditional_t<std::is_integral_v<T>, int64_t, double>>(number))) {}

 private:
  static Tensor literal(bool number);
  static Tensor literal(int64_t number);
  static Tensor literal(double number);
};

/// Tensors by name, as a model or an optimiser saves them.
using StateDict = std::map<std::string, Tensor>;

/// The values, with the middle of large tensors left out, then whatever is not float32 on the CPU.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace reel

template <>
struct fmt::formatter<reel::Tensor> : reel::detail::TextFormatter {};
