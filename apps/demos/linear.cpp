// Gradient descent by hand: finds the line y = 0.1 x + 0.2 in noisy points.
#include <reel/reel.h>

#include "demos.h"

namespace reel::demos {

Result linear(const Options& options) {
  constexpr int steps = 20;
  constexpr double rate = 0.5;
  manual_seed(options.seed);
  const TensorOptions there{.device = options.device};

  const Tensor x = 0.66 * randn({100}, there);
  const Tensor y = 0.1 * x + 0.2 + 0.04 * randn({100}, there);
  Tensor w = (2 * rand({1}, there) - 1).requires_grad_();
  Tensor b = zeros({1}, there).requires_grad_();

  std::vector<double> losses, ws, bs;
  fmt::print(options.text, "step      loss        w        b\n");
  for (int step = 0; step <= steps; ++step) {
    const Tensor loss = mean(square(w * x + b - y));
    losses.push_back(loss.item<double>());
    ws.push_back(w.item<double>());
    bs.push_back(b.item<double>());
    fmt::print(options.text, "{:4} {:9.6f} {:8.4f} {:8.4f}\n", step, losses.back(), ws.back(), bs.back());
    if (step == steps) break;

    // The gradient points uphill, so step the other way. The step itself is no part of the model: keep it off the tape.
    const std::vector<Tensor> slopes = grad(loss, {w, b});
    const NoGrad no_grad;
    w -= rate * slopes[0];
    b -= rate * slopes[1];
  }

  const Tensor ends = stack({min(x), max(x)}), time = arange(steps + 1);
  const viz::Figure picture = viz::panels(
      {viz::Plot({.title = "The points and the fitted line", .x_label = "x", .y_label = "y", .width = 400})
           .points(x, y, {.label = "data"})
           .line(ends, w * ends + b, {.label = fmt::format("y = {:.3f} x + {:.3f}", ws.back(), bs.back())}),
       viz::Plot({.title = "Mean squared error", .x_label = "step", .log_y = true, .width = 300}).line(time, losses),
       viz::Plot({.title = "Parameters", .x_label = "step", .width = 300})
           .line(time, ws, {.label = "w"})
           .line(time, bs, {.label = "b"})},
      3);
  const std::string file = options.out + "/linear.svg";
  picture.save(file);
  return {.figures = {{"final_loss", losses.back()}, {"w", ws.back()}, {"b", bs.back()}}, .files = {file}};
}

}  // namespace reel::demos
