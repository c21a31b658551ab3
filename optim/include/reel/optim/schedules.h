// Learning-rate schedules. Making one sets the rate of step 0; call step() after the optimiser's, inside or outside a
// captured step. Several on one optimiser combine, each scaling what the one before gives.
#pragma once

#include "reel/optim/optimizers.h"

namespace reel::optim {

struct ScheduleState;

/// Any schedule can be moved into one. It acts for as long as it lives, and shares ownership of the optimiser's state.
class Schedule {
 public:
  /// A group's rate and momentum (Adam's first beta): they come in as its starting rate and its present momentum.
  struct Point {
    double lr, momentum;
  };
  using Rule = std::function<Point(Point start, int64_t step, size_t group)>;

  Schedule(Optimizer& optimizer, Rule rule);
  Schedule(Schedule&&) noexcept = default;
  Schedule& operator=(Schedule&& other);  // NOLINT(performance-noexcept-move-constructor): it runs the rule
  virtual ~Schedule() = default;

  void step();
  /// How often step() was called.
  int64_t last_epoch() const;
  StateDict state_dict() const;
  void load_state_dict(const StateDict& saved);

 private:
  ScheduleState& state() const;
  std::shared_ptr<ScheduleState> state_;
};

/// The starting rate times factor(step).
struct LambdaLR : Schedule {
  LambdaLR(Optimizer& optimizer, std::function<double(int64_t)> factor);
};

struct StepLROptions {
  double gamma = 0.1;
};
/// Multiplies the rate by gamma every `step_size` steps.
struct StepLR : Schedule {
  StepLR(Optimizer& optimizer, int64_t step_size, const StepLROptions& options = {});
};

struct LinearLROptions {
  double start_factor = 1.0 / 3;
  double end_factor = 1;
  int64_t total_iters = 5;
};
/// Warm-up: a factor that moves in a straight line, then stays.
struct LinearLR : Schedule {
  explicit LinearLR(Optimizer& optimizer, const LinearLROptions& options = {});
};

struct CosineOptions {
  double eta_min = 0;
};
/// Half a cosine from the starting rate down to eta_min at step `t_max`.
struct CosineAnnealingLR : Schedule {
  CosineAnnealingLR(Optimizer& optimizer, int64_t t_max, const CosineOptions& options = {});
};

enum class Anneal : uint8_t { Cos, Linear };
struct OneCycleOptions {
  double pct_start = 0.3;
  Anneal anneal_strategy = Anneal::Cos;
  bool cycle_momentum = true;  ///< replaces the optimiser's momentum, or Adam's first beta
  double base_momentum = 0.85;
  double max_momentum = 0.95;
  double div_factor = 25;
  double final_div_factor = 1e4;
};
/// Up from max_lr / div_factor to max_lr, then down to max_lr / div_factor / final_div_factor, where it stays.
struct OneCycleLR : Schedule {
  OneCycleLR(Optimizer& optimizer, double max_lr, int64_t total_steps, const OneCycleOptions& options = {})
      : OneCycleLR(optimizer, std::vector<double>(optimizer.group_count(), max_lr), total_steps, options) {}
  /// With a peak for each group.
  OneCycleLR(Optimizer& optimizer, const std::vector<double>& max_lr, int64_t total_steps,
             const OneCycleOptions& options = {});
};

}  // namespace reel::optim
