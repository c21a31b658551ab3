#include "tensor/random_stream.h"

#include "reel/core/backend/launch.h"

namespace reel {
namespace {

std::atomic<uint64_t> current_seed = 0, draws_so_far = 0;
constinit thread_local detail::StreamLog::Playing* playing = nullptr;

backend::Live<RandomState> draw(detail::StreamLog::Playing* from) {
  return from ? from->next() : backend::live([] { return RandomState{current_seed, draws_so_far++}; });
}

}  // namespace

void set_rng_state(const RandomState& state) {
  backend::host_effect([state] {
    current_seed = state.seed;
    draws_so_far = state.draws;
  });
}

void manual_seed(uint64_t seed) { set_rng_state({.seed = seed}); }
RandomState get_rng_state() { return {current_seed, draws_so_far}; }
backend::Live<RandomState> backend::next_random_stream() { return draw(playing); }

detail::StreamLog::Playing::Playing(StreamLog& log) : log_(log), outer_(std::exchange(playing, this)) {}
detail::StreamLog::Playing::~Playing() { playing = outer_; }

backend::Live<RandomState> detail::StreamLog::Playing::next() {
  if (position_ == log_.streams_.size()) log_.streams_.push_back(draw(outer_));
  return log_.streams_[position_++];
}

}  // namespace reel
