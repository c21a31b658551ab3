#pragma once

#include <map>
#include <vector>

#include "reel/core/device.h"

namespace reel::backend {

/// Keeps freed blocks for reuse, by size class: training asks for the same sizes at every step. The caller locks.
class BlockCache {
 public:
  /// The size that a request is rounded up to: a multiple of 256, and at most an eighth more.
  static int64_t block_size(int64_t bytes);

  /// A cached block of that size, or null.
  void* take(int64_t size);
  void put(void* block, int64_t size);
  /// Hands blocks to `free`, those unused for longest first, until at most `keep` bytes are left.
  template <class Free>
  void trim(int64_t keep, Free free) {
    while (bytes_ > keep) {
      const int64_t size = stalest_size();
      free(take(size), size);
    }
  }
  int64_t bytes() const { return bytes_; }

 private:
  struct SizeClass {
    std::vector<void*> blocks;
    int64_t last_put = 0;
  };
  int64_t stalest_size() const;
  std::map<int64_t, SizeClass> classes_;
  int64_t bytes_ = 0, puts_ = 0;
};

}  // namespace reel::backend
