#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "reel/core/ops/creation.h"

namespace reel::data {

/// Values whose number is not known beforehand. They are never in memory twice: each block goes back to the system as
/// it is moved into the tensor, which malloc would not promise.
class Spool {
 public:
  void append(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      if (size_ % block_bytes == 0) add_block();
      const size_t at = size_ % block_bytes, count = std::min(bytes.size(), block_bytes - at);
      std::memcpy(blocks_.back().get() + at, bytes.data(), count);
      bytes = bytes.subspan(count);
      size_ += count;
    }
  }

  Tensor drain(const Shape& shape, DType dtype) {
    Tensor values = empty(shape, {.dtype = dtype});
    for (std::byte* to = values.mutable_bytes().data(); !blocks_.empty(); blocks_.pop_back()) {
      const size_t start = (blocks_.size() - 1) * block_bytes;
      std::memcpy(to + start, blocks_.back().get(), std::exchange(size_, start) - start);
    }
    return values;
  }

 private:
  static constexpr size_t block_bytes = 256 << 10;
  struct Unmap {
    void operator()(std::byte* block) const { munmap(block, block_bytes); }
  };

  void add_block() {
    void* block = mmap(nullptr, block_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (block == MAP_FAILED) throw std::bad_alloc();
    blocks_.emplace_back(static_cast<std::byte*>(block));
  }

  std::vector<std::unique_ptr<std::byte, Unmap>> blocks_;
  size_t size_ = 0;
};

}  // namespace reel::data
