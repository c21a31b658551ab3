#include "reel/core/capture.h"

#include "reel/core/autograd.h"
#include "reel/core/ops.h"
#include "reel/nn/nn.h"
#include "reel/optim/optim.h"
#include "support/testing.h"

using namespace reel;

namespace {

Tensor numbers(double value, int64_t count = 3) { return full({count}, value, test::on_device()); }

/// What replays() should be, if a GPU would have replayed that often.
int64_t on_a_gpu(int64_t replays) { return test::device().is_cuda() ? replays : 0; }

/// A small CNN with all that must move on under replay: dropout, batch norm, Adam's step count and a schedule.
struct Training {
  static nn::Sequential make_net() {
    manual_seed(3);
    nn::Sequential net(nn::Conv2d(1, 6, 3, {.padding = 1}), nn::ReLU(), nn::MaxPool2d(2),
                       nn::Conv2d(6, 4, 3, {.padding = 1}), nn::BatchNorm2d(4), nn::ReLU(), nn::MaxPool2d(2),
                       nn::Flatten(), nn::Linear(16, 12), nn::ReLU(), nn::Dropout(0.5), nn::Linear(12, 3));
    net.to(test::device());
    return net;
  }
  Tensor operator()(const Tensor& images, const Tensor& labels) {
    adam.zero_grad();
    Tensor loss = cross_entropy(net(images), labels);
    loss.backward();
    optim::clip_grad_norm_(net.parameters(), 1);
    adam.step();
    schedule.step();
    return loss;
  }
  nn::Sequential net = make_net();
  optim::Adam adam{net.parameters()};
  optim::OneCycleLR schedule{adam, 0.02, 40};
};

/// The losses of 30 steps, of which every tenth has a short batch.
template <class Step>
Tensor losses_of(Step&& step) {
  std::vector<Tensor> losses;
  for (int i = 1; i <= 30; ++i) {
    const int64_t batch = i % 10 == 0 ? 3 : 5;
    const Tensor images = rand({batch, 1, 8, 8}, test::on_device());
    losses.push_back(step(images, randint(0, 3, {batch}, test::on_device())));
  }
  return stack(losses);
}

void check_same(const StateDict& actual, const StateDict& expected) {
  REQUIRE(actual.size() == expected.size());
  for (const auto& [name, value] : expected) {
    INFO(name);
    CHECK(test::identical(actual.at(name), value));
  }
}

}  // namespace

TEST_CASE("replayed training equals eager training, bit for bit", "[device]") {
  const Autocast precision(GENERATE(Precision::Float32, Precision::BFloat16));
  Training eager;
  const Tensor expected = losses_of(eager);
  const RandomState random_after = get_rng_state();

  Training captured;
  const auto step = capture(std::ref(captured));
  CHECK(test::identical(losses_of(step), expected));
  CHECK(step.replays() == on_a_gpu(21));  // 27 full batches, less calls 1, 2, 3, 4, 8 and 16
  check_same(captured.net.state_dict(), eager.net.state_dict());
  check_same(captured.adam.state_dict(), eager.adam.state_dict());
  CHECK(test::identical(captured.net.parameters()[0].grad(), eager.net.parameters()[0].grad()));
  CHECK(captured.schedule.last_epoch() == 30);
  CHECK(get_rng_state() == random_after);
}

TEST_CASE("a captured step follows a loaded checkpoint", "[device]") {
  Training training;
  const auto step = capture(std::ref(training));
  const Tensor images = rand({4, 1, 8, 8}, test::on_device()), labels = randint(0, 3, {4}, test::on_device());
  const auto six_steps = [&] {
    manual_seed(9);
    for (int i = 0; i < 6; ++i) step(images, labels);
    return training.net.state_dict();
  };
  const StateDict weights = six_steps(), moments = training.adam.state_dict(), rate = training.schedule.state_dict();
  const StateDict expected = six_steps();
  training.net.load_state_dict(weights);
  training.adam.load_state_dict(moments);
  training.schedule.load_state_dict(rate);
  check_same(six_steps(), expected);
}

