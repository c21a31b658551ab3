// reel train: the loop, and what happens between its steps.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <csignal>

#include "cli/json.h"
#include "cli/report.h"
#include "cli/text.h"
#include "reel/core/capture.h"
#include "reel/core/ops.h"
#include "reel/data/data.h"
#include "reel/data/viz/progress.h"

namespace reel::cli {
namespace {

/// Reading a loss waits for the device, so losses are read this many at a time.
constexpr size_t losses_per_read = 200;
constexpr double seconds_per_checkpoint = 60;
constexpr int64_t train_accuracy_images = 1000;

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

std::atomic<int> stop_signal = 0;

void catch_stop_signals() {
  const auto remember = [](int signal) { stop_signal = signal; };
  std::signal(SIGINT, remember);
  std::signal(SIGTERM, remember);
  if (std::signal(SIGHUP, remember) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);  // under nohup
  std::signal(SIGPIPE, SIG_IGN);  // Ctrl-C also ends a `tee` that reads our progress
}

/// The signal that any rank has caught, so that all stop at the same step.
int agreed_stop_signal() {
  if (distributed::world_size() == 1) return stop_signal;
  return distributed::all_reduce(tensor(stop_signal.load()), distributed::ReduceOp::Max).item<int>();
}

/// By default, 20 images are trained on for each that validates, but a run has from 5 to 50 validations.
int64_t validation_period(const Run& run) {
  if (run.data.validation.empty()) return 0;
  const models::Recipe& recipe = run.settings.recipe;
  const double affordable =
      double(recipe.steps) * double(recipe.batch_size) / (20.0 * double(run.data.validation.size()));
  const auto count = int64_t(std::clamp(affordable, 5.0, 50.0));
  return run.settings.validate_every.value_or((recipe.steps + count - 1) / count);
}

nn::Sequential starting_network(const Run& run) {
  const Settings& settings = run.settings;
  manual_seed(settings.seed);
  nn::Sequential network = models::make_network(models::find(settings.model), settings.task(), settings.recipe);
  network.to(run.device);
  return network;
}

class Training {
 public:
  explicit Training(Run run) : run_(std::move(run)) {}

  /// Loads the checkpoint, or writes the first one.
  void begin() {
    // A run that was killed between writing its settings and its first checkpoint has lost nothing.
    const bool fresh = !exists(folder_.checkpoint()) && !exists(folder_.metrics());
    if (!fresh) data::load_checkpoint(folder_.checkpoint(), parts());
    first_step_ = history_.steps();
    run_.settings.recipe.steps = std::max(recipe_.steps, first_step_);
    save_settings(run_.settings, folder_.settings());
    if (fresh) data::save_checkpoint(folder_.checkpoint(), parts());
    save_model();
    saved_step_ = first_step_;
    logs_.emplace(folder_, history_, loader_.size());
    if (first_step_ == 0) log_graph_and_images();

    int64_t parameters = 0;
    for (const Tensor& parameter : network_.parameters()) parameters += parameter.numel();
    note("device  {}", describe_choice(run_.device, run_.settings.device));
    if (distributed::world_size() > 1) note("ranks   {}, each with a share of every batch", distributed::world_size());
    note("model   {}, {} parameters", run_.settings.model, grouped(parameters));
    note("recipe  {}", describe_recipe(run_.settings));
    note("run     {}{}", folder_.path(), first_step_ > 0 ? ", from step " + grouped(first_step_) : "");
  }

  /// All that a rank does which does not lead.
  void follow(bool resumed) {
    if (resumed) data::load_checkpoint(folder_.checkpoint(), parts());
    const auto train_step = captured_step();
    for (int64_t step = history_.steps() + 1; step <= recipe_.steps; ++step) {
      const auto [images, labels] = loader_.next();
      train_step(images, labels);
      schedule_.step();
      if (agreed_stop_signal() != 0) break;
    }
    synchronize(run_.device);
  }

