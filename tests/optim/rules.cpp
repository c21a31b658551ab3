// Layouts, dtypes, saved state and misuse.
#include <cmath>

#include "reel/core/capture.h"
#include "reel/core/modes.h"
#include "reel/core/ops.h"
#include "reel/optim/optim.h"
#include "support/testing.h"

using namespace reel;
using namespace reel::optim;

namespace {

Tensor parameter(const Shape& shape, DType dtype = DType::Float32) {
  return ones(shape, test::on_device(dtype)).requires_grad_();
}

void step_with(Optimizer& optimizer, const Tensor& p, const Tensor& gradient) {
  p.set_grad(gradient.to(p.dtype()).to(p.device()));
  optimizer.step();
}

}  // namespace

TEST_CASE("no layout of parameter or gradient changes a step", "[device]") {
  const Shape shape{2, 3, 2, 2};
  const Tensor start = randn(shape, test::on_device());
  const std::vector<Tensor> gradients{randn(shape), randn(shape).contiguous(Layout::ChannelsLast),
                                      expand(randn({3, 1, 1}), shape)};
  const bool muon = GENERATE(false, true);
  const auto train = [&](const Tensor& values, bool pack) {
    const Tensor p = values.copy_(start).requires_grad_();
    Optimizer optimizer = muon ? Optimizer(Muon({p}, {.lr = 0.1})) : Optimizer(Adam({p}, {.lr = 0.1}));
    for (const Tensor& gradient : gradients) step_with(optimizer, p, pack ? gradient.contiguous() : gradient);
    return p;
  };
  const Tensor expected = train(empty_like(start), true);
  CHECK(!equal(expected, start));
  CHECK(test::close(train(empty_like(start), false), expected));
  CHECK(test::close(train(empty_like(start).contiguous(Layout::ChannelsLast), false), expected));
  CHECK(test::close(train(slice(empty({2, 3, 2, 4}, test::on_device()), 3, 0, 4, 2), false), expected));
}

TEST_CASE("small steps add up in 16-bit parameters", "[device]") {
  const Tensor p = parameter({2}, GENERATE(DType::BFloat16, DType::Float16));
  SGD sgd({p}, {.lr = 1.0 / 8192});
  for (int i = 0; i < 64; ++i) step_with(sgd, p, ones({2}));
  CHECK(test::close(p, {1 - 1.0 / 128, 1 - 1.0 / 128}));
  p.detach()[0].fill_(4);
  step_with(sgd, p, zeros({2}));
  CHECK(test::close(p, {4, 1 - 1.0 / 128}));
}

TEST_CASE("state follows a parameter to another device and dtype", "[device]") {
  const Tensor p = ones({1}).requires_grad_(), other = parameter({1}, DType::Float64), nothing = parameter({0});
  SGD sgd({p, other, nothing}, {.lr = 1, .momentum = 0.5});
  other.set_grad(ones_like(other));
  nothing.set_grad(ones_like(nothing));
  step_with(sgd, p, ones({1}));
  p.set_data(p.detach().to(DType::Float64).to(test::device()));
  step_with(sgd, p, ones({1}));
  CHECK(test::close(cat({p, other}), {-1.5, -1.5}));
  CHECK(sgd.state_dict().at("state.0.momentum_buffer").dtype() == DType::Float64);
}

TEST_CASE("a step outdates the graphs that saved its parameter") {
  const Tensor p = parameter({2}), loss = sum(p * p);
  SGD sgd({p});
  step_with(sgd, p, ones({2}));
  CHECK(test::throws([&] { loss.backward(); }, "mul"));
}

TEST_CASE("a captured step sees a state loaded later, and a new rate", "[device]") {
  const Tensor p = parameter({2}), x = ones({2}, test::on_device());
  Adam adam({p}, {.lr = 0.1});
  const StateDict fresh = adam.state_dict();
  const auto step = capture([&](const Tensor& input) {
    adam.zero_grad();
    sum(square(p) * input).backward();
    adam.step();
  });
  const auto run = [&] {
    for (int i = 0; i < 7; ++i) step(x);
    return p.detach().clone();
  };
  const Tensor first = run();
  p.detach().fill_(1);
  adam.load_state_dict(fresh);
  CHECK(test::identical(run(), first));
  adam.set_lr(0);
  CHECK(test::identical(run(), first));
  CHECK(adam.state_dict().at("state.0.step").item<int64_t>() == 14);
  CHECK(test::throws(capture([&] { adam.set_lr(1); }), "set_lr"));
}

