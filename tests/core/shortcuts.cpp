// Kernels that take another way for some sizes, layouts or values, against plain loops.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/common.h"
#include "reel/core/autograd.h"

using namespace reel;
using namespace reel::test;

TEST_CASE("a wide transposed tensor is copied right") {
  for (const DType dtype : {DType::Int32, DType::Float64}) {
    const Tensor x = arange(70 * 301).reshape({70, 301}).to(dtype);
    const Tensor expected = unsqueeze(arange(301), 1) + 301 * arange(70);
    CHECK(close(transpose(x, 0, 1).contiguous(), expected, exact));
    CHECK(close(expected + transpose(x, 0, 1), 2 * expected, exact));
  }
}

TEST_CASE("float remainders and quotients are exact beside multiples of the divisor") {
  manual_seed(3);
  const Tensor b = randn({3000}) * exp(4 * randn({3000}));
  const Tensor near = b * round(randn({3000}) * exp(linspace(0, 20, 3000)));
  for (const Tensor& a : {near, near * (1 + 1.2e-7), near * (1 - 1.2e-7), randn({3000}), -1e-20 * b}) {
    const Tensor wide_a = a.to(DType::Float64), wide_b = b.to(DType::Float64);
    CHECK(close(a % b, (wide_a % wide_b).to(DType::Float32), exact));
    CHECK(close(floor_divide(a, b), floor_divide(wide_a, wide_b), {.rtol = 2e-7, .atol = 0}));
  }
}

TEST_CASE("64-bit values that differ only in their last bits sort stably") {
  manual_seed(4);
  for (const int64_t n : {7, 24, 25, 400}) {
    const Tensor x = randint(-1, 2, {n}) * (INT64_MAX - 100) + randint(0, 40, {n});
    const auto values = x.to_vector<int64_t>();
    for (const bool descending : {false, true}) {
      std::vector<int64_t> order(n);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(descending ? -values[i] : values[i], i); });
      CHECK(argsort(x, {.descending = descending}).to_vector<int64_t>() == order);
      order.resize(5);
      CHECK(topk(x, 5, {.largest = descending}).indices.to_vector<int64_t>() == order);
    }
  }
}

TEST_CASE("an index that counts up and down is followed, and checked") {
  const Tensor index = cat({29 - arange(20), arange(5, 30), tensor({7L})});
  const Tensor x = arange(90.0).reshape({3, 30}).requires_grad_();
  const Tensor chosen = index_select(x, 1, index);
  CHECK(close(chosen, 30 * unsqueeze(arange(3), 1) + index, exact));
  CHECK(close(grad(sum(chosen), {x})[0], expand(sum(unsqueeze(index, 1) == arange(30), 0), {3, 30})));
  CHECK(throws([&] { index_select(x, 1, arange(5, 31)); }, "index 30"));
  CHECK(throws([&] { index_select(x, 1, 20 - arange(22)); }, "index -1"));
}

TEST_CASE("normal values are Box and Muller's transform of the uniform ones") {
  manual_seed(5);
  const Tensor uniform = rand({501, 2}).to(DType::Float64);
  const Tensor radius = sqrt(-2 * log(1 - select(uniform, 1, 0))), angle = 2 * M_PI * select(uniform, 1, 1);
  manual_seed(5);
  CHECK(close(randn({1001}), slice(flatten(stack({radius * cos(angle), radius * sin(angle)}, 1)), 0, 0, 1001),
              {.atol = 3e-6}));
}

TEST_CASE("binary cross-entropy has its slope and curvature at a logit of 0") {
  const Tensor x = zeros({1}, {.requires_grad = true});
  const Tensor slope = grad(binary_cross_entropy_with_logits(x, full({1}, 0.2)), {x}, {.create_graph = true})[0];
  CHECK(close(slope, {0.3}));
  CHECK(close(grad(slope, {x})[0], {0.25}));
}

TEST_CASE("batch norm of large planes is the same in either layout", "[device]") {
  const Tensor x = random_leaf({2, 2, 8, 16}, DType::Float64), weight = random_leaf({2}, DType::Float64);
  const Tensor upstream = randn_like(x);
  const auto results = [&](Layout layout) {
    const Tensor mean = zeros_like(weight), variance = ones_like(weight);
    const Tensor y =
        batch_norm(x.contiguous(layout), mean, variance, {.weight = weight, .bias = weight, .training = true});
    const std::vector<Tensor> slopes = grad(y, {x, weight}, {.grad_output = upstream, .create_graph = true});
    const Tensor curvature = grad(sum(square(slopes[0])), {x}, {.retain_graph = true})[0];
    return std::vector{y, mean, variance, slopes[0], slopes[1], curvature, grad(y, {x}, {.grad_output = upstream})[0]};
  };
  const std::vector<Tensor> planes = results(Layout::Contiguous), columns = results(Layout::ChannelsLast);
  for (size_t i = 0; i < planes.size(); ++i) {
    CAPTURE(i);
    CHECK(close(planes[i], columns[i], {.rtol = 1e-9, .atol = 1e-11}));
  }
}

TEST_CASE("an operand that repeats along rows or columns counts as its copies", "[device]") {
  const int64_t rows = 7, columns = GENERATE(3, 65, 257, 17'000);
  const Tensor x = slice(randn({rows, columns + GENERATE(0, 5)}, on_device()), 1, 0, columns);
  const Tensor row = randn({columns}, on_device()), column = randn({rows, 1}, on_device());
  const auto copies = [&](const Tensor& operand) { return expand(operand, x.shape()).contiguous(); };
  CHECK(identical(addcmul(row, x, column), addcmul(copies(row), x.contiguous(), copies(column))));
  CHECK(identical(clamp(x, row, 0.5), clamp(x.contiguous(), copies(row), full_like(x, 0.5))));
}
