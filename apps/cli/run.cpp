#include "cli/run.h"

#include <algorithm>
#include <filesystem>

#include "cli/text.h"
#include "reel/data/fetch.h"
#include "reel/data/image.h"

namespace reel::cli {
namespace {

/// Replaces a default by a flag, if that was given.
template <class Setting, class Flag>
void take(Setting& setting, const std::optional<Flag>& flag) {
  if (flag) setting = *flag;
}

template <class T>
void take(std::optional<T>& setting, const std::optional<T>& flag) {
  if (flag) setting = flag;
}

/// The flags that a resumed run takes too.
void take_running_flags(Settings& settings, const TrainFlags& flags) {
  take(settings.device, flags.device);
  take(settings.threads, flags.threads);
  take(settings.precision, flags.precision);
  take(settings.validate_every, flags.validate_every);
  take(settings.checkpoint_every, flags.checkpoint_every);
}

void take_length(models::Recipe& recipe, const TrainFlags& flags, int64_t examples) {
  if (flags.steps || flags.epochs) {
    recipe.steps = flags.steps.value_or(0);
    recipe.epochs = flags.epochs.value_or(0);
  }
  recipe.steps = recipe.total_steps(examples);
  recipe.epochs = 0;
}

void take_recipe_flags(models::Recipe& recipe, const TrainFlags& flags) {
  if (flags.optimizer == "adamw" && recipe.weight_decay == 0) recipe.weight_decay = optim::AdamWOptions().weight_decay;
  take(recipe.init, flags.init);
  take(recipe.dropout, flags.dropout);
  take(recipe.optimizer, flags.optimizer);
  take(recipe.lr, flags.lr);
  take(recipe.optimizer == "sgd" ? recipe.momentum : recipe.beta1, flags.momentum);
  take(recipe.weight_decay, flags.weight_decay);
  take(recipe.schedule, flags.schedule);
  take(recipe.label_smoothing, flags.label_smoothing);
  take(recipe.batch_size, flags.batch_size);
}

bool is_sample(const data::Splits& splits) {
  std::error_code unknown;
  return std::filesystem::equivalent(splits.path, data::locate("sample").value_or(""), unknown);
}

void note_data(const std::string& name, const data::Splits& splits) {
  if (is_sample(splits))
    note("data    the bundled sample of MNIST; for all of it: reel train --data mnist --download");
  else
    note("data    {}", is_data_name(name) ? fmt::format("{}, in {}", name, splits.path) : name);
  note("        {}", describe(splits));
  for (const std::string& remark : splits.notes) note("        {}", remark);
}

void record_data(Settings& settings, const std::string& name, const data::Splits& splits) {
  require(!splits.train.empty(), "{} has no images to train on: name other data, or lower --validation", splits.path);
  const Shape shape = splits.train.shape();
  settings.data = is_data_name(name) ? name : splits.path;
  settings.channels = shape[0];
  settings.height = shape[1];
  settings.width = shape[2];
  settings.classes = splits.classes;
  settings.mnist_digits = data::looks_like_mnist(splits.train);
  settings.examples = splits.train.size() + splits.validation.size() + splits.test.size();
  settings.fingerprint = fingerprint(splits);
}

}  // namespace

Run start_run(const TrainFlags& flags) {
  Settings settings;
  settings.model = flags.model;
  settings.seed = flags.seed;
  settings.shift = flags.shift;
  settings.flip = flags.flip;
  settings.set = flags.set.value_or("");
  settings.validation = flags.validation;
  take_running_flags(settings, flags);
  const Device device = choose_device(settings.device, settings.threads);
  if (!flags.precision) settings.precision = device.is_cuda() ? "tf32" : "fp32";

  const std::string name = flags.data.value_or(flags.download || data::locate("mnist") ? "mnist" : "sample");
  data::OpenOptions options{.validation = flags.validation, .set = settings.set};
  take(options.image_size, flags.image_size);
  // A folder that happens to be called "mnist" or "sample" is used only if it was named.
  const std::string place = flags.data || is_data_name(name) ? name : fetch_data(name);
  data::Splits splits = open_data(place, options, flags.download);
  record_data(settings, place, splits);
  require(!options.image_size || options.image_size == Pair(settings.height, settings.width),
          "--image-size is for folders of pictures, and {} holds arrays of shape {}: leave it out", name,
          settings.shape());
  require(flags.shift < std::min(settings.height, settings.width),
          "--shift {} would move images of {} x {} out of sight", flags.shift, settings.height, settings.width);

  const models::Model model = models::find(flags.model);
  model.check_fits(settings.task());
  settings.recipe = model.recipe;
  if (is_sample(splits)) model.suit_sample(settings.recipe);
  take_recipe_flags(settings.recipe, flags);
  take_length(settings.recipe, flags, splits.train.size());

  if (!leads()) return {std::move(settings), std::move(splits), device, RunFolder::none()};
  RunFolder folder = RunFolder::create(flags.out.empty() ? make_new_folder(flags.model) : flags.out, flags.overwrite);
  note_data(place, splits);
  return {std::move(settings), std::move(splits), device, std::move(folder)};
}

Run resume_run(const TrainFlags& flags) {
  RunFolder folder = RunFolder::open(flags.resume);
  if (leads()) folder.lock();
  Settings settings = load_settings(folder.settings());
  take_running_flags(settings, flags);
  const Device device = choose_device(settings.device, settings.threads);

  const std::string name = data_of_run(settings, flags);
  data::Splits splits = open_data(name, open_options(settings), flags.download);
  require(fingerprint(splits) == settings.fingerprint && splits.train.shape() == settings.shape(),
          "{} is not the data that this run was trained on: name that with --data, or start a new run", splits.path);
  if (flags.data) settings.data = is_data_name(name) ? name : splits.path;
  take_length(settings.recipe, flags, splits.train.size());
  note_data(name, splits);
  return {std::move(settings), std::move(splits), device, std::move(folder)};
}

std::string describe_recipe(const Settings& settings) {
  const models::Recipe& recipe = settings.recipe;
  std::vector<std::string> parts = {
      fmt::format("{} at {:g}{}", recipe.optimizer, recipe.lr, recipe.schedule == "constant" ? "" : " in one cycle"),
      fmt::format("batch {}", grouped(recipe.batch_size)), fmt::format("{} steps", grouped(recipe.steps)),
      fmt::format("{} start", recipe.init)};
  for (const auto& [name, value] : {std::pair("momentum", recipe.optimizer == "sgd" ? recipe.momentum : 0),
                                    {"dropout", recipe.dropout},
                                    {"weight decay", recipe.weight_decay},
                                    {"label smoothing", recipe.label_smoothing},
                                    {"shift", double(settings.shift)}})
    if (value != 0) parts.push_back(fmt::format("{} {:g}", name, value));
  if (settings.flip) parts.emplace_back("flips");
  return fmt::format("{}, seed {}, {}", joined(parts), settings.seed, settings.precision);
}

}  // namespace reel::cli
