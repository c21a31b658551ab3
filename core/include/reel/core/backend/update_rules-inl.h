// The optimisers' arithmetic, for a scalar or a vector V. No include guard: see functions-inl.h.

/// UpdateScalars as V, converted once.
template <class V>
struct UpdateFactors {
  REEL_HOST_DEVICE explicit UpdateFactors(const ::reel::backend::UpdateScalars& s)
      : lr(V(s.lr * s.correction1)),
        weight_decay(V(s.weight_decay)),
        shrink(V(s.shrink)),
        beta1(V(s.beta1)),
        beta2(V(s.beta2)),
        rest1(V(1 - s.beta1)),
        rest2(V(1 - s.beta2)),
        eps(V(s.eps)),
        gradient_share(V(s.gradient_share)),
        correction2(V(s.correction2)),
        decays(s.weight_decay != 0),
        nesterov(s.nesterov) {}
  V lr, weight_decay, shrink, beta1, beta2, rest1, rest2, eps, gradient_share, correction2;
  bool decays, nesterov;
};

/// The new parameter. has[i] says whether state[i] exists; it starts as zeros.
///   Sgd:     {momentum?}
///   Adam:    {mean, mean square, largest mean square? (AMSGrad)}
///   RmsProp: {mean square, momentum?, mean? (centred)}
template <::reel::backend::UpdateRule rule, class V>
REEL_HOST_DEVICE inline V updated(V parameter, V gradient, V* state, const bool* has, const UpdateFactors<V>& f) {
  using Rule = ::reel::backend::UpdateRule;
  if (f.decays) gradient = gradient + f.weight_decay * parameter;
  V step = gradient;
  if constexpr (rule == Rule::Sgd) {
    if (has[0]) {
      state[0] = f.beta1 * state[0] + f.gradient_share * gradient;
      step = f.nesterov ? gradient + f.beta1 * state[0] : state[0];
    }
  } else if constexpr (rule == Rule::Adam) {
    state[0] = state[0] + f.rest1 * (gradient - state[0]);
    state[1] = f.beta2 * state[1] + f.rest2 * gradient * gradient;
    if (has[2]) state[2] = where(state[2] > state[1], state[2], state[1]);
    step = state[0] / (sqrt(has[2] ? state[2] : state[1]) * f.correction2 + f.eps);
  } else {
    state[0] = f.beta2 * state[0] + f.rest2 * gradient * gradient;
    if (has[2]) state[2] = state[2] + f.rest2 * (gradient - state[2]);
    step = gradient / (sqrt(has[2] ? state[0] - state[2] * state[2] : state[0]) + f.eps);
    if (has[1]) step = state[1] = f.beta1 * state[1] + step;
  }
  return parameter * f.shrink - f.lr * step;
}
