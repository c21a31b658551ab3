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
  // Small whole numbers add up exactly in any order, so both paths see the same ties and signs.
  const auto whole = [](const Shape& shape) { return randint(-3, 4, shape, on_device(DType::Float32)); };
  const Tensor x = whole({pick({1, 3}), in, pick({9, 12, most + 6}), pick({9, 10})}).requires_grad_(pick({0, 1, 1}));
  const Tensor weight = whole({out, in, kernel, kernel}).requires_grad_();
  const Tensor bias = pick({0, 1}) ? whole({out}).requires_grad_() : Tensor();
  const Tensor image = conv2d(x, weight, bias, {.stride = pick({1, 1, 1, 2}), .padding = pick({0, kernel / 2})});
  const int64_t order = pick({0, 0, 1, 2}), interest = pick({0, 0, 0, 1, 2, 3, 4});

  const Tensor middle = order == 0 ? relu(image) : image;
  Tensor y = max_pool2d(middle, pick({2, 2, 3}),
                        {.stride = pick({2, 2, 1}), .padding = pick({0, 0, 1}), .ceil_mode = pick({0, 0, 1}) == 1});
  if (order == 1) y = relu(y);
  std::vector<Tensor> results{y}, wanted{weight};
  if (bias.defined()) wanted.push_back(bias);
  if (x.requires_grad()) wanted.push_back(x);
  Tensor loss = sum(y * whole(y.shape()));
  if (interest == 1) loss = loss + sum(middle * whole(middle.shape()));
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
      CHECK(close(fast[i], expected[i], {.atol = 1e-5 * (1 + max(abs(expected[i])).item<double>())}));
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
