// Labelled images, from whatever form they were saved in.
#pragma once

#include "reel/data/dataset.h"

namespace reel::data {

/// Inputs are images [C, H, W], and targets int64 labels that index `classes`.
struct Splits {
  Dataset train, validation, test;
  Dataset unlabelled;  ///< a test file without labels, such as Kaggle's; `test` is then cut from the training file
  std::vector<std::string> classes;
  std::vector<std::string> notes;  ///< what was decided on the way, in sentences to show to the user
  std::string path;                ///< absolute, also when a name was opened
};

struct OpenOptions {
  /// How many training images validate. Unset: the data's own validation part, or else the first twelfth (of each
  /// class, if the data is sorted by class).
  std::optional<int64_t> validation{};
  /// Which one, where a folder holds several: "letters" among EMNIST's six, say.
  std::string set{};
  /// The share of each class, chosen by `seed`, that tests when the data has no labelled test part. With 1, all do.
  double test_fraction = 1.0 / 6;
  uint64_t seed = 0;
  /// A trained model's classes. Data whose classes have names is numbered by this list, and may lack some of it.
  std::vector<std::string> classes{};

  // For folders of images.
  std::optional<Pair> image_size{};     ///< unset: the usual size if that is small, else 64 x 64 at most
  int channels = 0;                     ///< 1 or 3; 0 for what the images have
  int64_t stream_above = 256LL << 20U;  ///< bytes, on disk or decoded; a larger folder is decoded batch by batch
};

/// A file, a folder or an archive of IDX, NumPy, CSV, CIFAR-10 or image files; or one of known_names(), if no such path
/// exists. It never uses the network.
Splits open(const std::string& path_or_name, const OpenOptions& options = {});

/// All the images of one CSV, IDX or NumPy file, in order and without labels: what to predict on.
Dataset open_unlabelled(const std::string& path);

}  // namespace reel::data
