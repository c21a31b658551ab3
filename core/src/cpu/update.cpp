// The optimisers: one pass over each parameter, its gradient and its state.
#include "cpu/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/update.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

#include "reel/core/backend/update_rules-inl.h"

/// The moments of a weight that gets no gradient decay into subnormal numbers, which processors are slow at.
template <class T, class V>
HWY_INLINE V without_subnormals(V value) {
  return where(abs(value) < V(std::numeric_limits<T>::min() * 1024), V(0), value);
}

/// The loop gets code of its own for the usual case: the first `usual` states, and no others.
template <UpdateRule rule, int usual, class T>
HWY_FLATTEN void update_range(const UpdateSlot& slot, int64_t begin, int64_t end, const UpdateScalars& scalars) {
  using V = Pack<T>;
  const UpdateFactors<V> factors(scalars);
  T* parameter = address<T>(slot.parameter);
  const T* gradient = address<T>(slot.gradient);
  T* const states[3] = {address<T>(slot.state[0]), address<T>(slot.state[1]), address<T>(slot.state[2])};
  auto run = [&](const std::array<bool, 3> has) {
    for_lanes<T>(end - begin, [&](int64_t offset, auto count) {
      const int64_t i = begin + offset;
      V state[3];
      unrolled<3>([&](int k) { state[k] = has[k] ? load(states[k] + i) : V(0); });
      store(updated<rule>(load(parameter + i), load(gradient + i), state, has.data(), factors), parameter + i, count);
      unrolled<3>([&](int k) {
        if (has[k]) store(without_subnormals<T>(state[k]), states[k] + i, count);
      });
    });
  };
  constexpr std::array common{usual > 0, usual > 1, false};
  const std::array present{states[0] != nullptr, states[1] != nullptr, states[2] != nullptr};
  present == common ? run(common) : run(present);
}

}  // namespace

void update_all(UpdateRule rule, std::span<const UpdateSlot> slots, const UpdateScalars& scalars) {
  int64_t total = 0;
  for (const UpdateSlot& slot : slots) {
    total += slot.parameter.numel();
    address(slot.parameter);
    address(slot.gradient);
  }
  with_real(slots[0].parameter.dtype(), [&]<class T>(T) {
    using enum UpdateRule;
    constexpr std::array kernels{&update_range<Sgd, 0, T>, &update_range<Adam, 2, T>, &update_range<RmsProp, 1, T>};
    const int parts = threads_for(total, 1);
    parallel(parts, [&](int part) {
      constexpr int64_t line = 16;
      for (const UpdateSlot& slot : slots) {
        const int64_t n = slot.parameter.numel();
        const Share share(ceil_div(n, line), part, parts);
        if (share.begin < share.end)
          kernels[size_t(rule)](slot, share.begin * line, std::min(share.end * line, n), scalars);
      }
    });
  });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(update_all);
void CpuBackend::update(UpdateRule rule, std::span<const UpdateSlot> slots, Live<UpdateScalars> scalars) {
  if (!slots.empty()) HWY_DYNAMIC_DISPATCH(update_all)(rule, slots, scalars.value);
}
}  // namespace reel::cpu
#endif
