// Kinds of fault that other frameworks have shipped. Gradients are of the summed output.
#include <thread>

#include "core/common.h"

namespace reel::test {

TEST_CASE("a broadcast operand gets a gradient of its own shape", "[device]") {
  const Tensor column = leaf({1, 1, 1, 1}, {4, 1}), row = leaf({1, 1, 1, 1}, {1, 4});
  sum(column * row).backward();
  CHECK(identical(column.grad(), full({4, 1}, 4.0, on_device())));
  CHECK(identical(row.grad(), full({1, 4}, 4.0, on_device())));
}

TEST_CASE("a value used twice gets both gradients", "[device]") {
  const Tensor x = leaf({1}), y = 3 * x;
  sum(2 * y + 5 * y).backward();
  CHECK(close(x.grad(), {21}));

  // An addition hands one gradient to both sides, which must not then share it.
  const Tensor a = leaf({1, 2}), b = leaf({3, 4});
  sum((a + b) * 2 + a * a + (a + a)).backward();
  CHECK(close(a.grad(), {6, 8}));
  CHECK(close(b.grad(), {2, 2}));
  const Tensor c = leaf({1, 2}), d = leaf({3, 4});
  for (int i = 0; i < 2; ++i) sum((c + d) * 3).backward();
  c.grad().mul_(2);
  CHECK(close(c.grad(), {12, 12}));
  CHECK(close(d.grad(), {6, 6}));
}

TEST_CASE("repeated indices add their gradients", "[device]") {
  const Tensor index = integers({0, 0}), x = leaf({1, 2}), upstream = floats({0.2, 0.3});
  for (const Tensor& y : {gather(x, 0, index), index_select(x, 0, index), flatten(embedding(index, unsqueeze(x, 1)))})
    CHECK(close(grad(y, {x}, {.grad_output = upstream})[0], {0.5, 0}));
}

TEST_CASE("where scatter's index repeats, the last value wins and alone gets a gradient", "[device]") {
  const Tensor source = leaf({1, 2, 3}), y = scatter(floats({7, 8, 9}), 0, integers({1, 0, 1}), source);
  CHECK(close(y, {2, 3, 9}));
  sum(y).backward();
  CHECK(close(source.grad(), {0, 1, 1}));
}

TEST_CASE("overwriting a saved value is an error that names the op", "[device]") {
  const Tensor x = leaf({1, 2}), y = sigmoid(x);
  y.detach().zero_();
  CHECK(throws([&] { sum(y).backward(); }, "sigmoid"));

  const Tensor factor = floats({3, 4}), product = x * factor;
  factor[1].add_(1);
  CHECK(throws([&] { sum(product).backward(); }, "mul"));

  const Tensor weight = random_leaf({2, 1, 2, 2}), images = random_leaf({1, 1, 3, 3});
  const Tensor loss = sum(max_pool2d(relu(conv2d(images, weight)), 2));
  weight.detach().mul_(2);
  CHECK(throws([&] { loss.backward(); }, "conv2d"));
}

TEST_CASE("writing to an overlapping view is an error", "[device]") {
  const Tensor x = floats({1, 2, 3});
  CHECK(throws([&] { expand(x, {2, 3}).add_(1); }, "add_"));
  CHECK(throws([&] { unfold(x, 0, 2, 1).add_(1); }, "add_"));
  CHECK(close(x, {1, 2, 3}));
}

TEST_CASE("a write reads its source as it was before", "[device]") {
  const Tensor x = floats({1, 2, 3, 4}), square = floats({1, 2, 3, 4}, {2, 2});
  slice(x, 0, 1).copy_(slice(x, 0, 0, 3));
  CHECK(close(x, {1, 1, 2, 3}));
  square.add_(transpose(square, 0, 1));
  CHECK(close(square, {2, 5, 5, 8}));
  square.sub_(square[0]);
  CHECK(close(square, {0, 0, 3, 3}));
}

TEST_CASE("a deep graph overflows no stack") {
  const bool rewind = GENERATE(true, false);
  const Tensor x = tensor(2.0f).requires_grad_();
  {
    Tensor y = x;
    for (int i = 0; i < 300'000; ++i) y = y * (i % 2 ? 0.5 : 2);
    CHECK(close(y, {2}));
    if (rewind) y.backward();
  }
  if (rewind) CHECK(close(x.grad(), {1}));
}

TEST_CASE("the first of a pool's ties gets the gradient", "[device]") {
  const Tensor x = leaf({1, 2, 2, 2}, {1, 1, 2, 2});
  for (const Tensor& y : {max_pool2d(x, 2), max_pool2d(relu(x), 2), adaptive_max_pool2d(x, 1)})
    CHECK(close(grad(sum(y), {x})[0], {0, 1, 0, 0}));
}

TEST_CASE("no comparison loses a NaN", "[device]") {
  for (const Tensor& x : {floats({0, nan}, {1, 1, 2}), floats({nan, 0}, {1, 1, 2})}) {
    for (const Tensor& y : {max_pool2d(x, {1, 2}), max_pool2d(relu(x), {1, 2}), relu(max_pool1d(x, 2)), max(x), min(x),
                            max(x, -1).values, topk(x, 1).values, sum(clamp(x, -1, 1)), sum(maximum(x, 1))})
      CHECK(close(y, {nan}));
  }
}

TEST_CASE("Same padding puts an odd zero after, and allows a stride", "[device]") {
  const Tensor y =
      conv2d(ones({1, 1, 16, 16}, on_device()), ones({1, 1, 2, 2}, on_device()), {}, {.padding = Padding::Same});
  REQUIRE(y.shape() == Shape{1, 1, 16, 16});
  CHECK(close(stack({y[0][0][0][0], y[0][0][0][15], y[0][0][15][15]}), {4, 2, 1}));

  const Tensor weight = arange(9.0, on_device()).reshape({1, 1, 3, 3});
  CHECK(close(conv2d(ones({1, 1, 2, 2}, on_device()), weight, {}, {.stride = 2, .padding = Padding::Same}), {8}));
}

TEST_CASE("smooth functions do not overflow inside", "[device]") {
  const auto check = [](const std::function<Tensor(const Tensor&)>& function, const std::vector<double>& values,
                        const std::vector<double>& slopes) {
    const Tensor x = leaf({-1000, -100, 100, 1000}), y = function(x);
    const Tensor slope = grad(sum(y), {x}, {.create_graph = true})[0];
    CHECK(close(y, values));
    CHECK(close(slope, slopes));
    CHECK(close(grad(sum(slope), {x})[0], {0, 0, 0, 0}));
  };
  const std::vector<double> ramp{0, 0, 100, 1000}, step{0, 0, 1, 1}, flat{0, 0, 0, 0};
  check([](const Tensor& x) { return softplus(x); }, ramp, step);
  check([](const Tensor& x) { return silu(x); }, ramp, step);
  check([](const Tensor& x) { return gelu(x); }, ramp, step);
  check([](const Tensor& x) { return gelu(x, {.approximate = Approximate::Tanh}); }, ramp, step);
  check([](const Tensor& x) { return elu(x); }, {-1, -1, 100, 1000}, step);
  check([](const Tensor& x) { return sigmoid(x); }, step, flat);
  check([](const Tensor& x) { return tanh(x); }, {-1, -1, 1, 1}, flat);
  check([](const Tensor& x) { return logsumexp(stack({x, zeros_like(x)}), 0); }, ramp, step);
  check(
      [](const Tensor& x) {
        return binary_cross_entropy_with_logits(x, zeros_like(x), {.reduction = Reduction::None});
      },
      ramp, step);
}

TEST_CASE("large values do not swamp small differences", "[device]") {
  const Tensor logits = floats({1e8, 1e8}, {1, 2});
  CHECK(close(cross_entropy(logits, integers({0})), {0.693147}));
  CHECK(close(cross_entropy(logits, integers({0}), {.reduction = Reduction::None}), {0.693147}));
  CHECK(close(cross_entropy(logits, floats({0.5, 0.5}, {1, 2})), {0.693147}));

  const Tensor x = floats({1e4 - 1, 1e4 + 1}, {1, 2});
  CHECK(close(var(x), {2}));
  CHECK(close(layer_norm(x, {2}), {-1, 1}, {.atol = 1e-3}));
  CHECK(close(batch_norm(transpose(x, 0, 1), {}, {}, {.training = true}), {-1, 1}, {.atol = 1e-3}));
}

TEST_CASE("zero times infinity is zero in a loss", "[device]") {
  const Tensor logits = leaf({-inf, 0}, {1, 2}), target = floats({0, 1}, {1, 2});
  const DetectAnomaly no_nan_anywhere;
  for (const Tensor& loss : {cross_entropy(logits, target), cross_entropy(logits, integers({1})),
                             cross_entropy(logits, integers({0}), {.weight = floats({0, 1})})}) {
    CHECK(close(loss, {0}));
    CHECK(close(grad(loss, {logits})[0], {0, 0}));
  }
  CHECK(close(kl_div(logits, target), {0}));
  CHECK(close(kl_div(logits, log(target), {.log_target = true}), {0}));
  CHECK(close(binary_cross_entropy_with_logits(floats({-inf, inf}), floats({0, 1})), {0}));
}

TEST_CASE("a query that may see no key gives zeros", "[device]") {
  const Tensor x = random_leaf({2, 3}), mask = integers({0, 0, 0, 1}).reshape({2, 2}) == 1;
  const DetectAnomaly no_nan_anywhere;
  const Tensor y = scaled_dot_product_attention(x, x, x, {.attn_mask = mask});
  CHECK(close(y, stack({zeros_like(x[0]), x[1]})));
  sum(y).backward();
  CHECK(close(x.grad(), {0, 0, 0, 1, 1, 1}));
}

TEST_CASE("the mean over no labels is 0", "[device]") {
  const Tensor logits = random_leaf({2, 3}), labels = integers({-100, -100});
  for (const Tensor& loss : {cross_entropy(logits, labels), cross_entropy(logits, labels, {.label_smoothing = 0.1}),
                             nll_loss(logits, labels, {.weight = floats({1, 2, 3})})}) {
    CHECK(close(loss, {0}, exact));
    CHECK(identical(grad(loss, {logits})[0], zeros_like(logits)));
  }
}

TEST_CASE("an index out of range is an error with its value, and the device stays usable", "[device]") {
  const int64_t bad = GENERATE(3, -4, 77);
  const Tensor x = zeros({1, 3}, on_device()), labels = integers({bad});
  const std::string value = std::to_string(bad);
  CHECK(throws([&] { cross_entropy(x, labels); }, "cross_entropy", value));
  CHECK(throws([&] { cross_entropy(x, labels, {.label_smoothing = 0.1}); }, "cross_entropy", value));
  CHECK(throws([&] { nll_loss(x, labels); }, "nll_loss", value));
  CHECK(throws([&] { one_hot(labels, 3); }, "one_hot", value));
  CHECK(throws([&] { embedding(labels, transpose(x, 0, 1)); }, "embedding", value));
  CHECK(throws([&] { scatter_add(x[0], 0, labels, floats({1})); }, "scatter_add", value));
  CHECK(close(cross_entropy(x, integers({2})), {std::log(3.0)}));
}

TEST_CASE("gradients at singular points", "[device]") {
  const Tensor x = leaf({0, 0, 0});
  CHECK(close(grad(sum(pow(x, floats({0, 1, 2}))), {x})[0], {0, 1, 0}));
  CHECK(close(grad(sum(stack({pow(x[0], 0), pow(x[1], 1), pow(x[2], 2)})), {x})[0], {0, 1, 0}));
  for (const Tensor& y : {norm(x), norm(x, {.p = 3}), norm(x, {.p = 0.5}), stddev(x), sum(abs(x)), prod(x)})
    CHECK(close(grad(y, {x})[0], {0, 0, 0}));
  const Tensor factors = leaf({2, 0, 3});
  CHECK(close(grad(prod(factors), {factors})[0], {0, 6, 0}));
}

TEST_CASE("long float sums keep their small terms") {
  const Tensor x = ones({20'000'000, 2}, on_device());
  CHECK(close(mean(x, 0), {1, 1}, {.rtol = 1e-6}));
  CHECK(close(sum(x), {4e7}, {.rtol = 1e-6}));
  CHECK(close(cumsum(select(x, 1, 0), 0)[-1], {2e7}, {.rtol = 1e-6}));
  CHECK(close(sum(ones({5000}, on_device(DType::BFloat16))), {4992}, exact));
}

TEST_CASE("more than 2^31 elements", "[.][huge]") {
  const TensorOptions bytes = on_device(DType::UInt8);
  const Tensor x = ones({65536, 1}, bytes) + ones({1, 32769}, bytes);
  REQUIRE(x.numel() == 65536LL * 32769);
  for (const Tensor& part : split(x, 1024)) CHECK(all(part == 2).item<bool>());
  x.add_(1);
  CHECK(close(index_select(flatten(x), 0, integers({0, x.numel() - 1})), {3, 3}));
}

TEST_CASE("a product over nothing is zeros, with gradients", "[device]") {
  const Tensor a = random_leaf({2, 0}), b = random_leaf({0, 3}), y = matmul(a, b);
  CHECK(identical(y, zeros({2, 3})));
  sum(y).backward();
  CHECK(identical(a.grad(), zeros({2, 0})));
  CHECK(identical(b.grad(), zeros({0, 3})));
}

TEST_CASE("graphs on 12 threads give the serial gradients", "[device]") {
  const Tensor shared_weight = random_leaf({4, 2, 3, 3}), labels = integers({1, 3});
  std::vector<Tensor> inputs(12), results(12);
  for (Tensor& x : inputs) x = random_leaf({2, 2, 6, 6});
  const auto gradients = [&](const Tensor& x) {
    const Tensor loss = cross_entropy(flatten(max_pool2d(relu(conv2d(x, shared_weight)), 2), 1), labels);
    const std::vector<Tensor> both = grad(loss, {x, shared_weight});
    return cat({flatten(both[0]), flatten(both[1])});
  };
  {
    std::vector<std::jthread> threads(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      threads[i] = std::jthread([&, i] {
        for (int turn = 0; turn < 5; ++turn) results[i] = gradients(inputs[i]);
      });
  }
  for (size_t i = 0; i < inputs.size(); ++i) CHECK(close(results[i], gradients(inputs[i])));
}

TEST_CASE("a tensor owns a copy of the values that it was made from", "[device]") {
  Tensor x;
  {
    std::vector<float> values(100, 7);
    x = tensor(values, on_device());
    values.assign(100, 0);
  }
  CHECK(close(x, std::vector<double>(100, 7)));
}

}  // namespace reel::test
