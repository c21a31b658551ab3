#include "reel/core/backend/block_cache.h"

#include <algorithm>
#include <bit>

namespace reel::backend {

int64_t BlockCache::block_size(int64_t bytes) {
  const int64_t step = std::max<int64_t>(256, int64_t(std::bit_floor(uint64_t(bytes))) / 8);
  return std::max(step, (bytes + step - 1) / step * step);
}

void* BlockCache::take(int64_t size) {
  const auto found = classes_.find(size);
  if (found == classes_.end() || found->second.blocks.empty()) return nullptr;
  void* block = found->second.blocks.back();
  found->second.blocks.pop_back();
  bytes_ -= size;
  return block;
}

void BlockCache::put(void* block, int64_t size) {
  SizeClass& size_class = classes_[size];
  size_class.blocks.push_back(block);
  size_class.last_put = ++puts_;
  bytes_ += size;
}

int64_t BlockCache::stalest_size() const {
  auto age = [&](const auto& entry) { return entry.second.blocks.empty() ? -1 : puts_ - entry.second.last_put; };
  return std::ranges::max_element(classes_, {}, age)->first;
}

}  // namespace reel::backend
