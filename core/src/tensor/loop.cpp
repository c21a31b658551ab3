// Turning shapes and strides into what kernels iterate over.
#include <algorithm>

#include "reel/core/backend/memory.h"

namespace reel::backend {

Dims broadcast_strides(const Tensor& tensor, const Shape& shape) {
  const detail::TensorImpl& impl = tensor.impl();
  Dims result = Dims::filled(shape.size(), 0);
  const int64_t lead = shape.size() - impl.shape.size();
  for (int64_t d = 0; d < impl.shape.size(); ++d)
    if (impl.shape[d] != 1) result[lead + d] = impl.strides[d];
  return result;
}

Loop plan_loop(const Shape& shape, std::span<const Dims> operand_strides) {
  const Dims& first = operand_strides[0];
  Dims order;
  for (int64_t d = 0; d < shape.size(); ++d) {
    if (shape[d] == 1) continue;
    order.push_back(d);
    for (int64_t i = order.size() - 1; i > 0 && first[order[i - 1]] < first[order[i]]; --i)
      std::swap(order[i - 1], order[i]);
  }
  Loop loop;
  for (const int64_t d : order) {
    bool merges = loop.rank > 0;
    for (size_t k = 0; merges && k < operand_strides.size(); ++k)
      merges = loop.strides[k][loop.rank - 1] == operand_strides[k][d] * shape[d];
    if (!merges) loop.sizes[loop.rank++] = 1;
    loop.sizes[loop.rank - 1] *= shape[d];
    for (size_t k = 0; k < operand_strides.size(); ++k) loop.strides[k][loop.rank - 1] = operand_strides[k][d];
  }
  if (loop.rank == 0) loop.sizes[loop.rank++] = 1;
  return loop;
}

Matrix as_matrix(const Tensor& tensor) {
  const detail::TensorImpl& impl = tensor.impl();
  const int64_t last = impl.shape.size() - 1;
  const int64_t rows = impl.shape[last - 1], columns = impl.shape[last];
  const int64_t row_step = impl.strides[last - 1], column_step = impl.strides[last];
  if ((columns == 1 || column_step == 1) && (rows == 1 || row_step >= columns))
    return {false, rows == 1 ? std::max<int64_t>(columns, 1) : row_step};
  if ((rows == 1 || row_step == 1) && (columns == 1 || column_step >= rows))
    return {true, columns == 1 ? std::max<int64_t>(rows, 1) : column_step};
  return {};
}

}  // namespace reel::backend
