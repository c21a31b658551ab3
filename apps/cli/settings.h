// All that decides a run. It is kept in the run's folder, for --resume, eval and predict.
#pragma once

#include "models/models.h"

namespace reel::cli {

struct Settings {
  std::string model;
  models::Recipe recipe;  ///< with its length in steps
  uint64_t seed = 0;
  int64_t shift = 0;
  bool flip = false;
  std::string precision;

  std::string data;  ///< a known name, or an absolute path
  std::string set;
  std::optional<int64_t> validation;  ///< as it was asked for
  int64_t channels = 0, height = 0, width = 0;
  std::vector<std::string> classes;
  bool mnist_digits = false;  ///< whether photos must be made to look like MNIST for this model
  int64_t examples = 0;       ///< in all parts together
  std::string fingerprint;    ///< of the training labels

  // As they were asked for, so that a run can move to another machine.
  std::string device = "auto";
  std::optional<int> threads;
  std::optional<int64_t> validate_every, checkpoint_every;

  Shape shape() const { return {channels, height, width}; }
  models::Task task() const { return {channels, height, width, int64_t(classes.size())}; }
};

void save_settings(const Settings& settings, const std::string& path);
Settings load_settings(const std::string& path);

}  // namespace reel::cli