  void loop() {
    const auto train_step = captured_step();
    const int64_t validate_every = validation_period(run_);
    const int64_t save_every = run_.settings.checkpoint_every.value_or(0);
    viz::ProgressBar bar(recipe_.steps, {.label = "train", .initial = first_step_});
    std::vector<Tensor> losses;
    Stopwatch stretch;
    for (int64_t step = first_step_ + 1; step <= recipe_.steps; ++step) {
      history_.rates.push_back(float(optimizer_.lr()));
      const auto [images, labels] = loader_.next();
      losses.push_back(train_step(images, labels));
      schedule_.step();

      const auto due = [&](int64_t period) { return step == recipe_.steps || (period > 0 && step % period == 0); };
      const int stop = agreed_stop_signal();
      if (due(validate_every) || due(save_every) || stop || losses.size() == losses_per_read || bar.due()) {
        synchronize(run_.device);
        train_seconds_ += stretch.seconds();
        record(std::exchange(losses, {}));
        if (due(validate_every)) validate();
        logs_->update();
        if (due(save_every) || stop || (save_every == 0 && since_save_.seconds() > seconds_per_checkpoint)) save();
        bar.set_status(status());
        stretch = {};
      }
      bar.advance();
      if (stop && step < recipe_.steps) {
        bar.finish();
        note("stopped and saved at step {}; go on with: reel train --resume {}", grouped(step),
             shell_word(folder_.path()));
        throw Interrupted{stop};
      }
    }
  }

  /// Scores the test set, and writes the report and the result.
  void finish(bool json) {
    const Stopwatch testing;
    const Score test = score(network_, run_.data.test, run_.device);
    const double test_seconds = testing.seconds();
    const int64_t steps = history_.steps();
    if (!run_.data.test.empty()) logs_->events().add_scalar("accuracy/test", test.accuracy(), steps);
    logs_->events().flush();
    write_report(run_, network_, history_, test);
    if (!run_.data.unlabelled.empty()) {
      const Score guesses = score(network_, run_.data.unlabelled, run_.device);
      data::write_file(folder_.predictions(), guesses.submission(run_.settings.classes));
      note("the predictions for the unlabelled images are in {}", folder_.predictions());
    }

    const double step_ms = 1000 * train_seconds_ / double(std::max<int64_t>(steps - first_step_, 1));
    const Validation* validation = history_.validation_at(steps);
    if (json) {
      Json::object({{"model", run_.settings.model},
                    {"run", folder_.path()},
                    {"device", to_string(run_.device)},
                    {"precision", run_.settings.precision},
                    {"steps", steps},
                    {"train_examples", run_.data.train.size()},
                    {"test_examples", run_.data.test.size()},
                    {"final_loss", history_.mean_loss(steps, 1)},
                    {"validation_accuracy", validation ? Json(validation->accuracy) : Json()},
                    {"test_accuracy", test.accuracy()},
                    {"train_seconds", train_seconds_},
                    {"step_ms", step_ms},
                    {"test_seconds", test_seconds}})
          .print();
      return;
    }
    if (!run_.data.test.empty()) fmt::print("test accuracy {}\n", test.summary());
    if (steps > first_step_)
      fmt::print("trained {} steps in {:.2f} s, {:.3g} ms a step\n", grouped(steps - first_step_), train_seconds_,
                 step_ms);
    fmt::print("see {}\n", printable(folder_.report()));
  }

 private:
  std::function<Tensor(const Tensor&, const Tensor&)> captured_step() {
    return capture(
        [this, parallel = optim::DataParallel(network_)](const Tensor& images, const Tensor& labels) mutable {
          return models::train_step(network_, optimizer_, recipe_, images, labels, &parallel);
        });
  }

  std::vector<data::CheckpointPart> parts() {
    return {{"model", network_},
            {"optimizer", optimizer_},
            {"schedule", schedule_},
            {"loader", loader_},
            {"history", history_}};
  }

  void record(const std::vector<Tensor>& losses) {
    for (const float loss : stack(losses).to_vector<float>()) {
      history_.losses.push_back(loss);
      if (!std::isfinite(loss)) diverged(std::isnan(loss) ? "the loss turned NaN" : "the loss turned infinite");
    }
  }

