#pragma once

#include "reel/nn/module.h"

namespace reel::nn {

struct EmaOptions {
  double decay = 0.999;
};

/// Keeps the parameters of `average` a moving average of those of `model`, and its buffers a copy.
class MovingAverage {
 public:
  /// `average` starts as a frozen copy in eval mode; in float32 if `model` is 16-bit, where small steps would be lost.
  MovingAverage(const Module& model, Module& average, const EmaOptions& options = {});
  /// Call it after each step of the optimiser.
  void update();

 private:
  struct Link {
    Tensor source, average;
    double weight;
  };
  std::vector<Link> links_;
};

/// An averaged copy of a model. Modules cannot be copied, so give it a second one to fill: `nn::Ema ema(net, Net())`.
template <class M>
class Ema {
 public:
  Ema(const M& model, M twin, const EmaOptions& options = {})
      : twin_(std::make_unique<M>(std::move(twin))), average_(model, *twin_, options) {}

  void update() { average_.update(); }
  template <class... Inputs>
  auto operator()(Inputs&&... inputs) const {
    return (*twin_)(std::forward<Inputs>(inputs)...);
  }
  M& module() const& { return *twin_; }
  void module() const&& = delete;
  StateDict state_dict() const { return twin_->state_dict(); }
  void load_state_dict(const StateDict& state) { twin_->load_state_dict(state); }

 private:
  std::unique_ptr<M> twin_;
  MovingAverage average_;
};

}  // namespace reel::nn
