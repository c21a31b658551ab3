// Making optimisers, and saving and loading them.
#include <algorithm>
#include <cmath>
#include <set>

#include "reel/core/backend/launch.h"
#include "reel/core/ops/creation.h"
#include "state.h"

namespace reel::optim {
namespace {

struct Recipe {
  Algorithm algorithm;
  Group group;
};

Recipe recipe(const SGDOptions& o) {
  require(!o.nesterov || (o.momentum > 0 && o.dampening == 0), "SGD: nesterov needs a momentum, and no dampening");
  return {Algorithm::sgd,
          {{.lr = o.lr,
            .momentum = o.momentum,
            .weight_decay = o.weight_decay,
            .dampening = o.dampening,
            .nesterov = o.nesterov}}};
}

template <class Options>
  requires requires(Options options) { options.betas; }
Recipe recipe(const Options& o) {
  const Algorithm algorithm = std::is_same_v<Options, AdamWOptions> ? Algorithm::adamw : Algorithm::adam;
  const auto [first, second] = o.betas;
  require(first < 1 && second < 1, "{}: the betas {} and {} must be less than 1", name_of(algorithm), first, second);
  return {algorithm,
          {{.lr = o.lr,
            .momentum = first,
            .beta2 = second,
            .eps = o.eps,
            .weight_decay = o.weight_decay,
            .amsgrad = o.amsgrad}}};
}

Recipe recipe(const RMSpropOptions& o) {
  return {Algorithm::rmsprop,
          {{.lr = o.lr,
            .momentum = o.momentum,
            .beta2 = o.alpha,
            .eps = o.eps,
            .weight_decay = o.weight_decay,
            .centered = o.centered}}};
}

Recipe recipe(const MuonOptions& o) {
  require(o.ns_steps >= 0 && o.ns_steps < 100, "Muon: ns_steps is {}, not from 0 to 99", o.ns_steps);
  return {
      Algorithm::muon,
      {.settings =
           {.lr = o.lr, .momentum = o.momentum, .eps = o.eps, .weight_decay = o.weight_decay, .nesterov = o.nesterov},
       .muon = o}};
}

/// Calls visit(name, field) for each setting.
void for_each_setting(auto& settings, const auto& visit) {
  visit("lr", settings.lr);
  visit("initial_lr", settings.initial_lr);
  visit("momentum", settings.momentum);
  visit("beta2", settings.beta2);
  visit("eps", settings.eps);
  visit("weight_decay", settings.weight_decay);
  visit("dampening", settings.dampening);
  visit("nesterov", settings.nesterov);
  visit("amsgrad", settings.amsgrad);
  visit("centered", settings.centered);
}

void check(Algorithm algorithm, const Settings& settings) {
  for_each_setting(settings, [&](const char* name, double value) {
    require(std::isfinite(value) && value >= 0, "{}: {} must be finite and at least 0, not {}", name_of(algorithm),
            name, value);
  });
}

/// Calls visit(name, tensor) for each tensor that `member` may hold, under PyTorch's name for it.
void for_each_state(Algorithm algorithm, auto& member, const auto& visit) {
  std::array<const char*, 3> names{"momentum_buffer"};
  if (algorithm == Algorithm::adam || algorithm == Algorithm::adamw)
    names = {"exp_avg", "exp_avg_sq", "max_exp_avg_sq"};
  if (algorithm == Algorithm::rmsprop) names = {"square_avg", "momentum_buffer", "grad_avg"};
  for (size_t i = 0; i < names.size() && names[i]; ++i) visit(names[i], member.state[i]);
  visit("master", member.master);
}

/// Hands out the entries of a saved state, each once.
class Entries {
 public:
  Entries(const char* optimizer, StateDict saved) : optimizer_(optimizer), rest_(std::move(saved)) {}

  /// Undefined if it is absent.
  Tensor take(const std::string& key, const Shape& shape) {
    const auto entry = rest_.extract(key);
    if (!entry || !entry.mapped().defined()) return {};
    require(entry.mapped().shape() == shape, "{}: cannot load {}: it is {}, but must be {}", optimizer_, key,
            entry.mapped().shape(), shape);
    return entry.mapped();
  }
  template <class T>
  T number(const std::string& key) {
    const Tensor value = take(key, {});
    require(value.defined(), "{}: cannot load a state without {}: it is of another optimiser, or other parameters",
            optimizer_, key);
    return value.item<T>();
  }
  void finish() const {
    if (!rest_.empty())
      fail("{}: cannot load {}: the state is of other parameters or groups", optimizer_, rest_.begin()->first);
  }

