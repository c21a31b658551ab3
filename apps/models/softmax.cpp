// Softmax regression: each class's score is a weighted sum of the pixels. The loss applies the softmax, so the network
// is one dense layer. Its loss is convex, which is why it can start from zeros.
#include "models/models.h"
#include "reel/nn/nn.h"

namespace reel::models {
namespace {

nn::Sequential layers(const Task& task, double dropout) {
  return with_classifier(nn::Sequential(nn::Flatten()), task.pixels(), task.classes, dropout);
}

}  // namespace

Model softmax_regression() {
  return {
      .name = "softmax",
      .summary = "one dense layer",
      .layers = layers,
      // A rate of 1 on the mean loss of 100 images is the tutorials' 0.01 on their sum.
      .recipe = {.init = "zeros", .optimizer = "sgd", .lr = 1, .batch_size = 100, .steps = 10'000},
      .suit_sample = [](Recipe& recipe) { recipe.lr = 0.5, recipe.steps = 1000; },
  };
}

}  // namespace reel::models
