// Whole steps: the fast paths against the plain ones, repeatability, and memory.
#include <fstream>

#include "core/common.h"

namespace reel::test {
namespace {

/// A seeded convolution, ReLU and pool in one of the arrangements that the fast paths look for, or must back off from.
/// Gives its result, its gradients, and what was seen of the values in between.
std::vector<Tensor> conv_block(uint64_t seed, int64_t most) {
  manual_seed(seed);
  const auto pick = [](const std::vector<int64_t>& values) {
    return values[randint(0, std::ssize(values), {}).item<int64_t>()];
  };
  const int64_t in = pick({1, 3, most}), out = pick({2, most, most + 1}), kernel = pick({1, 3, 3, 5});
  const auto whole = [](const Shape& shape) { return randint(-3, 4, shape, on_device(DType::Float32)); };
  const Tensor x = whole({pick({1, 3}), in, pick({9, 12, most + 6}), pick({9, 10})});
  if (const int64_t flaw = pick({0, 0, 0, 0, 1, 2})) x[-1][0][2][4].fill_(flaw == 1 ? inf : nan);
  x.requires_grad_(pick({0, 1, 1}));
  const Tensor weight = whole({out, in, kernel, kernel}).requires_grad_();
  const Tensor bias = pick({0, 1}) ? whole({out}).requires_grad_() : Tensor();
  const ConvOptions sliding{.stride = pick({1, 1, 1, 2}), .padding = pick({0, kernel / 2})};
  const MaxPoolOptions pooling{
      .stride = pick({2, 2, 1}), .padding = pick({0, 0, 1}), .ceil_mode = pick({0, 0, 1}) == 1};
  const int64_t window = pick({2, 2, 3}), order = pick({0, 0, 1, 2}), interest = pick({0, 0, 0, 1, 2, 3, 4});
  const auto pool = [&](const Tensor& values) { return max_pool2d(values, window, pooling); };

  // Whole numbers add up exactly, but not in Winograd's transforms, which many channels bring in. There rounding
  // decides ties and the sign of 0, so such places get no gradient.
  const Tensor truth = [&] {
    const PlainPaths plain;
    const NoGrad no_grad;
    return conv2d(x, weight, bias, sliding).to(DType::Float64);
  }();
  const Tensor dither = rand_like(truth) / 4, top = pool(truth);
  const Tensor tied = (pool(truth + dither) + pool(truth - dither) - 2 * top > 1e-9) | (top == 0);
  const auto upstream = [&](const Tensor& doubtful) {
    return in > 4 ? masked_fill(whole(doubtful.shape()), doubtful, 0) : whole(doubtful.shape());
  };

  const Tensor image = conv2d(x, weight, bias, sliding), middle = order == 0 ? relu(image) : image;
  const Tensor y = order == 1 ? relu(pool(middle)) : pool(middle);
  std::vector<Tensor> results{y}, wanted{weight};
  if (bias.defined()) wanted.push_back(bias);
  if (x.requires_grad()) wanted.push_back(x);
  Tensor loss = sum(y * upstream(tied));
  if (interest == 1) loss = loss + sum(middle * upstream(truth == 0));
  if (interest == 2) wanted.push_back(image);
  if (interest == 3) middle.register_hook([&](const Tensor& g) { return results.emplace_back(g) * 2; });
  for (const Tensor& gradient : grad(loss, wanted, {.create_graph = interest == 4})) results.push_back(gradient);
  results.push_back(middle);
  return results;
}

void check_against_plain_paths(uint64_t seeds, int64_t most) {
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    INFO("seed " << seed);
    const std::vector<Tensor> fast = conv_block(seed, most);
    const PlainPaths plain;
    const std::vector<Tensor> expected = conv_block(seed, most);
    REQUIRE(fast.size() == expected.size());
    for (size_t i = 0; i < fast.size(); ++i) {
      INFO("result " << i);
      const auto largest = max(where(isfinite(expected[i]), abs(expected[i]), 1)).item<double>();
      CHECK(close(fast[i], expected[i], {.atol = 1e-5 * (1 + largest)}));
    }
  }
}

struct Net {
  std::vector<Tensor> parameters{random_leaf({4, 1, 3, 3}), random_leaf({4}), random_leaf({3, 36})};

  void step() const {
    const Tensor x = randn({4, 1, 8, 8}, on_device()), labels = randint(0, 3, {4}, on_device());
    const Tensor features = flatten(max_pool2d(relu(conv2d(x, parameters[0], parameters[1])), 2), 1);
    const Tensor hidden = checkpoint([](const std::vector<Tensor>& in) { return layer_norm(in[0], {36}); }, {features});
    hidden.register_hook([](const Tensor& g) { return clamp(g, -1, 1); });
    cross_entropy(linear(dropout(hidden), parameters[2]), labels).backward();
    const NoGrad no_grad;
    for (const Tensor& parameter : parameters) {
      parameter.sub_(0.01 * parameter.grad());
      parameter.set_grad({});
    }
  }
};

int64_t resident_pages() {
  int64_t total = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> total >> resident;
  return resident;
}

void check_memory_is_flat(int steps) {
  const Net net;
  for (int i = 0; i < 5; ++i) net.step();
  const MemoryStats before = memory_stats(device());
  for (int i = 0; i < steps; ++i) net.step();
  CHECK(memory_stats(device()).in_use == before.in_use);
  CHECK(memory_stats(device()).reserved == before.reserved);
}

}  // namespace

TEST_CASE("the fast paths give what the plain ones do", "[device]") { check_against_plain_paths(24, 4); }

TEST_CASE("the fast paths give what the plain ones do, with many channels") { check_against_plain_paths(150, 32); }

TEST_CASE("a seed fixes training bit for bit, and so does a saved random state", "[device]") {
  const auto train = [](bool interrupted) {
    manual_seed(4);
    const Net net;
    net.step();
    if (interrupted) {
      const RandomState saved = get_rng_state();
      Net().step();
      set_rng_state(saved);
    }
    net.step();
    return net.parameters[0];
  };
  CHECK(identical(train(false), train(true)));
}

TEST_CASE("a step leaves no memory behind", "[device]") { check_memory_is_flat(5); }

TEST_CASE("memory stays flat over 100,000 steps", "[.][long]") {
  check_memory_is_flat(1000);
  const int64_t before = resident_pages();
  check_memory_is_flat(100'000);
  INFO("resident pages went from " << before << " to " << resident_pages());
  REQUIRE(before > 0);
  CHECK(resident_pages() - before < 64);
}

}  // namespace reel::test
