// reel eval
#include <algorithm>
#include <numeric>

#include "cli/json.h"
#include "cli/score.h"
#include "cli/setup.h"
#include "cli/text.h"

namespace reel::cli {
namespace {

/// Wider matrices do not fit a terminal.
constexpr size_t max_printed_columns = 20;

/// Data without a test part is scored whole, unless it is the run's own: that is split as it was for training.
data::Splits open_for_testing(const Settings& settings, const EvalFlags& flags) {
  const std::string name = data_of_run(settings, flags);
  const data::OpenOptions as_trained = open_options(settings);
  if (!flags.data && !flags.set) return open_data(name, as_trained, flags.download);

  data::OpenOptions options = as_trained;
  options.validation = 0;
  options.set = flags.set.value_or(name == settings.data ? settings.set : "");
  options.test_fraction = 1;
  data::Splits whole = open_data(name, options, flags.download);
  if (!whole.train.empty() || whole.validation.size() + whole.test.size() != settings.examples) return whole;
  data::Splits split = open_data(name, as_trained, false);
  return fingerprint(split) == settings.fingerprint ? split : whole;
}

void print_classes(const std::vector<std::string>& classes, const std::vector<std::vector<int64_t>>& confusion) {
  const bool with_matrix = classes.size() <= max_printed_columns;
  size_t width = 5;
  for (const std::string& name : classes) width = std::max(width, printable(name).size());
  fmt::print("\n{:{}}  accuracy{}", "class", width, with_matrix ? "  taken for" : "");
  if (with_matrix) {
    fmt::print("\n{:{}}", "", width + 10);
    for (const std::string& name : classes) fmt::print(" {:>6.6}", printable(name));
  }
  for (size_t i = 0; i < classes.size(); ++i) {
    const int64_t total = std::reduce(confusion[i].begin(), confusion[i].end());
    if (total == 0) continue;
    fmt::print("\n{:{}}  {:7.2f}%", printable(classes[i]), width, 100 * double(confusion[i][i]) / double(total));
    if (with_matrix)
      for (const int64_t count : confusion[i]) fmt::print(" {:6}", count);
  }
  fmt::print("\n");
}

}  // namespace

void eval(const EvalFlags& flags) {
  Trained trained(flags.run, flags);
  const std::vector<std::string>& classes = trained.settings.classes;
  const data::Splits splits = open_for_testing(trained.settings, flags);
  require(!splits.test.empty(), "{} has no labelled test images: name other data with --data", splits.path);
  trained.check_fits(splits.test.shape(), splits.path);
  require(splits.classes.size() <= classes.size(), "{} has {} classes, and the model knows {}: use data like the run's",
          splits.path, splits.classes.size(), classes.size());
  for (const std::string& remark : splits.notes) note("{}", remark);

  const Autocast precision(parse_precision(trained.settings.precision));
  const Score test = score(trained.network, splits.test, trained.device);
  const bool confusable = classes.size() <= max_confusion_classes;
  if (flags.json) {
    Json::object({{"device", to_string(trained.device)},
                  {"test_examples", splits.test.size()},
                  {"test_loss", test.loss},
                  {"test_accuracy", test.accuracy()},
                  {"classes", classes},
                  {"confusion", confusable ? Json(test.confusion(classes.size())) : Json()}})
        .print();
    return;
  }
  fmt::print("test accuracy {}, loss {:.4f}\n", test.summary(), test.loss);
  if (confusable) print_classes(classes, test.confusion(classes.size()));
}

}  // namespace reel::cli
