#pragma once

#include "reel/core/distributed.h"

namespace reel::optim {

struct DataParallelOptions {
  /// Gradients travel in buckets of at least this size, each as soon as backward has filled it.
  int64_t bucket_bytes = int64_t(4) << 20;
  /// False sends them only when backward is done. That is needed if a parameter is used in two checkpoint()s.
  bool overlap = true;
};

/// Trains one model on all ranks of a job, each with its share of every batch. With one rank it does nothing extra.
///
///   optim::DataParallel parallel(net);  // after net.to(device), and after loading any checkpoint
///   ...
///   parallel.backward(loss, labels.size(0));  // instead of loss.backward()
class DataParallel {
 public:
  /// Gives every rank the values that rank 0 has, and random numbers of its own.
  DataParallel(std::vector<Tensor> parameters, std::vector<Tensor> buffers, const DataParallelOptions& options = {});
  template <class Module>
    requires requires(const Module& module) { module.buffers(); }
  explicit DataParallel(const Module& module, const DataParallelOptions& options = {})
      : DataParallel(module.parameters(), module.buffers(), options) {}

  /// `loss` is the mean over this rank's `examples`; without any it may be undefined. Adds the gradient of the mean
  /// over all ranks' examples to every parameter that is not frozen, and returns that mean. It may be captured.
  Tensor backward(const Tensor& loss, int64_t examples);

  /// Gives every rank the buffers of rank 0, such as batch norm's running statistics. Call it before evaluating.
  void broadcast_buffers() const;

 private:
  std::vector<Tensor> parameters_, buffers_;
  DataParallelOptions options_;
};

}  // namespace reel::optim
