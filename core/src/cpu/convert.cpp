// Copying tiles between any two dtypes and layouts.
#include <bit>

#include "cpu/blocks.h"
#include "cpu/map.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/convert.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE uint32_t bits_of(float value) { return __builtin_bit_cast(uint32_t, value); }
HWY_INLINE float float_of(uint32_t bits) { return __builtin_bit_cast(float, bits); }

// Both round to nearest, ties to even, without branches, so that loops over them vectorise.
struct BFloat16 {
  uint16_t bits;
  HWY_INLINE explicit BFloat16(float value) {
    const uint32_t wide = bits_of(value);
    bits = (is_nan(value) ? 0x7fc00000U : wide + 0x7fffU + (wide >> 16U & 1U)) >> 16U;
  }
  HWY_INLINE float value() const { return float_of(uint32_t(bits) << 16U); }
};

struct Float16 {
  uint16_t bits;
  HWY_INLINE explicit Float16(float value) {
    const uint32_t size = bits_of(value) & 0x7fffffffU;
    const uint32_t normal = (size - (112U << 23U) + 0xfffU + (size >> 13U & 1U)) >> 13U;
    const uint32_t tiny = bits_of(float_of(size) + 0.5F) - bits_of(0.5F);  // beside 0.5, a float steps by 2^-24
    const uint32_t finite = size < bits_of(0x1p-14F) ? tiny : normal;
    const uint32_t beyond = size > 0x7f800000U ? 0x7e00U : 0x7c00U;
    bits = (size < bits_of(65536.0F) ? finite : beyond) | (bits_of(value) >> 16U & 0x8000U);
  }
  HWY_INLINE float value() const {
    const uint32_t size = bits & 0x7fffU;
    const uint32_t normal = (size << 13U) + (size >= 0x7c00U ? 224U << 23U : 112U << 23U);
    const uint32_t tiny = bits_of(float(int32_t(size)) * 0x1p-24F);
    return float_of((size < 0x400U ? tiny : normal) | uint32_t(bits & 0x8000U) << 16U);
  }
};

/// Any byte but 0 is true.
enum class Bool : uint8_t {};

template <class To, class From>
HWY_INLINE To converted(From from) {
  if constexpr (std::is_same_v<To, From>)
    return from;
  else if constexpr (std::is_class_v<From>)
    return converted<To>(from.value());
  else if constexpr (std::is_same_v<From, Bool>)
    return converted<To>(int32_t(from != Bool{}));
  else if constexpr (std::is_same_v<To, Bool>)
    return Bool(from != 0);
  else if constexpr (std::is_class_v<To>)
    return To(float(from));
  else if constexpr (std::is_same_v<To, uint8_t> && std::is_floating_point_v<From>)
    return To(int32_t(from));
  else
    return To(from);
}

template <class To, class From>
void convert_as(const Tile& to, const Tile& from, int64_t rows, int64_t columns) {
  const int64_t to_step = to.column_stride, from_step = from.column_stride;
  const int64_t to_rows = to.row_stride, from_rows = from.row_stride;
  auto* out = reinterpret_cast<To*>(to.data);
  const auto* in = reinterpret_cast<const From*>(from.data);
  for (int64_t row = 0; row < rows; ++row, out += to_rows, in += from_rows) {
    if (to_step == 1 && from_step == 1) {  // NOLINT(bugprone-branch-clone): it cannot see into omp loops
#pragma omp simd
      for (int64_t i = 0; i < columns; ++i) out[i] = converted<To>(in[i]);
    } else if (to_step == 1 && from_step == 0) {
      const To value = converted<To>(*in);
      for (int64_t i = 0; i < columns; ++i) out[i] = value;
    } else if (to_step == 1) {
#pragma omp simd
      for (int64_t i = 0; i < columns; ++i) out[i] = converted<To>(in[i * from_step]);
    } else {
      for (int64_t i = 0; i < columns; ++i) out[i * to_step] = converted<To>(in[i * from_step]);
    }
  }
}

template <class... Type>
struct Conversions {
  using Function = void (*)(const Tile&, const Tile&, int64_t, int64_t);
  template <class To>
  static constexpr std::array<Function, sizeof...(Type)> into{&convert_as<To, Type>...};
  static constexpr std::array table{into<Type>...};
};

}  // namespace

void convert(const Tile& to, const Tile& from, int64_t rows, int64_t columns) {
  using InDTypeOrder = Conversions<Bool, uint8_t, int32_t, int64_t, Float16, BFloat16, float, double>;
  const auto function = InDTypeOrder::table[size_t(to.dtype)][size_t(from.dtype)];
  // Far-apart columns tend to share a set of the cache, and would evict each other row after row. So a tile that is
  // being transposed is first brought together: floats four by four, and others a column at a time.
  alignas(64) std::byte near[8192];
  const int64_t size = item_size(from.dtype), column = rows * size;
  const bool turns =
      from.row_stride == 1 && from.column_stride > 1 && column >= 16 && column * columns <= int64_t(sizeof near);
  if (turns && from.dtype == DType::Float32 && columns >= 4) {
    copy_block(reinterpret_cast<float*>(near), columns, {reinterpret_cast<float*>(from.data), 1, from.column_stride},
               rows, columns);
    return function(to, {near, from.dtype, columns, 1}, rows, columns);
  }
  if (!turns || from.column_stride * size < 1024) return function(to, from, rows, columns);
  for (int64_t i = 0; i < columns; ++i)
    std::memcpy(near + i * column, from.data + i * from.column_stride * size, column);
  function(to, {near, from.dtype, 1, rows}, rows, columns);
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(convert);
void convert_tile(const Tile& to, const Tile& from, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(convert)(to, from, rows, columns);
}
}  // namespace reel::cpu
#endif
