// A multilayer perceptron: two hidden layers of sigmoids. Its weights start at random, since units that start alike
// get the same gradients and stay alike.
#include "models/models.h"
#include "reel/nn/nn.h"

namespace reel::models {
namespace {

nn::Sequential layers(const Task& task, double dropout) {
  nn::Sequential network;
  network.append(nn::Flatten());
  network.append(nn::Linear(task.pixels(), 100));
  network.append(nn::Sigmoid());
  network.append(nn::Linear(100, 50));
  network.append(nn::Sigmoid());
  return with_classifier(std::move(network), 50, task.classes, dropout);
}

}  // namespace

Model mlp() {
  return {
      .name = "mlp",
      .summary = "two hidden layers of sigmoids",
      .layers = layers,
      .recipe = {.init = "normal", .optimizer = "sgd", .lr = 1, .batch_size = 1000, .epochs = 50},
      .suit_sample = [](Recipe& recipe) { recipe.lr = 3, recipe.epochs = 200; },
  };
}

}  // namespace reel::models
