#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace reel::detail {

/// Small objects come from per-thread free lists: an op on a tiny tensor is mostly allocation.
void* allocate_object(size_t bytes);
void release_object(void* object, size_t bytes) noexcept;

/// The base of what a Ref points to.
struct Counted {
  std::atomic<int32_t> refs = 1;
  static void* operator new(size_t bytes) { return allocate_object(bytes); }  // NOLINT(misc-new-delete-overloads)
  static void operator delete(void* object, size_t bytes) { release_object(object, bytes); }
};

/// An intrusive shared pointer. `destroy(T*)` is called when the last one goes.
template <class T>
class Ref {
 public:
  Ref() = default;
  explicit Ref(T* fresh) : object_(fresh) {}
  Ref(const Ref& other) : object_(other.object_) {
    if (object_) object_->refs.fetch_add(1, std::memory_order_relaxed);
  }
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ && (unique() || object_->refs.fetch_sub(1, std::memory_order_acq_rel) == 1)) destroy(object_);
  }
  static Ref share(T* object) {
    object->refs.fetch_add(1, std::memory_order_relaxed);
    return Ref(object);
  }

  T* get() const { return object_; }
  /// Gives up ownership without freeing.
  T* release() { return std::exchange(object_, nullptr); }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  bool unique() const { return object_->refs.load(std::memory_order_acquire) == 1; }

 private:
  T* object_ = nullptr;
};

}  // namespace reel::detail
