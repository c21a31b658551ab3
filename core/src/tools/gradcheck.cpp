#include <cmath>

#include "reel/core/autograd.h"
#include "reel/core/ops.h"

namespace reel {
namespace {

bool differentiable(const Tensor& x) { return x.defined() && x.requires_grad(); }

std::vector<Tensor> those_differentiable(std::vector<Tensor> tensors) {
  std::erase_if(tensors, [](const Tensor& x) { return !differentiable(x); });
  return tensors;
}

/// Zeros where the output does not depend on an input.
std::vector<Tensor> gradients_or_zeros(const Tensor& output, const std::vector<Tensor>& inputs, GradOptions options) {
  options.allow_unused = true;
  std::vector<Tensor> gradients =
      output.requires_grad() ? grad(output, inputs, options) : std::vector<Tensor>(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    if (!gradients[i].defined()) gradients[i] = zeros_like(inputs[i]);
  return gradients;
}

Tensor shaped_like(const std::vector<double>& values, const Tensor& like) {
  return from_bytes(std::as_bytes(std::span(values)), like.shape(), DType::Float64, like.options());
}

Dims position(int64_t index, const Shape& shape) {
  Dims at = shape;
  for (int64_t d = shape.size() - 1; d >= 0; --d) {
    at[d] = index % shape[d];
    index /= shape[d];
  }
  return at;
}

/// Lends a leaf other values, so that a function which has its own handle on it (a model's parameter) sees them too.
class Borrowed {
 public:
  explicit Borrowed(const Tensor& leaf) : leaf_(leaf), original_(leaf.detach()) {}
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() { leaf_.set_data(original_); }

  void nudge(int64_t index, double by) const {
    std::vector<double> values = original_.to_vector<double>();
    values[index] += by;
    leaf_.set_data(shaped_like(values, original_));
  }

 private:
  Tensor leaf_, original_;
};

void check(const char* op, const TensorFunction& function, std::vector<Tensor> inputs,
           const GradcheckOptions& options) {
  require(options.eps > 0, "{}: eps must be positive, not {}", op, options.eps);
  const GradMode recording(true);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!differentiable(inputs[i])) continue;
    require(inputs[i].dtype() == DType::Float64, "{}: input {} is {}, and finite differences need float64", op, i,
            inputs[i].dtype());
    if (!inputs[i].is_leaf()) inputs[i] = inputs[i].detach().requires_grad_();
  }
  const std::vector<Tensor> leaves = those_differentiable(inputs);
  require(!leaves.empty(), "{}: no input requires a gradient", op);
  const RandomState random = get_rng_state();
  const auto evaluate = [&] {
    set_rng_state(random);
    return function(inputs);
  };

  const Tensor output = evaluate();
  require(output.dtype() == DType::Float64, "{}: the output is {}, and finite differences need float64", op,
          output.dtype());
  std::vector<std::vector<std::vector<double>>> analytic(leaves.size());  // [leaf][output element][its element]
  for (int64_t row = 0; row < output.numel(); ++row) {
    std::vector<double> unit(output.numel());
    unit[row] = 1;
    const auto gradients =
        gradients_or_zeros(output, leaves, {.grad_output = shaped_like(unit, output), .retain_graph = true});
    for (size_t k = 0; k < leaves.size(); ++k) analytic[k].push_back(gradients[k].to_vector<double>());
  }

  std::string worst;
  double worst_excess = 0;
  for (size_t i = 0, k = 0; i < inputs.size(); ++i) {
    if (!differentiable(inputs[i])) continue;
    const Borrowed input(inputs[i]);
    for (int64_t column = 0; column < inputs[i].numel(); ++column) {
      input.nudge(column, options.eps);
      const std::vector<double> above = evaluate().to_vector<double>();
      input.nudge(column, -options.eps);
      const std::vector<double> below = evaluate().to_vector<double>();
      require(std::ssize(above) == output.numel() && above.size() == below.size(),
              "{}: the output's shape changes with the values of input {}", op, i);
      for (int64_t row = 0; row < output.numel(); ++row) {
        const double expected = (above[row] - below[row]) / (2 * options.eps), actual = analytic[k][row][column];
        const double excess = std::abs(actual - expected) - options.atol - options.rtol * std::abs(expected);
        if (excess <= worst_excess) continue;
        worst_excess = std::isnan(excess) ? INFINITY : excess;
        worst = fmt::format("output {} by input {} at {} is {}, but finite differences give {}",
                            position(row, output.shape()), i, position(column, inputs[i].shape()), actual, expected);
      }
    }
    ++k;
  }
  require(worst.empty(), "{}: the derivative of {}", op, worst);
}

}  // namespace

void gradcheck(const TensorFunction& function, const std::vector<Tensor>& inputs, const GradcheckOptions& options) {
  check("gradcheck", function, inputs, options);
}

void gradgradcheck(const TensorFunction& function, const std::vector<Tensor>& inputs, const GradcheckOptions& options) {
  require(!those_differentiable(inputs).empty(), "gradgradcheck: no input requires a gradient");
  // The output's gradient joins the inputs, since backward must be differentiable in it too. Its values are just
  // uneven.
  const GradMode recording(true);
  const Tensor output = function(inputs);
  std::vector<Tensor> extended = inputs;
  const Tensor count = arange(output.numel(), {.dtype = DType::Float64, .device = output.device()});
  extended.push_back(sin(1 + 2.4 * count).reshape(output.shape()).requires_grad_());

  const auto all_gradients = [&](std::vector<Tensor> arguments) {
    const Tensor upstream = arguments.back();
    arguments.pop_back();
    std::vector<Tensor> gradients = gradients_or_zeros(function(arguments), those_differentiable(arguments),
                                                       {.grad_output = upstream, .create_graph = true});
    for (Tensor& gradient : gradients) gradient = gradient.reshape({gradient.numel()}).to(upstream.device());
    return cat(gradients);
  };
  check("gradgradcheck", all_gradients, extended, options);
}

}  // namespace reel
