// Ops that copy values to other places. Indices may be of any integer type; one out of range is an error.
#pragma once

#include "reel/core/tensor.h"

namespace reel {

Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);
Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0);

enum class PadMode : uint8_t { Constant, Reflect, Replicate, Circular };
struct PadOptions {
  PadMode mode = PadMode::Constant;
  double value = 0;
};
/// `amounts` holds (before, after) pairs, the last dimension's first. A negative amount crops.
Tensor pad(const Tensor& x, const std::vector<int64_t>& amounts, const PadOptions& options = {});
Tensor flip(const Tensor& x, const Dims& dims);
/// Without `dims`, rolls the flattened tensor.
Tensor roll(const Tensor& x, const Dims& shifts, const Dims& dims = {});
Tensor repeat(const Tensor& x, const Dims& times);
Tensor tril(const Tensor& x, int64_t diagonal = 0);
Tensor triu(const Tensor& x, int64_t diagonal = 0);

Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index);
Tensor gather(const Tensor& x, int64_t dim, const Tensor& index);
/// Where an index repeats, the last value wins.
Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Operand& source);
Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);

struct EmbeddingOptions {
  std::optional<int64_t> padding_idx{};  ///< the row that gets no gradient
};
Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options = {});

}  // namespace reel
