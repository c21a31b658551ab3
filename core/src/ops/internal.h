// What the ops share with each other, and hide from users.
#pragma once

#include "reel/core/backend/launch.h"
#include "reel/core/op.h"
#include "reel/core/ops.h"

namespace reel::detail {

/// 16-bit floats as float32; anything else as it is.
inline Tensor widen(const Tensor& x) { return x.defined() && is_half(x.dtype()) ? x.to(DType::Float32) : x; }
/// Undoes widen(), unless autocast wants the float32.
inline Tensor narrow_back(const Tensor& result, DType original) {
  return is_half(original) && thread_state.precision != Precision::BFloat16 ? result.to(original) : result;
}
/// The type that reductions, scans and sorts compute in.
inline DType wide_type(DType dtype) {
  if (!is_floating(dtype)) return DType::Int64;
  return is_half(dtype) ? DType::Float32 : dtype;
}
/// An operand of a matrix product or convolution, as the precision mode wants it.
inline Tensor autocast(const Tensor& x) {
  const bool cast = thread_state.precision == Precision::BFloat16 && x.defined() && x.dtype() == DType::Float32;
  return cast ? x.to(DType::BFloat16) : x;
}
/// Whether matmul, convolution and pooling must widen this tensor.
inline bool lacks_half(const Tensor& x) {
  return is_half(x.dtype()) && !backend::backend_of(x.device()).computes_in_half();
}
/// Gives a new tensor the dtype (else the `usual` one, else its own) and the gradient that `options` ask for.
inline Tensor finish(const Tensor& values, const TensorOptions& options, std::optional<DType> usual = {}) {
  const Tensor result = values.to(options.dtype.value_or(usual.value_or(values.dtype())));
  return options.requires_grad ? result.requires_grad_() : result;
}
/// Packed, if it is there at all.
inline Tensor packed(const Tensor& x) { return x.defined() ? x.contiguous() : x; }

void require_floating(const char* op, const Tensor& x, const char* what = "the input");
void require_integers(const char* op, const char* what, const Tensor& x);
/// Non-negative and without repeats.
Dims distinct_dims(const char* op, const Dims& dims, int64_t rank);
/// wrap_dim, for an op that cannot take a scalar.
int64_t existing_dim(const char* op, const Tensor& x, int64_t dim);
/// `other`, if defined, must be on the device of `x`.
void require_same_device(const char* op, const Tensor& x, const Tensor& other);
/// And have its dtype too.
void require_same_type(const char* op, const Tensor& x, const Tensor& other);
/// Indices of any integer type, as int64.
Tensor as_indices(const char* op, const Tensor& index);

// Unrecorded and unchecked writes on one device, broadcasting and converting `source`.
void copy_into(const Tensor& out, const Tensor& source);
void add_into(const Tensor& out, const Tensor& source);
void relu_into(const Tensor& out, const Tensor& source);
/// The tensor itself if it is dense, else an unrecorded dense copy.
Tensor densified(const Tensor& x);
/// A literal's value.
double literal_value(const Tensor& literal);
/// What an op's node answers to name(), by address, if it is a ReLU.
inline constexpr char relu_name[] = "relu";

/// Of real values, or of their distances from `about_mean`, which is their mean over `dims` with those kept.
Tensor sum_of_squares(const char* op, const Tensor& x, const Dims& dims, bool keepdim, const Tensor& about_mean = {});
/// Sums a broadcast gradient back to `shape`.
Tensor sum_to(const Tensor& gradient, const Shape& shape);
/// A dense tensor's memory, seen along `dim`.
backend::Axis axis_of(const Tensor& dense, int64_t dim);

// The indexing ops, under the name of the op that a bad index should be blamed on.
Tensor gather_as(const char* op, const Tensor& x, int64_t dim, const Tensor& index);
Tensor index_select_as(const char* op, const Tensor& x, int64_t dim, const Tensor& index);
Tensor scatter_as(const char* op, const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source, bool add);

/// The unrecorded product of [M, K] and [K, N], or of equal batches of them.
Tensor multiply(const Tensor& a, const Tensor& b, const Tensor& bias, bool tf32);

/// Normalises x, seen as [N, groups, channels of a group, positions], over its positions and the dimension `across`.
struct PlaneNormSpec {
  const char* name;
  int64_t across;
  double eps, momentum = 0;
  Tensor running_mean{}, running_var{};
};
Tensor normalize_planes(const PlaneNormSpec& spec, const Tensor& x, int64_t groups, const Tensor& weight,
                        const Tensor& bias);

// Losses of each pair of real values, in one pass. See functions-inl.h.
Tensor huber(const Tensor& input, const Tensor& target, double delta);
Tensor logistic_loss(const Tensor& logits, const Tensor& positive, const Tensor& negative);

/// The sum or mean of the cross-entropy of logits [N, C] with classes [N], in one kernel with its gradient.
Tensor fused_cross_entropy(const Tensor& logits, const Tensor& labels, int64_t ignore_index, bool mean);

}  // namespace reel::detail
