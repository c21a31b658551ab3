// Two classes of points in the plane, and a small network that learns where one ends and the other begins.
#include <fmt/ranges.h>
#include <reel/reel.h>

#include <cmath>
#include <numbers>

#include "demos.h"

namespace reel::demos {
namespace {

constexpr double extent = 6;  // the picture spans [-extent, extent] both ways

std::string listed(const auto& items) { return fmt::format("{}", fmt::join(items, ", ")); }

struct Points {
  Tensor places;  // [N, 2]
  Tensor labels;  // [N, 1], 0 or 1
};

/// The first half is class 0, the second class 1.
Points make_points(const PlaygroundOptions& task, Device device) {
  constexpr int64_t count = 200;
  constexpr double pi = std::numbers::pi;
  const Tensor label = cat({zeros({count / 2, 1}), ones({count / 2, 1})}), side = 2 * label - 1;
  const Tensor u = rand({count, 1}), v = rand({count, 1});
  const auto polar = [](const Tensor& r, const Tensor& angle) { return cat({r * cos(angle), r * sin(angle)}, 1); };

  Tensor places;
  if (task.data == "circle") {
    places = polar(where(label == 0, 2.5 * sqrt(u), 3.5 + 1.5 * u), 2 * pi * v);
  } else if (task.data == "xor") {
    const Tensor half = where(rand({count, 1}) < 0.5, -1.0, 1.0);
    places = cat({half * (0.3 + 4.7 * u), half * side * (0.3 + 4.7 * v)}, 1);
  } else if (task.data == "blobs") {
    places = 2 * side + randn({count, 2});
  } else if (task.data == "spiral") {
    places = polar(0.3 + 4.7 * u, 3.5 * pi * u + pi * label);
  } else {
    fail("playground: there is no data \"{}\": choose from {}", task.data, listed(playground_data));
  }
  return {(places + task.noise * randn_like(places)).to(device), label.to(device)};
}

nn::Lambda make_activation(const std::string& name) {
  if (name == "tanh") return nn::Lambda(reel::tanh);
  if (name == "relu") return nn::Lambda(relu);
  if (name == "sigmoid") return nn::Lambda(sigmoid);
  if (name == "linear") return nn::Lambda([](Tensor x) { return x; });
  fail("playground: there is no activation \"{}\": choose from {}", name, listed(playground_activations));
}

/// Its one output is a logit: above 0 for class 1.
nn::Sequential make_network(const PlaygroundOptions& task) {
  nn::Sequential net;
  int64_t inputs = 2;
  for (const int64_t width : task.layers) {
    require(width >= 1 && width <= 1024, "playground: a layer is 1 to 1024 wide, not {}", width);
    net.append(nn::Linear(inputs, width));
    net.append(make_activation(task.activation));
    inputs = width;
  }
  net.append(nn::Linear(inputs, 1));
  return net;
}

/// What the network thinks of every place in the picture, from -1 for class 0 to 1 for class 1.
Tensor opinion(const nn::Sequential& net, Device device) {
  constexpr int64_t cells = 64;
  const Tensor centres = (arange(cells, {.device = device}) + 0.5) * (2 * extent / cells) - extent;
  const Tensor across = expand(centres, {cells, cells});
  const Tensor places = stack({across, transpose(across, 0, 1)}, 2).reshape({-1, 2});
  return (2 * sigmoid(net(places)) - 1).reshape({cells, cells});
}

viz::Plot draw_boundary(const Tensor& field, const Points& train, const Points& test) {
  const viz::Range range{-extent, extent};
  viz::Plot plot({.title = "Decision boundary", .x_range = range, .y_range = range, .width = 460, .height = 476});
  plot.shade(field);
  for (const bool held_out : {false, true}) {
    const std::vector<Tensor> classes = chunk((held_out ? test : train).places, 2);
    for (int label = 0; label < 2; ++label)
      plot.points(select(classes[label], 1, 0), select(classes[label], 1, 1),
                  {.label = fmt::format("{} {}", held_out ? "test" : "train", label),
                   .color = label == 0 ? "#17508f" : "#b85a00",
                   .dashed = held_out});
  }
  return plot;
}

struct History {
  std::vector<double> steps, train, test;
};

/// The whole run in grey, and in colour its first `count` records.
viz::Plot draw_losses(const History& history, int64_t count) {
  const auto so_far = [&](const std::vector<double>& values) {
    return std::vector(values.begin(), values.begin() + count);
  };
  return viz::Plot({.title = "Loss", .x_label = "step", .log_y = true, .width = 460, .height = 476})
      .line(history.steps, history.train, {.color = "#ddd"})
      .line(history.steps, history.test, {.color = "#ddd"})
      .line(so_far(history.steps), so_far(history.train),
            {.label = fmt::format("train {:.4f}", history.train[count - 1]), .color = "#222"})
      .line(so_far(history.steps), so_far(history.test),
            {.label = fmt::format("test {:.4f}", history.test[count - 1]), .color = "#2f9a58"});
}

}  // namespace

Result playground(const Options& options, const PlaygroundOptions& task) {
  require(task.steps >= 1 && task.steps <= 100'000, "playground: it takes 1 to 100000 steps, not {}", task.steps);
  require(task.lr > 0 && task.noise >= 0 && task.l2 >= 0,
          "playground: the rate must be above 0, and noise and L2 at least 0, not {}, {} and {}", task.lr, task.noise,
          task.l2);
  manual_seed(options.seed);
  const Points train = make_points(task, options.device), test = make_points(task, options.device);
  nn::Sequential net = make_network(task);
  net.to(options.device);
  optim::Adam adam(net.parameters(), {.lr = task.lr, .weight_decay = task.l2});
  const auto loss_on = [&](const Points& points) {
    return binary_cross_entropy_with_logits(net(points.places), points.labels);
  };

  History history;
  std::vector<viz::Figure> boundaries;
  fmt::print(options.text, "  step  train loss  test loss\n");
  // Most of the learning comes early, so the frames do too: frame k is at the fraction (k / 50)² of the run.
  for (int64_t step = 0; step <= task.steps; ++step) {
    const Tensor loss = loss_on(train);
    const auto frame = int64_t(boundaries.size());
    if (step * 50 * 50 >= task.steps * frame * frame || step == task.steps) {
      const NoGrad no_grad;
      history.steps.push_back(double(step));
      history.train.push_back(loss.item<double>());
      history.test.push_back(loss_on(test).item<double>());
      require(std::isfinite(history.train.back()),
              "playground: the loss is {} at step {}: try a lower rate or less noise", history.train.back(), step);
      boundaries.push_back(draw_boundary(opinion(net, options.device), train, test));
      if (frame % 5 == 0 || step == task.steps)
        fmt::print(options.text, "{:6} {:11.4f} {:10.4f}\n", step, history.train.back(), history.test.back());
    }
    if (step == task.steps) break;

    adam.zero_grad();
    loss.backward();
    adam.step();
  }
  const auto accuracy = mean(((net(test.places) > 0) == (test.labels > 0)).to(DType::Float32)).item<double>();
  fmt::print(options.text, "test accuracy {:.1f}%\n", 100 * accuracy);

  std::vector<viz::Figure> frames;
  std::vector<std::string> labels;
  for (int64_t i = 0; i < std::ssize(boundaries); ++i) {
    frames.push_back(viz::panels({boundaries[i], draw_losses(history, i + 1)}));
    labels.push_back(fmt::format("step {}", history.steps[i]));
  }
  const std::string file = options.out + "/playground.html";
  viz::Page("Playground: " + task.data)
      .paragraph(
          "Press Play, or drag the slider, to watch the network learn. The background is its opinion of each "
          "place: the deeper the colour, the surer it is. It never trains on the hollow points.")
      .slider(frames, labels)
      .table({"hidden layers", "activation", "Adam's rate", "noise", "L2", "seed", "test accuracy"},
             {{task.layers.empty() ? "none" : listed(task.layers), task.activation, fmt::to_string(task.lr),
               fmt::to_string(task.noise), fmt::to_string(task.l2), fmt::to_string(options.seed),
               fmt::format("{:.1f}%", 100 * accuracy)}})
      .save(file);
  return {.figures = {{"final_loss", history.train.back()},
                      {"test_loss", history.test.back()},
                      {"test_accuracy", accuracy}},
          .files = {file}};
}

}  // namespace reel::demos
