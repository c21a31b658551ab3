// Modes hold on the thread that made the guard, until the guard goes out of scope.
#pragma once

#include "reel/core/detail/thread_state.h"

namespace reel {

/// `GradMode on(true)` records ops on the tape, even inside a NoGrad.
using GradMode = detail::ModeGuard<&detail::ThreadState::grad_enabled>;

/// Records nothing on the tape, and so allows parameters to be changed in place.
struct NoGrad : GradMode {
  NoGrad() : GradMode(false) {}
};

inline bool is_grad_enabled() { return detail::thread_state.grad_enabled; }

/// Checks every result and gradient, and throws at the op that first makes a NaN. Slow.
struct DetectAnomaly : detail::ModeGuard<&detail::ThreadState::detect_anomaly> {
  DetectAnomaly() : ModeGuard(true) {}
};

/// `Autocast fast(Precision::BFloat16)`: parameters and their gradients stay float32.
using Autocast = detail::ModeGuard<&detail::ThreadState::precision>;

/// Lets a GPU choose among its algorithms by timing them. Runs may then differ in their last bits.
struct Autotune : detail::ModeGuard<&detail::ThreadState::autotune> {
  Autotune() : ModeGuard(true) {}
};

/// Turns off fusion, Winograd and the skipping of zeros: the oracle that the fast paths are tested against.
struct PlainPaths : detail::ModeGuard<&detail::ThreadState::fast_paths> {
  PlainPaths() : ModeGuard(false) {}
};

/// Groups the ops recorded meanwhile under a name, for pictures of the tape. Scopes nest.
class Scope {
 public:
  explicit Scope(const std::string& name)
      : path_(detail::thread_state.scope ? *detail::thread_state.scope + "/" + name : name), guard_(&path_) {}

 private:
  std::string path_;
  detail::ModeGuard<&detail::ThreadState::scope> guard_;
};

}  // namespace reel
