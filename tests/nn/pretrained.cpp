// The example models with published weights, against what pretrained.py saved in the folder $REEL_PRETRAINED.
#include <cstdlib>

#include "../../apps/examples/gpt2.h"
#include "../../apps/examples/resnet18.h"
#include "reel/data/arrays.h"
#include "support/testing.h"

using namespace reel;

namespace {

StateDict load(const std::string& file) {
  const char* const folder = std::getenv("REEL_PRETRAINED");
  require(folder != nullptr, "set REEL_PRETRAINED to the folder that tests/nn/pretrained.py filled");
  return data::load(folder + ("/" + file));
}

/// The largest difference, over the largest expected value.
double relative_error(const Tensor& actual, const Tensor& expected) {
  REQUIRE(actual.shape() == expected.shape());
  return (max(abs(actual.detach().to(Device::cpu()) - expected)) / max(abs(expected))).item<double>();
}

void compare(auto& model, const std::string& name) {
  const StateDict expected = load(name + ".expected");
  model.to(test::device());
  model.eval();
  const Tensor logits = model(expected.at("inputs").to(test::device()));
  cross_entropy(flatten(logits, 0, -2), flatten(expected.at("labels")).to(test::device())).backward();
  const double logits_error = relative_error(logits, expected.at("logits"));
  CHECK(logits_error < 1e-4);
  double worst = 0;
  for (const auto& [key, parameter] : model.named_parameters()) {
    INFO(key);
    const double error = relative_error(parameter.grad(), expected.at(key));
    CHECK(error < 1e-4);
    worst = std::max(worst, error);
  }
  fmt::print("{}: logits within {:.1e}, {} gradients within {:.1e}\n", name, logits_error, model.parameters().size(),
             worst);
}

}  // namespace

TEST_CASE("ResNet-18 has the parameters of the original, and trains") {
  examples::ResNet18 model;
  CHECK(test::contains(summary(model), "layer2.0.downsample.1", "11689512 parameters"));
  cross_entropy(model(randn({2, 3, 40, 40})), tensor({1, 2})).backward();
  CHECK(norm(model.conv1.weight.grad()).item<double>() > 0);
}

TEST_CASE("GPT-2 does not see the future") {
  examples::Gpt2 model({.vocabulary = 11, .positions = 8, .width = 8, .layers = 2, .heads = 2});
  model.eval();
  const Tensor logits = model(tensor({{1, 2, 3}, {1, 2, 4}}));
  CHECK(test::close(slice(logits[0], 0, 0, 2), slice(logits[1], 0, 0, 2)));
  CHECK(!test::close(logits[0][2], logits[1][2]));
}

TEST_CASE("ResNet-18 matches timm", "[.][pretrained]") {
  examples::ResNet18 model;
  model.load_state_dict(load("resnet18.safetensors"));
  compare(model, "resnet18");
}

TEST_CASE("DistilGPT-2 matches Transformers", "[.][pretrained]") {
  examples::Gpt2 model({.layers = 6});
  model.load_published(load("distilgpt2.safetensors"));
  compare(model, "distilgpt2");
}
