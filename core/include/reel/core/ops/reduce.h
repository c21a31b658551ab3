// Reductions, scans and sorting. No `dims` means all of them.
#pragma once

#include "reel/core/tensor.h"

namespace reel {

struct ReduceOptions {
  bool keepdim = false;
};

/// Integers and bool give int64.
Tensor sum(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});
Tensor prod(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});
Tensor mean(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});
/// Ties share the gradient evenly.
Tensor amax(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});
Tensor amin(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});
Tensor any(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});
Tensor all(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});
Tensor logsumexp(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});

struct VarOptions {
  double correction = 1;
  bool keepdim = false;
};
Tensor var(const Tensor& x, const Dims& dims = {}, const VarOptions& options = {});
/// PyTorch's `std`, a name that C++ has taken.
Tensor stddev(const Tensor& x, const Dims& dims = {}, const VarOptions& options = {});

struct NormOptions {
  double p = 2;  ///< may be 0 or infinite
  Dims dim{};
  bool keepdim = false;
};
/// The vector norm. Its gradient at 0 is 0.
Tensor norm(const Tensor& x, const NormOptions& options = {});

struct Ranked {
  Tensor values, indices;
};
Tensor max(const Tensor& x);
Tensor min(const Tensor& x);
/// Among ties the first wins, and NaN wins over any number.
Ranked max(const Tensor& x, int64_t dim, const ReduceOptions& options = {});
Ranked min(const Tensor& x, int64_t dim, const ReduceOptions& options = {});
/// Without `dim`, an index into the flattened tensor.
Tensor argmax(const Tensor& x, std::optional<int64_t> dim = {}, const ReduceOptions& options = {});
Tensor argmin(const Tensor& x, std::optional<int64_t> dim = {}, const ReduceOptions& options = {});

Tensor cumsum(const Tensor& x, int64_t dim);

struct SortOptions {
  int64_t dim = -1;
  bool descending = false;
};
/// Stable; NaN counts as the largest value.
Ranked sort(const Tensor& x, const SortOptions& options = {});
Tensor argsort(const Tensor& x, const SortOptions& options = {});
struct TopkOptions {
  int64_t dim = -1;
  bool largest = true;
};
Ranked topk(const Tensor& x, int64_t k, const TopkOptions& options = {});

/// Whether shapes and values are the same.
bool equal(const Tensor& a, const Tensor& b);
struct CloseOptions {
  double rtol = 1e-5;
  double atol = 1e-8;
  bool equal_nan = false;
};
bool allclose(const Tensor& a, const Tensor& b, const CloseOptions& options = {});

}  // namespace reel
