#pragma once

#include "reel/core/tensor.h"

namespace reel::viz {

struct SummaryOptions {
  /// For a resumed run: TensorBoard drops what earlier writers logged in the folder at this step and after.
  std::optional<int64_t> purge_step{};
  /// A call writes out what has gathered if this long has passed since the last write. So does the destructor.
  double flush_secs = 2;
};

/// Logs for `tensorboard --logdir DIR`. Each writer adds a file of its own to the folder, which it makes if need be.
/// Tensors may be on any device; reading one waits for that device.
class SummaryWriter {
 public:
  explicit SummaryWriter(const std::string& log_dir, const SummaryOptions& options = {});
  SummaryWriter(SummaryWriter&&) noexcept;
  SummaryWriter& operator=(SummaryWriter&&) noexcept;
  ~SummaryWriter();

  /// TensorBoard groups tags by what comes before a slash, as in "loss/train".
  void add_scalar(const std::string& tag, double value, int64_t step);
  void add_scalar(const std::string& tag, const Tensor& value, int64_t step);
  /// Of the finite values; with none, it logs nothing.
  void add_histogram(const std::string& tag, const Tensor& values, int64_t step);
  /// [H, W] or [C, H, W] with 1 or 3 channels: floats in [0, 1], or uint8.
  void add_image(const std::string& tag, const Tensor& image, int64_t step);
  /// [N, C, H, W], side by side in rows of eight.
  void add_images(const std::string& tag, const Tensor& images, int64_t step);
  /// The ops that made `output`, with the names of Tensor::named and Scope. Call it before backward.
  void add_graph(const Tensor& output);

  /// Throws if the file cannot be written.
  void flush();

 private:
  class Log;
  std::unique_ptr<Log> log_;
};

}  // namespace reel::viz
