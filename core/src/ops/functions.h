// The elementwise functions as the ops see them: their numbers, and their derivatives in terms of tensors.
#pragma once

#include "ops/internal.h"
#include "reel/core/backend/reads.h"

namespace reel::detail::maths {

inline Tensor power(Operand base, Operand exponent) { return pow(std::move(base), std::move(exponent)); }
inline Tensor erfc(Tensor x) { return 1 - erf(std::move(x)); }

#include "reel/core/backend/functions-inl.h"
// The table needs the functions.
#include "reel/core/backend/function_table-inl.h"

template <class Wanted, class... Function>
constexpr int position_in(FunctionList<Function...> /*list*/) {
  int position = 0;
  (void)((std::is_same_v<Wanted, Function> || (++position, false)) || ...);
  return position;
}

template <class Function>
constexpr int number = position_in<Function>(Functions{});

}  // namespace reel::detail::maths

namespace reel::detail {

/// The type that an elementwise kernel works in.
constexpr DType compute_type(DType dtype) {
  if (is_half(dtype)) return DType::Float32;
  return dtype < DType::Int32 ? DType::Int32 : dtype;
}

/// PyTorch's promotion: tensors with dimensions decide, and scalars count only if they are of a higher kind.
DType result_type(std::span<const Tensor* const> operands);

/// out = function(inputs), unrecorded and unchecked.
inline void map_into(const char* name, backend::MapKernel kernel, DType compute, const Tensor& out,
                     std::span<const Tensor* const> inputs) {
  if (out.numel() > 0) backend::launch<&backend::Backend::map>(name, out.device(), kernel, compute, out, inputs);
}

}  // namespace reel::detail