 private:
  const char* optimizer_;
  StateDict rest_;
};

}  // namespace

const char* name_of(Algorithm algorithm) {
  return std::array{"SGD", "Adam", "AdamW", "RMSprop", "Muon"}.at(size_t(algorithm));
}

Optimizer::Optimizer() : state_(std::make_shared<OptimizerState>()) {}

OptimizerState& Optimizer::state() const {
  require(state_ != nullptr, "optimiser: it was moved from");
  return *state_;
}

template <class Options>
void OptimizerWith<Options>::add_param_group(const std::vector<Tensor>& parameters, const Options& options) {
  auto [algorithm, group] = recipe(options);
  const char* const name = name_of(algorithm);
  group.settings.initial_lr = group.settings.lr;
  check(algorithm, group.settings);
  std::set<const void*> earlier, seen;
  for (const Tensor& parameter : this->parameters()) earlier.insert(&parameter.impl());
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Tensor& parameter = parameters[i];
    require(parameter.defined(), "{}: parameter {} is undefined", name, i);
    require(is_floating(parameter.dtype()), "{}: parameter {} is {}, not floating", name, i, parameter.dtype());
    require(!parameter.requires_grad() || parameter.is_leaf(),
            "{}: parameter {} is the result of an op, not a leaf: call requires_grad_() last, after to() or any maths",
            name, i);
    require(!earlier.contains(&parameter.impl()), "{}: parameter {} is already in another group", name, i);
    require(algorithm != Algorithm::muon || parameter.dim() >= 2,
            "Muon: parameter {} of shape {} is not a matrix: give it to another optimiser", i, parameter.shape());
    if (seen.insert(&parameter.impl()).second) group.members.push_back({parameter});
  }
  state().algorithm = algorithm;
  state().groups.push_back(std::move(group));
}

template class OptimizerWith<SGDOptions>;
template class OptimizerWith<AdamOptions>;
template class OptimizerWith<AdamWOptions>;
template class OptimizerWith<RMSpropOptions>;
template class OptimizerWith<MuonOptions>;

size_t Optimizer::group_count() const { return state().groups.size(); }

std::vector<Tensor> Optimizer::parameters() const {
  std::vector<Tensor> all;
  for (const Group& group : state().groups)
    for (const Member& member : group.members) all.push_back(member.parameter);
  return all;
}

double Optimizer::lr(size_t group) const {
  require(group < group_count(), "{}: there is no group {} among {}", name_of(state().algorithm), group, group_count());
  return state().groups[group].settings.lr;
}

void Optimizer::set_lr(double lr, std::optional<size_t> group) {
  backend::refuse_in_capture("set_lr", "call it between steps, or use a LambdaLR");
  check(state().algorithm, {.lr = lr});
  if (group) this->lr(*group);
  for (size_t i = 0; i < group_count(); ++i) {
    Settings& settings = state().groups[i].settings;
    if (group.value_or(i) == i) settings.lr = settings.initial_lr = lr;
  }
}

StateDict Optimizer::state_dict() const {
  const auto& [algorithm, groups, schedules] = state();
  StateDict saved{{"algorithm", tensor(int64_t(algorithm))}};
  size_t position = 0;
  for (size_t g = 0; g < groups.size(); ++g) {
    const std::string group = fmt::format("param_groups.{}.", g);
    saved[group + "size"] = tensor(int64_t(groups[g].members.size()));
    for_each_setting(groups[g].settings, [&](const char* name, double value) { saved[group + name] = tensor(value); });
    for (const Member& member : groups[g].members) {
      const std::string prefix = fmt::format("state.{}.", position++);
      saved[prefix + "step"] = tensor(member.steps);
      for_each_state(state().algorithm, member, [&](const char* name, const Tensor& value) {
        if (value.defined()) saved[prefix + name] = value.clone();
      });
    }
  }
  return saved;
}

void Optimizer::load_state_dict(const StateDict& saved) {
  const Algorithm algorithm = state().algorithm;
  const char* const optimizer = name_of(algorithm);
  Entries entries(optimizer, saved);
  require(entries.number<int64_t>("algorithm") == int64_t(algorithm),
          "{}: cannot load the state of another kind of optimiser", optimizer);
  std::vector<Group> loaded = state().groups;
  size_t position = 0;
  for (size_t g = 0; g < loaded.size(); ++g) {
    const std::string group = fmt::format("param_groups.{}.", g);
    const auto size = entries.number<int64_t>(group + "size");
    require(std::cmp_equal(size, loaded[g].members.size()), "{}: cannot load a group of {} parameters into one of {}",
            optimizer, size, loaded[g].members.size());
    for_each_setting(loaded[g].settings,
                     [&]<class T>(const char* name, T& value) { value = T(entries.number<double>(group + name)); });
    check(algorithm, loaded[g].settings);
    for (Member& member : loaded[g].members) {
      const std::string prefix = fmt::format("state.{}.", position++);
      member.steps = entries.number<int64_t>(prefix + "step");
      require(member.steps >= 0, "{}: cannot load {} as {}step", optimizer, member.steps, prefix);
      for_each_state(algorithm, member, [&](const char* name, Tensor& value) {
        value = entries.take(prefix + name, member.parameter.shape());
      });
    }
  }
  entries.finish();

  // In place, since a captured step may hold the state's memory.
  const NoGrad no_grad;
  for (size_t g = 0; g < loaded.size(); ++g) {
    Group& group = state().groups[g];
    group.settings = loaded[g].settings;
    for (size_t m = 0; m < group.members.size(); ++m) {
      Member& member = group.members[m];
      const Member& source = loaded[g].members[m];
      const auto restore = [&](Tensor& kept, const Tensor& value) {
        if (!kept.defined() && !value.defined()) return;
        conform(kept, member.parameter);
        value.defined() ? kept.copy_(value) : kept.zero_();
      };
      member.steps = source.steps;
      for (size_t i = 0; i < member.state.size(); ++i) restore(member.state[i], source.state[i]);
      restore(member.master, source.master);
    }
  }
}

}  // namespace reel::optim
