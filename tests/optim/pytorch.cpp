// Every optimiser and schedule follows PyTorch's for the 100 steps that reference.py stored: plainly, as a captured
// step, and when saved and loaded into new objects half-way.
#include <cmath>

#include "reel/core/capture.h"
#include "reel/core/modes.h"
#include "reel/core/ops.h"
#include "reel/data/arrays.h"
#include "reel/optim/optim.h"
#include "support/testing.h"

using namespace reel;
using namespace reel::optim;

namespace {

using Tensors = std::vector<Tensor>;

struct Recipe {
  std::function<Optimizer(const Tensors&)> optimizer;
  std::vector<std::function<Schedule(Optimizer&)>> schedules{};
  std::function<void(const Tensors&)> clip{};
};

Tensor counting(int64_t count) { return arange(count, test::on_device(DType::Float64)); }

struct Run {
  explicit Run(const Recipe& recipe) : optimizer(recipe.optimizer({a, b})), clip(recipe.clip) {
    for (const auto& make : recipe.schedules) schedules.push_back(make(optimizer));
  }

  void step(const Tensor& target, bool trains_b) {
    optimizer.zero_grad();
    mse_loss(matmul(a, trains_b ? b : b.detach()), target).backward();
    if (clip) clip({a, b});
    optimizer.step();
    for (Schedule& schedule : schedules) schedule.step();
  }

  /// Appends the rows of steps [first, last).
  void go(int first, int last, bool captured, std::vector<double>& rows) {
    const auto both = capture([this](const Tensor& target) { step(target, true); });
    for (int i = first; i < last; ++i) {
      rows.push_back(optimizer.lr(optimizer.group_count() - 1));
      const Tensor target = reshape(sin(counting(12) * (1 + i % 3)), {3, 4});
      captured&& i % 7 != 3 ? both(target) : step(target, i % 7 != 3);
      rows.push_back(sum(cat({flatten(a), flatten(b)}) * sqrt(counting(14) + 1)).item<double>());
    }
  }

  void load(const Run& other) {
    const NoGrad no_grad;
    a.copy_(other.a);
    b.copy_(other.b);
    for (size_t i = 0; i < schedules.size(); ++i) schedules[i].load_state_dict(other.schedules[i].state_dict());
    optimizer.load_state_dict(other.optimizer.state_dict());
  }

  Tensor a = reshape(cos(counting(6)), {3, 2}).requires_grad_();
  Tensor b = reshape(sin(counting(8)), {2, 4}).requires_grad_();
  Optimizer optimizer;
  std::vector<Schedule> schedules;
  std::function<void(const Tensors&)> clip;
};

void check(const std::string& name, const Recipe& recipe, const test::Tolerance& tolerance = {1e-9, 1e-10}) {
  INFO(name);
  static const StateDict expected = data::load(test::source_path("tests/optim/reference.safetensors"));
  std::vector<double> plain, resumed;
  Run(recipe).go(0, 100, false, plain);
  CHECK(test::close(reshape(tensor(plain), {100, 2}), expected.at(name), tolerance));

  Run first(recipe), second(recipe);
  first.go(0, 50, false, resumed);
  second.load(first);
  // By now the two parameters differ in age, as they will at every later step.
  second.go(50, 100, true, resumed);
  CHECK(test::identical(tensor(resumed), tensor(plain)));
}

template <class Options>
auto with(const Options& options) {
  return [options](const Tensors& parameters) { return OptimizerWith<Options>(parameters, options); };
}

Optimizer groups(const Tensors& p) {
  AdamW adam({p[0]}, {.lr = 0.02, .weight_decay = 0.3});
  adam.add_param_group({p[1]}, {.lr = 0.005});
  return adam;
}

const auto sgd = with(SGDOptions{.lr = 0.1});

}  // namespace

TEST_CASE("optimisers follow PyTorch's", "[device]") {
  check("sgd", {sgd});
  check("sgd_momentum", {with(SGDOptions{.lr = 0.05, .momentum = 0.9, .dampening = 0.2, .weight_decay = 0.01})});
  check("sgd_nesterov", {with(SGDOptions{.lr = 0.05, .momentum = 0.8, .nesterov = true})});
  check("adam", {with(AdamOptions{})});
  check("adam_amsgrad",
        {with(AdamOptions{.lr = 0.02, .betas = {0.7, 0.9}, .eps = 1e-3, .weight_decay = 0.1, .amsgrad = true})});
  check("adamw", {with(AdamWOptions{})});
  check("groups", {groups});
  check("rmsprop", {with(RMSpropOptions{})});
  check("rmsprop_full", {with(RMSpropOptions{3e-3, 0.9, 1e-3, 0.1, 0.5, true})});
}

TEST_CASE("Muon follows PyTorch's", "[device]") {
  check("muon", {with(MuonOptions{})});
  check("muon_bfloat16", {with(MuonOptions{})}, {.rtol = 0, .atol = 0.02});
  check("muon_plain",
        {with(MuonOptions{.lr = 0.02, .nesterov = false, .ns_steps = 3, .adjust_lr_fn = AdjustLr::MatchRmsAdamW})});
}

TEST_CASE("schedules follow PyTorch's", "[device]") {
  check("step", {sgd, {[](Optimizer& o) { return StepLR(o, 30, {.gamma = 0.5}); }}});
  check("linear", {sgd, {[](Optimizer& o) { return LinearLR(o, {.start_factor = 0.1, .total_iters = 20}); }}});
  check("cosine", {groups, {[](Optimizer& o) { return CosineAnnealingLR(o, 80, {.eta_min = 0.001}); }}});
  check("lambda", {sgd, {[](Optimizer& o) { return LambdaLR(o, [](int64_t step) { return 1.0 / (1 + step); }); }}});
  check("chained",
        {sgd, {[](Optimizer& o) { return LinearLR(o); }, [](Optimizer& o) { return CosineAnnealingLR(o, 100); }}});
  check("one_cycle", {groups, {[](Optimizer& o) { return OneCycleLR(o, {0.05, 0.02}, 100); }}});
  const OneCycleOptions straight{.pct_start = 0.255, .anneal_strategy = Anneal::Linear, .cycle_momentum = false};
  check("one_cycle_linear",
        {with(SGDOptions{.momentum = 0.5}), {[&](Optimizer& o) { return OneCycleLR(o, 0.1, 100, straight); }}});
}

TEST_CASE("clipping follows PyTorch's", "[device]") {
  check("clip_norm", {sgd, {}, [](const Tensors& p) { clip_grad_norm_(p, 0.3); }});
  check("clip_max_norm", {sgd, {}, [](const Tensors& p) { clip_grad_norm_(p, 0.1, {.norm_type = INFINITY}); }});
  check("clip_value", {sgd, {}, [](const Tensors& p) { clip_grad_value_(p, 0.05); }});
}
