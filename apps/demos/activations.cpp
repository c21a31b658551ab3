// Four activation functions, and their derivatives with no calculus by hand.
#include <reel/reel.h>

#include "demos.h"

namespace reel::demos {

Result activations(const Options& options) {
  const Tensor x = linspace(-7, 7, 180, {.device = options.device}).requires_grad_();
  const nn::NamedTensors functions = {
      {"sigmoid", sigmoid(x)}, {"relu", relu(x)}, {"tanh", tanh(x)}, {"softplus", softplus(x)}};

  Result result{.files = {options.out + "/activations.svg"}};
  std::vector<viz::Figure> plots;
  fmt::print(options.text, "function    least  greatest  steepest slope\n");
  for (const auto& [name, y] : functions) {
    // Each y depends on its own x alone, so the gradient of their sum holds the slope at every point.
    const Tensor slope = grad(sum(y), {x})[0];

    const auto steepest = max(slope).item<double>();
    fmt::print(options.text, "{:8} {:8.3f} {:9.3f} {:15.3f}\n", name, min(y).item<double>(), max(y).item<double>(),
               steepest);
    result.figures.emplace_back(name + "_steepest_slope", steepest);
    plots.push_back(viz::Plot({.title = name, .x_label = "x"})
                        .line(x, y, {.label = "value"})
                        .line(x, slope, {.label = "derivative, from autograd", .dashed = true}));
  }
  viz::panels(plots).save(result.files[0]);
  return result;
}

}  // namespace reel::demos
