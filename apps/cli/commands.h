// The commands, and the flags that each is given. main.cpp fills these in from the command line.
#pragma once

#include <optional>

#include "demos/demos.h"

namespace reel::cli {

/// Flags that make no sense: exit status 2.
struct UsageError : Error {
  using Error::Error;
};

/// Training was stopped by a signal, and has been saved.
struct Interrupted {
  int signal;
};

/// What most commands take.
struct Flags {
  std::optional<std::string> data, set;
  bool download = false;
  std::optional<std::string> device;
  std::optional<int> threads;
  bool json = false;
};

/// What is not given comes from the model's recipe, or from the run being resumed.
struct TrainFlags : Flags {
  std::string model = "cnn";
  std::optional<int64_t> steps, epochs, batch_size, validation, image_size, validate_every, checkpoint_every;
  std::optional<std::string> optimizer, schedule, init, precision;
  std::optional<double> lr, momentum, dropout, weight_decay, label_smoothing;
  int64_t shift = 0;
  bool flip = false;
  uint64_t seed = 0;
  std::string out, resume;
  bool overwrite = false;
};
void train(const TrainFlags& flags);

struct EvalFlags : Flags {
  std::string run;
};
void eval(const EvalFlags& flags);

struct PredictFlags : Flags {
  std::string run, out;
  std::vector<std::string> files;
  bool raw = false, overwrite = false;
};
void predict(const PredictFlags& flags);

struct DataFlags : Flags {
  std::string out, format = "png", split;
  std::optional<int64_t> count, validation;
};
void data_info(const DataFlags& flags);
void data_fetch(const DataFlags& flags);
void data_export(const DataFlags& flags);

inline const std::vector<std::string> demo_names = {"basics", "linear", "curve", "activations", "playground"};
struct DemoFlags : Flags {
  std::string name, out;
  uint64_t seed = 0;
  demos::CurveOptions curve;
  demos::PlaygroundOptions playground;
};
void demo(const DemoFlags& flags);

struct BenchFlags : Flags {
  std::string filter, chart, serve;
};
void benchmark(const BenchFlags& flags);

void list_devices(const Flags& flags);

}  // namespace reel::cli
