#include <thread>

#include "core/common.h"

namespace reel::test {
namespace {

struct Cube {
  static constexpr const char* name = "cube";
  Tensor forward(Context& context, const Tensor& x) const {
    context.save(x);
    return x * x * x;
  }
  Gradients backward(const Context& context, const Tensor& g) const { return {3 * g * square(context.saved(0))}; }
};

/// Passes its input on, and answers backward with whatever it is told to.
struct Answers {
  static constexpr const char* name = "answers";
  std::function<Gradients(const Tensor&)> answer;
  Tensor forward(Context& /*context*/, const Tensor& x) const { return x; }
  Gradients backward(const Context& /*context*/, const Tensor& g) const { return answer(g); }
};

struct OneWay {
  static constexpr const char* name = "one_way";
  Tensor forward(Context& /*context*/, const Tensor& x) const { return x + 1; }
};

int64_t bytes_in_use() { return memory_stats(device()).in_use; }

}  // namespace

TEST_CASE("gradients add up in leaves until cleared", "[device]") {
  const Tensor x = leaf({1, 2}), upstream = floats({1, 10}), y = x * x;
  CHECK(!x.grad().defined());
  (x + 1).backward(upstream);
  (x + 1).backward(upstream);
  CHECK(close(x.grad(), {2, 20}));
  CHECK(close(upstream, {1, 10}));
  x.set_grad({});
  y.retain_grad();
  sum(3 * y).backward();
  CHECK(close(x.grad(), {6, 12}));
  CHECK(close(y.grad(), {3, 3}));
  CHECK((x.is_leaf() && !y.is_leaf() && !x.grad().requires_grad()));
}

TEST_CASE("backward says what it lacks", "[device]") {
  const Tensor x = leaf({1, 2});
  CHECK(throws([&] { (x * 2).backward(); }, "backward", "[2]"));
  CHECK(throws([&] { (x * 2).backward(floats({1, 2, 3})); }, "[3]", "[2]"));
  CHECK(throws([&] { sum(x.detach()).backward(); }, "backward"));
  CHECK(throws([&] { x.set_grad(floats({1})); }, "[1]", "[2]"));
}

TEST_CASE("a graph is freed by backward unless retained", "[device]") {
  const Tensor x = leaf({3}), y = sum(x * x);
  y.backward({.retain_graph = true});
  y.backward();
  CHECK(close(x.grad(), {12}));
  CHECK(throws([&] { y.backward(); }, "retain_graph"));
}

TEST_CASE("grad gives gradients and stores none", "[device]") {
  const Tensor a = leaf({2}), b = leaf({5}), unused = leaf({1}), middle = a * b, y = sum(middle * a);
  const std::vector<Tensor> gradients = grad(y, {middle, a, a, y}, {.retain_graph = true});
  CHECK(close(cat({gradients[0], gradients[1], gradients[2]}), {2, 20, 20}));
  CHECK(close(gradients[3], {1}));
  CHECK((!a.grad().defined() && !b.grad().defined()));
  CHECK(throws([&] { grad(y, {unused}, {.retain_graph = true}); }, "allow_unused"));
  CHECK(throws([&] { grad(y, {floats({1})}, {.retain_graph = true}); }, "grad"));
  CHECK(!grad(y, {a, unused}, {.allow_unused = true})[1].defined());
}

TEST_CASE("gradients of any order", "[device]") {
  const Tensor x = leaf({0.5});
  Tensor y = sin(2 * x);
  for (const double expected : {2 * std::cos(1.0), -4 * std::sin(1.0), -8 * std::cos(1.0), 16 * std::sin(1.0)}) {
    y = grad(y, {x}, {.create_graph = true})[0];
    CHECK(close(y, {expected}));
  }
  pow(x, 3).backward({.create_graph = true});
  CHECK(close(grad(x.grad(), {x})[0], {3}));
  x.set_grad({});
}

TEST_CASE("a gradient penalty differentiates through a convolutional net", "[device]") {
  manual_seed(2);
  const Tensor x = randn({2, 1, 4, 4}, on_device(DType::Float64));
  const auto penalty = [&](const std::vector<Tensor>& weights) {
    const Tensor input = x.detach().requires_grad_();
    const Tensor features = flatten(max_pool2d(relu(conv2d(input, weights[0], weights[1])), 2), 1);
    return square(norm(grad(sum(tanh(linear(features, weights[2]))), {input}, {.create_graph = true})[0]) - 1);
  };
  CHECK_NOTHROW(gradcheck(penalty, {random_leaf({2, 1, 3, 3}, DType::Float64), random_leaf({2}, DType::Float64),
                                    random_leaf({1, 2}, DType::Float64)}));
}

TEST_CASE("hooks see the whole gradient, in order, and may replace it", "[device]") {
  const Tensor x = leaf({1, 2}), y = x * 2;
  std::vector<Tensor> seen;
  const auto watch = [&](const Tensor& g) {
    seen.push_back(g);
    return Tensor();
  };
  y.register_hook(watch);
  const int64_t tenfold = y.register_hook([](const Tensor& g) { return g * 10; });
  x.register_hook(watch);
  const Tensor loss = sum(y * 3) + y[0];
  loss.backward({.retain_graph = true});
  y.remove_hook(tenfold);
  loss.backward();
  CHECK(close(cat(seen), {4, 3, 80, 60, 4, 3, 8, 6}));
  CHECK(close(x.grad(), {88, 66}));

  CHECK(throws([&] { floats({1}).register_hook(watch); }, "register_hook"));
  x.register_hook([](const Tensor& g) { return cat({g, g}); });
  CHECK(throws([&] { sum(x).backward(); }, "hook", "[4]"));
}

TEST_CASE("a hook may remove itself, and one that throws leaves the modes as they were", "[device]") {
  const Tensor x = leaf({1});
  int64_t id = 0, calls = 0;
  id = x.register_hook([&](const Tensor& /*gradient*/) {
    x.remove_hook(id);
    ++calls;
    return Tensor();
  });
  for (int i = 0; i < 2; ++i) (x * 2).backward();
  CHECK(calls == 1);
  x.register_hook([](const Tensor& /*gradient*/) -> Tensor { fail("from the hook"); });
  CHECK(throws([&] { (x * 2).backward(); }, "from the hook"));
  CHECK(is_grad_enabled());
}

TEST_CASE("grad mode nests, and belongs to one thread") {
  const Tensor x = tensor(1.0f).requires_grad_();
  const NoGrad off;
  bool recorded_elsewhere = false;
  std::thread([&] { recorded_elsewhere = (x * 2).requires_grad(); }).join();
  CHECK(recorded_elsewhere);
  {
    const GradMode on(true);
    CHECK((x * 2).requires_grad());
  }
  CHECK(!(x * 2).requires_grad());
}

TEST_CASE("custom ops", "[device]") {
  const Tensor x = leaf({2, 3});
  SECTION("have gradients of any order") {
    const Tensor slope = grad(sum(apply(Cube{}, x)), {x}, {.create_graph = true})[0];
    CHECK(close(slope, {12, 27}));
    CHECK(close(grad(sum(slope), {x})[0], {12, 18}));
  }
  SECTION("may return their input") {
    sum(apply(Answers{[](const Tensor& g) -> Gradients { return {-g}; }}, x)).backward();
    CHECK(close(x.grad(), {-1, -1}));
    CHECK(x.is_leaf());
  }
  SECTION("never detach in silence") {
    CHECK(throws([&] { sum(apply(OneWay{}, x)).backward(); }, "one_way", "no gradient"));
    const auto rewind = [&](const Answers& op) { sum(apply(op, x)).backward(); };
    CHECK(throws([&] { rewind({[](const Tensor& /*g*/) { return Gradients{}; }}); }, "answers"));
    CHECK(throws([&] { rewind({[](const Tensor& /*g*/) { return Gradients{Tensor()}; }}); }, "answers"));
    CHECK(throws([&] { rewind({[](const Tensor& g) { return Gradients{cat({g, g})}; }}); }, "answers"));
  }
}

TEST_CASE("a checkpoint gives the same values and gradients, with dropout and parameters", "[device]") {
  const Tensor w = random_leaf({6, 6}), x = randn({5, 6}, on_device()).requires_grad_(GENERATE(true, false));
  const TensorFunction block = [&](const std::vector<Tensor>& in) { return dropout(tanh(linear(in[0], w))); };
  const auto step = [&](const TensorFunction& layer) {
    manual_seed(3);
    const Tensor y = dropout(layer({layer({x})}));
    sum(square(y)).backward();
    Tensor all = cat({y.detach(), w.grad(), x.requires_grad() ? x.grad() : x, rand({1, 6}, on_device())});
    for (const Tensor& each : {w, x}) each.set_grad({});
    return all;
  };
  const TensorFunction saving = [&](const std::vector<Tensor>& in) { return checkpoint(block, in); };
  const Tensor expected = step(block);
  CHECK(close(step(saving), expected));
  CHECK(close(step([&](const std::vector<Tensor>& in) { return checkpoint(saving, in); }), expected));
}

TEST_CASE("a checkpoint works with grad, at second order, and with results that it only refers to", "[device]") {
  const Tensor w = random_leaf({3}, DType::Float64);
  const TensorFunction function = [&](const std::vector<Tensor>& in) {
    const Tensor outer = exp(w);
    return outer *
           checkpoint([w, outer](const std::vector<Tensor>& x) { return sin(x[0] * w) * outer; }, {in[0] * outer});
  };
  const std::vector<Tensor> inputs{random_leaf({3}, DType::Float64), w};
  CHECK_NOTHROW(gradcheck(function, inputs));
  CHECK_NOTHROW(gradgradcheck(function, inputs));
  CHECK(!w.grad().defined());
}

TEST_CASE("a checkpoint moves running statistics once", "[device]") {
  const Tensor x = leaf({1, 3}, {2, 1}), mean = floats({0}), variance = floats({1});
  const auto block = [&](const std::vector<Tensor>& in) {
    return batch_norm(in[0], mean, variance, {.training = true});
  };
  sum(checkpoint(block, {x})).backward();
  CHECK(close(cat({mean, variance}), {0.2, 1.1}));
}

TEST_CASE("the tape holds only what backward still needs", "[device]") {
  const Tensor x = random_leaf({1024});
  const int64_t one_tensor = 4096, before = bytes_in_use();
  const TensorFunction chain = [](const std::vector<Tensor>& in) { return sin(sin(sin(sin(sin(in[0]))))); };
  const auto held = [&] { return (bytes_in_use() - before) / one_tensor; };
  {
    const Tensor y = chain({x});
    CHECK(held() == 5);
    grad(sum(y), {x});
    CHECK(held() == 1);
  }
  {
    const Tensor y = checkpoint(chain, {x});
    CHECK(held() == 1);
  }
  grad(sum(exp(x)), {x}, {.create_graph = true});
  CHECK(bytes_in_use() == before);
}

TEST_CASE("anomaly mode names the op that first made a NaN", "[device]") {
  const Tensor x = leaf({0, -1});
  CHECK(close(exp(log(x)), {0, nan}));
  const DetectAnomaly watching;
  CHECK(throws([&] { exp(log(x)); }, "log", "NaN"));
  const Tensor fine_forward = sum(0 * sqrt(abs(x)));
  CHECK(throws([&] { fine_forward.backward(); }, "sqrt", "NaN"));
  CHECK(throws([&] { conv2d(floats({inf}, {1, 1, 1, 1}), floats({0}, {1, 1, 1, 1})); }, "conv2d", "NaN"));
}

TEST_CASE("the tape can be listed") {
  const Tensor w = ones({2, 3}).requires_grad_().named("w");
  Tensor y;
  {
    const Scope outer("encoder"), inner("layer");
    y = tanh(w);
  }
  const std::vector<TapeEntry> tape = tape_of(y * w);
  REQUIRE(tape.size() == 3);
  CHECK((tape[0].op == "leaf" && tape[0].name == "w" && tape[0].shape == Shape{2, 3}));
  CHECK((tape[1].op == "tanh" && tape[1].scope == "encoder/layer"));
  CHECK((tape[2].op == "mul" && tape[2].scope.empty() && tape[2].inputs == std::vector<size_t>{1, 0}));
}

}  // namespace reel::test
