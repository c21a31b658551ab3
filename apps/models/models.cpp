// What the names in a recipe stand for.
#include "models/models.h"

#include <algorithm>

#include "reel/core/ops/loss.h"
#include "reel/nn/nn.h"

namespace reel::models {
namespace {

void initialize(const Tensor& weight, const Tensor& bias, const std::string& init) {
  if (init == "zeros")
    nn::init::zeros_(weight);
  else if (init == "normal")
    nn::init::normal_(weight);
  else if (init == "truncated")
    nn::init::trunc_normal_(weight, {.std = 0.1, .a = -0.2, .b = 0.2});
  else if (init == "glorot")
    nn::init::xavier_uniform_(weight);
  else if (init == "he")
    nn::init::kaiming_normal_(weight);
  else
    fail("there is no start named '{}'", init);

  if (!bias.defined()) return;
  if (init == "normal")
    nn::init::normal_(bias);
  else
    nn::init::constant_(bias, init == "truncated" ? 0.1 : 0);
}

}  // namespace

void Model::check_fits(const Task& task) const {
  require(std::min(task.height, task.width) >= smallest_side,
          "the {0} model needs images of at least {1} x {1}, and these are {2} x {3}: choose another --model", name,
          smallest_side, task.height, task.width);
}

std::vector<Model> all() { return {softmax_regression(), mlp(), cnn(), fast(), resnet()}; }

Model find(const std::string& name) {
  for (const Model& model : all())
    if (model.name == name) return model;
  fail("there is no model named '{}'", name);
}

nn::Sequential make_network(const Model& model, const Task& task, const Recipe& recipe) {
  model.check_fits(task);
  nn::Sequential network = model.layers(task, recipe.dropout);
  if (recipe.init == "pytorch") return network;
  for (const auto& [name, layer] : network.named_modules()) {
    if (const auto* dense = dynamic_cast<nn::Linear*>(layer)) initialize(dense->weight, dense->bias, recipe.init);
    if (const auto* conv = dynamic_cast<nn::Conv2d*>(layer)) initialize(conv->weight, conv->bias, recipe.init);
  }
  return network;
}

optim::Optimizer make_optimizer(const nn::Module& network, const Recipe& recipe) {
  const std::vector<Tensor> parameters = network.parameters();
  const std::pair betas{recipe.beta1, recipe.beta2};
  const double decay = recipe.weight_decay;
  if (recipe.optimizer == "adam")
    return optim::Adam(parameters, {.lr = recipe.lr, .betas = betas, .weight_decay = decay});
  if (recipe.optimizer == "adamw")
    return optim::AdamW(parameters, {.lr = recipe.lr, .betas = betas, .weight_decay = decay});
  require(recipe.optimizer == "sgd", "there is no optimiser named '{}'", recipe.optimizer);
  return optim::SGD(parameters, {.lr = recipe.lr, .momentum = recipe.momentum, .weight_decay = decay});
}

optim::Schedule make_schedule(optim::Optimizer& optimizer, const Recipe& recipe, int64_t total_steps) {
  if (recipe.schedule == "constant") return optim::LambdaLR(optimizer, [](int64_t /*step*/) { return 1.0; });
  require(recipe.schedule == "one-cycle", "there is no schedule named '{}'", recipe.schedule);
  // Two straight lines, up from 0 and down to 0, read at the middle of each step.
  return optim::LambdaLR(optimizer, [warmup = recipe.warmup, total_steps](int64_t step) {
    const double done = (double(step) + 0.5) / double(std::max<int64_t>(total_steps, 1));
    return done < warmup ? done / warmup : std::max(0.0, (1 - done) / (1 - warmup));
  });
}

Tensor train_step(const nn::Sequential& network, optim::Optimizer& optimizer, const Recipe& recipe,
                  const Tensor& images, const Tensor& labels, optim::DataParallel* parallel) {
  optimizer.zero_grad();
  Tensor loss;  // a rank's share of a batch may be empty
  if (labels.size(0) > 0) loss = cross_entropy(network(images), labels, {.label_smoothing = recipe.label_smoothing});
  if (parallel)
    loss = parallel->backward(loss, labels.size(0));
  else
    loss.backward();
  optimizer.step();
  return loss;
}

nn::Sequential with_classifier(nn::Sequential network, int64_t features, int64_t classes, double dropout) {
  if (dropout > 0) network.append(nn::Dropout(dropout));
  network.append(nn::Linear(features, classes));
  return network;
}

}  // namespace reel::models
