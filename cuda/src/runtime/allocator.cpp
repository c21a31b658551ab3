#include "runtime/allocator.h"

#include <algorithm>

#include "runtime/check.h"

namespace reel::gpu {
namespace {

using backend::BlockCache;

/// Null if the GPU is full.
void* try_malloc(int64_t size) {
  // A thread that is recording may call cudaMalloc only in relaxed mode.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  check(cudaThreadExchangeStreamCaptureMode(&mode), "cudaThreadExchangeStreamCaptureMode");
  void* block = nullptr;
  const cudaError_t status = cudaMalloc(&block, size);
  check(cudaThreadExchangeStreamCaptureMode(&mode), "cudaThreadExchangeStreamCaptureMode");
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status, "cudaMalloc");
  return block;
}

double mebibytes(int64_t bytes) { return double(bytes) / (1 << 20); }

}  // namespace

void* Allocator::allocate(int64_t bytes, Pool* pool) {
  const int64_t size = BlockCache::block_size(bytes);
  const std::lock_guard lock(mutex_);
  void* block = pool ? pool->take(size) : nullptr;
  if (!block) block = cache_.take(size);
  if (!block) block = reserve(size);
  if (pool) pooled_[block] = pool;
  stats_.in_use += size;
  stats_.peak = std::max(stats_.peak, stats_.in_use);
  return block;
}

void* Allocator::reserve(int64_t size) {
  check(cudaSetDevice(device_), "cudaSetDevice");
  void* block = try_malloc(size);
  if (!block) {
    free_cached();
    block = try_malloc(size);
  }
  if (!block) {
    size_t free = 0, total = 0;
    check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    fail(
        "cuda:{} is out of memory: {:.1f} MiB were asked for, and {:.1f} of its {:.1f} MiB are free; "
        "tensors hold {:.1f} MiB and captured steps {:.1f} MiB more. Use a smaller batch, or let go of tensors",
        device_, mebibytes(size), mebibytes(free), mebibytes(total), mebibytes(stats_.in_use),
        mebibytes(stats_.reserved - stats_.in_use - cache_.bytes()));
  }
  stats_.reserved += size;
  return block;
}

void Allocator::release(void* block, int64_t bytes) noexcept {
  const int64_t size = BlockCache::block_size(bytes);
  const std::lock_guard lock(mutex_);
  stats_.in_use -= size;
  const auto owner = pooled_.extract(block);
  (owner ? *owner.mapped() : cache_).put(block, size);
}

void Allocator::dissolve(Pool& pool) {
  const std::lock_guard lock(mutex_);
  pool.trim(0, [&](void* block, int64_t size) { cache_.put(block, size); });
  std::erase_if(pooled_, [&](const auto& entry) { return entry.second == &pool; });
}

void Allocator::free_cached() {
  if (recordings_ > 0) return;
  cache_.trim(0, [&](void* block, int64_t size) {
    stats_.reserved -= size;
    check(cudaFree(block), "cudaFree");
  });
}

void Allocator::empty_cache() {
  const std::lock_guard lock(mutex_);
  check(cudaSetDevice(device_), "cudaSetDevice");
  free_cached();
}

void Allocator::count_recordings(int change) {
  const std::lock_guard lock(mutex_);
  recordings_ += change;
}

MemoryStats Allocator::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void Allocator::reset_peak() {
  const std::lock_guard lock(mutex_);
  stats_.peak = stats_.in_use;
}

}  // namespace reel::gpu
