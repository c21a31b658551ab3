// Raw access to tensors, for back ends and for the code that calls them.
#pragma once

#include "reel/core/backend/descriptors.h"
#include "reel/core/tensor.h"

namespace reel::backend {

/// Runs the work that was put off for this storage, and gives its memory.
void* materialize(detail::Storage& storage);

/// The address of the first element, on the tensor's device; null for an undefined tensor. Nothing is checked.
/// This may launch deferred work, so take all addresses before starting threads.
template <class T = void>
T* address(const Tensor& tensor) {
  if (!tensor.defined()) return nullptr;
  const detail::TensorImpl& impl = tensor.impl();
  void* base = impl.storage->data.load(std::memory_order_acquire);
  if (!base) base = materialize(*impl.storage);
  return reinterpret_cast<T*>(static_cast<std::byte*>(base) + impl.offset * item_size(impl.dtype));
}

inline const Dims& strides(const Tensor& tensor) { return tensor.impl().strides; }
inline bool is_literal(const Tensor& tensor) { return tensor.impl().literal; }
/// Without gaps or overlap, in any order of dimensions.
bool is_dense(const Tensor& tensor);
/// Whether two tensors of one shape keep their values in the same order.
bool same_strides(const Tensor& a, const Tensor& b);

/// Uninitialised tensors.
Tensor allocate(const Shape& shape, DType dtype, Device device, Layout layout = Layout::Contiguous);
/// Dense, with its dimensions in the same order in memory as those of `like`.
Tensor allocate_like(const Tensor& like, DType dtype);
/// Another view of the same storage, outside any graph. `offset` counts from the tensor's own first element.
Tensor strided_view(const Tensor& tensor, const Shape& shape, const Dims& strides, int64_t offset = 0);

/// Must precede any write to a tensor that others may hold. Throws if the write is not allowed, and marks saved
/// copies as outdated.
void prepare_write(const char* op, const Tensor& tensor);

/// The last two dimensions of a tensor, as BLAS wants them.
struct Matrix {
  bool column_major = false;
  int64_t leading = 0;  ///< elements between rows, or columns; at least the length of one. 0 if neither layout fits
};
Matrix as_matrix(const Tensor& tensor);

/// Nested loops that visit several tensors together: the last varies fastest, and there is at least one.
struct Loop {
  static constexpr int max_operands = 5;
  int rank = 0;
  int64_t sizes[max_rank] = {};
  int64_t strides[max_operands][max_rank] = {};  ///< in elements
};
/// Orders the dimensions of `shape` as the first operand keeps them in memory, and merges those that it can.
Loop plan_loop(const Shape& shape, std::span<const Dims> operand_strides);
/// The strides that `tensor` has when broadcast to `shape`.
Dims broadcast_strides(const Tensor& tensor, const Shape& shape);

}  // namespace reel::backend
