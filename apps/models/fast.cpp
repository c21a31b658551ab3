// The quickest way to 99% on MNIST.
#include "models/models.h"
#include "reel/nn/nn.h"

namespace reel::models {
namespace {

nn::Sequential layers(const Task& task, double dropout) {
  const auto shrunk = [](int64_t side) { return ((side - 4) / 2 - 2) / 2; };
  nn::Sequential network;
  network.append(nn::Conv2d(task.channels, 24, 5));
  network.append(nn::ReLU());
  network.append(nn::MaxPool2d(2));
  network.append(nn::Conv2d(24, 32, 3));
  network.append(nn::ReLU());
  network.append(nn::MaxPool2d(2));
  network.append(nn::Flatten());
  network.append(nn::Linear(32 * shrunk(task.height) * shrunk(task.width), 256));
  network.append(nn::ReLU());
  return with_classifier(std::move(network), 256, task.classes, dropout);
}

}  // namespace

Model fast() {
  return {
      .name = "fast",
      .summary = "a slim CNN, tuned for the quickest 99% on MNIST",
      .layers = layers,
      .smallest_side = 12,
      .recipe = {.optimizer = "adam",
                 .lr = 0.008,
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
