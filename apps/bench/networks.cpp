#include "bench/networks.h"

#include "reel/core/ops.h"
#include "reel/nn/nn.h"

namespace reel::bench {
namespace {

using models::Task;

nn::Conv2d same(int64_t in, int64_t out, int64_t size) { return {in, out, size, {.padding = Padding::Same}}; }

/// VGG's pattern: two 3x3 convolutions before each pooling.
nn::Sequential plain3(const Task& task, double /*dropout*/) {
  return nn::Sequential(same(task.channels, 20, 3), nn::ReLU(), same(20, 20, 3), nn::ReLU(), nn::MaxPool2d(2),
                        same(20, 44, 3), nn::ReLU(), same(44, 44, 3), nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(),
                        nn::Linear(44 * (task.height / 4) * (task.width / 4), 150), nn::ReLU(),
                        nn::Linear(150, task.classes));
}

/// LeNet's: 5x5 without padding, pooled before the ReLU.
nn::Sequential narrow5(const Task& task, double /*dropout*/) {
  const auto shrunk = [](int64_t side) { return ((side - 4) / 2 - 4) / 2; };
  return nn::Sequential(nn::Conv2d(task.channels, 18, 5), nn::MaxPool2d(2), nn::ReLU(), nn::Conv2d(18, 50, 5),
                        nn::MaxPool2d(2), nn::ReLU(), nn::Flatten(),
                        nn::Linear(50 * shrunk(task.height) * shrunk(task.width), 300), nn::ReLU(),
                        nn::Linear(300, task.classes));
}

/// Both sizes of kernel, odd channel counts, and a last pooling of an odd side.
nn::Sequential mixed(const Task& task, double /*dropout*/) {
  return nn::Sequential(same(task.channels, 13, 3), nn::ReLU(), nn::MaxPool2d(2), same(13, 37, 5), nn::ReLU(),
                        nn::MaxPool2d(2), same(37, 70, 3), nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(),
                        nn::Linear(70 * (task.height / 8) * (task.width / 8), task.classes));
}

constexpr int64_t width = 128;

/// Makes a token of each row of an image.
struct Tokens : nn::Module {
  explicit Tokens(const Task& task)
      : position(parameter("position", 0.02 * randn({task.channels * task.height, width}))),
        embed(add_module("embed", nn::Linear(task.width, width))) {}
  Tensor operator()(const Tensor& images) const { return embed(flatten(images, 1, 2)) + position; }

  Tensor position;
  nn::Linear& embed;
};

struct Encoder : nn::Module {
  Tensor operator()(const Tensor& x) const {
    const Tensor attended = x + attention(norm1(x));
    return attended + down(gelu(up(norm2(attended))));
  }

  nn::LayerNorm& norm1 = add_module("norm1", nn::LayerNorm(width));
  nn::MultiheadAttention& attention = add_module("attention", nn::MultiheadAttention(width, 4, {.batch_first = true}));
  nn::LayerNorm& norm2 = add_module("norm2", nn::LayerNorm(width));
  nn::Linear& up = add_module("up", nn::Linear(width, 4 * width));
  nn::Linear& down = add_module("down", nn::Linear(4 * width, width));
};

nn::Sequential transformer(const Task& task, double /*dropout*/) {
  return nn::Sequential(Tokens(task), Encoder(), Encoder(), nn::Lambda([](const Tensor& x) { return mean(x, 1); }),
                        nn::Linear(width, task.classes));
}

/// That of `reel demo curve`.
nn::Sequential curve(const Task& /*task*/, double /*dropout*/) {
  nn::Sequential network(nn::Linear(1, 10), nn::ReLU(), nn::Linear(10, 1));
  for (const auto& [name, parameter] : network.named_parameters())
    name.ends_with("weight") ? nn::init::normal_(parameter) : nn::init::constant_(parameter, 0.1);
  return network;
}

}  // namespace

Network network_named(const std::string& name) {
  const auto ours = [&](auto layers, const models::Recipe& recipe = {.optimizer = "adam"}) {
    models::Model model{};
    model.name = name;
    model.layers = layers;
    model.recipe = recipe;
    return model;
  };
  if (name == "softmax") return {models::find(name), "flatten linear"};
  if (name == "mlp") return {models::find(name), "flatten linear sigmoid linear sigmoid linear"};
  if (name == "cnn") return {models::find(name), "same relu pool same relu pool flatten linear relu dropout linear"};
  if (name == "resnet") return {models::find(name), "stem block halving_block halving_block mean_pixel linear"};
  if (name == "transformer") return {ours(transformer), "tokens encoder encoder mean_token linear"};
  if (name == "curve") return {ours(curve, {.lr = 0.1}), "linear relu linear"};
  if (name == "plain3")
    return {ours(plain3), "same relu same relu pool same relu same relu pool flatten linear relu linear"};
  if (name == "narrow5") return {ours(narrow5), "valid pool relu valid pool relu flatten linear relu linear"};
  require(name == "mixed", "there is no network named '{}'", name);
  return {ours(mixed), "same relu pool same relu pool same relu pool flatten linear"};
}

}  // namespace reel::bench
