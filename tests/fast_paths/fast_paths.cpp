// The CPU's fast paths against float64, which takes none of them, on each instruction set that this machine has.
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>

#include "reel/core/autograd.h"
#include "reel/core/backend/random_values.h"
#include "reel/core/ops.h"
#include "support/testing.h"

using namespace reel;

namespace {

constexpr double most_error = 1e-5;

/// A random number from the first to the second.
using Pick = std::function<int64_t(int64_t, int64_t)>;

/// Runs `check` on random cases; REEL_CASES asks for more of them.
void on_every_instruction_set(const std::function<void(const Pick&)>& check) {
  const char* asked = std::getenv("REEL_CASES");
  const int cases = asked ? std::atoi(asked) : 12;
  const int threads = num_threads();
  int seed = 0;
  for (int64_t left = hwy::SupportedTargets() & (HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_STATIC_TARGET); left != 0;
       left &= left - 1) {
    hwy::SetSupportedTargetsForTest(left & -left);
    for (int i = 0; i < cases; ++i, ++seed) {
      CAPTURE(hwy::TargetName(left & -left), seed);
      manual_seed(seed);
      set_num_threads(1 + seed % 3);
      std::mt19937 random(seed);
      check([&](int64_t low, int64_t high) { return low + int64_t(random() % (high - low + 1)); });
    }
  }
  hwy::SetSupportedTargetsForTest(0);
  set_num_threads(threads);
}

Tensor sparse_randn(const Shape& shape, double density) { return where(rand(shape) < density, randn(shape), 0); }

/// The output, then the gradient of each input, for the upstream gradient that `upstream` gives.
std::vector<Tensor> results(const TensorFunction& function, std::vector<Tensor> inputs, const Tensor& upstream,
                            DType dtype) {
  for (Tensor& input : inputs) input = input.to(dtype).detach().requires_grad_();
  const Tensor out = function(inputs);
  out.backward(upstream.to(dtype));
  std::vector<Tensor> all{out.detach()};
  for (const Tensor& input : inputs) all.push_back(input.grad());
  return all;
}

void check_against_float64(const TensorFunction& function, const std::vector<Tensor>& inputs, const Tensor& upstream) {
  const std::vector<Tensor> fast = results(function, inputs, upstream, DType::Float32);
  const PlainPaths plain;
  const std::vector<Tensor> exact = results(function, inputs, upstream, DType::Float64);
  for (size_t i = 0; i < fast.size(); ++i) {
    CAPTURE(i);
    CHECK(norm(fast[i] - exact[i]).item<double>() <= most_error * norm(exact[i]).item<double>());
  }
}

/// With one value replaced, whatever the plain float32 path finds not finite is so on the fast one, and no more.
void check_propagation(const TensorFunction& function, std::vector<Tensor> inputs, Tensor upstream, size_t which,
                       double value) {
  Tensor& poisoned = which < inputs.size() ? inputs[which] : upstream;
  poisoned = where(reshape(arange(poisoned.numel()), poisoned.shape()) == poisoned.numel() / 2, value, poisoned);
  const std::vector<Tensor> fast = results(function, inputs, upstream, DType::Float32);
  const PlainPaths plain;
  const std::vector<Tensor> expected = results(function, inputs, upstream, DType::Float32);
  for (size_t i = 0; i < fast.size(); ++i) {
    CAPTURE(i, which, value);
    CHECK(test::identical(isfinite(fast[i]), isfinite(expected[i])));
  }
}

struct ConvCase {
  std::vector<Tensor> inputs;
  ConvOptions options;

  explicit ConvCase(const Pick& pick) {
    const int64_t side = std::array{3, 5, 3, 5, 2, 7}[pick(0, 5)];
    const int64_t channels = pick(0, 2) == 0 ? pick(1, 4) : pick(5, 40),
                  filters = pick(0, 5) == 0 ? pick(65, 80) : pick(1, 40);
    inputs = {relu(randn({pick(2, 9), channels, pick(9, 20), pick(9, 20)})), randn({filters, channels, side, side}),
              randn({filters})};
    options = {.stride = pick(0, 7) == 0 ? 2 : 1,
               .padding = pick(0, 1) == 0 ? Padding(Padding::Same) : Padding(pick(0, 2), pick(0, 2))};
  }
  Tensor operator()(const std::vector<Tensor>& in) const { return conv2d(in[0], in[1], in[2], options); }
};

}  // namespace

