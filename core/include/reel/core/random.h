#pragma once

#include <cstdint>

namespace reel {

/// Philox is counter-based: the seed, and how many random ops have run, are its whole state.
/// One state serves every device and gives the same numbers on each, at any thread count.
struct RandomState {
  uint64_t seed = 0;
  uint64_t draws = 0;
  friend bool operator==(const RandomState&, const RandomState&) = default;
};

/// Until it is called, the seed is 0.
void manual_seed(uint64_t seed);
RandomState get_rng_state();
void set_rng_state(const RandomState& state);

}  // namespace reel
