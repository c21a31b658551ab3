// reel predict
#include <algorithm>
#include <filesystem>

#include "cli/json.h"
#include "cli/score.h"
#include "cli/setup.h"
#include "cli/text.h"
#include "reel/data/data.h"

namespace reel::cli {
namespace fs = std::filesystem;
namespace {

struct Prediction {
  std::string file;
  int64_t image;  ///< its number, from 1, in a file of many; 0 for a picture
  int64_t label;
  double probability;
};

std::vector<std::string> pictures_in(const std::string& folder) {
  std::vector<std::string> files;
  for (auto entry = fs::recursive_directory_iterator(folder); entry != fs::end(entry); ++entry) {
    if (entry->path().filename().string().starts_with('.'))
      entry.disable_recursion_pending();
    else if (entry->is_regular_file() && data::is_image_file(entry->path()))
      files.push_back(entry->path());
  }
  require(!files.empty(), "there is no PNG or JPEG file in {}", folder);
  std::ranges::sort(files);
  return files;
}

Tensor load_picture(const std::string& file, const Settings& settings, bool raw) {
  if (raw || !settings.mnist_digits)
    return data::load_image(file, {.channels = int(settings.channels), .size = Pair(settings.height, settings.width)});
  const Tensor photo = data::load_image(file);
  try {
    return data::digit_from_photo(photo);
  } catch (const Error& error) {
    fail("{}: {}. With --raw it is used as it is", file, error.what());
  }
}

class Predictor {
 public:
  explicit Predictor(const PredictFlags& flags) : trained_(flags.run, flags), raw_(flags.raw) {}

  void add(const std::string& path) {
    require(exists(path), "cannot read {}: there is no such file or folder", path);
    if (fs::is_directory(path))
      add_pictures(pictures_in(path));
    else if (data::is_image_file(path))
      add_pictures({path});
    else
      add_table(path);
  }

  void print_json() const {
    std::vector<Json> list;
    for (const Prediction& one : predictions_) {
      Json::Fields fields = {{"file", one.file}, {"label", classes()[one.label]}, {"probability", one.probability}};
      if (one.image > 0) fields.emplace_back("image_id", one.image);
      list.push_back(Json::object(fields));
    }
    Json::object({{"predictions", list}}).print();
  }

  void print() const {
    if (is_one_table()) return fmt::print("{}", csv());
    for (const Prediction& one : predictions_)
      fmt::print("{}{}: {} ({:.1f}%)\n", printable(one.file), one.image > 0 ? fmt::format(", image {}", one.image) : "",
                 printable(classes()[one.label]), 100 * one.probability);
  }

  std::string csv() const {
    if (is_one_table()) return table_.submission(classes());
    std::string text = "file,image_id,label,probability\n";
    for (const Prediction& one : predictions_)
      text += fmt::format("{},{},{},{:.6f}\n", csv_cell(one.file), one.image > 0 ? std::to_string(one.image) : "",
                          csv_cell(classes()[one.label]), one.probability);
    return text;
  }

 private:
  const std::vector<std::string>& classes() const { return trained_.settings.classes; }
  bool is_one_table() const { return table_.predicted.size() == predictions_.size(); }

  Score run(const data::Dataset& images) {
    const Autocast precision(parse_precision(trained_.settings.precision));
    return score(trained_.network, images, trained_.device);
  }

  void add_pictures(const std::vector<std::string>& files) {
    const auto load = [&](int64_t i) { return data::Example{load_picture(files[i], trained_.settings, raw_), {}}; };
    const data::Dataset pictures(int64_t(files.size()), load);
    trained_.check_fits(pictures.shape(), files.front());
    const Score result = run(pictures);
    for (size_t i = 0; i < files.size(); ++i)
      predictions_.push_back({files[i], 0, result.predicted[i], result.probability[i]});
  }

  void add_table(const std::string& file) {
    const data::Dataset images = data::open_unlabelled(file);
    trained_.check_fits(images.shape(), file);
    table_ = run(images);
    for (int64_t i = 0; i < images.size(); ++i)
      predictions_.push_back({file, i + 1, table_.predicted[i], table_.probability[i]});
  }

  Trained trained_;
  bool raw_;
  std::vector<Prediction> predictions_;
  Score table_;  ///< of the last file of many images
};

}  // namespace

void predict(const PredictFlags& flags) {
  require(flags.overwrite || !exists(flags.out), "{} already exists: choose another --out, or add --overwrite",
          flags.out);
  Predictor predictor(flags);
  for (const std::string& path : flags.files) predictor.add(path);
  if (!flags.out.empty()) {
    data::write_file(flags.out, predictor.csv());
    note("wrote {}", flags.out);
  }
  if (flags.json)
    predictor.print_json();
  else if (flags.out.empty())
    predictor.print();
}

}  // namespace reel::cli
