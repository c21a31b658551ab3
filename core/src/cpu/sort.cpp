#include <hwy/contrib/sort/vqsort.h>

#include <bit>

#include "cpu/kernel.h"

namespace reel::cpu {
namespace {

/// An unsigned number that sorts as the value does, with NaN last and both zeros equal.
template <class T>
auto sort_key(T value) {
  using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr Key sign = Key(1) << (8 * sizeof(T) - 1);
  const Key bits = std::bit_cast<Key>(T(value + T(0)));
  if constexpr (std::is_integral_v<T>) return Key(bits ^ sign);
  return std::isnan(value) ? Key(~Key(0)) : Key((bits & sign) != 0 ? ~bits : bits | sign);
}

/// The key above the position makes every entry distinct, so any sort is stable.
template <class T>
void sort_rows(int64_t* out, const T* x, int64_t begin, int64_t end, int64_t n, int64_t k, bool descending) {
  constexpr bool narrow = sizeof(T) == 4;
  using Entry = std::conditional_t<narrow, uint64_t, hwy::uint128_t>;
  const Scratch<Entry> entries(n);
  const hwy::Sorter sorter;
  for (int64_t row = begin; row < end; ++row) {
    for (int64_t i = 0; i < n; ++i) {
      const auto ascending = sort_key(x[row * n + i]);
      const uint64_t key = descending ? ~ascending : ascending;
      if constexpr (narrow)
        entries[i] = key << 32U | uint64_t(i);
      else
        entries[i] = {uint64_t(i), key};
    }
    if (k * 32 <= n)
      std::partial_sort(entries.get(), entries + k, entries + n);
    else
      sorter(entries.get(), n, hwy::SortAscending());
    for (int64_t i = 0; i < k; ++i) {
      if constexpr (narrow)
        out[row * k + i] = uint32_t(entries[i]);
      else
        out[row * k + i] = int64_t(entries[i].lo);
    }
  }
}

}  // namespace

void CpuBackend::argsort(const Tensor& indices, const Tensor& x, bool descending) {
  require(x.size(1) <= UINT32_MAX, "sort: cannot sort more than 2^32 values, not {}", x.size(1));
  with_wide(x.dtype(), [&]<class T>(T) {
    auto* out = address<int64_t>(indices);
    const T* values = address<T>(x);
    parallel_for(x.size(0), 16 * x.size(1), [&](int64_t begin, int64_t end) {
      sort_rows(out, values, begin, end, x.size(1), indices.size(1), descending);
    });
  });
}

}  // namespace reel::cpu
