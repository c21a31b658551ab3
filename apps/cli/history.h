// What a run has measured, and the logs made from that.
#pragma once

#include "cli/run_folder.h"
#include "reel/data/viz/tensorboard.h"

namespace reel::cli {

struct Validation {
  int64_t step = 0;
  double train_accuracy = 0, loss = 0, accuracy = 0;
};

/// It is part of the checkpoint, so a resumed run's logs can neither repeat a step nor miss one.
struct History {
  std::vector<float> losses, rates;  ///< of step 1, 2, 3...
  std::vector<Validation> validations;

  int64_t steps() const { return int64_t(losses.size()); }
  /// Of the `count` steps up to `step`, or of as many as there are.
  double mean_loss(int64_t step, int64_t count) const;
  /// Null if there was none at that step.
  const Validation* validation_at(int64_t step) const;

  StateDict state_dict() const;
  void load_state_dict(const StateDict& state);
};

/// metrics.csv and the TensorBoard events.
class Logs {
 public:
  /// Both go back to where `history` ends.
  Logs(const RunFolder& folder, const History& history, int64_t steps_per_epoch);
  /// Writes the steps that the history has gained.
  void update();
  viz::SummaryWriter& events() { return events_; }

 private:
  std::string rows_after(int64_t step) const;

  const History& history_;
  int64_t steps_per_epoch_, written_;
  std::string path_;
  File csv_;
  viz::SummaryWriter events_;
};

}  // namespace reel::cli
