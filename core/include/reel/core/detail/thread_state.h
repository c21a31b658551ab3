#pragma once

#include <cstdint>
#include <string>
#include <utility>

namespace reel {
class Profiler;
class Recorder;

/// How matrix products and convolutions of float32 tensors are computed.
enum class Precision : uint8_t {
  Float32,  ///< in true float32
  TF32,     ///< with a 10-bit mantissa on a GPU's tensor cores; as Float32 on the CPU
  BFloat16  ///< on bfloat16 copies, with bfloat16 results; losses, softmax and norms then give float32
};
}  // namespace reel

namespace reel::detail {

/// The modes of one thread. RAII guards set them.
struct ThreadState {
  bool grad_enabled = true;
  bool detect_anomaly = false;
  bool fast_paths = true;
  bool autotune = false;
  bool in_captured_step = false;
  Precision precision = Precision::Float32;
  Profiler* profiler = nullptr;
  Recorder* recorder = nullptr;
  const std::string* scope = nullptr;
};

extern constinit thread_local ThreadState thread_state;

/// Sets one mode for as long as it lives.
template <auto mode>
class [[nodiscard]] ModeGuard {
  using Value = std::remove_reference_t<decltype(thread_state.*mode)>;

 public:
  explicit ModeGuard(Value value) : before_(std::exchange(thread_state.*mode, value)) {}
  ModeGuard(const ModeGuard&) = delete;
  ModeGuard& operator=(const ModeGuard&) = delete;
  ~ModeGuard() { thread_state.*mode = before_; }

 private:
  Value before_;
};

}  // namespace reel::detail
