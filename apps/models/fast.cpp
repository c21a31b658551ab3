// The quickest way to 99% on MNIST: one pass over the data with a slim network. The convolutions are unpadded, since
// the borders are blank. The rate climbs high and then falls to zero, and Adam's averages are short so that they keep
// up. Smoothed labels, which cost nothing, remove about a quarter of the mistakes.
#include "models/models.h"
#include "reel/nn/nn.h"

namespace reel::models {
namespace {

nn::Sequential layers(const Task& task, double dropout) {
  const auto shrunk = [](int64_t side) { return ((side - 4) / 2 - 2) / 2; };
  nn::Sequential network;
  network.append(nn::Conv2d(task.channels, 16, 5));
  network.append(nn::ReLU());
  network.append(nn::MaxPool2d(2));
  network.append(nn::Conv2d(16, 32, 3));
  network.append(nn::ReLU());
  network.append(nn::MaxPool2d(2));
  network.append(nn::Flatten());
  network.append(nn::Linear(32 * shrunk(task.height) * shrunk(task.width), 128));
  network.append(nn::ReLU());
  return with_classifier(std::move(network), 128, task.classes, dropout);
}

}  // namespace

Model fast() {
  return {
      .name = "fast",
      .summary = "a slim CNN, tuned for the quickest 99% on MNIST",
      .layers = layers,
      .smallest_side = 12,
      .recipe = {.optimizer = "adam",
                 .lr = 0.012,
                 .beta1 = 0.8,
                 .beta2 = 0.95,
                 .schedule = "one-cycle",
                 .label_smoothing = 0.1,
                 .batch_size = 100,
                 .steps = 550},
      .suit_sample = [](Recipe& recipe) { recipe.steps = 200; },
  };
}

}  // namespace reel::models