TEST_CASE("each replay draws new random numbers, and obeys a new seed", "[device]") {
  const Tensor x = numbers(1, 64);
  const auto step = capture([](const Tensor& in) { return dropout(in, 0.5); }, {.recheck = false});
  for (int i = 0; i < 3; ++i) step(x);
  manual_seed(5);
  const Tensor masks = stack({step(x), step(x), step(x)});
  CHECK_FALSE(equal(masks[0], masks[1]));
  CHECK_FALSE(equal(masks[1], masks[2]));
  manual_seed(5);
  CHECK(test::identical(masks, stack({dropout(x, 0.5), dropout(x, 0.5), dropout(x, 0.5)})));
  CHECK(step.replays() == on_a_gpu(3));
}

TEST_CASE("recomputed activations keep their masks under replay", "[device]") {
  const Tensor w = numbers(1, 32).requires_grad_();
  const auto step = capture([&] {
    const Tensor y = checkpoint([](const std::vector<Tensor>& in) { return dropout(in[0], 0.5); }, {w});
    return std::pair(y, grad(sum(y), {w})[0]);
  });
  Tensor previous = w;
  for (int i = 0; i < 7; ++i) {
    const auto [mask, gradient] = step();
    CHECK(test::identical(gradient, mask));
    CHECK_FALSE(equal(mask, std::exchange(previous, mask)));
  }
}

TEST_CASE("steps return any kind of result, which later calls leave alone", "[device]") {
  const Tensor total = numbers(0), w = numbers(2).requires_grad_();
  const auto nothing = capture([&](const Tensor& x) { total.add_(x); });
  const auto tuple = capture([&](const Tensor& x, const Tensor& y) { return std::tuple(x * w, Tensor(), y); });
  const auto list = capture([](const Tensor& x) { return std::vector{x + 1, x + 2}; });
  const auto array = capture([](const Tensor& x) { return std::array{-x}; });
  std::vector<Tensor> kept;
  for (int i = 0; i < 7; ++i) {
    nothing(numbers(i));
    const auto [product, absent, same] = tuple(numbers(i), numbers(10 * i));
    CHECK_FALSE(product.requires_grad());
    CHECK_FALSE(absent.defined());
    kept.insert(kept.end(), {product, same, list(numbers(i))[1], array(numbers(i))[0]});
  }
  CHECK(test::identical(total, numbers(21)));
  for (int i = 0; i < 7; ++i)
    CHECK(test::identical(stack({kept.begin() + 4 * i, kept.begin() + 4 * i + 4}),
                          stack({numbers(2 * i), numbers(10 * i), numbers(i + 2), numbers(-i)})));
}

TEST_CASE("arguments may be views, repeated, or written to", "[device]") {
  const Tensor table = arange(40.0, test::on_device()).reshape({10, 4}), counter = numbers(0);
  const auto dot = capture([](const Tensor& a, const Tensor& b) { return sum(a * b); });
  const auto count = capture([](const Tensor& x) { x.add_(1); });
  for (int i = 0; i < 9; ++i) {
    const Tensor a = slice(table[i], 0, 0, 4, 2), b = slice(table[i + 1], 0, 1, 4, 2);
    CHECK(test::identical(dot(a, b), sum(a * b)));
    CHECK(test::identical(dot(a, a), sum(a * a)));
    count(counter);
  }
  CHECK(test::identical(counter, numbers(9)));
}

TEST_CASE("each mode has its own graph", "[device]") {
  nn::Dropout drop(0.5);
  const auto step = capture([&](const Tensor& x) { return drop(x * 2); });
  for (int i = 0; i < 14; ++i) {
    drop.train(i % 2 == 0);
    CHECK(equal(step(numbers(1, 64)), numbers(2, 64)) == (i % 2 == 1));
  }
  CHECK(step.replays() == on_a_gpu(6));
}

