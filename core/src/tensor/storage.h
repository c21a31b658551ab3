#pragma once

#include "reel/core/tensor.h"

namespace reel::detail {

/// Another handle to the same memory, outside any graph.
Tensor alias(const Tensor& tensor);
/// Uninitialised and dense, with its dimensions in the order that `like_strides` has them.
Tensor allocate_ordered(const Shape& shape, const Dims& like_strides, DType dtype, Device device);
/// A dense channels-last tensor whose storage has no memory yet.
Tensor allocate_hollow(const Shape& shape, DType dtype, Device device);

/// Whether nothing else, not even the tape, refers to this tensor's memory.
inline bool exclusive(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  return impl.refs.load(std::memory_order_acquire) == 1 && impl.storage.unique();
}
/// How many tensors, other than the tape's saved ones, view this memory.
inline int32_t views_of(const Storage& storage) { return storage.refs.load() - storage.saved.load(); }

}  // namespace reel::detail
