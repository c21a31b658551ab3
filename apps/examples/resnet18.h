// ResNet-18, with the keys of timm's and torchvision's weights:
//
//   examples::ResNet18 model;
//   model.load_state_dict(data::load("model.safetensors"));  // of timm/resnet18.a1_in1k, say
#pragma once

#include <reel/core/ops.h>
#include <reel/nn/nn.h>

namespace reel::examples {

/// Batch norm follows every convolution, and makes a bias needless.
inline nn::Conv2d plain_conv(int64_t in, int64_t out, int64_t kernel, int64_t stride) {
  nn::Conv2d conv(in, out, kernel, {.stride = stride, .padding = kernel / 2, .bias = false});
  nn::init::kaiming_normal_(conv.weight, {.mode = nn::init::Fan::Out});
  return conv;
}

struct BasicBlock : nn::Module {
  nn::Conv2d& conv1;
  nn::BatchNorm2d& bn1;
  nn::Conv2d& conv2;
  nn::BatchNorm2d& bn2;
  nn::Sequential& downsample = add_module("downsample", nn::Sequential());  // while empty, it passes its input on

  BasicBlock(int64_t in, int64_t out, int64_t stride)
      : conv1(add_module("conv1", plain_conv(in, out, 3, stride))),
        bn1(add_module("bn1", nn::BatchNorm2d(out))),
        conv2(add_module("conv2", plain_conv(out, out, 3, 1))),
        bn2(add_module("bn2", nn::BatchNorm2d(out))) {
    if (stride != 1 || in != out) downsample = nn::Sequential(plain_conv(in, out, 1, stride), nn::BatchNorm2d(out));
  }

  Tensor operator()(const Tensor& x) { return relu(bn2(conv2(relu(bn1(conv1(x))))) + downsample(x)); }
};

struct ResNet18 : nn::Module {
  nn::Conv2d& conv1 = add_module("conv1", plain_conv(3, 64, 7, 2));
  nn::BatchNorm2d& bn1 = add_module("bn1", nn::BatchNorm2d(64));
  nn::Sequential& layer1 = add_module("layer1", stage(64, 64, 1));
  nn::Sequential& layer2 = add_module("layer2", stage(64, 128, 2));
  nn::Sequential& layer3 = add_module("layer3", stage(128, 256, 2));
  nn::Sequential& layer4 = add_module("layer4", stage(256, 512, 2));
  nn::Linear& fc = add_module("fc", nn::Linear(512, 1000));

  static nn::Sequential stage(int64_t in, int64_t out, int64_t stride) {
    return nn::Sequential(BasicBlock(in, out, stride), BasicBlock(out, out, 1));
  }

  /// From normalised images [N, 3, H, W] to logits [N, 1000].
  Tensor operator()(const Tensor& images) {
    const Tensor x = max_pool2d(relu(bn1(conv1(images))), 3, {.stride = 2, .padding = 1});
    return fc(mean(layer4(layer3(layer2(layer1(x)))), {2, 3}));
  }
};

}  // namespace reel::examples
