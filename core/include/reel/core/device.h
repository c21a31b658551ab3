#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "reel/core/error.h"

namespace reel {

class Device {
 public:
  constexpr Device() = default;
  static constexpr Device cpu() { return {}; }
  /// Throws, with the reason, if that GPU cannot be used.
  static Device cuda(int index = 0);
  /// The first GPU if there is one, else the CPU.
  static Device best();
  /// "auto", "cpu", "cuda" or "cuda:N".
  static Device parse(std::string_view name);

  constexpr bool is_cpu() const { return index_ < 0; }
  constexpr bool is_cuda() const { return index_ >= 0; }
  /// The GPU's number; -1 for the CPU.
  constexpr int index() const { return index_; }
  friend bool operator==(const Device&, const Device&) = default;

 private:
  int16_t index_ = -1;
};

std::string to_string(Device device);

/// The CPU, then every usable GPU.
std::vector<Device> devices();
/// Why no GPU can be used (no driver, no GPU, built without CUDA); empty if one can.
std::string why_no_cuda();
/// The hardware behind a device, in one line.
std::string describe(Device device);
/// Waits until everything asked of the device is done, and throws any error that it met. Call it before reading a
/// clock.
void synchronize(Device device);

struct MemoryStats {
  int64_t in_use = 0;    ///< bytes held by tensors
  int64_t peak = 0;      ///< the most `in_use` has been since reset_peak_memory()
  int64_t reserved = 0;  ///< `in_use` plus the cache
};
MemoryStats memory_stats(Device device);
void reset_peak_memory(Device device);
/// Hands cached memory back to the system.
void empty_cache(Device device);

/// The CPU back end's threads, for work started on the calling thread.
int num_threads();
void set_num_threads(int count);

}  // namespace reel

template <>
struct fmt::formatter<reel::Device> : reel::detail::TextFormatter {};
