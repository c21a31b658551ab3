#include <algorithm>
#include <cmath>
#include <numbers>

#include "reel/core/backend/launch.h"
#include "reel/core/ops/creation.h"
#include "state.h"

namespace reel::optim {

struct ScheduleState {
  ScheduleState(std::shared_ptr<OptimizerState> owner, Schedule::Rule how)
      : optimizer(std::move(owner)), rule(std::move(how)) {
    optimizer->schedules.push_back(this);
  }
  ScheduleState(const ScheduleState&) = delete;
  ScheduleState& operator=(const ScheduleState&) = delete;
  ~ScheduleState() { std::erase(optimizer->schedules, this); }

  /// Works out every group's rate afresh, so that it depends on the step counts alone.
  void apply() const {
    for (size_t group = 0; group < optimizer->groups.size(); ++group) {
      Settings& settings = optimizer->groups[group].settings;
      Schedule::Point point{settings.initial_lr, settings.momentum};
      for (const ScheduleState* each : optimizer->schedules) point = each->rule(point, each->steps, group);
      require(std::isfinite(point.lr) && point.lr >= 0, "schedule: the rate at step {} comes to {}", steps, point.lr);
      settings.lr = point.lr;
      settings.momentum = point.momentum;
    }
  }

  std::shared_ptr<OptimizerState> optimizer;
  Schedule::Rule rule;
  int64_t steps = 0;
};

namespace {

Schedule::Rule scaled_by(std::function<double(int64_t)> factor) {
  require(bool(factor), "LambdaLR: the function is empty");
  return [factor = std::move(factor)](Schedule::Point start, int64_t step, size_t /*group*/) {
    return Schedule::Point{start.lr * factor(step), start.momentum};
  };
}

double anneal(Anneal shape, double from, double to, double progress) {
  return std::lerp(from, to, shape == Anneal::Cos ? (1 - std::cos(std::numbers::pi * progress)) / 2 : progress);
}

Schedule::Rule staircase(int64_t step_size, double gamma) {
  require(step_size > 0 && gamma >= 0, "StepLR: step_size {} must be positive, and gamma {} at least 0", step_size,
          gamma);
  return scaled_by(
      [=](int64_t step) { return std::pow(gamma, step / step_size); });  // NOLINT(bugprone-integer-division)
}

Schedule::Rule ramp(const LinearLROptions& o) {
  require(o.total_iters >= 0 && o.start_factor >= 0 && o.end_factor >= 0,
          "LinearLR: total_iters {} and the factors {} and {} must be at least 0", o.total_iters, o.start_factor,
          o.end_factor);
  return scaled_by([o](int64_t step) {
    return std::lerp(o.start_factor, o.end_factor, step < o.total_iters ? double(step) / double(o.total_iters) : 1);
  });
}

Schedule::Rule cosine(int64_t t_max, double eta_min) {
  require(t_max > 0 && eta_min >= 0, "CosineAnnealingLR: t_max {} must be positive, and eta_min {} at least 0", t_max,
          eta_min);
  return [=](Schedule::Point start, int64_t step, size_t /*group*/) {
    return Schedule::Point{anneal(Anneal::Cos, start.lr, eta_min, double(step) / double(t_max)), start.momentum};
  };
}

Schedule::Rule one_cycle(size_t groups, const std::vector<double>& peaks, int64_t total, const OneCycleOptions& o) {
  require(peaks.size() == groups, "OneCycleLR: {} peak rates do not fit {} groups", peaks.size(), groups);
  require(total > 0 && o.pct_start >= 0 && o.pct_start <= 1,
          "OneCycleLR: total_steps {} must be positive, and pct_start {} from 0 to 1", total, o.pct_start);
  require(std::min(o.base_momentum, o.max_momentum) >= 0 && std::max(o.base_momentum, o.max_momentum) < 1,
          "OneCycleLR: the momenta {} and {} must be at least 0 and less than 1", o.base_momentum, o.max_momentum);
  return [=](Schedule::Point start, int64_t step, size_t group) {
    require(group < peaks.size(), "OneCycleLR: group {} was added after the schedule was made", group);
    const double turn = o.pct_start * double(total) - 1, end = double(total - 1), now = std::min(double(step), end);
    const double first = peaks[group] / o.div_factor;
    // How far from the peak: 0 there, and 1 at either end.
    const double away = now == turn ? 0 : (now - turn) / ((now < turn ? 0 : end) - turn);
    return Schedule::Point{
        anneal(o.anneal_strategy, peaks[group], now < turn ? first : first / o.final_div_factor, away),
        o.cycle_momentum ? anneal(o.anneal_strategy, o.base_momentum, o.max_momentum, away) : start.momentum};
  };
}

}  // namespace

Schedule::Schedule(Optimizer& optimizer, Rule rule) {
  require(optimizer.group_count() > 0 && rule, "schedule: the rule is empty");
  state_ = std::make_shared<ScheduleState>(optimizer.state_, std::move(rule));
  state_->apply();
}

Schedule& Schedule::operator=(Schedule&& other) {  // NOLINT(performance-noexcept-move-constructor)
  state_ = std::move(other.state_);
  // The schedule that this one replaces no longer counts.
  if (state_) state_->apply();
  return *this;
}

ScheduleState& Schedule::state() const {
  require(state_ != nullptr, "schedule: it was moved from");
  return *state_;
}

void Schedule::step() {
  state();
  backend::host_effect([shared = state_] {
    ++shared->steps;
    shared->apply();
  });
}

int64_t Schedule::last_epoch() const { return state().steps; }

StateDict Schedule::state_dict() const { return {{"last_epoch", tensor(last_epoch())}}; }

void Schedule::load_state_dict(const StateDict& saved) {
  const auto entry = saved.find("last_epoch");
  require(saved.size() == 1 && entry != saved.end() && entry->second.item<int64_t>() >= 0,
          "schedule: cannot load a state that is not a schedule's, which holds just last_epoch");
  state().steps = entry->second.item<int64_t>();
  state().apply();
}

LambdaLR::LambdaLR(Optimizer& optimizer, std::function<double(int64_t)> factor)
    : Schedule(optimizer, scaled_by(std::move(factor))) {}

StepLR::StepLR(Optimizer& optimizer, int64_t step_size, const StepLROptions& options)
    : Schedule(optimizer, staircase(step_size, options.gamma)) {}

LinearLR::LinearLR(Optimizer& optimizer, const LinearLROptions& options) : Schedule(optimizer, ramp(options)) {}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, int64_t t_max, const CosineOptions& options)
    : Schedule(optimizer, cosine(t_max, options.eta_min)) {}

OneCycleLR::OneCycleLR(Optimizer& optimizer, const std::vector<double>& max_lr, int64_t total_steps,
                       const OneCycleOptions& options)
    : Schedule(optimizer, one_cycle(optimizer.group_count(), max_lr, total_steps, options)) {}

}  // namespace reel::optim
