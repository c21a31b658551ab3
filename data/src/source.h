// What a Dataset and its subsets share.
#pragma once

#include <mutex>

#include "reel/core/random.h"
#include "reel/data/dataset.h"

namespace reel::data::detail {

struct Source {
  int64_t size = 0;
  /// With `get`, these have no rows and only give shapes and dtypes; but `targets` may still be whole.
  Tensor inputs, targets;
  std::function<Example(int64_t)> get;
  bool thread_safe = false;  ///< `get` is our own

  bool stores_targets() const { return targets.defined() && targets.size(0) == size; }
  Example example(int64_t row) const;
  /// Those rows, on the CPU.
  Example gather(std::span<const int64_t> rows, Layout layout) const;
  /// All rows, on `device`. The copy that this may take is kept until the tensors change.
  Example resident(Device device, Layout layout);

 private:
  struct Copy {
    Layout layout;
    std::pair<uint32_t, uint32_t> versions;
    Example rows;
  };
  std::mutex mutex_;
  std::map<int, Copy> copies_;  ///< by device
};

std::shared_ptr<Source> make_source(const Tensor& inputs, const Tensor& targets = {});

/// 0 to count - 1, shuffled. Checkpoints and seeded splits rely on it never changing.
std::vector<int64_t> permutation(int64_t count, const RandomState& stream);

}  // namespace reel::data::detail
