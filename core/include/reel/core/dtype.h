#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

#include "reel/core/error.h"

namespace reel {

/// Ordered so that promotion mostly takes the later of two.
enum class DType : uint8_t { Bool, UInt8, Int32, Int64, Float16, BFloat16, Float32, Float64 };

constexpr bool is_floating(DType dtype) { return dtype >= DType::Float16; }
constexpr bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }

constexpr int64_t item_size(DType dtype) {
  if (dtype == DType::Float32 || dtype == DType::Int32) return 4;
  if (dtype == DType::Float64 || dtype == DType::Int64) return 8;
  return is_half(dtype) ? 2 : 1;
}

constexpr DType promote_types(DType a, DType b) {
  if (a != b && is_half(a) && is_half(b)) return DType::Float32;
  return a < b ? b : a;
}

/// The C++ types that match a dtype. The 16-bit floats have none: read them as float.
template <class T>
concept Element = std::is_same_v<T, bool> || std::is_same_v<T, uint8_t> || std::is_same_v<T, float> ||
                  std::is_same_v<T, double> || (std::is_integral_v<T> && std::is_signed_v<T> && sizeof(T) >= 4);

template <Element T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) return DType::Bool;
  if constexpr (std::is_same_v<T, uint8_t>) return DType::UInt8;
  if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::Float32 : DType::Float64;
  return sizeof(T) == 4 ? DType::Int32 : DType::Int64;
}

/// PyTorch's name, such as "float32".
std::string to_string(DType dtype);

}  // namespace reel

template <>
struct fmt::formatter<reel::DType> : reel::detail::TextFormatter {};
