#include <algorithm>
#include <cmath>
#include <filesystem>
#include <numeric>
#include <set>

#include "formats/input.h"
#include "open/found.h"
#include "reel/core/ops/creation.h"
#include "reel/data/fetch.h"
#include "reel/data/limits.h"

namespace reel::data {
namespace {

namespace fs = std::filesystem;

constexpr int64_t validation_share = 12;

std::string absolute_path(const std::string& given) {
  // Not canonical: a link's own name may be what says what the file is.
  std::string path = fs::absolute(given);
  std::error_code ignored;
  if (path.find("/..") != std::string::npos) path = fs::weakly_canonical(path, ignored);
  path = fs::path(path).lexically_normal();
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

std::string resolve(const std::string& path_or_name) {
  std::error_code error;
  if (fs::exists(path_or_name, error)) return absolute_path(path_or_name);
  require(!error, "cannot read {}: {}", path_or_name, error.message());
  const std::vector<std::string> names = known_names();
  require(std::ranges::count(names, path_or_name) > 0, "{}: there is no such file or folder, and it is none of {}",
          path_or_name, listed(names));
  if (const auto folder = locate(path_or_name)) return *folder;
  if (path_or_name == "sample") return fetch(path_or_name);  // never a download: this only says that it is missing
  fail("{0} is not on this machine; get it with `reel data fetch {0}`", path_or_name);
}

/// Says why nothing was found. What people most often point at instead is a pickle, or pictures without classes.
[[noreturn]] void reject_folder(const Folder& folder) {
  std::vector<const Folder*> near = {&folder};
  for (const Folder& inner : folder.folders) near.push_back(&inner);
  for (const Folder* place : near) {
    for (const std::string& file : place->files) {
      const std::string extension = extension_of(file);
      require(file != "data_batch_1",
              "{}: this is CIFAR-10's Python version, and pickles are never opened; get the "
              "binary version with `reel data fetch cifar10`",
              place->path);
      require(extension != "pkl" && extension != "pt", "{}/{}: pickles are never opened; save the data as .npz",
              place->path, file);
    }
  }
  fail("{}: it holds no IDX, NumPy, CSV or CIFAR-10 files, and no PNG or JPEG pictures in a folder for each class{}",
       folder.path, folder.files.empty() ? "" : "; it has " + listed(folder.files));
}

Found read_folder(const std::string& path, const OpenOptions& options,
                  const std::shared_ptr<const std::string>& unpacked);

/// Messages name the archive, and not the temporary folder.
Found read_archives(const std::vector<std::string>& archives, const std::string& shown, const OpenOptions& options) {
  const auto unpacked = unpack(archives);
  const auto renamed = [&](std::string text) {
    for (size_t at = 0; (at = text.find(*unpacked, at)) != std::string::npos; at += shown.size())
      text.replace(at, unpacked->size(), shown);
    return text;
  };
  try {
    Found found = read_folder(*unpacked, options, unpacked);
    for (Part& part : found.parts) part.file = renamed(part.file);
    return found;
  } catch (const Error& error) {
    throw Error(renamed(error.what()));
  }
}

Found read_folder(const std::string& path, const OpenOptions& options,
                  const std::shared_ptr<const std::string>& unpacked) {
  const Folder folder = list_folder(path, limits::folder_depth);
  std::vector<std::string> archives;
  for (const std::string& file : folder.files)
    if (is_archive_name(file) && !unpacked) archives.push_back(fs::path(path) / file);
  const bool pictures = holds_class_folders(folder);
  if (const auto files = choose_files(folder, options.set, pictures || !archives.empty()); !files.empty())
    return read_files(files);
  if (pictures) return read_pictures(folder, options, unpacked);
  if (archives.empty()) reject_folder(folder);
  const auto same_set = [&](const std::string& archive) {
    const auto title = [](const std::string& file) { return Name(base_name(file)).rest; };
    return title(archive) == title(archives[0]);
  };
  require(std::ranges::all_of(archives, same_set), "{}: it holds several archives; give one of {}", path,
          listed(archives));
  return read_archives(archives, archives.size() == 1 ? archives[0] : path, options);
}

/// A reader that runs out of memory does not know the file's name.
template <class Read>
Found naming_the_path(const std::string& path, Read read) {
  try {
    Found found = read();
    empty_cache(Device::cpu());  // what conversions freed is too large to be of use again
    return found;
  } catch (const std::bad_alloc&) {
    fail("{}: there is not enough memory to read it", path);
  }
}

Found read_path(const std::string& path, const OpenOptions& options) {
  if (fs::is_directory(path)) return read_folder(path, options, nullptr);
  if (is_archive_name(path)) return read_archives({path}, path, options);
  return read_files(with_partners(identify(path)));
}

/// Numbers the named classes of all parts by one list.
std::vector<std::string> number_by_name(Found& found, const Part& main, const std::vector<std::string>& given) {
  std::vector<std::string> classes = given.empty() ? main.names : given;
  if (given.empty()) std::ranges::sort(classes, natural_less);
  require(std::ssize(classes) <= limits::classes, "{}: it has {} classes, but the limit is {}", main.file,
          classes.size(), limits::classes);
  std::map<std::string_view, int64_t> numbers;
  for (const std::string& name : classes) numbers.emplace(name, numbers.size());
  for (Part& part : found.parts) {
    for (const std::string& name : part.names)
      if (!numbers.contains(name))
        fail("{}: its class '{}' is not among the training classes: {}", part.file, excerpt(name), listed(classes));
    for (int64_t& label : part.labels) label = numbers[part.names[label]];
  }
  return classes;
}

/// Gives the classes' names, and leaves every label as an index into them.
std::vector<std::string> number_classes(Found& found, const Part& main, const std::vector<std::string>& given) {
  if (!main.names.empty()) return number_by_name(found, main, given);
  std::set<int64_t> used;
  for (const Part& part : found.parts) used.insert(part.labels.begin(), part.labels.end());
  std::vector<std::string> classes(*used.rbegin() + 1);
  for (size_t i = 0; i < classes.size(); ++i) classes[i] = std::to_string(i);
  if (given.empty()) return found.classes.size() >= classes.size() ? found.classes : classes;

  // A model that learned from folders named 1 to 26 calls its class 0 "1".
  const auto is_given = [&](int64_t label) { return std::ranges::count(given, classes[label]) > 0; };
  if (found.classes.empty() && std::ranges::all_of(used, is_given)) {
    for (Part& part : found.parts)
      for (int64_t& label : part.labels) label = std::ranges::find(given, classes[label]) - given.begin();
    return given;
  }
  require(classes.size() <= given.size(), "{}: it has the label {}, but the model has only {} classes", main.file,
          classes.size() - 1, given.size());
  return given;
}

/// In mixed data a label repeats the one before only by chance, and the first `count` are a fair sample.
bool is_sorted_by_class(const std::vector<int64_t>& labels, int64_t count) {
  const auto all = double(labels.size());
  std::map<int64_t, std::pair<double, double>> shares;  // of all, and of the first
  double changes = 0, expected_changes = all, unfairness = 0;
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    shares[labels[i]].first += 1 / all;
    if (i < count) shares[labels[i]].second += 1 / double(count);
    if (i > 0 && labels[i] != labels[i - 1]) ++changes;
  }
  for (const auto& [label, share] : shares) {
    expected_changes -= all * share.first * share.first;
    unfairness += std::abs(share.first - share.second) / 2;
  }
  return 2 * changes < expected_changes || unfairness > 0.1 + std::sqrt(double(shares.size()) / double(count));
}

/// Moves `count` examples out of `data`, and gives them: the first in `order` of each class, in proportion.
Dataset take_from_each_class(Dataset& data, const std::vector<int64_t>& order, int64_t count) {
  const auto labels = data.targets().to_vector<int64_t>();
  std::map<int64_t, int64_t> quotas;
  for (const int64_t label : labels) ++quotas[label];
  int64_t seen = 0, granted = 0;
  for (auto& [label, quota] : quotas) {
    seen += quota;
    quota = count * seen / data.size() - granted;
    granted += quota;
  }
  std::vector<int64_t> taken, left;
  for (const int64_t i : order) (quotas[labels[i]]-- > 0 ? taken : left).push_back(i);
  std::ranges::sort(taken);
  std::ranges::sort(left);
  return std::exchange(data, data.subset(left)).subset(taken);
}

void cut_test(Splits& splits, const std::string& file, const OpenOptions& options) {
  const int64_t size = splits.train.size(), count = std::llround(double(size) * options.test_fraction);
  splits.test = take_from_each_class(splits.train, detail::permutation(size, {options.seed, 0}), count);
  if (count > 0 && count < size)
    splits.notes.push_back(
        fmt::format("There is no labelled test part, so {} was split at random (seed {}): {} of its {} images test.",
                    base_name(file), options.seed, count, size));
}

void cut_validation(Splits& splits, const OpenOptions& options) {
  const int64_t size = splits.train.size(),
                count = size == 0 ? 0 : options.validation.value_or(size / validation_share);
  require(count == 0 || (count > 0 && count < size), "{}: cannot validate on {} of its {} training images", splits.path,
          count, size);
  if (count > 0 && is_sorted_by_class(splits.train.targets().to_vector<int64_t>(), count)) {
    std::vector<int64_t> order(size);
    std::iota(order.begin(), order.end(), 0);
    splits.validation = take_from_each_class(splits.train, order, count);
    splits.notes.emplace_back("The data is sorted by class, so the first images of each class validate.");
  } else {
    splits.validation = splits.train.slice(0, count);
    splits.train = splits.train.slice(count, size);
  }
}

/// Leaves the part to train on in found[Split::Train], and takes out a test part without labels.
void assign_parts(Found& found, Splits& splits, const OpenOptions& options) {
  Part &train = found[Split::Train], &test = found[Split::Test], &unnamed = found[Split::Unnamed];
  if (!train.images) std::swap(train, unnamed);
  if (unnamed.images)
    splits.notes.push_back(fmt::format("{} names no split, and was left out.", base_name(unnamed.file)));
  unnamed = {};
  if (train.images && test.images && test.labels.empty()) {
    splits.notes.push_back(fmt::format("{} has no labels, so it can only be predicted on.", base_name(test.file)));
    splits.unlabelled = Dataset(std::exchange(test, {}).images);
  }
  if (!test.images) std::swap(test, found[Split::Validation]);
  if (!train.images) {
    require(options.test_fraction == 1 || !fs::is_directory(splits.path) || test.labels.empty(),
            "{}: it holds test data ({}), but the training data is missing", splits.path, base_name(test.file));
    std::swap(train, test);
  }
  require(train.images != nullptr, "{}: it holds no images", splits.path);
  for (const Part& part : found.parts) {
    if (!part.images) continue;
    require(!part.labels.empty(), "{}: these images have no labels, so they can be predicted on but not learned from",
            part.file);
    const Shape own = Dataset(part.images).shape(), wanted = Dataset(train.images).shape();
    require(own == wanted, "{} holds images {}, but {} holds images {}", train.file, wanted, part.file, own);
  }
}

Dataset labelled(const Part& part) {
  part.images->targets = tensor(part.labels);
  return Dataset(part.images);
}

}  // namespace

Splits open(const std::string& path_or_name, const OpenOptions& options) {
  require(options.test_fraction >= 0 && options.test_fraction <= 1, "open: test_fraction is {}, but must be 0 to 1",
          options.test_fraction);
  Splits splits;
  splits.path = resolve(path_or_name);
  Found found = naming_the_path(splits.path, [&] { return read_path(splits.path, options); });
  splits.notes = found.notes;
  assign_parts(found, splits, options);

  const Part& train = found[Split::Train];
  splits.classes = number_classes(found, train, options.classes);
  require(options.test_fraction == 1 || std::ranges::count(train.labels, train.labels[0]) < std::ssize(train.labels),
          "{}: all its images are of one class, '{}', and there is nothing to learn", train.file,
          splits.classes[train.labels[0]]);
  splits.train = labelled(train);
  if (found[Split::Test].images)
    splits.test = labelled(found[Split::Test]);
  else
    cut_test(splits, train.file, options);
  if (found[Split::Validation].images && !options.validation)
    splits.validation = labelled(found[Split::Validation]);
  else
    cut_validation(splits, options);
  return splits;
}

Dataset open_unlabelled(const std::string& path) {
  Found found = naming_the_path(path, [&] { return read_files({identify(path)}, false); });
  for (const Split split : {Split::Test, Split::Unnamed, Split::Validation, Split::Train})
    if (found[split].images) return Dataset(found[split].images);
  fail("{}: it holds labels, and no images", path);
}

}  // namespace reel::data
