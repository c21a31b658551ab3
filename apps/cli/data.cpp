// reel data info, fetch and export
#include <algorithm>
#include <set>

#include "cli/json.h"
#include "cli/setup.h"
#include "cli/text.h"
#include "reel/data/image.h"
#include "reel/data/viz/progress.h"

namespace reel::cli {
namespace {

constexpr size_t max_listed_classes = 100;

struct Part {
  std::string name;
  data::Dataset images;
};

std::vector<Part> labelled_parts(const data::Splits& splits) {
  return {{"train", splits.train}, {"validation", splits.validation}, {"test", splits.test}};
}

data::Splits open_named(const DataFlags& flags) {
  data::Splits splits =
      open_data(*flags.data, {.validation = flags.validation, .set = flags.set.value_or("")}, flags.download);
  for (const std::string& remark : splits.notes) note("{}", remark);
  return splits;
}

std::vector<int64_t> class_counts(const data::Dataset& images, size_t classes) {
  std::vector<int64_t> counts(classes);
  if (!images.empty())
    for (const int64_t label : images.targets().to_vector<int64_t>()) ++counts[label];
  return counts;
}

/// A folder's name for each class: never a path, never hidden, and never another class's.
std::vector<std::string> folder_names(std::vector<std::string> names) {
  std::set<std::string> taken;
  for (std::string& name : names) {
    std::ranges::replace_if(name, [](char c) { return c == '/' || c == '\0'; }, '_');
    if (name.empty() || name[0] == '.') name.insert(name.begin(), '_');
    while (!taken.insert(name).second) name += '_';
  }
  return names;
}

}  // namespace

void data_info(const DataFlags& flags) {
  const data::Splits splits = open_named(flags);
  const Shape shape = image_shape(splits);
  if (flags.json) {
    Json::object({{"path", splits.path},
                  {"classes", splits.classes},
                  {"shape", std::vector(shape.begin(), shape.end())},
                  {"train", splits.train.size()},
                  {"validation", splits.validation.size()},
                  {"test", splits.test.size()},
                  {"unlabelled", splits.unlabelled.size()}})
        .print();
    return;
  }
  fmt::print("{}\n{}\n", printable(splits.path), describe(splits));
  if (!splits.unlabelled.empty()) fmt::print("and {} images without labels\n", grouped(splits.unlabelled.size()));
  std::vector<std::vector<int64_t>> counts;
  fmt::print("\n");
  for (const Part& part : labelled_parts(splits)) {
    fmt::print("{:>10}  ", part.name);
    counts.push_back(class_counts(part.images, splits.classes.size()));
  }
  fmt::print("class\n");
  for (size_t i = 0; i < std::min(splits.classes.size(), max_listed_classes); ++i) {
    for (const std::vector<int64_t>& column : counts) fmt::print("{:>10}  ", grouped(column[i]));
    fmt::print("{}\n", printable(splits.classes[i]));
  }
  if (splits.classes.size() > max_listed_classes)
    fmt::print("and {} more\n", splits.classes.size() - max_listed_classes);
}

void data_fetch(const DataFlags& flags) {
  const std::string folder = fetch_data(*flags.data);
  if (flags.json)
    Json::object({{"path", folder}}).print();
  else
    fmt::print("{} is in {}\n", *flags.data, printable(folder));
}

void data_export(const DataFlags& flags) {
  const data::Splits splits = open_named(flags);
  std::vector<Part> parts;
  int64_t total = 0;
  for (const auto& [name, images] : labelled_parts(splits)) {
    if (!flags.split.empty() && name != flags.split) continue;
    const data::Dataset chosen = flags.count ? images.slice(0, *flags.count - total) : images;
    if (chosen.empty()) continue;
    parts.push_back({fmt::format("{}/{}", flags.out, name), chosen});
    require(!exists(parts.back().name), "{} already exists: remove it, or choose another --out", parts.back().name);
    total += chosen.size();
  }
  require(total > 0, "{} has no {} images", splits.path, flags.split.empty() ? "labelled" : flags.split);

  const std::vector<std::string> classes = folder_names(splits.classes);
  viz::ProgressBar bar(total, {.label = "export", .unit = "images"});
  for (const auto& [part_folder, images] : parts) {
    const size_t digits = std::max<size_t>(5, std::to_string(images.size()).size());
    for (int64_t i = 0; i < images.size(); ++i) {
      const auto [image, label] = images[i];
      const std::string folder = fmt::format("{}/{}", part_folder, classes[label.item<int64_t>()]);
      make_folder(folder);
      data::save_image(image, fmt::format("{}/{:0{}}.{}", folder, i, digits, flags.format));
      bar.advance();
    }
  }
  bar.finish();
  if (flags.json)
    Json::object({{"path", flags.out}, {"images", total}}).print();
  else
    fmt::print("wrote {} images to {}\n", grouped(total), printable(flags.out));
}

}  // namespace reel::cli
