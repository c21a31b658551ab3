#include "cli/score.h"

#include <algorithm>

#include "cli/text.h"
#include "reel/core/modes.h"
#include "reel/core/ops.h"
#include "reel/data/loader.h"

namespace reel::cli {
namespace {

/// A batch that fills a GPU, or whose activations stay in a CPU's cache.
int64_t batch_size_for(const Shape& image, Device device) {
  const int64_t pixels = device.is_cpu() ? 200'000 : 2'000'000;
  return std::clamp<int64_t>(pixels / (image[1] * image[2]), 1, 2500);
}

}  // namespace

Score score(nn::Sequential& network, const data::Dataset& images, Device device) {
  Score result;
  if (images.empty()) return result;
  const NoGrad no_grad;
  const bool was_training = network.is_training();
  network.eval();
  std::vector<Tensor> best, classes, losses;
  const int64_t batch_size = batch_size_for(images.shape(), device);
  for (const auto& [inputs, labels] : data::Loader(images, {.batch_size = batch_size, .seed = 0, .device = device})) {
    const Tensor logits = network(inputs).to(DType::Float32);
    const Ranked top = max(softmax(logits, 1), 1);
    best.push_back(top.values);
    classes.push_back(top.indices);
    if (labels.defined()) losses.push_back(cross_entropy(logits, labels, {.reduction = Reduction::Sum}));
  }
  network.train(was_training);

  result.predicted = cat(classes).to_vector<int64_t>();
  result.probability = cat(best).to_vector<float>();
  if (losses.empty()) return result;
  result.truth = images.targets().to_vector<int64_t>();
  result.loss = sum(stack(losses)).item<double>() / double(images.size());
  for (size_t i = 0; i < result.truth.size(); ++i) result.correct += int64_t(result.predicted[i] == result.truth[i]);
  return result;
}

std::string Score::summary() const {
  return fmt::format("{:.2f}% ({} of {})", 100 * accuracy(), grouped(correct), grouped(int64_t(truth.size())));
}

std::vector<std::vector<int64_t>> Score::confusion(size_t classes) const {
  std::vector counts(classes, std::vector<int64_t>(classes));
  for (size_t i = 0; i < truth.size(); ++i) ++counts.at(truth[i]).at(predicted[i]);
  return counts;
}

std::string Score::submission(const std::vector<std::string>& classes) const {
  std::string csv = "ImageId,Label\n";
  for (size_t i = 0; i < predicted.size(); ++i) csv += fmt::format("{},{}\n", i + 1, csv_cell(classes[predicted[i]]));
  return csv;
}

}  // namespace reel::cli
