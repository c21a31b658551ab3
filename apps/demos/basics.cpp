// Constants, variables, and the tape that turns a calculation into gradients.
#include <reel/reel.h>

#include "demos.h"

namespace reel::demos {

Result basics(const Options& options) {
  const TensorOptions constant{.device = options.device};
  const TensorOptions variable{.device = options.device, .requires_grad = true};

  // There is no graph to build first: each op runs as it is called.
  const Tensor a = tensor({{1, 2}, {2, 3}}, constant);
  const Tensor c = tensor({{2, 3}, {4, 5}}, constant);
  fmt::print(options.text, "Constants. The product of\n{}\nand\n{}\nis\n{}\n\n", a, c, matmul(a, c));

  // A variable is a tensor that requires a gradient. What is done with it is recorded on the tape.
  const Tensor w = tensor(2.0F, variable).named("w");
  const Tensor b = tensor(1.0F, variable).named("b");
  const Tensor x = tensor(3.0F, variable).named("x");
  Tensor y;
  {
    const Scope scope("output");
    y = (w * x + b).named("y");
  }
  fmt::print(options.text, "Variables. With w = {}, x = {} and b = {}, y = w * x + b = {}\n\n", w.item<double>(),
             x.item<double>(), b.item<double>(), y.item<double>());

  // Look at the tape now, since backward uses it up.
  const std::string dot = viz::to_dot(y), dot_file = options.out + "/tape.dot", logs = options.out + "/tensorboard";
  data::write_file(dot_file, dot);
  viz::SummaryWriter(logs).add_graph(y);
  fmt::print(options.text, "The tape, for Graphviz's dot. TensorBoard shows the same under Graphs.\n{}\n", dot);

  y.backward();
  const auto dw = w.grad().item<double>(), dx = x.grad().item<double>(), db = b.grad().item<double>();
  fmt::print(options.text, "Gradients. dy/dw = x = {}, dy/dx = w = {}, dy/db = {}\n", dw, dx, db);
  return {.figures = {{"y", y.item<double>()}, {"dy_dw", dw}, {"dy_dx", dx}, {"dy_db", db}}, .files = {dot_file, logs}};
}

}  // namespace reel::demos
