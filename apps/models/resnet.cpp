// A small residual network. Each block adds a correction to its input, so gradients have a short way back to the first
// layer, and batch norm keeps every layer's inputs at one scale. It ends by averaging over the whole image, so images
// may be of any size. The names inside a block are torchvision's.
#include "models/models.h"
#include "reel/nn/nn.h"

namespace reel::models {
namespace {

/// Batch norm has a bias of its own.
nn::Conv2d conv(int64_t in, int64_t out, int64_t size, int64_t stride) {
  return nn::Conv2d(in, out, size, {.stride = stride, .padding = size / 2, .bias = false});
}

struct Block : nn::Module {
  Block(int64_t in, int64_t out, int64_t stride)
      : conv1(add_module("conv1", conv(in, out, 3, stride))),
        bn1(add_module("bn1", nn::BatchNorm2d(out))),
        conv2(add_module("conv2", conv(out, out, 3, 1))),
        bn2(add_module("bn2", nn::BatchNorm2d(out))) {
    if (in == out && stride == 1) return;
    downsample.append(conv(in, out, 1, stride));
    downsample.append(nn::BatchNorm2d(out));
  }

  Tensor operator()(const Tensor& x) const {
    Tensor correction = bn2(conv2(relu(bn1(conv1(x)))));
    return relu(std::move(correction) + downsample(x));
  }

  nn::Conv2d& conv1;
  nn::BatchNorm2d& bn1;
  nn::Conv2d& conv2;
  nn::BatchNorm2d& bn2;
  /// Gives the input the shape of the correction; empty where it already has it.
  nn::Sequential& downsample = add_module("downsample", nn::Sequential());
};

nn::Sequential layers(const Task& task, double dropout) {
  nn::Sequential network;
  network.append(conv(task.channels, 16, 3, 1));
  network.append(nn::BatchNorm2d(16));
  network.append(nn::ReLU());
  network.append(Block(16, 16, 1));
  network.append(Block(16, 32, 2));
  network.append(Block(32, 64, 2));
  network.append(nn::AdaptiveAvgPool2d(1));
  network.append(nn::Flatten());
  return with_classifier(std::move(network), 64, task.classes, dropout);
}

}  // namespace

Model resnet() {
  return {
      .name = "resnet",
      .summary = "three residual blocks with batch norm, for images of any size",
      .layers = layers,
      .smallest_side = 5,  // batch norm needs two values a channel, even from a last batch of one image
      .recipe = {.optimizer = "adamw",
                 .lr = 0.01,
                 .weight_decay = 0.05,
                 .schedule = "one-cycle",
                 .batch_size = 64,
                 .epochs = 5},
      .suit_sample = [](Recipe& recipe) { recipe.epochs = 3; },
  };
}

}  // namespace reel::models
