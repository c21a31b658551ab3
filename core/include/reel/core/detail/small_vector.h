#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <utility>

namespace reel::detail {

/// A growing list of cheap handles that allocates only beyond N of them.
template <class T, size_t N>
class SmallVector {
 public:
  SmallVector() = default;
  SmallVector(std::initializer_list<T> items) {
    for (const T& item : items) push_back(item);
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() { return spilled_ ? spilled_.get() : local_.data(); }
  T* end() { return begin() + size_; }
  const T* begin() const { return spilled_ ? spilled_.get() : local_.data(); }
  const T* end() const { return begin() + size_; }
  T& operator[](size_t i) { return begin()[i]; }
  const T& operator[](size_t i) const { return begin()[i]; }

  void push_back(T item) {
    if (size_ == capacity_) {
      auto larger = std::make_unique<T[]>(capacity_ *= 2);
      for (size_t i = 0; i < size_; ++i) larger[i] = std::move(begin()[i]);
      spilled_ = std::move(larger);
    }
    begin()[size_++] = std::move(item);
  }
  void clear() {
    for (T& item : *this) item = T();
    size_ = 0;
  }

 private:
  std::array<T, N> local_{};
  std::unique_ptr<T[]> spilled_;
  size_t size_ = 0, capacity_ = N;
};

}  // namespace reel::detail
