#include <hwy/contrib/sort/vqsort.h>

#include <bit>
#include <mutex>
#include <numeric>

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
  // Masks, since a branch on the sign could not be predicted.
  return Key((bits ^ (-Key(bits >= sign) | sign)) | -Key(std::isnan(value)));
}

void sort_all(uint64_t* entries, int64_t n) {
  static thread_local const hwy::Sorter sorter;
  sorter(entries, n, hwy::SortAscending());
}

/// Sorts entries that differ only in their last `bits` bits. Within a bucket they are usually spread evenly: dealt
/// once more, into about as many places as there are entries, each is then a step or two from where it belongs.
void sort_bucket(uint64_t* entries, int64_t n, int bits) {
  constexpr int64_t most = 1 << 13, crowded = 32;
  if (n <= crowded || n >= most) return sort_all(entries, n);
  const int place_bits = std::min<int>(std::bit_width(uint64_t(n)), bits), shift = bits - place_bits;
  const uint64_t last_place = (uint64_t(1) << place_bits) - 1;
  uint16_t places[most];
  std::fill_n(places, last_place + 1, 0);
  for (const uint64_t entry : std::span(entries, n)) ++places[entry >> shift & last_place];
  uint16_t total = 0, fullest = 0;
  for (uint16_t& place : std::span(places, last_place + 1)) {
    fullest = std::max(fullest, place);
    total += std::exchange(place, total);
  }
  if (fullest > crowded) return sort_all(entries, n);
  uint64_t dealt[most];
  for (const uint64_t entry : std::span(entries, n)) dealt[places[entry >> shift & last_place]++] = entry;
  // An insertion sort whose first step, the only one that most entries take, needs no branch.
  uint64_t largest = dealt[0];
  for (int64_t i = 1; i < n; ++i) {
    const uint64_t smaller = std::min(largest, dealt[i]);
    largest ^= dealt[i] ^ smaller;
    int64_t at = i - 1;
    for (; at > 0 && entries[at - 1] > smaller; --at) entries[at] = entries[at - 1];
    entries[at] = smaller;
  }
  entries[n - 1] = largest;
}

/// Deals entries of `bits` bits into buckets by the highest of those, so that threads can sort the buckets apart.
void sort_in_buckets(uint64_t* sorted, const uint64_t* entries, int64_t n, int bits) {
  constexpr int bucket_bits = 9, buckets = 1 << bucket_bits;
  const int threads = threads_for(n, 1), shift = bits - bucket_bits;
  std::vector<std::array<int64_t, buckets>> places(threads);
  auto for_own = [&](const auto& visit) {
    parallel(threads, [&](int part) {
      std::array<int64_t, buckets> own = places[part];
      const Share share(n, part, threads);
      for (const uint64_t entry : std::span(entries + share.begin, entries + share.end))
        visit(own[entry >> shift], entry);
      places[part] = own;
    });
  };
  for_own([](int64_t& count, uint64_t /*entry*/) { ++count; });
  int64_t total = 0;
  for (int bucket = 0; bucket < buckets; ++bucket)
    for (auto& own : places) total += std::exchange(own[bucket], total);
  for_own([=](int64_t& place, uint64_t entry) { sorted[place++] = entry; });
  parallel_for(n, 1, [&](int64_t begin, int64_t end) {
    for (int64_t start = 0; const int64_t stop : places.back()) {
      if (start >= begin && start < end) sort_bucket(sorted + start, stop - start, shift);
      start = stop;
    }
  });
}

/// Puts the smallest `k` of `n` distinct entries first, in order.
void sort_entries(uint64_t* entries, int64_t n, int64_t k) {
  constexpr int64_t few = 24;
  if (n <= few) {  // counting the smaller ones takes no branches
    uint64_t sorted[few];
    for (int64_t i = 0; i < n; ++i)
      sorted[std::transform_reduce(entries, entries + n, 0, std::plus(),
                                   [&](uint64_t e) { return int(e < entries[i]); })] = entries[i];
    std::copy_n(sorted, n, entries);
  } else if (k * 32 <= n) {
    std::partial_sort(entries, entries + k, entries + n);
  } else {
    sort_all(entries, n);
  }
}

/// An entry is a key above a position, so that all are distinct and any sort is stable. A 64-bit key may lose its last
/// bits to fit; entries that then look equal are sorted again, by their whole keys.
template <class T>
void sort_rows(int64_t* out, const T* x, int64_t begin, int64_t end, int64_t n, int64_t k, bool descending) {
  const bool in_buckets = k >= 1 << 17 && k * 32 > n;
  const Scratch<uint64_t> scratch(in_buckets ? 2 * n : n);
  uint64_t *entries = scratch, *unsorted = in_buckets ? entries + n : entries;
  const int low_bits = std::bit_width(uint64_t(n));
  const uint64_t position = (uint64_t(1) << low_bits) - 1;
  for (int64_t row = begin; row < end; ++row) {
    auto key = [values = x + row * n, flip = -decltype(sort_key(T()))(descending)](uint64_t i) -> uint64_t {
      return sort_key(values[i]) ^ flip;
    };
    uint64_t least = 0;
    int key_bits = 32, lost = 0;
    if constexpr (sizeof(T) == 8) {
      uint64_t most = least = key(0);
      std::mutex merging;
      parallel_for(n, 1, [&, key](int64_t first, int64_t last) {
        uint64_t low = key(first), high = low;
        for (int64_t i = first; i < last; ++i) low = std::min(low, key(i)), high = std::max(high, key(i));
        const std::scoped_lock lock(merging);
        least = std::min(least, low), most = std::max(most, high);
      });
      key_bits = std::bit_width(most - least);
      lost = std::max(0, key_bits + low_bits - 64);
    }
    parallel_for(n, 1, [=](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) unsorted[i] = (key(i) - least) >> lost << low_bits | uint64_t(i);
    });
    in_buckets ? sort_in_buckets(entries, unsorted, n, key_bits - lost + low_bits) : sort_entries(entries, n, k);
    if (lost > 0) {
      // Beyond the first k, only those that look like the last of them can still belong among them.
      auto alike = [&](uint64_t a, uint64_t b) { return (a ^ b) <= position; };
      uint64_t* stop = std::partition(entries + k, entries + n, [&](uint64_t e) { return alike(e, entries[k - 1]); });
      for (uint64_t* first = std::adjacent_find(entries, stop, alike); first != stop;) {
        uint64_t* last = std::find_if_not(first, stop, [&](uint64_t e) { return alike(e, *first); });
        std::sort(first, last, [&](uint64_t a, uint64_t b) {
          return std::pair(key(a & position), a) < std::pair(key(b & position), b);
        });
        first = std::adjacent_find(last, stop, alike);
      }
    }
    parallel_for(k, 1, [=, places = out + row * k](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) places[i] = int64_t(entries[i] & position);
    });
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
