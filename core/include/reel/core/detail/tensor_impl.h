#pragma once

#include "reel/core/detail/ref.h"
#include "reel/core/device.h"
#include "reel/core/dtype.h"
#include "reel/core/shape.h"

namespace reel::detail {

class Node;
struct Deferred;

/// The memory that a tensor and its views share.
struct Storage : Counted {
  std::atomic<int32_t> saved = 0;  ///< how many of `refs` are the tape's own, which no user can see
  std::atomic<void*> data = nullptr;
  std::atomic<Deferred*> deferred = nullptr;  ///< the work that will fill `data`, until somebody needs it
  std::atomic<int32_t> deferred_readers = 0;
  std::atomic<uint32_t> version = 0;  ///< counts writes, so that backward notices a saved value that changed
  int64_t bytes = 0;
  Device device;
  bool reshape_copy = false;  ///< a write here would not reach the tensor that was reshaped
  bool exposed = false;       ///< a user has a pointer to write through, at times that we cannot see
  static constexpr int64_t tiny_bytes = 64;
  /// The values of a tiny CPU tensor, and room for a vector load to run past them.
  alignas(16) std::array<std::byte, 2 * tiny_bytes> tiny;
};

struct TensorImpl : Counted {
  DType dtype = DType::Float32;
  Device device;
  Shape shape;
  Dims strides;  ///< in elements, never negative
  int64_t offset = 0;
  int64_t numel = 0;
  bool contiguous = true;
  bool literal = false;  ///< a C++ number used as an operand: on the CPU, but welcome beside any device's tensors
  Ref<Storage> storage;
  Node* node = nullptr;  ///< owned; set exactly when the tensor requires a gradient
};

void destroy(Storage* storage) noexcept;
void destroy(TensorImpl* impl) noexcept;
void destroy(Node* node) noexcept;

}  // namespace reel::detail
