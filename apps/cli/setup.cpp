#include "cli/setup.h"

#include <algorithm>

#include "cli/text.h"
#include "reel/core/distributed.h"
#include "reel/data/arrays.h"
#include "reel/data/fetch.h"
#include "reel/data/viz/progress.h"

namespace reel::cli {

Precision parse_precision(const std::string& name) {
  if (name == "bf16") return Precision::BFloat16;
  if (name == "tf32") return Precision::TF32;
  require(name == "fp32", "there is no precision named '{}'", name);
  return Precision::Float32;
}

Device choose_device(const std::string& name, std::optional<int> threads) {
  if (threads) set_num_threads(*threads);
  try {
    return distributed::device(name);
  } catch (const Error& error) {
    fail("{}. Use --device cpu, or see `reel devices`", error.what());
  }
}

std::string describe_choice(Device device, const std::string& name) {
  const std::string text = fmt::format("{} ({})", device, describe(device));
  return name == "auto" && device.is_cpu() ? fmt::format("{}; no GPU can be used: {}", text, why_no_cuda()) : text;
}

bool is_data_name(const std::string& path_or_name) {
  return std::ranges::count(data::known_names(), path_or_name) > 0 && !exists(path_or_name);
}

std::string fetch_data(const std::string& name) {
  if (const auto folder = data::locate(name)) return *folder;
  std::optional<viz::ProgressBar> bar;
  data::FetchProgress last;
  const auto show = [&](const data::FetchProgress& now) {
    if (now.total == 0) return;
    if (now.file != last.file || now.total != last.total || now.received < last.received) {
      bar.emplace(now.total / 1000, viz::ProgressOptions{.label = now.file, .unit = "kB"});
      last = {};
    }
    bar->advance(now.received / 1000 - last.received / 1000);
    last = now;
  };
  note("downloading {} to {}", name, data::cache_folder());
  return data::fetch(name, {.progress = show});
}

data::Splits open_data(const std::string& path_or_name, const data::OpenOptions& options, bool download) {
  if (is_data_name(path_or_name)) {
    if (download) fetch_data(path_or_name);
  } else if (!exists(path_or_name)) {
    const std::string hint = suggestion(path_or_name, data::known_names());
    fail("cannot open the data {}: there is no such file or folder{}", path_or_name,
         hint.empty() ? ". Give a path, or one of " + joined(data::known_names()) : hint);
  }
  return data::open(path_or_name, options);
}

data::OpenOptions open_options(const Settings& settings) {
  return {.validation = settings.validation,
          .set = settings.set,
          .classes = settings.classes,
          .image_size = Pair(settings.height, settings.width),
          .channels = int(settings.channels)};
}

std::string data_of_run(const Settings& settings, const Flags& flags) {
  if (flags.data) return *flags.data;
  // A stored name is the known data set, even beside a folder of that name.
  if (std::ranges::count(data::known_names(), settings.data) > 0)
    return data::locate(settings.data).value_or(settings.data);
  require(exists(settings.data), "the run's data is no longer at {}: say where it is with --data", settings.data);
  return settings.data;
}

std::string fingerprint(const data::Splits& splits) {
  if (splits.train.empty()) return "";
  uint64_t hash = 0xCBF29CE484222325;  // FNV-1a, a label at a time
  for (const int64_t label : splits.train.targets().to_vector<int64_t>())
    hash = (hash ^ uint64_t(label)) * 0x100000001B3;
  return fmt::format("{:016x}", hash);
}

Shape image_shape(const data::Splits& splits) {
  for (const data::Dataset* part : {&splits.train, &splits.test, &splits.validation})
    if (!part->empty()) return part->shape();
  return splits.unlabelled.shape();
}

std::string describe(const data::Splits& splits) {
  const Shape shape = image_shape(splits);
  return fmt::format("{} training, {} validation and {} test images of {} x {} x {}, in {} classes",
                     grouped(splits.train.size()), grouped(splits.validation.size()), grouped(splits.test.size()),
                     shape[0], shape[1], shape[2], grouped(int64_t(splits.classes.size())));
}

data::Dataset spread(const data::Dataset& dataset, int64_t count) {
  if (dataset.size() <= count) return dataset;
  std::vector<int64_t> rows(count);
  for (int64_t i = 0; i < count; ++i) rows[i] = i * dataset.size() / count;
  return dataset.subset(rows);
}

Trained::Trained(const std::string& run, const Flags& flags) {
  const RunFolder folder = RunFolder::open(run);
  settings = load_settings(folder.settings());
  device = choose_device(flags.device.value_or("auto"), flags.threads);
  const StateDict weights = data::load(folder.model());
  network = models::find(settings.model).layers(settings.task(), settings.recipe.dropout);
  try {
    network.load_state_dict(weights);
  } catch (const Error& error) {
    fail("{} is not the model that {} describes: {}", folder.model(), folder.settings(), error.what());
  }
  network.to(device);
  const std::string step = data::load_metadata(folder.model())["step"];
  if (!step.empty() && step != std::to_string(settings.recipe.steps))
    note("this run is unfinished: its model is that of step {} of {}", step, settings.recipe.steps);
}

void Trained::check_fits(const Shape& shape, const std::string& source) const {
  require(shape == settings.shape(), "{} holds images of shape {}, and the model takes {}: use data of that shape",
          source, shape, settings.shape());
}

}  // namespace reel::cli
