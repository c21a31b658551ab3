// What a device must provide. Checks, shapes, allocation and autograd all stay above this interface.
//
// Outputs come first and are preallocated. No output is empty, nor is any input, unless a family says so. An undefined
// tensor is an absent one. "Dense" means without gaps or overlap, and "packed" dense in row-major order. "Real" types
// are float32 and float64, and "wide" ones those and int64; the ops convert anything else.
#pragma once

#include <array>
#include <memory>
#include <span>

#include "reel/core/backend/descriptors.h"
#include "reel/core/backend/resampling.h"
#include "reel/core/tensor.h"

namespace reel::backend {

/// An entry of the elementwise table (function_table-inl.h): a function, or one of its partial derivatives.
struct MapKernel {
  int function = 0;
  int part = 0;  ///< 0 for the value, 1 + i for the gradient of operand i
};
constexpr int max_map_inputs = 4;

/// A parameter, its gradient and the rule's state, which may be partly undefined: all dense, with equal strides.
struct UpdateSlot {
  Tensor parameter, gradient;
  std::array<Tensor, 3> state;
};

/// Recorded work that can run again. It keeps the memory that was allocated while recording to itself.
class Graph {
 public:
  virtual ~Graph() = default;
  virtual void launch() = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;
  virtual std::string describe() const = 0;

  // Memory and order. Work runs in the order it was asked for, perhaps later.
  virtual void* allocate(int64_t bytes) = 0;
  virtual void release(void* memory, int64_t bytes) noexcept = 0;
  virtual MemoryStats memory_stats() const = 0;
  virtual void reset_peak_memory() = 0;
  virtual void empty_cache() = 0;
  /// `host` may be reused as soon as this returns.
  virtual void upload(void* memory, const void* host, int64_t bytes) = 0;
  /// These two wait, and throw for any bad index that a kernel met since the last wait.
  virtual void download(void* host, const void* memory, int64_t bytes) = 0;
  virtual void synchronize() = 0;
  /// Kernels, library calls and copies sent to the device so far.
  virtual int64_t launch_count() const = 0;
  /// Records what `work` asks of the device, without running it. Null, with `work` not called, if the device has no
  /// graphs.
  virtual std::unique_ptr<Graph> record(const std::function<void()>& /*work*/) { return nullptr; }
  /// Whether matmul, convolution and max-pooling take the 16-bit floats as well as the real types.
  virtual bool computes_in_half() const { return false; }

  /// out = kernel(inputs...), each converted to `compute` (float32, float64, int32 or int64) and the result from it.
  /// Any dtypes and strides; inputs broadcast to `out`, and may be `out` itself or literals, which are on the host.
  virtual void map(MapKernel kernel, DType compute, const Tensor& out, std::span<const Tensor* const> inputs) = 0;
  /// Packed wide `out` gets 0, 1, 2...
  virtual void iota(const Tensor& out) = 0;
  /// Packed `out`, real or (for Bits) int64, as random_values.h defines it.
  virtual void random(Distribution distribution, const Tensor& out, Live<RandomState> stream) = 0;
  /// Packed and real. mask = dropout_scale() of random_values.h, out = x * mask.
  virtual void dropout(const Tensor& out, const Tensor& mask, const Tensor& x, double p, Live<RandomState> stream) = 0;

  // Dense wide tensors, read in memory order through `axis`. Indices are int64.
  /// out [outer, inner] = scale * the reduction. Long float sums must not lose their small terms. Squares alone takes
  /// a centre, which is optional and laid out like `out`.
  virtual void reduce(Reducer reducer, const Tensor& out, const Tensor& x, const Tensor& centre, Axis axis,
                      double scale) = 0;
  /// The first position of the Max or Min; NaN wins.
  virtual void arg_reduce(Reducer reducer, const Tensor& indices, const Tensor& x, Axis axis) = 0;
  virtual void cumsum(const Tensor& out, const Tensor& x, Axis axis) = 0;
  /// Packed x [rows, n] gives indices [rows, k]: the first k of a stable sort in which NaN is largest.
  virtual void argsort(const Tensor& indices, const Tensor& x, bool descending) = 0;

  // Any strides; the int64 `index` is often broadcast. A bad index is an error that names `op` and the value.
  /// out[i][j] = x[index[i][j]][j] for dim 0, and so on. `index` has the shape of `out`. Any dtype.
  virtual void gather(const char* op, const Tensor& out, const Tensor& x, int64_t dim, const Tensor& index) = 0;
  /// out[index[i][j]][j] = or += source[i][j], in order of i. `index` has the shape of `source`. Adding takes wide
  /// types.
  virtual void scatter(const char* op, const Tensor& out, int64_t dim, const Tensor& index, const Tensor& source,
                       bool add) = 0;

  /// Packed out [M, N] = a [M, K] b [K, N] + packed bias [N], or all three with one batch dimension of any stride and
  /// no bias. Wide types. Each matrix is row- or column-major with rows or columns that do not overlap, where a
  /// stride along a size of 1 means nothing: see as_matrix().
  virtual void matmul(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias, bool tf32) = 0;

