#include "cli/report.h"

#include <algorithm>

#include "cli/text.h"
#include "reel/core/ops.h"
#include "reel/data/loader.h"
#include "reel/data/viz/page.h"

namespace reel::cli {
namespace {

constexpr int64_t curve_points = 200;
constexpr int64_t grid_images = 30;
constexpr size_t listed_predictions = 20, predictions_per_table = 10;
constexpr int64_t shown_units = 32;
constexpr size_t max_drawn_classes = 100;

void add_curves(viz::Page& page, const History& history, const models::Recipe& recipe) {
  if (history.steps() == 0) return;
  const int64_t window = (history.steps() + curve_points - 1) / curve_points;
  std::vector<double> steps, losses;
  for (int64_t step = (history.steps() - 1) % window + 1; step <= history.steps(); step += window) {
    steps.push_back(double(step));
    losses.push_back(history.mean_loss(step, window));
  }
  const auto column = [&](auto value) {
    std::vector<double> values;
    values.reserve(history.validations.size());
    for (const Validation& row : history.validations) values.push_back(double(std::invoke(value, row)));
    return values;
  };
  const std::vector<double> checks = column(&Validation::step);

  const auto add = [&](viz::Plot& plot, const std::vector<double>& values, const char* label) {
    if (checks.size() == 1) plot.points(checks, values, {.label = label});
    if (checks.size() > 1) plot.line(checks, values, {.label = label});
  };

  page.heading("Training");
  if (window > 1) page.paragraph(fmt::format("Each point of the training loss is the mean of {} steps.", window));
  if (recipe.label_smoothing > 0) page.paragraph("Only the training loss has smoothed labels, which keep it higher.");
  for (const bool log : {false, true}) {
    viz::Plot plot({.title = log ? "Loss, log scale" : "Loss", .x_label = "step", .log_y = log});
    plot.line(steps, losses, {.label = "train"});
    add(plot, column(&Validation::loss), "validation");
    page.figure(plot);
  }
  if (checks.empty()) return;
  // Near 100%, a log scale says more about the errors than about the accuracy.
  for (const bool log : {false, true}) {
    const auto percent = [&](double Validation::* accuracy) {
      return column([&](const Validation& row) { return 100 * (log ? 1 - row.*accuracy : row.*accuracy); });
    };
    viz::Plot plot({.title = log ? "Errors (%), log scale" : "Accuracy (%)", .x_label = "step", .log_y = log});
    add(plot, percent(&Validation::train_accuracy), "train");
    add(plot, percent(&Validation::accuracy), "validation");
    page.figure(plot);
  }
}

viz::Figure test_images(const Run& run, const Score& test, const std::vector<int64_t>& rows) {
  viz::ImageGridOptions options{.size = 80};
  for (const int64_t row : rows) {
    options.captions.push_back(fmt::format("true {}\nsaid {}\n{:.0f}% sure", run.settings.classes[test.truth[row]],
                                           run.settings.classes[test.predicted[row]], 100 * test.probability[row]));
    options.marked.push_back(test.truth[row] != test.predicted[row]);
  }
  data::Loader images(run.data.test.subset(rows), {.batch_size = int64_t(rows.size()), .seed = 0});
  return viz::image_grid(viewable(images.next().inputs), options);
}

void add_test_images(viz::Page& page, const Run& run, const Score& test) {
  const int64_t count = run.data.test.size();
  std::vector<int64_t> rows(std::min(count, grid_images));
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = int64_t(i) * count / int64_t(rows.size());
  page.heading("Test images").paragraph("From all over the test set. Mistakes are in red.");
  page.figure(test_images(run, test, rows));
}

void add_predictions(viz::Page& page, const std::vector<std::string>& classes, const Score& test) {
  const size_t count = std::min(test.truth.size(), listed_predictions);
  page.heading(fmt::format("The first {} predictions", count));
  for (size_t first = 0; first < count; first += predictions_per_table) {
    std::vector<std::string> numbers = {"image"}, truth = {"true"}, said = {"predicted"}, sure = {"probability"};
    for (size_t i = first; i < std::min(count, first + predictions_per_table); ++i) {
      numbers.push_back(std::to_string(i + 1));
      truth.push_back(classes[test.truth[i]]);
      said.push_back(classes[test.predicted[i]] + (test.predicted[i] == test.truth[i] ? "" : " (wrong)"));
      sure.push_back(fmt::format("{:.1f}%", 100 * test.probability[i]));
    }
    page.table(numbers, {truth, said, sure});
  }
}

void add_mistakes(viz::Page& page, const Run& run, const Score& test) {
  std::vector<int64_t> rows;
  for (int64_t row = 0; row < run.data.test.size(); ++row)
    if (test.truth[row] != test.predicted[row] && test.probability[row] >= 0) rows.push_back(row);  // NaN cannot sort
  std::ranges::sort(rows, std::greater(), [&](int64_t row) { return test.probability[row]; });
  rows.resize(std::min<size_t>(rows.size(), grid_images));
  page.heading("The most confident mistakes");
  if (rows.empty())
    page.paragraph("There are none.");
  else
    page.figure(test_images(run, test, rows));
}

void add_confusion(viz::Page& page, const std::vector<std::string>& classes, const Score& test) {
  page.heading("Confusion matrix");
  if (classes.size() > max_drawn_classes) {
    page.paragraph("There are too many classes to draw it. `reel eval --json` gives the counts.");
    return;
  }
  std::vector<Tensor> rows;
  for (const std::vector<int64_t>& counts : test.confusion(classes.size())) rows.push_back(tensor(counts));
  page.figure(viz::heat_map(
      stack(rows),
      {.x_label = "predicted", .y_label = "true", .columns = classes, .rows = classes, .log_scale = true}));
}

void add_weights(viz::Page& page, const Settings& settings, const nn::Module& network) {
  const Tensor all = network.parameters().front().detach().to(Device::cpu());
  Tensor weights = slice(all, 0, 0, shown_units);
  viz::ImageGridOptions options{.signed_values = true, .size = 80};
  const bool dense = weights.dim() == 2;
  if (dense) weights = unflatten(weights, 1, settings.shape());
  if (weights.size(0) % 8 == 0) options.columns = 8;
  if (network.parameters().size() == 2)  // the first layer is also the last
    options.captions.assign(settings.classes.begin(), settings.classes.begin() + weights.size(0));
  page.heading("The first layer's weights");
  page.paragraph(fmt::format("{} {} {}.{}", all.size(0) > shown_units ? "The first" : "All", weights.size(0),
                             dense ? "units" : "filters",
                             settings.channels == 3 ? "" : " Orange is positive, blue negative."));
  page.figure(viz::image_grid(viewable(weights), options));
}

}  // namespace

Tensor viewable(const Tensor& images) {
  return images.size(1) == 1 || images.size(1) == 3 ? images : mean(images, 1, {.keepdim = true});
}

void write_report(const Run& run, const nn::Module& network, const History& history, const Score& test) {
  const Settings& settings = run.settings;
  const bool tested = !run.data.test.empty();
  viz::Page page(tested ? fmt::format("{}: {:.2f}% test accuracy", settings.model, 100 * test.accuracy())
                        : settings.model);
  // A report is for sharing, so it does not say where the data is kept.
  const std::string data_name = settings.data.substr(settings.data.rfind('/') + 1);
  page.table({}, {{"model", models::find(settings.model).summary},
                  {"recipe", describe_recipe(settings)},
                  {"data", fmt::format("{}: {}", data_name, describe(run.data))},
                  {"device", describe(run.device)},
                  {"test", tested ? fmt::format("{}, loss {:.4f}", test.summary(), test.loss) : "no images"}});
  add_curves(page, history, settings.recipe);
  if (tested) {
    add_test_images(page, run, test);
    add_predictions(page, settings.classes, test);
    add_mistakes(page, run, test);
    add_confusion(page, settings.classes, test);
  }
  add_weights(page, settings, network);
  page.heading("Layers").code(nn::summary(network));
  page.save(run.folder.report());
}

}  // namespace reel::cli
