// The classic convolutional network. Each convolution looks for the same small patterns everywhere in the image, and
// each pooling halves the image's sides, so the second convolution sees larger shapes than the first. Dropout keeps
// the wide dense layer from learning the training set by heart.
#include "models/models.h"
#include "reel/nn/nn.h"

namespace reel::models {
namespace {

nn::Sequential layers(const Task& task, double dropout) {
  nn::Sequential network;
  network.append(nn::Conv2d(task.channels, 32, 5, {.padding = Padding::Same}));
  network.append(nn::ReLU());
  network.append(nn::MaxPool2d(2));
  network.append(nn::Conv2d(32, 64, 5, {.padding = Padding::Same}));
  network.append(nn::ReLU());
  network.append(nn::MaxPool2d(2));
  network.append(nn::Flatten());
  network.append(nn::Linear(64 * (task.height / 4) * (task.width / 4), 1024));
  network.append(nn::ReLU());
  network.append(nn::Dropout(dropout));
  network.append(nn::Linear(1024, task.classes));
  return network;
}

}  // namespace

Model cnn() {
  return {
      .name = "cnn",
      .summary = "two convolutions and a wide dense layer",
      .layers = layers,
      .smallest_side = 4,
      // The tutorials' start makes the first logits huge. Glorot's scales each layer by its size, and so bears ten
      // times the rate: try --init glorot --lr 1e-3 --steps 1100.
      .recipe =
          {.init = "truncated", .dropout = 0.5, .optimizer = "adam", .lr = 1e-4, .batch_size = 50, .steps = 20'000},
      .suit_sample = [](Recipe& recipe) { recipe.lr = 1e-3, recipe.steps = 300; },
  };
}

}  // namespace reel::models
