#pragma once

#include <mutex>
#include <unordered_map>

#include "reel/core/backend/block_cache.h"

namespace reel::gpu {

/// Caches one GPU's memory. All work runs in one stream, so a block can be reused as soon as it is released.
class Allocator {
 public:
  /// The idle blocks of one graph. A graph's addresses are frozen, so nothing else may use its blocks while it lives.
  using Pool = backend::BlockCache;

  explicit Allocator(int device) : device_(device) {}
  /// `pool` is that of the graph which this thread is recording, or null.
  void* allocate(int64_t bytes, Pool* pool);
  void release(void* block, int64_t bytes) noexcept;
  /// Makes all of a pool's blocks ordinary ones.
  void dissolve(Pool& pool);
  void empty_cache();
  /// cudaFree waits for the whole device, which would break a recording: none is called while this is above zero.
  void count_recordings(int change);

  MemoryStats stats() const;
  void reset_peak();

 private:
  void* reserve(int64_t size);
  void free_cached();

  const int device_;
  mutable std::mutex mutex_;
  backend::BlockCache cache_;
  std::unordered_map<void*, Pool*> pooled_;  ///< blocks in use that belong to a pool
  MemoryStats stats_;
  int recordings_ = 0;
};

}  // namespace reel::gpu