TEST_CASE("products equal float64 at any shape, layout and density") {
  on_every_instruction_set([](const Pick& pick) {
    auto size = [&] { return pick(0, 4) == 0 ? pick(1, 20) : pick(60, 330); };
    auto matrix = [&](int64_t rows, int64_t columns) {
      const double density = std::array{0.02, 0.1, 0.25, 1.0}[pick(0, 3)];
      return pick(0, 1) == 0 ? sparse_randn({rows, columns}, density)
                             : transpose(sparse_randn({columns, rows}, density), 0, 1);
    };
    const int64_t m = size(), n = size(), k = pick(0, 3) == 0 ? pick(1000, 1300) : size();
    CAPTURE(m, n, k);
    const TensorFunction dense = [](const auto& in) { return linear(in[0], in[1], in[2]); };
    const std::vector inputs{matrix(m, k), matrix(n, k), randn({n})};
    const Tensor upstream = matrix(m, n);
    check_against_float64(dense, inputs, upstream);
    check_propagation(dense, inputs, upstream, pick(0, 3), pick(0, 1) == 0 ? NAN : INFINITY);
  });
}

TEST_CASE("convolutions equal float64 at any shape") {
  on_every_instruction_set([](const Pick& pick) {
    const ConvCase conv(pick);
    const Tensor upstream = randn(conv(conv.inputs).shape());
    CAPTURE(conv.inputs[0].shape(), conv.inputs[1].shape(), upstream.shape());
    check_against_float64(conv, conv.inputs, upstream);
    check_propagation(conv, conv.inputs, upstream, pick(0, 3), pick(0, 1) == 0 ? NAN : INFINITY);
  });
}

TEST_CASE("transposed convolutions equal float64 at any stride") {
  on_every_instruction_set([](const Pick& pick) {
    const Pair kernel{pick(1, 5), pick(1, 5)}, stride{pick(1, 4), pick(2, 4)};
    const int64_t channels = pick(1, 40);
    const ConvTransposeOptions options{.stride = stride,
                                       .padding = {pick(0, 2), pick(0, 2)},
                                       .output_padding = {pick(0, stride.h - 1), pick(0, stride.w - 1)}};
    const TensorFunction spread = [&](const auto& in) { return conv_transpose2d(in[0], in[1], {}, options); };
    const std::vector inputs{randn({pick(1, 5), channels, pick(5, 12), pick(5, 12)}),
                             randn({channels, pick(1, 40), kernel.h, kernel.w})};
    const Tensor upstream = randn(spread(inputs).shape());
    CAPTURE(inputs[0].shape(), inputs[1].shape(), stride, options.padding);
    check_against_float64(spread, inputs, upstream);
    check_propagation(spread, inputs, upstream, 0, pick(0, 1) == 0 ? NAN : INFINITY);
  });
}

TEST_CASE("a long row is sorted stably by any number of threads") {
  on_every_instruction_set([](const Pick& pick) {
    const Tensor x = randint(0, std::array<int64_t, 3>{1, 50, INT64_MAX}[pick(0, 2)], {pick(135'000, 140'000)});
    const std::vector<int64_t> values = x.to_vector<int64_t>(), order = argsort(x).to_vector<int64_t>();
    const auto key = [&](int64_t i) { return std::pair(values.at(i), i); };
    CHECK(std::ranges::adjacent_find(order, std::greater_equal(), key) == order.end());
  });
}

