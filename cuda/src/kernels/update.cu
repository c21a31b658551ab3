// An optimiser's step for many parameters in one launch: their addresses travel as the kernel's argument.
#include "kernels/kernel.cuh"

namespace reel::gpu {
namespace maths {
#include "reel/core/backend/scalar_maths-inl.h"
#include "reel/core/backend/update_rules-inl.h"
}  // namespace maths

namespace {

constexpr int max_slots = 64;  // arguments may take 4 KiB
constexpr int states = 3;

template <class T>
struct Slots {
  struct Slot {
    T *parameter, *gradient, *state[states];
    int64_t count, first_block;
  };
  Slot at[max_slots];
  int count;
};

template <UpdateRule rule, class T>
__global__ void update_slots(const __grid_constant__ Slots<T> slots,
                             const __grid_constant__ Live<UpdateScalars> scalars) {
  int number = 0;
  for (int step = max_slots / 2; step > 0; step /= 2)
    if (number + step < slots.count && slots.at[number + step].first_block <= blockIdx.x) number += step;
  const auto& slot = slots.at[number];
  const int64_t first = (thread_index() - slot.first_block * block_threads) * run_length<T>, count = slot.count - first;
  if (count <= 0) return;

  auto parameters = load_some<run_length<T>>(slot.parameter + first, count);
  const auto gradients = load_some<run_length<T>>(slot.gradient + first, count);
  Run<T, run_length<T>> state[states] = {};
  bool has[states];
#pragma unroll
  for (int s = 0; s < states; ++s) {
    has[s] = slot.state[s] != nullptr;
    if (has[s]) state[s] = load_some<run_length<T>>(slot.state[s] + first, count);
  }
  const maths::UpdateFactors<T> factors(scalars.get());
#pragma unroll
  for (int i = 0; i < run_length<T>; ++i) {
    T own[states] = {state[0].at[i], state[1].at[i], state[2].at[i]};
    parameters.at[i] = maths::updated<rule>(parameters.at[i], gradients.at[i], own, has, factors);
#pragma unroll
    for (int s = 0; s < states; ++s) state[s].at[i] = own[s];
  }
  store_some(slot.parameter + first, parameters, count);
#pragma unroll
  for (int s = 0; s < states; ++s)
    if (has[s]) store_some(slot.state[s] + first, state[s], count);
}

template <class T>
void launch_update(Runtime& gpu, UpdateRule rule, std::span<const UpdateSlot> some,
                   const Live<UpdateScalars>& scalars) {
  Slots<T> slots{};
  int64_t blocks = 0;
  for (const auto& [parameter, gradient, state] : some) {
    slots.at[slots.count++] = {address<T>(parameter),
                               address<T>(gradient),
                               {address<T>(state[0]), address<T>(state[1]), address<T>(state[2])},
                               parameter.numel(),
                               blocks};
    blocks += divide_up(parameter.numel(), block_threads * run_length<T>);
  }
  auto kernel = update_slots<UpdateRule::Sgd, T>;
  if (rule == UpdateRule::Adam) kernel = update_slots<UpdateRule::Adam, T>;
  if (rule == UpdateRule::RmsProp) kernel = update_slots<UpdateRule::RmsProp, T>;
  if (blocks > 0) launch(gpu, kernel, {blocks}, slots, scalars);
}

}  // namespace

void CudaBackend::update(UpdateRule rule, std::span<const UpdateSlot> slots, Live<UpdateScalars> scalars) {
  for (size_t first = 0; first < slots.size(); first += max_slots) {
    const auto some = slots.subspan(first, std::min<size_t>(max_slots, slots.size() - first));
    dispatch_real(some[0].parameter.dtype(), [&]<class T>(T) { launch_update<T>(*this, rule, some, scalars); });
  }
}

}  // namespace reel::gpu
