// What a network makes of a set of images.
#pragma once

#include "reel/data/dataset.h"
#include "reel/nn/containers.h"

namespace reel::cli {

/// A confusion matrix grows with the square of the classes.
constexpr int64_t max_confusion_classes = 2000;

struct Score {
  std::vector<int64_t> predicted;
  std::vector<float> probability;  ///< of the predicted class
  // Where the images have labels.
  std::vector<int64_t> truth;
  int64_t correct = 0;
  double loss = 0;

  /// NaN without labels.
  double accuracy() const { return double(correct) / double(truth.size()); }
  /// Such as "98.81% (9,881 of 10,000)".
  std::string summary() const;
  /// A row for each true class, a column for each predicted one.
  std::vector<std::vector<int64_t>> confusion(size_t classes) const;
  /// As Kaggle wants it: ImageId,Label.
  std::string submission(const std::vector<std::string>& classes) const;
};

/// It draws no random number and leaves the network as it was, so training goes on as if it had not been called.
Score score(nn::Sequential& network, const data::Dataset& images, Device device);

}  // namespace reel::cli
