// The reference models: for each, a network and the recipe that trains it. Saved runs name their model, so the layers
// of a released model never change; its recipe may.
#pragma once

#include "reel/nn/containers.h"
#include "reel/optim/data_parallel.h"
#include "reel/optim/schedules.h"

namespace reel::models {

inline const std::vector<std::string> init_names = {"pytorch", "zeros", "normal", "truncated", "glorot", "he"};
inline const std::vector<std::string> optimizer_names = {"sgd", "adam", "adamw"};
inline const std::vector<std::string> schedule_names = {"constant", "one-cycle"};

struct Recipe {
  std::string init = "pytorch";
  double dropout = 0;  ///< before the last layer
  std::string optimizer = "sgd";
  double lr = 1e-3;     ///< the peak, under a schedule
  double momentum = 0;  ///< SGD's
  double beta1 = 0.9, beta2 = 0.999;
  double weight_decay = 0;
  std::string schedule = "constant";
  double warmup = 0.2;  ///< the share of a one-cycle run in which the rate rises
  double label_smoothing = 0;
  int64_t batch_size = 100;
  int64_t steps = 0, epochs = 0;  ///< the length is their sum, so give one

  int64_t total_steps(int64_t examples) const { return steps + epochs * ((examples + batch_size - 1) / batch_size); }
};

/// What the data decides.
struct Task {
  int64_t channels = 1, height = 28, width = 28, classes = 10;
  int64_t pixels() const { return channels * height * width; }
};

struct Model {
  std::string name, summary;
  /// Maps images [N, C, H, W] to logits [N, classes].
  nn::Sequential (*layers)(const Task& task, double dropout);
  int64_t smallest_side = 1;  ///< of the images that it can take
  Recipe recipe;
  /// Changes a recipe to suit the 4,000 images of the bundled sample.
  void (*suit_sample)(Recipe& recipe);

  /// Throws if the images are too small.
  void check_fits(const Task& task) const;
};

Model softmax_regression();
Model mlp();
Model cnn();
Model fast();
Model resnet();

std::vector<Model> all();
Model find(const std::string& name);

/// The model's layers at the recipe's start, on the CPU.
nn::Sequential make_network(const Model& model, const Task& task, const Recipe& recipe);
optim::Optimizer make_optimizer(const nn::Module& network, const Recipe& recipe);
optim::Schedule make_schedule(optim::Optimizer& optimizer, const Recipe& recipe, int64_t total_steps);

/// Forward, backward and update; gives the loss. It may be captured.
Tensor train_step(const nn::Sequential& network, optim::Optimizer& optimizer, const Recipe& recipe,
                  const Tensor& images, const Tensor& labels, optim::DataParallel* parallel = nullptr);

/// Ends a network: dropout if there is any, then the dense layer that gives the logits.
nn::Sequential with_classifier(nn::Sequential network, int64_t features, int64_t classes, double dropout);

}  // namespace reel::models
