// Memory, threads, and what the processor is.
#include <hwy/targets.h>
#include <omp.h>
#include <sys/mman.h>

#include <fstream>

#include "cpu/kernel.h"

namespace reel {

int num_threads() { return omp_in_parallel() != 0 ? 1 : omp_get_max_threads(); }

void set_num_threads(int count) {
  require(count >= 1 && count <= 1024, "set_num_threads: expected 1 to 1024 threads, not {}", count);
  omp_set_num_threads(count);
}

namespace cpu {
namespace {

constexpr int64_t line = 64, huge_page = 2 << 20, always_cached = 64 << 20;

#ifdef REEL_SANITIZED
constexpr bool caches = false;  // a cache would hide mistakes from the sanitizers
#else
constexpr bool caches = true;
#endif

int64_t block_for(int64_t bytes) { return caches ? BlockCache::block_size(bytes + line) : bytes + line; }
void free_block(void* block, int64_t /*size*/) { std::free(block); }

void* new_block(int64_t size) {
  void* block = nullptr;
  if (posix_memalign(&block, size >= huge_page ? huge_page : line, size) != 0) return nullptr;
  if (size >= huge_page) madvise(block, size / huge_page * huge_page, MADV_HUGEPAGE);
  return block;
}

}  // namespace

void run_parts(int parts, void (*run)(const void* work, int part), const void* work) {
  std::exception_ptr error;
  int failed_part = parts;
  // The whole team: one of another size would make OpenMP end and start threads.
#pragma omp parallel for schedule(static, 1)
  for (int part = 0; part < parts; ++part) {
    try {
      run(work, part);
    } catch (...) {
#pragma omp critical
      if (part < failed_part) {
        failed_part = part;
        error = std::current_exception();
      }
    }
  }
  if (error) std::rethrow_exception(error);
}

void* CpuBackend::allocate(int64_t bytes) {
  const int64_t size = block_for(bytes);
  const std::lock_guard lock(mutex_);
  void* block = cache_.take(size);
  if (!block) {
    // Shapes that keep changing must not grow the cache without end.
    cache_.trim(std::max(always_cached, highest_ + highest_ / 2), free_block);
    block = new_block(size);
  }
  if (!block) {
    cache_.trim(0, free_block);
    block = new_block(size);
  }
  require(block != nullptr, "out of memory on cpu: cannot allocate {} bytes, with {} in use", bytes, in_use_);
  in_use_ += size;
  peak_ = std::max(peak_, in_use_);
  highest_ = std::max(highest_, in_use_);
  return block;
}

void CpuBackend::release(void* memory, int64_t bytes) noexcept {
  const int64_t size = block_for(bytes);
  const std::lock_guard lock(mutex_);
  in_use_ -= size;
  caches ? cache_.put(memory, size) : free_block(memory, size);
}

MemoryStats CpuBackend::memory_stats() const {
  const std::lock_guard lock(mutex_);
  return {in_use_, peak_, in_use_ + cache_.bytes()};
}

void CpuBackend::reset_peak_memory() {
  const std::lock_guard lock(mutex_);
  peak_ = in_use_;
}

void CpuBackend::empty_cache() {
  const std::lock_guard lock(mutex_);
  cache_.trim(0, free_block);
  highest_ = in_use_;
}

void CpuBackend::upload(void* memory, const void* host, int64_t bytes) { std::memcpy(memory, host, bytes); }
void CpuBackend::download(void* host, const void* memory, int64_t bytes) { std::memcpy(host, memory, bytes); }

std::string CpuBackend::describe() const {
  std::string model = "CPU";
  std::ifstream info("/proc/cpuinfo");
  for (std::string entry; model == "CPU" && std::getline(info, entry);)
    if (entry.starts_with("model name")) model = entry.substr(entry.find(':') + 2);
  const int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
  const std::string vectors = hwy::TargetName(usable & -usable);
  return fmt::format("{}, {}, {} thread{}", model, vectors == "AVX3" ? "AVX-512" : vectors, num_threads(),
                     num_threads() == 1 ? "" : "s");
}

}  // namespace cpu
}  // namespace reel