  void validate() {
    if (run_.data.validation.empty()) return;
    const Score held_out = score(network_, run_.data.validation, run_.device);
    if (!std::isfinite(held_out.loss)) diverged("the validation loss turned NaN or infinite");
    const Score seen = score(network_, spread(run_.data.train, train_accuracy_images), run_.device);
    history_.validations.push_back({history_.steps(), seen.accuracy(), held_out.loss, held_out.accuracy()});
    for (const auto& [name, parameter] : network_.named_parameters())
      logs_->events().add_histogram("weights/" + name, parameter, history_.steps());
  }

  void save() {
    // The last update may have spoilt the weights, which no loss has shown yet.
    for (const Tensor& parameter : network_.parameters())
      if (!all(isfinite(parameter.detach())).item<bool>()) diverged("a weight turned NaN or infinite");
    logs_->events().flush();
    data::save_checkpoint(folder_.checkpoint(), parts());
    save_model();
    saved_step_ = history_.steps();
    since_save_ = {};
  }

  void save_model() {
    data::save(network_.state_dict(), folder_.model(), {{"format", "pt"}, {"step", std::to_string(history_.steps())}});
  }

  [[noreturn]] void diverged(const char* symptom) {
    logs_->update();
    fail("{} at step {}: start again with an --lr below {:g}. The last good checkpoint, of step {}, is in {}", symptom,
         grouped(history_.steps()), recipe_.lr, grouped(saved_step_), folder_.path());
  }

  void log_graph_and_images() {
    const Tensor images = data::Loader(spread(run_.data.train, 32), {.batch_size = 32, .seed = 0}).next().inputs;
    logs_->events().add_images("training images", viewable(images), 0);
    for (const auto& [name, parameter] : network_.named_parameters()) parameter.named(name);
    network_.eval();  // so that no random number is drawn, and no running mean moves
    logs_->events().add_graph(network_(slice(images, 0, 0, 1).to(run_.device)));
    network_.train();
  }

  std::string status() const {
    std::string loss = fmt::format("loss {:.4f}", history_.mean_loss(history_.steps(), 20));
    if (history_.validations.empty()) return loss;
    return fmt::format("{}, validation {:.2f}%", loss, 100 * history_.validations.back().accuracy);
  }

  Run run_;
  const RunFolder& folder_ = run_.folder;
  const models::Recipe& recipe_ = run_.settings.recipe;
  Autocast precision_{parse_precision(run_.settings.precision)};

  nn::Sequential network_ = starting_network(run_);
  optim::Optimizer optimizer_ = models::make_optimizer(network_, recipe_);
  optim::Schedule schedule_ = models::make_schedule(optimizer_, recipe_, recipe_.steps);
  data::Loader loader_{run_.data.train,
                       {.batch_size = recipe_.batch_size,
                        .shuffle = true,
                        .seed = run_.settings.seed,
                        .device = run_.device,
                        .augment = {.shift = run_.settings.shift, .flip = run_.settings.flip},
                        .rank = distributed::rank(),
                        .world_size = distributed::world_size()}};
  History history_;

  std::optional<Logs> logs_;
  int64_t first_step_ = 0, saved_step_ = 0;
  double train_seconds_ = 0;
  Stopwatch since_save_;
};

}  // namespace

void train(const TrainFlags& flags) {
  // The others wait for the first rank, so that a mistake is reported once and data is downloaded once.
  const std::string leading_data = leads() ? "" : distributed::broadcast(std::string());
  notes_muted = !leads();
  Run run = flags.resume.empty() ? start_run(flags) : resume_run(flags);
  const std::string own_data = run.settings.fingerprint;
  require(leads() || own_data == leading_data,
          "rank {} finds other data than the first rank at {}: copy it to every host", distributed::rank(),
          run.data.path);
  Training training(std::move(run));
  catch_stop_signals();
  if (!leads()) return training.follow(!flags.resume.empty());
  training.begin();
  distributed::broadcast(own_data);
  training.loop();
  training.finish(flags.json);
}

}  // namespace reel::cli
