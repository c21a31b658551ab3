// Poisons each allocation and puts guard bytes around it. The back end caches its memory, so doing that in cudaMalloc
// would miss most tensors: the linker's --wrap puts these two functions in front of the allocator's own.

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>

#include "emulator.h"
#include "runtime/allocator.h"

using reel::gpu::Allocator;

void* real_allocate(Allocator* allocator, int64_t bytes, Allocator::Pool* pool) asm("__real_" REEL_ALLOCATE);
void* guarded_allocate(Allocator* allocator, int64_t bytes, Allocator::Pool* pool) asm("__wrap_" REEL_ALLOCATE);
void real_release(Allocator* allocator, void* memory, int64_t bytes) asm("__real_" REEL_RELEASE);
void guarded_release(Allocator* allocator, void* memory, int64_t bytes) asm("__wrap_" REEL_RELEASE);

namespace {

using namespace emulator;
constexpr int64_t guard_bytes = 256;
constexpr unsigned char guard = 0xFB;

struct Life {
  Allocator::Pool* pool;
  std::shared_ptr<bool> has_begun;  ///< never, in a graph that was not launched
};
std::mutex& mutex = *new std::mutex;
std::map<void*, Life>& lives = *new std::map<void*, Life>;
thread_local Allocator::Pool* latest_pool = nullptr;

/// Only the start of a huge block, which the tests allocate but never use.
void spoil(void* memory, int64_t bytes) { std::memset(memory, poison, std::min<int64_t>(bytes, 1 << 20)); }

}  // namespace

void* guarded_allocate(Allocator* allocator, int64_t bytes, Allocator::Pool* pool) {
  auto* block = static_cast<unsigned char*>(real_allocate(allocator, bytes + 2 * guard_bytes, pool));
  unsigned char* memory = block + guard_bytes;
  const Life life{pool, std::make_shared<bool>(false)};
  latest_pool = pool;
  enqueue(pool ? capturing_stream() : main_stream(), [=] {
    ASAN_UNPOISON_MEMORY_REGION(block, bytes + 2 * guard_bytes);
    spoil(memory, bytes);
    for (unsigned char* start : {block, memory + bytes}) {
      std::memset(start, guard, guard_bytes);
      ASAN_POISON_MEMORY_REGION(start, guard_bytes);
    }
    *life.has_begun = true;
  });
  const std::lock_guard lock(mutex);
  lives[memory] = life;
  return memory;
}

void guarded_release(Allocator* allocator, void* memory, int64_t bytes) {
  const std::lock_guard lock(mutex);
  const Life life = lives.extract(memory).mapped();
  unsigned char* block = static_cast<unsigned char*>(memory) - guard_bytes;
  const bool ends_in_graph = capturing_stream() && life.pool && life.pool == latest_pool;
  enqueue(ends_in_graph ? capturing_stream() : main_stream(), [=] {
    if (!*life.has_begun) return;
    ASAN_UNPOISON_MEMORY_REGION(block, bytes + 2 * guard_bytes);
    for (const unsigned char* start : {block, block + guard_bytes + bytes})
      rule(std::count(start, start + guard_bytes, guard) == guard_bytes, "a write just outside a block of {} bytes",
           bytes);
    spoil(memory, bytes);
  });
  real_release(allocator, block, bytes + 2 * guard_bytes);
}