TEST_CASE("saved state is a snapshot, and only a fitting one loads") {
  const Tensor p = parameter({2});
  Adam adam({p}, {.lr = 0.5});
  step_with(adam, p, ones({2}));
  const StateDict saved = adam.state_dict();
  step_with(adam, p, ones({2}));
  CHECK(test::close(saved.at("state.0.exp_avg"), {0.1, 0.1}));

  Adam wider({parameter({3})});
  CHECK(test::throws([&] { wider.load_state_dict(saved); }, "state.0.exp_avg", "[2]", "[3]"));
  CHECK(wider.lr() == 1e-3);
  CHECK(test::throws([&] { AdamW({p}).load_state_dict(saved); }, "AdamW", "another kind"));
  CHECK(test::throws([&] { Adam({p, parameter({2})}).load_state_dict(saved); }, "1 parameters", "2"));
  CHECK(test::throws([&] { adam.load_state_dict({{"weight", p}}); }, "Adam", "cannot load"));
  CHECK(test::throws([&] { StepLR(adam, 1).load_state_dict(saved); }, "schedule", "last_epoch"));
}

TEST_CASE("schedules can be replaced, outlive their optimiser and run past their end") {
  auto sgd = std::make_unique<SGD>(std::vector{parameter({1})}, SGDOptions{.lr = 1});
  Schedule schedule = LinearLR(*sgd, {.start_factor = 0.5});
  schedule = LinearLR(*sgd, {.start_factor = 0.25});
  CHECK(sgd->lr() == 0.25);
  schedule = OneCycleLR(*sgd, 25, GENERATE(1, 2, 10));
  for (int i = 0; i < 20; ++i) schedule.step();
  CHECK(sgd->lr() == Approx(1e-4));
  sgd.reset();
  schedule.step();
  CHECK(schedule.last_epoch() == 21);
}

TEST_CASE("clipping gives the norm, and counts a gradient once", "[device]") {
  const Tensor a = parameter({2}), b = parameter({2}), unused = parameter({1});
  sum((a + b) * tensor({3.0f, 4.0f}, test::on_device())).backward();
  CHECK(test::close(clip_grad_norm_({a, b, a, unused}, std::sqrt(0.5)), {std::sqrt(50)}));
  CHECK(test::close(cat({a.grad(), b.grad()}), {0.3, 0.4, 0.3, 0.4}));
  CHECK(test::close(clip_grad_norm_({unused}, 1), {0}));
}

TEST_CASE("optimisers and schedules refuse what makes no sense") {
  const Tensor p = parameter({2});
  SGD sgd({p});
  CHECK(test::throws([] { SGD(std::vector<Tensor>()); }, "empty"));
  CHECK(test::throws([&] { SGD({p * 2}); }, "SGD", "leaf"));
  CHECK(test::throws([&] { SGD({p}, {.lr = -1}); }, "lr", "-1"));
  CHECK(test::throws([&] { SGD({p}, {.nesterov = true}); }, "nesterov"));
  CHECK(test::throws([&] { Adam({p}, {.betas = {0.9, 1}}); }, "betas"));
  CHECK(test::throws([&] { Muon({p}, {}); }, "Muon", "[2]"));
  CHECK(test::throws([&] { sgd.add_param_group({p}, {}); }, "another group"));
  CHECK(test::throws([&] { sgd.set_lr(1, 1); }, "no group 1"));
  CHECK(test::throws([&] { StepLR(sgd, 0); }, "step_size 0"));
  CHECK(test::throws([&] { LambdaLR(sgd, [](int64_t) { return NAN; }); }, "step 0", "nan"));
  CHECK(test::throws([&] { OneCycleLR(sgd, {1, 2}, 10); }, "2 peak rates", "1 groups"));
}
