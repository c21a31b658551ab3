// The lessons behind `reel demo`. Each is one file, written on the public interface alone.
#pragma once

#include <cstdio>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "reel/core/device.h"

namespace reel::demos {

/// What every demo takes.
struct Options {
  Device device{};
  uint64_t seed = 0;
  std::string out{};         ///< an existing folder for the pictures
  std::FILE* text = stdout;  ///< where the lesson is printed
};

struct Result {
  /// By name, such as "final_loss" where the demo trains.
  std::vector<std::pair<std::string, double>> figures{};
  /// The paths written, the one to open first at the front.
  std::vector<std::string> files{};
};

/// Constants, variables and gradients; the tape for TensorBoard and Graphviz.
Result basics(const Options& options);
/// Fits a line by gradient descent.
Result linear(const Options& options);
/// Four activation functions, each with its derivative from autograd.
Result activations(const Options& options);

struct CurveOptions {
  bool cubic = false;
};
/// Fits a parabola or a cubic with ten ReLUs, and animates the fit.
Result curve(const Options& options, const CurveOptions& task = {});

struct PlaygroundOptions {
  std::string data = "circle";           ///< one of playground_data
  std::vector<int64_t> layers = {8, 8};  ///< the hidden layers' widths
  std::string activation = "tanh";       ///< one of playground_activations
  double lr = 0.03;
  double noise = 0.1;  ///< standard deviation of the jitter; the points span about [-5, 5]
  double l2 = 0;
  int64_t steps = 1000;
};
inline const std::vector<std::string> playground_data = {"circle", "xor", "blobs", "spiral"};
inline const std::vector<std::string> playground_activations = {"tanh", "relu", "sigmoid", "linear"};
/// Classifies points in the plane, and writes a page with a slider over training time.
Result playground(const Options& options, const PlaygroundOptions& task = {});

}  // namespace reel::demos
