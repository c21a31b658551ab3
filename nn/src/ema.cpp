#include "reel/nn/ema.h"

#include "reel/core/modes.h"
#include "reel/core/ops/elementwise.h"

namespace reel::nn {
namespace {

/// Moves `average` to where `source` now is.
void follow(const Tensor& average, const Tensor& source) {
  const DType dtype = is_half(source.dtype()) ? DType::Float32 : source.dtype();
  if (average.device() != source.device() || average.dtype() != dtype)
    average.set_data(average.to(source.device()).to(dtype));
}

}  // namespace

MovingAverage::MovingAverage(const Module& model, Module& average, const EmaOptions& options) {
  require(options.decay >= 0 && options.decay <= 1, "Ema: decay is {}, not from 0 to 1", options.decay);
  const auto link = [&](const NamedTensors& sources, const NamedTensors& averages, double weight) {
    require(sources.size() == averages.size(), "Ema: the model has {} tensors where its twin has {}", sources.size(),
            averages.size());
    for (size_t i = 0; i < sources.size(); ++i) {
      const auto& [name, source] = sources[i];
      const auto& [twin_name, twin] = averages[i];
      require(name == twin_name && source.shape() == twin.shape(), "Ema: the model has {} {} where its twin has {} {}",
              name, source.shape(), twin_name, twin.shape());
      require(!source.is_same(twin), "Ema: the twin shares {} with the model", name);
      links_.push_back({source, twin, weight});
    }
  };
  link(model.named_parameters(), average.named_parameters(), 1 - options.decay);
  link(model.named_buffers(), average.named_buffers(), 1);
  average.requires_grad_(false);
  average.eval();
  const NoGrad no_grad;
  for (const Link& each : links_) {
    follow(each.average, each.source);
    each.average.copy_(each.source);
  }
}

void MovingAverage::update() {
  const NoGrad no_grad;
  for (const auto& [source, average, weight] : links_) {
    follow(average, source);
    average.copy_(weight == 1 ? source : lerp(average, source.to(average.dtype()), weight));
  }
}

}  // namespace reel::nn
