#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "reel/core/error.h"

namespace reel {

constexpr int max_rank = 8;

/// A short list of sizes, strides or dimensions, held inline.
class Dims {
 public:
  Dims() = default;
  Dims(int64_t only) : values_{only}, size_(1) {}
  Dims(std::initializer_list<int64_t> values) {
    for (const int64_t value : values) push_back(value);
  }
  static Dims filled(int64_t count, int64_t value) {
    Dims dims;
    while (dims.size() < count) dims.push_back(value);
    return dims;
  }

  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t& operator[](int64_t i) { return values_[i]; }
  int64_t operator[](int64_t i) const { return values_[i]; }
  int64_t& back() { return values_[size_ - 1]; }
  int64_t back() const { return values_[size_ - 1]; }
  int64_t* begin() { return values_.data(); }
  int64_t* end() { return begin() + size_; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return begin() + size_; }

  void push_back(int64_t value) {
    if (size_ == max_rank) fail("a tensor has at most {} dimensions", max_rank);
    values_[size_++] = value;
  }
  Dims with(int64_t at, int64_t value) const {
    Dims changed = *this;
    changed[at] = value;
    return changed;
  }
  Dims inserted(int64_t at, int64_t value) const;
  Dims erased(int64_t at) const;
  /// The entries in [first, last).
  Dims range(int64_t first, int64_t last) const;
  int64_t product() const {
    int64_t total = 1;
    for (const int64_t value : *this) total *= value;
    return total;
  }

  friend bool operator==(const Dims& a, const Dims& b) {
    bool same = a.size_ == b.size_;
    for (int64_t i = 0; same && i < a.size_; ++i) same = a[i] == b[i];
    return same;
  }

 private:
  std::array<int64_t, max_rank> values_{};
  int64_t size_ = 0;
};

using Shape = Dims;

/// A height and a width. One number stands for both.
struct Pair {
  int64_t h = 0, w = 0;
  constexpr Pair() = default;
  constexpr Pair(int64_t both) : h(both), w(both) {}
  constexpr Pair(int64_t height, int64_t width) : h(height), w(width) {}
  friend bool operator==(const Pair&, const Pair&) = default;
};

std::string to_string(const Dims& dims);
std::string to_string(const Pair& pair);

/// Turns a possibly negative `dim` into one in [0, rank). A scalar accepts 0 and -1.
int64_t wrap_dim(const char* op, int64_t dim, int64_t rank);
Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b);

}  // namespace reel

template <>
struct fmt::formatter<reel::Dims> : reel::detail::TextFormatter {};
template <>
struct fmt::formatter<reel::Pair> : reel::detail::TextFormatter {};
