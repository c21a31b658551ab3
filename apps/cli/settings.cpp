#include "cli/settings.h"

#include <nlohmann/json.hpp>

#include "reel/data/files.h"

namespace reel::cli {
namespace {

using Json = nlohmann::ordered_json;

/// Raise it when older releases would misread the file. A field added later must be optional.
constexpr int format = 1;

void for_each_field(auto& settings, const auto& visit) {
  auto& recipe = settings.recipe;
  visit("model", settings.model);
  visit("init", recipe.init);
  visit("dropout", recipe.dropout);
  visit("optimizer", recipe.optimizer);
  visit("lr", recipe.lr);
  visit("momentum", recipe.momentum);
  visit("beta1", recipe.beta1);
  visit("beta2", recipe.beta2);
  visit("weight_decay", recipe.weight_decay);
  visit("schedule", recipe.schedule);
  visit("warmup", recipe.warmup);
  visit("label_smoothing", recipe.label_smoothing);
  visit("batch_size", recipe.batch_size);
  visit("steps", recipe.steps);
  visit("seed", settings.seed);
  visit("shift", settings.shift);
  visit("flip", settings.flip);
  visit("precision", settings.precision);
  visit("data", settings.data);
  visit("set", settings.set);
  visit("validation", settings.validation);
  visit("channels", settings.channels);
  visit("height", settings.height);
  visit("width", settings.width);
  visit("classes", settings.classes);
  visit("mnist_digits", settings.mnist_digits);
  visit("examples", settings.examples);
  visit("fingerprint", settings.fingerprint);
  visit("device", settings.device);
  visit("threads", settings.threads);
  visit("validate_every", settings.validate_every);
  visit("checkpoint_every", settings.checkpoint_every);
}

Json encode(const auto& number) { return number; }

template <class T>
Json encode(const std::optional<T>& number) {
  return number ? Json(*number) : Json();
}

/// A file's name need not be UTF-8, as JSON's strings must. Such a name is kept as a list of bytes.
Json encode(const std::string& text) {
  const auto dumped = [&](Json::error_handler_t handler) { return Json(text).dump(-1, ' ', false, handler); };
  if (dumped(Json::error_handler_t::ignore) == dumped(Json::error_handler_t::replace)) return text;
  return std::vector<uint8_t>(text.begin(), text.end());
}

Json encode(const std::vector<std::string>& texts) {
  Json list = Json::array();
  for (const std::string& text : texts) list.push_back(encode(text));
  return list;
}

void decode(const Json& json, auto& number) { json.get_to(number); }

template <class T>
void decode(const Json& json, std::optional<T>& number) {
  if (!json.is_null()) number = json.get<T>();
}

void decode(const Json& json, std::string& text) {
  if (!json.is_array()) return void(json.get_to(text));
  const auto bytes = json.get<std::vector<uint8_t>>();
  text.assign(bytes.begin(), bytes.end());
}

void decode(const Json& json, std::vector<std::string>& texts) {
  for (const Json& text : json) decode(text, texts.emplace_back());
}

}  // namespace

void save_settings(const Settings& settings, const std::string& path) {
  Json json = {{"format", format}};
  for_each_field(settings, [&](const char* name, const auto& value) { json[name] = encode(value); });
  data::write_file(path, json.dump(2) + "\n");
}

Settings load_settings(const std::string& path) {
  Settings settings;
  try {
    const Json json = Json::parse(data::read_file(path));
    const int found = json.at("format");
    require(found <= format, "{} has format {}, and this release reads up to {}: use a newer Reel", path, found,
            format);
    for_each_field(settings, [&](const char* name, auto& value) { decode(json.at(name), value); });
  } catch (const Json::exception& error) {
    fail("{} is damaged ({}): restore it from a copy", path, error.what());
  }
  const int64_t least = std::min({settings.channels, settings.height, settings.width, int64_t(settings.classes.size()),
                                  settings.recipe.batch_size, settings.checkpoint_every.value_or(1)});
  require(least > 0 && settings.recipe.steps >= 0 && settings.validate_every.value_or(0) >= 0,
          "{} is damaged (a size or count is out of range): restore it from a copy", path);
  return settings;
}

}  // namespace reel::cli
