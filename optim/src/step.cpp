// An optimiser's step: one launch for all of a group's parameters that have the same type, device and age.
#include <algorithm>
#include <cmath>

#include "reel/core/backend/launch.h"
#include "reel/core/op.h"
#include "reel/core/ops.h"
#include "state.h"

namespace reel::optim {
namespace {

using backend::UpdateRule;
using backend::UpdateScalars;
using backend::UpdateSlot;

DType compute_type(const Tensor& parameter) { return promote_types(parameter.dtype(), DType::Float32); }

/// Whether a kernel can walk `tensor` beside the dense values of `parameter`.
bool matches(const Tensor& tensor, const Tensor& parameter) {
  return tensor.dtype() == compute_type(parameter) && tensor.device() == parameter.device() &&
         backend::is_dense(tensor) &&
         backend::same_strides(
             tensor, backend::is_dense(parameter) ? parameter : backend::allocate_like(parameter, parameter.dtype()));
}

bool is_adam(Algorithm algorithm) { return algorithm == Algorithm::adam || algorithm == Algorithm::adamw; }

/// Which states of update_rules-inl.h are in use.
std::array<bool, 3> states_used(Algorithm algorithm, const Settings& settings) {
  if (is_adam(algorithm)) return {true, true, settings.amsgrad};
  if (algorithm == Algorithm::rmsprop) return {true, settings.momentum != 0, settings.centered};
  return {settings.momentum != 0};
}

/// The numbers for a parameter's step number `step`, which counts from 1.
UpdateScalars scalars_at(Algorithm algorithm, const Settings& s, int64_t step) {
  UpdateScalars scalars{.lr = s.lr, .beta1 = s.momentum, .beta2 = s.beta2, .eps = s.eps, .nesterov = s.nesterov};
  if (algorithm == Algorithm::adamw || algorithm == Algorithm::muon)
    scalars.shrink = 1 - s.lr * s.weight_decay;
  else
    scalars.weight_decay = s.weight_decay;
  if (step > 1) scalars.gradient_share = 1 - s.dampening;
  if (is_adam(algorithm)) {
    scalars.correction1 = 1 / (1 - std::pow(s.momentum, double(step)));
    scalars.correction2 = 1 / std::sqrt(1 - std::pow(s.beta2, double(step)));
  }
  return scalars;
}

UpdateSlot slot_for(Member& member, const std::array<bool, 3>& used) {
  const Tensor& parameter = member.parameter;
  backend::prepare_write("step", parameter);
  UpdateSlot slot{parameter, parameter.grad(), {}};
  conform(slot.gradient, parameter);
  if (is_half(parameter.dtype())) {
    // Whatever was written to the parameter since the last step wins over the copy.
    conform(member.master, parameter);
    member.master.copy_(where(member.master.to(parameter.dtype()) == parameter, member.master, parameter));
    slot.parameter = member.master;
  } else {
    conform(slot.parameter, parameter);
  }
  for (size_t i = 0; i < used.size(); ++i) {
    if (!used[i]) continue;
    conform(member.state[i], parameter);
    slot.state[i] = member.state[i];
  }
  return slot;
}

void update(UpdateRule rule, std::span<const UpdateSlot> slots, const backend::Live<UpdateScalars>& scalars) {
  backend::launch<&backend::Backend::update>("step", slots[0].parameter.device(), rule, slots, scalars);
}

/// Newton-Schulz iterations, which take every singular value close to 1; scaled for the matrix's shape.
Tensor orthogonalized(const Tensor& direction, const MuonOptions& options) {
  const Tensor matrix = flatten(direction, 1);
  const auto rows = double(matrix.size(0)), columns = double(matrix.size(1));
  Tensor x = rows > columns ? transpose(matrix, 0, 1) : matrix;
  x = x / clamp_min(norm(x), options.eps);
  const auto [a, b, c] = options.ns_coefficients;
  for (int64_t i = 0; i < options.ns_steps; ++i) {
    const Tensor gram = linear(x, x);
    x = addcmul(matmul(addcmul(b * gram, c, matmul(gram, gram)), x), a, x);
  }
  const double scale = options.adjust_lr_fn == AdjustLr::Original ? std::sqrt(std::max(1.0, rows / columns))
                                                                  : 0.2 * std::sqrt(std::max(rows, columns));
  return reshape((rows > columns ? transpose(x, 0, 1) : x) * scale, direction.shape());
}

/// Muon is SGD without momentum, along the orthogonalised direction that SGD with momentum would take. This advances
/// the momentum, and leaves the slots of the former.
void prepare_muon(const std::shared_ptr<OptimizerState>& state, size_t group, std::vector<UpdateSlot>& slots) {
  std::vector<UpdateSlot> directions = slots;
  for (UpdateSlot& slot : directions) slot.parameter = backend::allocate_like(slot.gradient, slot.gradient.dtype());
  for (const UpdateSlot& slot : directions) slot.parameter.zero_();
  update(UpdateRule::Sgd, directions, backend::live([state, group] {
           const Settings& settings = state->groups[group].settings;
           return UpdateScalars{.lr = -1, .beta1 = settings.momentum, .nesterov = settings.nesterov};
         }));
  for (size_t i = 0; i < slots.size(); ++i) {
    const Tensor& direction = directions[i].parameter;
    direction.copy_(orthogonalized(direction, state->groups[group].muon));
    slots[i] = {slots[i].parameter, direction, {}};
  }
}

void step_together(const std::shared_ptr<OptimizerState>& state, size_t group, const std::vector<size_t>& batch) {
  const Algorithm algorithm = state->algorithm;
  std::vector<Member>& members = state->groups[group].members;
  const std::array<bool, 3> used = states_used(algorithm, state->groups[group].settings);
  std::vector<UpdateSlot> slots;
  slots.reserve(batch.size());
  for (const size_t i : batch) slots.push_back(slot_for(members[i], used));
  if (algorithm == Algorithm::muon) prepare_muon(state, group, slots);

  UpdateRule rule = is_adam(algorithm) ? UpdateRule::Adam : UpdateRule::Sgd;
  if (algorithm == Algorithm::rmsprop) rule = UpdateRule::RmsProp;
  update(rule, slots, backend::live([state, group, batch] {
           Group& now = state->groups[group];
           for (const size_t i : batch) ++now.members[i].steps;
           return scalars_at(state->algorithm, now.settings, now.members[batch[0]].steps);
         }));
  for (size_t i = 0; i < batch.size(); ++i)
    if (const Tensor& parameter = members[batch[i]].parameter; !slots[i].parameter.is_same(parameter))
      parameter.copy_(slots[i].parameter);
}

}  // namespace

void conform(Tensor& state, const Tensor& parameter) {
  if (state.defined()) {
    require(state.shape() == parameter.shape(), "optimiser: a parameter's shape changed from {} to {}", state.shape(),
            parameter.shape());
    if (matches(state, parameter)) return;
  }
  const Tensor fresh = backend::allocate_like(parameter, compute_type(parameter));
  state.defined() ? fresh.copy_(state) : fresh.zero_();
  state = fresh;
}

void Optimizer::step() {
  const detail::OpWatch watch(name_of(state().algorithm));
  const NoGrad no_grad;
  std::vector<size_t> waiting, batch;
  for (size_t group = 0; group < state_->groups.size(); ++group) {
    const std::vector<Member>& members = state_->groups[group].members;
    waiting.reserve(members.size());
    batch.reserve(members.size());
    for (size_t i = 0; i < members.size(); ++i) {
      const Tensor& parameter = members[i].parameter;
      if (parameter.requires_grad() && parameter.numel() > 0 && parameter.grad().defined()) waiting.push_back(i);
    }
    while (!waiting.empty()) {
      const Member& first = members[waiting[0]];
      batch.clear();
      std::erase_if(waiting, [&](size_t i) {
        const Tensor& parameter = members[i].parameter;
        const bool alike = members[i].steps == first.steps && parameter.device() == first.parameter.device() &&
                           compute_type(parameter) == compute_type(first.parameter);
        if (alike) batch.push_back(i);
        return alike;
      });
      step_together(state_, group, batch);
    }
  }
}

void Optimizer::zero_grad() {
  for (const Group& group : state().groups)
    for (const Member& member : group.members)
      if (member.parameter.requires_grad()) member.parameter.set_grad({});
}

}  // namespace reel::optim
