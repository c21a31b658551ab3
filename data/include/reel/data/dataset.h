#pragma once

#include "reel/core/tensor.h"

namespace reel::data {

namespace detail {
struct Source;
}

/// `target` is undefined where there are no labels.
struct Example {
  Tensor input, target;
};

/// A cheap handle to numbered examples. Inputs of uint8 [C, H, W] are images: they are kept as bytes, and a Loader
/// serves them as float32 in [0, 1]. Anything else is served as it is.
class Dataset {
 public:
  /// Empty.
  Dataset() = default;
  /// Example i is inputs[i] and targets[i]. The tensors are shared, not copied.
  explicit Dataset(const Tensor& inputs, const Tensor& targets = {});
  /// Example i is get(i). All must have the same shapes and dtypes.
  Dataset(int64_t size, std::function<Example(int64_t)> get);

  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  /// As it is stored: an image is uint8, or float32 in [0, 1] if its file held finer values.
  Example operator[](int64_t index) const;
  /// The shape of one input.
  Shape shape() const;
  bool has_targets() const;
  /// All of them, in order.
  Tensor targets() const;

  /// These share the data.
  Dataset subset(const std::vector<int64_t>& indices) const;
  /// The examples in [start, end), clamped to the size.
  Dataset slice(int64_t start, int64_t end) const;

  // For the library's own use.
  explicit Dataset(std::shared_ptr<detail::Source> source);
  detail::Source& source() const;
  int64_t source_row(int64_t index) const { return rows_ ? (*rows_)[index] : index; }

 private:
  std::shared_ptr<detail::Source> source_;
  std::shared_ptr<const std::vector<int64_t>> rows_;  ///< null for all of them
  int64_t size_ = 0;
};

/// Class labels [N] as float32 rows [N, classes], which cross_entropy takes as targets.
Tensor to_one_hot(const Tensor& labels, int64_t classes);
/// One-hot rows [N, classes] as int64 labels [N]. Throws if a row is not one 1 among 0s.
Tensor from_one_hot(const Tensor& rows);

}  // namespace reel::data