TEST_CASE("random numbers are those of Random123's Philox") {
  on_every_instruction_set([](const Pick& pick) {
    const RandomState stream{uint64_t(pick(0, INT32_MAX)) * 0x1234567891U, uint64_t(pick(0, INT32_MAX)) << 20U};
    std::vector<float> expected(pick(1, 20'000));
    for (size_t i = 0; i < expected.size(); ++i)
      expected[i] = backend::uniform_value<float>(backend::random_block(stream, i / 4), int(i % 4));
    set_rng_state(stream);
    CHECK(test::identical(rand({std::ssize(expected)}), tensor(expected)));
  });
}

TEST_CASE("powers equal float64, and whole ones are exact") {
  on_every_instruction_set([](const Pick& pick) {
    const Tensor base = exp(10 * randn({pick(50, 99)})), exponent = 4 * randn(base.shape());
    CHECK(test::close(pow(base, exponent), pow(base.to(DType::Float64), exponent).to(DType::Float32),
                      {.rtol = 2e-7, .atol = 1e-44}));
    const Tensor whole = randint(1, 11, base.shape()), times = randint(0, 8, base.shape());
    CHECK(test::identical(pow(whole.to(DType::Float32), times), pow(whole, times).to(DType::Float32)));
  });
}

TEST_CASE("a convolution fused with its ReLU and pool equals float64, in either order") {
  on_every_instruction_set([](const Pick& pick) {
    const ConvCase conv(pick);
    const int64_t order = pick(0, 2), window = pick(0, 3) == 0 ? 3 : 2;
    const MaxPoolOptions options{
        .stride = pick(0, 1) == 0 ? 2 : window, .padding = window - 2, .ceil_mode = pick(0, 3) == 0};
    const TensorFunction block = [&](const auto& in) {
      const Tensor pooled = max_pool2d(order == 0 ? relu(conv(in)) : conv(in), window, options);
      return order == 1 ? relu(pooled) : pooled;
    };
    // Rounding may pick another winner in a window that is nearly tied, or nearly 0. Those get no gradient here.
    const Tensor image = conv(conv.inputs), best = max_pool2d(image, window, options);
    Tensor clear = abs(best) > 1e-2;
    const Tensor noise = randn(image.shape()), tilt = 1e-2 * noise;
    const Tensor raised = max_pool2d(image.to(DType::Float64) + tilt, window, options) - best;
    const Tensor lowered = max_pool2d(image.to(DType::Float64) - tilt, window, options) - best;
    clear = clear & (abs(raised + lowered) < 1e-9);
    const Tensor upstream = where(clear, randn(best.shape()), 0);
    CAPTURE(conv.inputs[0].shape(), conv.inputs[1].shape(), image.shape(), order, window);
    check_against_float64(block, conv.inputs, upstream);
    check_propagation(block, conv.inputs, upstream, pick(0, 3), NAN);
  });
}

TEST_CASE("a convolution that was put off sees its inputs as they were") {
  const Tensor x = ones({2, 1, 6, 6}), weight = ones({4, 1, 3, 3});
  const Tensor plain = conv2d(x, weight), rectified = relu(conv2d(x, -weight) + 10), both = relu(plain);
  weight.mul_(2);
  x.zero_();
  CHECK(test::identical(plain, full({2, 4, 4, 4}, 9.0)));
  CHECK(test::identical(rectified, ones({2, 4, 4, 4})));
  plain.fill_(-1);
  CHECK(test::identical(both, full({2, 4, 4, 4}, 9.0)));

  const std::span<float> pixels = x.mutable_data<float>();
  const Tensor of_zeros = conv2d(x, weight);
  std::ranges::fill(pixels, 1.0F);
  CHECK(test::identical(of_zeros, zeros({2, 4, 4, 4})));
}

TEST_CASE("vector maths equals float64 over the whole range") {
  using Unary = Tensor (*)(Tensor);
  const std::vector<Unary> functions{reel::exp,  reel::expm1,   reel::log,  reel::log1p, reel::log2, reel::log10,
                                     reel::tanh, reel::sigmoid, reel::sinh, reel::cosh,  reel::erf,  reel::atan,
                                     reel::asin, reel::acos,    reel::sin,  reel::cos};
  on_every_instruction_set([&](const Pick& pick) {
    const Tensor edges =
        tensor({0.0F, -0.0F, 1.0F, -1.0F, 88.7F, -87.0F, 200.0F, -200.0F, 3e38F, INFINITY, -INFINITY, NAN});
    const Tensor x = cat({edges, randn({pick(50, 99)}) * std::pow(10.0, double(pick(-8, 4)))});
    for (size_t i = 0; i < functions.size(); ++i) {
      CAPTURE(i);
      const bool crosses_zero = i + 3 >= functions.size();
      CHECK(test::close(functions[i](x), functions[i](x.to(DType::Float64)).to(DType::Float32),
                        {.rtol = 2e-6, .atol = crosses_zero ? 3e-7 : 1e-37}));
    }
  });
}
