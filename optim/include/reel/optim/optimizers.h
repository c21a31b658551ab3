#pragma once

#include "reel/core/tensor.h"

namespace reel::optim {

struct OptimizerState;

/// What all optimisers share. Any of them can be moved into one: `Optimizer chosen = Adam(parameters)`.
/// Its state follows a parameter to another device or dtype. 16-bit parameters are updated through a float32 copy.
class Optimizer {
 public:
  Optimizer(Optimizer&&) noexcept = default;
  Optimizer& operator=(Optimizer&&) noexcept = default;
  virtual ~Optimizer() = default;

  /// Updates every parameter that has a gradient.
  void step();
  /// Makes the gradients undefined.
  void zero_grad();

  size_t group_count() const;
  std::vector<Tensor> parameters() const;
  double lr(size_t group = 0) const;
  /// Of one group, or of all. A schedule takes it as its new starting rate.
  void set_lr(double lr, std::optional<size_t> group = {});

  /// A copy of every group's settings and every parameter's state.
  StateDict state_dict() const;
  /// Throws, and changes nothing, unless `saved` comes from the same kind of optimiser over the same shapes.
  void load_state_dict(const StateDict& saved);

 protected:
  Optimizer();
  OptimizerState& state() const;

 private:
  friend class Schedule;
  std::shared_ptr<OptimizerState> state_;
};

/// An optimiser whose groups are set by `Options`.
template <class Options>
class OptimizerWith : public Optimizer {
 public:
  explicit OptimizerWith(const std::vector<Tensor>& parameters, const Options& options = {}) {
    require(!parameters.empty(), "optimiser: the list of parameters is empty");
    add_param_group(parameters, options);
  }
  /// More parameters, with options of their own. A field left out has its default, not the first group's value.
  void add_param_group(const std::vector<Tensor>& parameters, const Options& options);
};

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};
using SGD = OptimizerWith<SGDOptions>;

struct AdamOptions {
  double lr = 1e-3;
  std::pair<double, double> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool amsgrad = false;
};
using Adam = OptimizerWith<AdamOptions>;

struct AdamWOptions {
  double lr = 1e-3;
  std::pair<double, double> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool amsgrad = false;
};
/// Adam whose weight decay shrinks the parameters directly.
using AdamW = OptimizerWith<AdamWOptions>;

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
};
using RMSprop = OptimizerWith<RMSpropOptions>;

/// How Muon scales its rate for a [rows, columns] matrix.
enum class AdjustLr : uint8_t {
  Original,      ///< by sqrt(max(1, rows / columns))
  MatchRmsAdamW  ///< by 0.2 * sqrt(max(rows, columns)), so that AdamW's rates carry over
};
struct MuonOptions {
  double lr = 1e-3;
  double weight_decay = 0.1;
  double momentum = 0.95;
  bool nesterov = true;
  std::array<double, 3> ns_coefficients{3.4445, -4.775, 2.0315};
  double eps = 1e-7;
  int64_t ns_steps = 5;
  AdjustLr adjust_lr_fn = AdjustLr::Original;
};
/// Steps along the orthogonalised momentum. For matrices, and for filters, which count as [out, the rest]: give biases
/// and gains to another optimiser.
using Muon = OptimizerWith<MuonOptions>;

}  // namespace reel::optim
