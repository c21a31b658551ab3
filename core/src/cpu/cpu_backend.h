#pragma once

#include <mutex>

#include "reel/core/backend/backend.h"
#include "reel/core/backend/block_cache.h"
#include "reel/core/backend/memory.h"

namespace reel::cpu {

using namespace backend;

/// Each family is defined in the file that holds its kernels.
class CpuBackend final : public Backend {
 public:
  std::string describe() const override;
  /// Blocks are 64-byte aligned, and 64 bytes past their end may be read, so a kernel can always load a whole vector.
  void* allocate(int64_t bytes) override;
  void release(void* memory, int64_t bytes) noexcept override;
  MemoryStats memory_stats() const override;
  void reset_peak_memory() override;
  void empty_cache() override;
  void upload(void* memory, const void* host, int64_t bytes) override;
  void download(void* host, const void* memory, int64_t bytes) override;
  void synchronize() override {}
  int64_t launch_count() const override { return 0; }

  void map(MapKernel kernel, DType compute, const Tensor& out, std::span<const Tensor* const> inputs) override;
  void iota(const Tensor& out) override;
  void random(Distribution distribution, const Tensor& out, Live<RandomState> stream) override;
  void dropout(const Tensor& out, const Tensor& mask, const Tensor& x, double p, Live<RandomState> stream) override;
  void reduce(Reducer reducer, const Tensor& out, const Tensor& x, const Tensor& centre, Axis axis,
              double scale) override;
  void arg_reduce(Reducer reducer, const Tensor& indices, const Tensor& x, Axis axis) override;
  void cumsum(const Tensor& out, const Tensor& x, Axis axis) override;
  void argsort(const Tensor& indices, const Tensor& x, bool descending) override;
  void gather(const char* op, const Tensor& out, const Tensor& x, int64_t dim, const Tensor& index) override;
  void scatter(const char* op, const Tensor& out, int64_t dim, const Tensor& index, const Tensor& source,
               bool add) override;
  void matmul(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias, bool tf32) override;
  bool conv(const Tensor& out, const Tensor& x, const Tensor& weight, const Tensor& bias,
            const ConvSpec& spec) override;
  bool conv_input_grad(const Tensor& x_grad, const Tensor& gradient, const Tensor& weight,
                       const ConvSpec& spec) override;
  bool conv_weight_grad(const Tensor& weight_grad, const Tensor& gradient, const Tensor& x,
                        const ConvSpec& spec) override;
  void max_pool(const Tensor& out, const Tensor& switches, const Tensor& x, const Tensor& bias, bool relu,
                const Window& window) override;
  void max_pool_grad(const Tensor& x_grad, const Tensor& gradient, const Tensor& switches, bool relu,
                     const Window& window) override;
  void resample(const Tensor& out, const Tensor& x, const Resampling& down, const Resampling& across) override;
  bool conv_pool(const Tensor& out, const Tensor& switches, const Tensor& x, const Tensor& weight, const Tensor& bias,
                 const ConvPool& spec) override;
  bool conv_pool_grad(const Tensor& x_grad, const Tensor& weight_grad, const Tensor& bias_grad, const Tensor& gradient,
                      const Tensor& switches, const Tensor& x, const Tensor& weight, const ConvPool& spec) override;
  void softmax(const Tensor& out, const Tensor& x, bool log) override;
  void softmax_grad(const Tensor& x_grad, const Tensor& gradient, const Tensor& y, bool log) override;
  void cross_entropy(const Tensor& loss, const Tensor& logits_grad, const Tensor& logits, const Tensor& labels,
                     int64_t ignore_index, bool mean) override;
  void normalize(const Tensor& out, const Tensor& stats, const Tensor& running_mean, const Tensor& running_var,
                 const Tensor& x, const Tensor& weight, const Tensor& bias, const NormSpec& spec) override;
  void normalize_grad(const Tensor& x_grad, const Tensor& weight_grad, const Tensor& bias_grad, const Tensor& gradient,
                      const Tensor& x, const Tensor& stats, const Tensor& weight, NormKind kind) override;
  void update(UpdateRule rule, std::span<const UpdateSlot> slots, Live<UpdateScalars> scalars) override;
  void assemble_batch(const Tensor& images, const Tensor& labels, const Tensor& source, const Tensor& source_labels,
                      const Tensor& order, const Tensor& mean, const Tensor& deviation, const BatchSpec& spec,
                      RandomState stream) override;

 private:
  mutable std::mutex mutex_;
  BlockCache cache_;
  int64_t in_use_ = 0, peak_ = 0, highest_ = 0;
};

}  // namespace reel::cpu
