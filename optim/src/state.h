// What an optimiser, its schedules and the captured steps that use them share.
#pragma once

#include "reel/optim/schedules.h"

namespace reel::optim {

/// Saved as its number, so new ones go last.
enum class Algorithm : uint8_t { sgd, adam, adamw, rmsprop, muon };

/// The options of every algorithm, in one form.
struct Settings {
  double lr = 0;
  double initial_lr = 0;  ///< what schedules start from
  double momentum = 0;    ///< also Adam's first beta
  double beta2 = 0;       ///< also RMSprop's alpha
  double eps = 0, weight_decay = 0, dampening = 0;
  bool nesterov = false, amsgrad = false, centered = false;
};

/// A parameter, and what is remembered about it.
struct Member {
  Tensor parameter;
  int64_t steps = 0;
  std::array<Tensor, 3> state{};  ///< as update_rules-inl.h orders it; laid out like the parameter
  Tensor master{};                ///< the float32 values of a 16-bit parameter
};

struct Group {
  Settings settings;
  std::vector<Member> members{};
  MuonOptions muon{};  ///< only what is about orthogonalising
};

struct OptimizerState {
  Algorithm algorithm = Algorithm::sgd;
  std::vector<Group> groups;
  std::vector<const ScheduleState*> schedules;  ///< the living ones, oldest first
};

const char* name_of(Algorithm algorithm);

/// Makes `state` a dense tensor laid out like `parameter`, on its device and in the type that its update computes in.
/// It keeps its values; an undefined one starts as zeros.
void conform(Tensor& state, const Tensor& parameter);

}  // namespace reel::optim
