// Two ops with gradients of their own.
#include <fmt/core.h>
#include <reel/reel.h>

using namespace reel;

/// x * tanh(softplus(x)). It saves one tensor, where the same formula in plain ops saves three.
struct Mish {
  static constexpr const char* name = "mish";

  Tensor forward(Context& context, const Tensor& x) const {
    context.save(x);
    return x * tanh(softplus(x));
  }
  /// Written in Reel's ops, so it runs on any device and can itself be differentiated.
  Gradients backward(const Context& context, const Tensor& gradient) const {
    const Tensor x = context.saved(0), gate = tanh(softplus(x));
    return {gradient * (gate + x * sigmoid(x) * (1 - square(gate)))};
  }
};

/// Rounds to a multiple of `step`, but lets the gradient straight through. An op's settings are its fields.
struct Quantize {
  static constexpr const char* name = "quantize";
  double step = 1;

  Tensor forward(Context& /*context*/, const Tensor& x) const { return round(x / step) * step; }
  Gradients backward(const Context& /*context*/, const Tensor& gradient) const { return {gradient}; }
};

int main() {
  const Tensor x = linspace(-3, 3, 7, {.dtype = DType::Float64}).requires_grad_();
  const auto mish = [](const std::vector<Tensor>& inputs) { return apply(Mish{}, inputs[0]); };
  gradcheck(mish, {x});
  gradgradcheck(mish, {x});
  fmt::print("mish: first and second derivatives agree with finite differences\n{}\n", mish({x}));

  // Weights learn although rounding has no slope.
  const Tensor weights = zeros({3}).requires_grad_(), wanted = tensor({0.5f, -1.25f, 2.0f});
  const auto rounded = [&] { return apply(Quantize{.step = 0.25}, weights); };
  optim::SGD sgd({weights}, {.lr = 0.1});
  for (int step = 0; step < 100; ++step) {
    sgd.zero_grad();
    mse_loss(rounded(), wanted).backward();
    sgd.step();
  }
  fmt::print("quantized weights: {}\n", rounded());
  return equal(rounded(), wanted) ? 0 : 1;
}
