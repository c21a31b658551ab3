// Checks that many ops make.
#include "ops/internal.h"

namespace reel::detail {

void require_floating(const char* op, const Tensor& x, const char* what) {
  require(is_floating(x.dtype()), "{}: {} must be floating-point, not {}; convert with to()", op, what, x.dtype());
}

void require_integers(const char* op, const char* what, const Tensor& x) {
  require(!is_floating(x.dtype()) && x.dtype() != DType::Bool, "{}: {} must be integers, not {}", op, what, x.dtype());
}

Dims distinct_dims(const char* op, const Dims& dims, int64_t rank) {
  Dims wrapped;
  for (const int64_t dim : dims) {
    const int64_t d = wrap_dim(op, dim, rank);
    for (const int64_t seen : wrapped) require(seen != d, "{}: dimension {} appears twice in {}", op, d, dims);
    wrapped.push_back(d);
  }
  return wrapped;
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
  require_integers(op, "indices", index);
  return index.to(DType::Int64);
}

}  // namespace reel::detail