TEST_CASE("what a graph cannot do is refused at once, on every device", "[device]") {
  const Tensor x = numbers(1);
  const auto refuses = [&](auto step, const char* word) {
    return test::throws([&] { capture(step)(x); }, "capture", word);
  };
  CHECK(refuses([](const Tensor& in) { sum(in).item<float>(); }, "return"));
  CHECK(refuses([](const Tensor& in) { to_string(in); }, "return"));
  CHECK(refuses([](const Tensor& in) { return in + tensor({1.0F, 2.0F, 3.0F}, test::on_device()); }, "argument"));
  CHECK(refuses([](const Tensor& in) { synchronize(in.device()); }, "step"));
  CHECK(test::throws([] { capture([](const Tensor&) {})(numbers(1).requires_grad_()); }, "capture", "detach"));
  CHECK(sum(x).item<float>() == 3);
}

TEST_CASE("a step that changes unseen is caught by the next check", "[device]") {
  double scale = 1;
  bool branch = false;
  Tensor offset = numbers(0);
  const auto step = capture([&](const Tensor& x) { return (branch ? exp(x) : x) * scale + offset; });
  const auto calls = [&](int count) {
    for (int i = 0; i < count; ++i) step(numbers(1));
  };
  calls(9);
  SECTION("a number") {
    scale = 0.25;
    calls(6);
    CHECK(test::throws([&] { calls(1); }, "call 16", "0.25", "as a tensor"));
  }
  SECTION("a number, much later") {
    calls(512 - 9);
    scale = 3;
    CHECK(test::throws([&] { calls(256); }, "call 768"));
  }
  SECTION("a branch") {
    branch = true;
    CHECK(test::throws([&] { calls(7); }, "call 16", "exp", "branch"));
  }
  SECTION("a rebound tensor, before any replay can use the old one") {
    offset = numbers(5);
    CHECK(test::throws([&] { calls(1); }, "call 10", "different tensor", "in place"));
  }
  SECTION("unless the step is reset") {
    scale = 2;
    step.reset();
  }
  calls(20);
  CHECK(test::close(step(numbers(1)), (branch ? exp(numbers(1)) : numbers(1)) * scale + offset));
}

TEST_CASE("a step that changes at every call never replays", "[device]") {
  Tensor w = numbers(1);
  double rate = 1;
  const auto rebinding = capture([&] { w = w * 2; });
  const auto annealing = capture([&] { w.mul_(rate /= 2); });
  const auto three_calls = [](const auto& step) { return [&step] { step(), step(), step(); }; };
  CHECK(test::throws(three_calls(rebinding), "call 3", "different tensor"));
  CHECK(test::identical(w, numbers(8)));  // the call that throws is still done
  CHECK(test::throws(three_calls(annealing), "call 3", "0.125", "0.25"));
  CHECK(test::identical(w, numbers(8.0 / 64)));
}

TEST_CASE("an exception leaves what an ordinary call would, even while recording", "[device]") {
  const int failing_call = GENERATE(1, 2, 3, 4);
  const Tensor before = numbers(0), after = numbers(0);
  int call = 0;
  const auto step = capture([&] {
    before.add_(1);
    require(call != failing_call, "planned failure");
    after.add_(1);
  });
  for (call = 1; call <= 12; ++call)
    CHECK(bool(test::throws([&] { step(); }, "planned failure")) == (call == failing_call));
  CHECK(test::identical(before, numbers(12)));
  CHECK(test::identical(after, numbers(11)));
}

TEST_CASE("a captured step may call another", "[device]") {
  const auto inner = capture([](const Tensor& x) { return x * 2; });
  const auto outer = capture([&](const Tensor& x) { return inner(x) + 1; });
  for (int i = 0; i < 7; ++i) CHECK(test::identical(outer(numbers(i)), numbers(2 * i + 1)));
}

TEST_CASE("backward notices what a replay overwrote", "[device]") {
  const Tensor factor = numbers(1), w = numbers(1).requires_grad_();
  const auto step = capture([&] { factor.add_(1); }, {.recheck = false});
  for (int i = 0; i < 3; ++i) step();
  const Tensor loss = sum(w * factor);
  step();
  CHECK(test::throws([&] { loss.backward(); }, "mul"));
}
