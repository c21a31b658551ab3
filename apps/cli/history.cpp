#include "cli/history.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <numeric>

#include "reel/core/ops/creation.h"
#include "reel/data/files.h"

namespace reel::cli {

/// TensorBoard is given the mean loss of this many steps.
constexpr int64_t steps_per_event = 10;

double History::mean_loss(int64_t step, int64_t count) const {
  count = std::min(count, step);
  return std::accumulate(losses.begin() + (step - count), losses.begin() + step, 0.0) / double(count);
}

const Validation* History::validation_at(int64_t step) const {
  const auto found = std::ranges::lower_bound(validations, step, {}, &Validation::step);
  return found != validations.end() && found->step == step ? &*found : nullptr;
}

StateDict History::state_dict() const {
  std::vector<double> table;
  for (const Validation& row : validations)
    table.insert(table.end(), {double(row.step), row.train_accuracy, row.loss, row.accuracy});
  return {{"loss", tensor(losses)},
          {"lr", tensor(rates)},
          {"validation", tensor(table).reshape({int64_t(validations.size()), 4})}};
}

void History::load_state_dict(const StateDict& state) {
  require(state.contains("loss") && state.contains("lr") && state.contains("validation") &&
              state.at("loss").numel() == state.at("lr").numel(),
          "this checkpoint was not written by `reel train`");
  losses = state.at("loss").to_vector<float>();
  rates = state.at("lr").to_vector<float>();
  const std::vector<double> table = state.at("validation").to_vector<double>();
  validations.clear();
  for (size_t i = 0; i + 4 <= table.size(); i += 4)
    validations.push_back({int64_t(table[i]), table[i + 1], table[i + 2], table[i + 3]});
}

Logs::Logs(const RunFolder& folder, const History& history, int64_t steps_per_epoch)
    : history_(history),
      steps_per_epoch_(steps_per_epoch),
      written_(history.steps()),
      path_(folder.metrics()),
      events_(folder.path(), {.purge_step = exists(path_) ? std::optional(written_ + 1) : std::nullopt}) {
  const std::string header = "step,epoch,lr,loss,train_accuracy,validation_loss,validation_accuracy\n";
  data::write_file(path_, header + rows_after(0), {.sync = false});
  csv_.reset(std::fopen(path_.c_str(), "ae"));
  if (!csv_) fail("cannot write {}: {}", path_, std::strerror(errno));
}

std::string Logs::rows_after(int64_t step) const {
  std::string rows;
  while (++step <= history_.steps()) {
    const int64_t epoch = (step - 1) / steps_per_epoch_ + 1;
    rows += fmt::format("{},{},{},{}", step, epoch, history_.rates[step - 1], history_.losses[step - 1]);
    if (const Validation* row = history_.validation_at(step))
      rows += fmt::format(",{:.6g},{:.6g},{:.6g}\n", row->train_accuracy, row->loss, row->accuracy);
    else
      rows += ",,,\n";
  }
  return rows;
}

void Logs::update() {
  if (std::fputs(rows_after(written_).c_str(), csv_.get()) < 0 || std::fflush(csv_.get()) != 0)
    fail("cannot write {}: {}; free some space, then go on with --resume", path_, std::strerror(errno));
  while (written_ < history_.steps()) {
    const int64_t step = ++written_;
    if (step % steps_per_event == 0 || step == 1) {
      events_.add_scalar("loss/train", history_.mean_loss(step, steps_per_event), step);
      events_.add_scalar("lr", history_.rates[step - 1], step);
    }
    if (const Validation* row = history_.validation_at(step)) {
      events_.add_scalar("loss/validation", row->loss, step);
      events_.add_scalar("accuracy/train", row->train_accuracy, step);
      events_.add_scalar("accuracy/validation", row->accuracy, step);
    }
  }
}

}  // namespace reel::cli
