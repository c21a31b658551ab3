#pragma once

#include <memory>
#include <string>
#include <vector>

#include "reel/core/device.h"
#include "reel/core/modes.h"

namespace reel {

/// Times every op that this thread runs on `device`, from its construction until stop(). It waits for the device
/// after each op, so the whole runs slower.
class Profiler {
 public:
  struct Row {
    std::string op;  ///< "conv2d", "conv2d backward"; ops that another op calls count toward that one
    int64_t calls = 0;
    int64_t launches = 0;  ///< kernels, library calls and copies sent to the device
    double seconds = 0;
  };

  explicit Profiler(Device device = Device::cpu());
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();
  void stop();

  /// The slowest first.
  std::vector<Row> rows() const;
  /// All launches so far, inside ops or not.
  int64_t launches() const;
  std::string table() const;
  /// For chrome://tracing or Perfetto.
  void save_chrome_trace(const std::string& path) const;

  // For the library's own use.
  void enter(const char* op, bool backward);
  void leave() noexcept;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace reel
