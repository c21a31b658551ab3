// Checks that many ops make.
#include "ops/internal.h"

namespace reel::detail {

void require_floating(const char* op, const Tensor& x, const char* what) {
  require(is_floating(x.dtype()), "{}: {} must be floating-point, not {}; convert with to()", op, what, x.dtype());
}

int64_t existing_dim(const char* op, const Tensor& x, int64_t dim) {
  require(x.dim() > 0, "{}: a scalar has no dimensions", op);
  return wrap_dim(op, dim, x.dim());
}

void require_same_device(const char* op, const Tensor& x, const Tensor& other) {
  if (!other.defined()) return;
  require(x.device() == other.device(), "{}: the tensors are on {} and {}; move one with to()", op, x.device(),
          other.device());
}

void require_same_type(const char* op, const Tensor& x, const Tensor& other) {
  if (!other.defined()) return;
  require_same_device(op, x, other);
  require(x.dtype() == other.dtype(), "{}: cannot mix {} and {}; convert one with to()", op, x.dtype(), other.dtype());
}

Tensor as_indices(const char* op, const Tensor& index) {
  require(!is_floating(index.dtype()) && index.dtype() != DType::Bool, "{}: indices must be integers, not {}", op,
          index.dtype());
  return index.to(DType::Int64);
}

}  // namespace reel::detail
