// The CUDA back end. Each family is defined in the file of kernels/ or libraries/ that is named above it.
#pragma once

#include "runtime/runtime.h"

namespace reel::gpu {

class Blas;
class Cudnn;

class CudaBackend final : public Runtime {
 public:
  using Runtime::Runtime;
  bool computes_in_half() const override { return true; }

  // map.cu
  void map(MapKernel kernel, DType compute, const Tensor& out, std::span<const Tensor* const> inputs) override;

  // generate.cu
  void iota(const Tensor& out) override;
  void random(Distribution distribution, const Tensor& out, Live<RandomState> stream) override;
  void dropout(const Tensor& out, const Tensor& mask, const Tensor& x, double p, Live<RandomState> stream) override;
  void assemble_batch(const Tensor& images, const Tensor& labels, const Tensor& source, const Tensor& source_labels,
                      const Tensor& order, const Tensor& mean, const Tensor& deviation, const BatchSpec& spec,
                      RandomState stream) override;

  // reduce.cu
  void reduce(Reducer reducer, const Tensor& out, const Tensor& x, const Tensor& centre, Axis axis,
              double scale) override;
  void arg_reduce(Reducer reducer, const Tensor& indices, const Tensor& x, Axis axis) override;
  void cumsum(const Tensor& out, const Tensor& x, Axis axis) override;

  // index.cu
  void argsort(const Tensor& indices, const Tensor& x, bool descending) override;
  void gather(const char* op, const Tensor& out, const Tensor& x, int64_t dim, const Tensor& index) override;
  void scatter(const char* op, const Tensor& out, int64_t dim, const Tensor& index, const Tensor& source,
               bool add) override;

  // blas.cpp
  void matmul(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias, bool tf32) override;

  // cudnn.cpp
  bool conv(const Tensor& out, const Tensor& x, const Tensor& weight, const Tensor& bias,
            const ConvSpec& spec) override;
  bool conv_input_grad(const Tensor& x_grad, const Tensor& gradient, const Tensor& weight,
                       const ConvSpec& spec) override;
  bool conv_weight_grad(const Tensor& weight_grad, const Tensor& gradient, const Tensor& x,
                        const ConvSpec& spec) override;

  // pool.cu
  void max_pool(const Tensor& out, const Tensor& switches, const Tensor& x, const Tensor& bias, bool relu,
                const Window& window) override;
  void max_pool_grad(const Tensor& x_grad, const Tensor& gradient, const Tensor& switches, bool relu,
                     const Window& window) override;

  // resample.cu
  void resample(const Tensor& out, const Tensor& x, const Resampling& down, const Resampling& across) override;

  // direct_conv.cu
  bool conv_pool(const Tensor& out, const Tensor& switches, const Tensor& x, const Tensor& weight, const Tensor& bias,
                 const ConvPool& spec) override;
  bool conv_pool_grad(const Tensor& x_grad, const Tensor& weight_grad, const Tensor& bias_grad, const Tensor& gradient,
                      const Tensor& switches, const Tensor& x, const Tensor& weight, const ConvPool& spec) override;

  // softmax.cu
  void softmax(const Tensor& out, const Tensor& x, bool log) override;
  void softmax_grad(const Tensor& x_grad, const Tensor& gradient, const Tensor& y, bool log) override;
  void cross_entropy(const Tensor& loss, const Tensor& logits_grad, const Tensor& logits, const Tensor& labels,
                     int64_t ignore_index, bool mean) override;

  // normalize.cu
  void normalize(const Tensor& out, const Tensor& stats, const Tensor& running_mean, const Tensor& running_var,
                 const Tensor& x, const Tensor& weight, const Tensor& bias, const NormSpec& spec) override;
  void normalize_grad(const Tensor& x_grad, const Tensor& weight_grad, const Tensor& bias_grad, const Tensor& gradient,
                      const Tensor& x, const Tensor& stats, const Tensor& weight, NormKind kind) override;

  // update.cu
  void update(UpdateRule rule, std::span<const UpdateSlot> slots, Live<UpdateScalars> scalars) override;

 private:
  // map.cu
  void copy(const Tensor& out, const Tensor& x);
  void add_to(const Tensor& out, const Tensor& addend);
  // plain_matmul.cu: for integers, and whatever else cuBLASLt has no algorithm for.
  void plain_matmul(const Tensor& out, const Tensor& a, const Tensor& b);

  // Made at first use: starting either library takes a while.
  Blas& blas();
  Cudnn& cudnn();
  std::once_flag blas_made_, cudnn_made_;
  std::shared_ptr<Blas> blas_;
  std::shared_ptr<Cudnn> cudnn_;
};

/// The lowest compute capability that the kernels were compiled for, such as 80.
int oldest_architecture();

}  // namespace reel::gpu
