// A first network: ten ReLUs, each a hinge, bend a line into a curve.
#include <reel/reel.h>

#include "demos.h"

namespace reel::demos {

Result curve(const Options& options, const CurveOptions& task) {
  constexpr int steps = 1000, steps_per_frame = 50;
  manual_seed(options.seed);

  const Tensor x = linspace(-1, 1, 300, {.device = options.device}).reshape({-1, 1});
  const Tensor truth = task.cubic ? 2 * x * x * x - x - 0.5 : x * x - 0.5;
  const Tensor y = truth + 0.05 * randn_like(x);

  nn::Sequential net(nn::Linear(1, 10), nn::ReLU(), nn::Linear(10, 1));
  net.to(options.device);
  for (const auto& [name, parameter] : net.named_parameters())
    name.ends_with("weight") ? nn::init::normal_(parameter) : nn::init::constant_(parameter, 0.1);
  optim::SGD descent(net.parameters(), {.lr = 0.1});

  const viz::Range heights{min(y).item<double>() - 0.3, max(y).item<double>() + 0.3};
  std::vector<viz::Figure> frames;
  double last_loss = 0;
  fmt::print(options.text, "step      loss\n");
  for (int step = 0; step <= steps; ++step) {
    const Tensor prediction = net(x);
    const Tensor loss = mse_loss(prediction, y);
    if (step % steps_per_frame == 0) {
      last_loss = loss.item<double>();
      fmt::print(options.text, "{:4} {:9.6f}\n", step, last_loss);
      const std::string title = fmt::format("Step {}, loss {:.4f}", step, last_loss);
      frames.push_back(
          viz::Plot({.title = title, .x_label = "x", .y_label = "y", .y_range = heights, .width = 640, .height = 420})
              .points(x, y, {.label = task.cubic ? "2x³ - x - 0.5 + noise" : "x² - 0.5 + noise", .color = "#8fb4de"})
              .line(x, prediction, {.label = "network", .color = "#c93a3a"}));
    }
    if (step == steps) break;

    descent.zero_grad();
    loss.backward();
    descent.step();
  }

  fmt::print(options.text, "\nThe trained weights:\n");
  for (const auto& [name, parameter] : net.named_parameters())
    fmt::print(options.text, "{} {}\n{}\n", name, parameter.shape(), flatten(parameter.detach()));

  const std::string film = options.out + "/curve.svg", weights = options.out + "/curve.safetensors";
  viz::animation(frames).save(film);
  data::save(net.state_dict(), weights);
  return {.figures = {{"final_loss", last_loss}}, .files = {film, weights}};
}

}  // namespace reel::demos
