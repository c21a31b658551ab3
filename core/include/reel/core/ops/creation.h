// Making tensors. Values are always copied in.
#pragma once

#include "reel/core/random.h"
#include "reel/core/tensor.h"

namespace reel {

/// Uninitialised.
Tensor empty(const Shape& shape, const TensorOptions& options = {});
Tensor zeros(const Shape& shape, const TensorOptions& options = {});
Tensor ones(const Shape& shape, const TensorOptions& options = {});
/// The dtype follows `value`: bool, int64 or float32.
Tensor full(const Shape& shape, const Operand& value, const TensorOptions& options = {});

/// From row-major values of type `dtype` in the host's memory; `options` may then convert them.
Tensor from_bytes(std::span<const std::byte> values, const Shape& shape, DType dtype,
                  const TensorOptions& options = {});

/// The dtype follows the C++ type.
template <Element T>
Tensor tensor(std::span<const T> values, const TensorOptions& options = {}) {
  return from_bytes(std::as_bytes(values), {int64_t(values.size())}, dtype_of<T>(), options);
}
template <Element T>
Tensor tensor(T value, const TensorOptions& options = {}) {
  return from_bytes(std::as_bytes(std::span(&value, 1)), {}, dtype_of<T>(), options);
}
template <Element T>
Tensor tensor(std::initializer_list<T> values, const TensorOptions& options = {}) {
  return tensor(std::span(values.begin(), values.size()), options);
}
template <Element T>
Tensor tensor(const std::vector<T>& values, const TensorOptions& options = {}) {
  if constexpr (std::is_same_v<T, bool>) {
    const std::vector<uint8_t> unpacked(values.begin(), values.end());
    return from_bytes(std::as_bytes(std::span(unpacked)), {int64_t(values.size())}, DType::Bool, options);
  } else {
    return tensor(std::span(values), options);
  }
}
template <Element T>
Tensor tensor(std::initializer_list<std::initializer_list<T>> rows, const TensorOptions& options = {}) {
  const size_t width = rows.size() == 0 ? 0 : rows.begin()->size();
  std::vector<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>> values;
  for (const auto& row : rows) {
    require(row.size() == width, "tensor: rows of {} and {} values do not make a matrix", width, row.size());
    values.insert(values.end(), row.begin(), row.end());
  }
  return from_bytes(std::as_bytes(std::span(values)), {int64_t(rows.size()), int64_t(width)}, dtype_of<T>(), options);
}

/// int64 if all the numbers are integers, else float32.
Tensor arange(const Operand& end, const TensorOptions& options = {});
Tensor arange(const Operand& start, const Operand& end, const Operand& step = 1, const TensorOptions& options = {});
Tensor linspace(double start, double end, int64_t steps, const TensorOptions& options = {});
Tensor eye(int64_t n, const TensorOptions& options = {});
Tensor eye(int64_t rows, int64_t columns, const TensorOptions& options = {});
/// int64. With -1 the largest label decides, which reads the labels back from the device.
Tensor one_hot(const Tensor& labels, int64_t num_classes = -1);

/// Uniform on [0, 1).
Tensor rand(const Shape& shape, const TensorOptions& options = {});
Tensor randn(const Shape& shape, const TensorOptions& options = {});
/// Uniform on [low, high); int64.
Tensor randint(int64_t low, int64_t high, const Shape& shape, const TensorOptions& options = {});
Tensor randperm(int64_t n, const TensorOptions& options = {});
Tensor bernoulli(const Tensor& probabilities);
struct MultinomialOptions {
  bool replacement = false;
};
Tensor multinomial(const Tensor& weights, int64_t num_samples, const MultinomialOptions& options = {});

// These take their shape from `like`, and also its dtype and device unless `options` names others.
Tensor empty_like(const Tensor& like, const TensorOptions& options = {});
Tensor zeros_like(const Tensor& like, const TensorOptions& options = {});
Tensor ones_like(const Tensor& like, const TensorOptions& options = {});
Tensor full_like(const Tensor& like, const Operand& value, const TensorOptions& options = {});
Tensor rand_like(const Tensor& like, const TensorOptions& options = {});
Tensor randn_like(const Tensor& like, const TensorOptions& options = {});
Tensor randint_like(const Tensor& like, int64_t low, int64_t high, const TensorOptions& options = {});

}  // namespace reel
