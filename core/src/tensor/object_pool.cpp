#include <array>
#include <new>

#include "reel/core/detail/ref.h"

namespace reel::detail {
namespace {

#ifdef REEL_SANITIZED
constexpr size_t class_count = 0;  // a cache would hide mistakes from the sanitizers
#else
constexpr size_t class_count = 10;
#endif
constexpr size_t class_step = 64;
constexpr int most_cached = 4096;

struct FreeObject {
  FreeObject* next;
};
struct FreeList {
  FreeObject* first = nullptr;
  int room = 0;
  bool opened = false;
};
constinit thread_local std::array<FreeList, class_count + 1> free_lists;

// Apart from the lists, so that the hot path needs no check that a thread-local object was constructed.
struct FreeAtThreadExit {
  ~FreeAtThreadExit() {
    for (FreeList& list : free_lists) {
      while (list.first) ::operator delete(std::exchange(list.first, list.first->next));
      list = {.opened = true};
    }
  }
};

}  // namespace

void* allocate_object(size_t bytes) {
  const size_t size_class = (bytes + class_step - 1) / class_step;
  if (size_class > class_count) return ::operator new(bytes);
  FreeList& list = free_lists[size_class];
  if (list.first) {
    ++list.room;
    return std::exchange(list.first, list.first->next);
  }
  if (!list.opened) {
    static thread_local const FreeAtThreadExit cleanup;
    list = {.room = most_cached, .opened = true};
  }
  return ::operator new(size_class * class_step);
}

void release_object(void* object, size_t bytes) noexcept {
  const size_t size_class = (bytes + class_step - 1) / class_step;
  if (size_class > class_count || free_lists[size_class].room == 0) return ::operator delete(object);
  FreeList& list = free_lists[size_class];
  --list.room;
  list.first = new (object) FreeObject{list.first};
}

}  // namespace reel::detail