  // Images and weights are real and dense channels-last. False declines, and the op goes through matmul instead.
  virtual bool conv(const Tensor& out, const Tensor& x, const Tensor& weight, const Tensor& bias,
                    const ConvSpec& spec) = 0;
  virtual bool conv_input_grad(const Tensor& x_grad, const Tensor& gradient, const Tensor& weight,
                               const ConvSpec& spec) = 0;
  virtual bool conv_weight_grad(const Tensor& weight_grad, const Tensor& gradient, const Tensor& x,
                                const ConvSpec& spec) = 0;

  /// out = the maximum of each window of x + bias, or of its ReLU. All dense channels-last. A switch (int32, optional)
  /// holds the winner's position y * width + x, complemented (~) if the maximum is <= 0: that is all that the
  /// gradient of a ReLU before or after the pool needs.
  virtual void max_pool(const Tensor& out, const Tensor& switches, const Tensor& x, const Tensor& bias, bool relu,
                        const Window& window) = 0;
  /// Writes all of x_grad. With `relu`, complemented switches pass nothing. `gradient` alone may have any strides.
  virtual void max_pool_grad(const Tensor& x_grad, const Tensor& gradient, const Tensor& switches, bool relu,
                             const Window& window) = 0;

  /// Along both dimensions of real, dense channels-last images.
  virtual void resample(const Tensor& out, const Tensor& x, const Resampling& down, const Resampling& across) = 0;

  // A convolution of output size `size`, then an optional ReLU and a max-pool, without the image in between. False
  // declines. The gradients are each optional, and `gradient` may have any strides.
  struct ConvPool {
    ConvSpec conv;
    Pair size;
    bool relu = false;
    Window pool;
  };
  virtual bool conv_pool(const Tensor& out, const Tensor& switches, const Tensor& x, const Tensor& weight,
                         const Tensor& bias, const ConvPool& spec) = 0;
  virtual bool conv_pool_grad(const Tensor& x_grad, const Tensor& weight_grad, const Tensor& bias_grad,
                              const Tensor& gradient, const Tensor& switches, const Tensor& x, const Tensor& weight,
                              const ConvPool& spec) = 0;

  // Packed real [rows, width].
  virtual void softmax(const Tensor& out, const Tensor& x, bool log) = 0;
  /// `y` is what softmax gave.
  virtual void softmax_grad(const Tensor& x_grad, const Tensor& gradient, const Tensor& y, bool log) = 0;
  /// The sum, or the mean (0 if there are none), over the packed int64 labels that are not `ignore_index`; and, if
  /// `logits_grad` is defined, its gradient. Any other label outside [0, width) is an error that names the value.
  virtual void cross_entropy(const Tensor& loss, const Tensor& logits_grad, const Tensor& logits, const Tensor& labels,
                             int64_t ignore_index, bool mean) = 0;
  /// out = normalised x * weight + bias, both optional [width]. stats [2, n] gets the means, then 1 / sqrt(variance +
  /// eps). Batch also moves the optional running statistics [width] toward the mean and the unbiased variance.
  virtual void normalize(const Tensor& out, const Tensor& stats, const Tensor& running_mean, const Tensor& running_var,
                         const Tensor& x, const Tensor& weight, const Tensor& bias, const NormSpec& spec) = 0;
  /// Each of the three gradients is optional.
  virtual void normalize_grad(const Tensor& x_grad, const Tensor& weight_grad, const Tensor& bias_grad,
                              const Tensor& gradient, const Tensor& x, const Tensor& stats, const Tensor& weight,
                              NormKind kind) = 0;

  /// Applies update_rules-inl.h to slots of one real type that all have the same states defined.
  virtual void update(UpdateRule rule, std::span<const UpdateSlot> slots, Live<UpdateScalars> scalars) = 0;

  /// Example i of float32 `images` and int64 `labels` comes from row order[i] of the uint8 or float32 `source` and of
  /// the int64 `source_labels`, placed as batch_placement() in random_values.h says, then (value * scale - mean) /
  /// deviation with optional float32 [C]. Images are dense channels-last. The labels are optional; `order` is trusted.
  virtual void assemble_batch(const Tensor& images, const Tensor& labels, const Tensor& source,
                              const Tensor& source_labels, const Tensor& order, const Tensor& mean,
                              const Tensor& deviation, const BatchSpec& spec, RandomState stream) = 0;
};

Backend& backend_of(Device device);

/// What the CUDA library exports, as `extern "C" reel::backend::Plugin* reel_cuda_plugin()`.
class Plugin {
 public:
  virtual ~Plugin() = default;
  virtual int device_count() = 0;
  /// Why there are none.
  virtual std::string why_none() = 0;
  /// Lives until the process ends.
  virtual Backend& open(int index) = 0;
};

}  // namespace reel::backend
