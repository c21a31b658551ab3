#pragma once

#include <optional>

#include "reel/core/detail/thread_state.h"
#include "runtime/runtime.h"

namespace reel::gpu {

/// How many of a library's suggestions to consider: its first that works, or under Autotune several.
inline int candidates_wanted() { return detail::thread_state.autotune ? 8 : 1; }

/// Chooses among algorithms 0, 1, 2... by running them. run(i) is false if one does not work, and nothing past the
/// last. The output is left as the chosen one makes it.
template <class Run>
std::optional<size_t> choose_algorithm(Runtime& gpu, const Run& run) {
  constexpr int repeats = 3;
  std::optional<size_t> best;
  float best_time = 0;
  int tried = 0;
  for (size_t i = 0; tried < candidates_wanted(); ++i) {
    const std::optional<bool> works = run(i);
    if (!works) break;
    if (!*works) continue;
    if (candidates_wanted() == 1 || gpu.recording()) return i;
    ++tried;
    const float time = gpu.milliseconds([&] {
      for (int repeat = 0; repeat < repeats; ++repeat) run(i);
    });
    if (!best || time < best_time) {
      best = i;
      best_time = time;
    }
  }
  if (best) run(*best);
  return best;
}

}  // namespace reel::gpu
