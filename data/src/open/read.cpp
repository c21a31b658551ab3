// From chosen files to parts: which array is what, and the habits of well-known data sets.
#include <algorithm>
#include <sstream>

#include "formats/formats.h"
#include "open/found.h"
#include "reel/core/ops/views.h"

namespace reel::data {
namespace {

/// One split's arrays, as stored.
struct Arrays {
  Table table;
  std::string images_file, labels_file;
};
using AllArrays = std::array<Arrays, 4>;

void place(AllArrays& all, const Tensor& array, const std::string& file, Split split, Role role) {
  Arrays& arrays = all[size_t(split)];
  const bool labels = role == Role::Unnamed ? array.dim() == 1 : role == Role::Labels;
  std::string& known = labels ? arrays.labels_file : arrays.images_file;
  require(known.empty(), "{} and {} could both be the {}; name them like x_train, y_train, x_test and y_test", known,
          file, labels ? "labels" : "images");
  known = file;
  (labels ? arrays.table.labels : arrays.table.images) = array;
}

void place_npz(AllArrays& all, const DataFile& file) {
  const auto wanted = [](const std::string& key) {
    const Name name(key);
    if (name.has("names") || name.has("name") || base_name(key).starts_with('.')) return false;
    return name.role != Role::Unnamed || name.rest.empty() || name.has("arr");
  };
  const StateDict arrays = read_npz(file.path, wanted);
  require(!arrays.empty(), "{}: it holds no arrays named like x_train, y_train, x_test and y_test", file.path);
  for (const auto& [key, array] : arrays) {
    const Name name(key);
    place(all, array, fmt::format("{} ({})", file.path, excerpt(key)),
          name.split == Split::Unnamed ? file.name.split : name.split,
          name.role == Role::Unnamed && arrays.size() == 1 ? file.name.role : name.role);
  }
}

void place_file(AllArrays& all, const DataFile& file) {
  if (file.format == Format::Npz) return place_npz(all, file);
  if (file.format == Format::Csv) {
    all[size_t(file.name.split)] = {read_csv(file.path), file.path, file.path};
    return;
  }
  const auto input = open_unpacked(file.path);
  Tensor array = file.format == Format::Idx ? read_idx(*input) : read_npy(*input);
  if (file.format == Format::Idx && array.dim() == 2 && array.dtype() == DType::Int32 && array.size(1) == 8)
    array = select(array, 1, 0);  // QMNIST follows the class with seven facts about the writer
  place(all, array, file.path, file.name.split, file.name.role);
}

void place_cifar(AllArrays& all, const std::vector<DataFile>& files) {
  for (size_t split = 0; split < all.size(); ++split) {
    std::vector<std::string> paths;
    for (const DataFile& file : files)
      if (file.name.split == Split(split)) paths.push_back(file.path);
    if (!paths.empty()) all[split] = {read_cifar(paths), paths[0], paths[0]};
  }
}

/// A file may be there packed and unpacked, or downloaded twice. Files of the same name that differ are not guessed at.
std::vector<DataFile> without_copies(const std::vector<DataFile>& files) {
  std::vector<DataFile> kept;
  for (const DataFile& file : files) {
    const auto twin = std::ranges::find_if(kept, [&](const DataFile& other) {
      return other.name.split == file.name.split && other.name.rest == file.name.rest &&
             (other.name.role == file.name.role || file.format == Format::Csv);
    });
    if (twin == kept.end()) {
      kept.push_back(file);
      continue;
    }
    if (twin->name.has("idx2") != file.name.has("idx2")) continue;  // QMNIST has its labels in two forms
    constexpr int64_t compared = 64 << 10;
    require(open_unpacked(twin->path)->peek(compared) == open_unpacked(file.path)->peek(compared),
            "{} and {} should be copies of one file, but differ; remove the wrong one", twin->path, file.path);
  }
  return kept;
}

std::vector<std::string> split_at(char separator, const std::string& text) {
  std::vector<std::string> items;
  std::istringstream stream(text);
  for (std::string item; std::getline(stream, item, separator);) items.push_back(item);
  return items;
}

std::vector<std::string> emnist_classes(const Name& name) {
  const std::string digits = "0123456789", capitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::string all = digits;
  if (name.has("letters")) all = capitals;
  if (name.has("balanced") || name.has("bymerge")) all = digits + capitals + "abdefghnqrt";
  if (name.has("byclass")) all = digits + capitals + "abcdefghijklmnopqrstuvwxyz";
  std::vector<std::string> classes;
  for (const char letter : all) classes.emplace_back(1, letter);
  return classes;
}

std::vector<std::string> known_classes(const DataFile& file) {
  if (file.format == Format::Cifar) return split_at(',', "airplane,automobile,bird,cat,deer,dog,frog,horse,ship,truck");
  // Their files have MNIST's names, so only the nearest folders tell.
  const std::vector<std::string> steps = split_at('/', file.path);
  for (size_t up = 1; up <= std::min<size_t>(3, steps.size()); ++up) {
    const Name name(steps[steps.size() - up]);
    if (name.has("fashionmnist") || (name.has("fashion") && name.has("mnist")))
      return split_at(',', "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot");
    if (name.has("kmnist")) return split_at(',', "o,ki,su,tsu,na,ha,ma,ya,re,wo");
    if (name.has("mnist")) break;
  }
  return {};
}

/// A table's labels are text. If all are numbers, they number the classes.
void read_names_as_numbers(Found& found) {
  int64_t labels = 0, words = 0;
  std::string first_word;
  for (const Part& part : found.parts) {
    if (part.names.empty()) continue;
    labels += std::ssize(part.labels);
    for (const int64_t label : part.labels)
      if (!parse_number(part.names[label]) && words++ == 0)
        first_word = fmt::format("{}: it has the label '{}'", part.file, excerpt(part.names[label]));
  }
  if (20 * words > labels) return;
  require(words == 0, "{}, but nearly all other labels are numbers; correct it", first_word);
  for (Part& part : found.parts) {
    if (part.names.empty()) continue;
    for (int64_t& label : part.labels) label = as_label(*parse_number(part.names[label]), part.file);
    part.names.clear();
  }
}

void put_emnist_right(Found& found, const Name& name) {
  found.classes = emnist_classes(name);
  found.notes.emplace_back("EMNIST stores its images transposed; they were turned upright.");
  for (Part& part : found.parts) {
    if (!part.images) continue;
    part.images->inputs = transpose(part.images->inputs, 2, 3).contiguous(Layout::ChannelsLast);
    if (!name.has("letters") || !part.names.empty()) continue;
    for (int64_t& label : part.labels)
      require(label-- > 0, "{}: it has the label 0, but EMNIST numbers its letters 1 to 26", part.file);
  }
}

}  // namespace

Found read_files(const std::vector<DataFile>& files, bool with_labels) {
  const std::vector<DataFile> distinct = without_copies(files);
  const DataFile& first = distinct.at(0);
  AllArrays all;
  if (first.format == Format::Cifar)
    place_cifar(all, distinct);
  else
    for (const DataFile& file : distinct) place_file(all, file);

  Found found;
  for (size_t split = 0; split < all.size(); ++split) {
    auto [table, images_file, labels_file] = std::move(all[split]);
    if (!with_labels) table = {table.images, {}};
    require(table.images.defined() || !table.labels.defined(), "{}: the images for these labels are missing",
            labels_file);
    if (!table.images.defined()) continue;
    Part& part = found.parts[split];
    part = {images_file, detail::make_source(as_images(table.images, images_file, found.notes)), {}, table.names};
    require(table.labels.defined() || !with_labels || first.format != Format::Idx,
            "{}: the labels for these images are missing; their file has 'labels' in place of 'images'", images_file);
    if (!table.labels.defined()) continue;
    part.labels = table.names.empty() ? as_labels(table.labels, labels_file) : table.labels.to_vector<int64_t>();
    require(std::ssize(part.labels) == part.images->size, "{} holds {} images, but {} holds {} labels", images_file,
            part.images->size, labels_file, part.labels.size());
  }
  read_names_as_numbers(found);
  found.classes = known_classes(first);
  if (first.name.has("emnist") && (first.format == Format::Idx || first.format == Format::Csv))
    put_emnist_right(found, first.name);
  return found;
}

}  // namespace reel::data
