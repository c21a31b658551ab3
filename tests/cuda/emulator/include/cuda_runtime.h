// Takes the place of the toolkit's header, so that an ordinary compiler can build the kernels for the emulated GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <tuple>

#undef __shared__
#undef __grid_constant__
#undef __launch_bounds__
// One block runs at a time, and all its threads are fibres of one host thread.
#define __shared__ thread_local
#define __grid_constant__
#define __launch_bounds__(threads)
#define __CUDA_ARCH_LIST__ 800

extern uint3 threadIdx, blockIdx;
extern dim3 gridDim;

namespace emulator {
void barrier(int line);
uint64_t shuffle(uint64_t bits, int distance);
cudaError_t launch(const cudaLaunchConfig_t& config, size_t argument_bytes, std::function<void()> thread);
}  // namespace emulator

inline void __syncthreads(int line = __builtin_LINE()) { emulator::barrier(line); }
inline void __threadfence() {}

inline unsigned atomicInc(unsigned* counter, unsigned limit) {
  const unsigned before = *counter;
  *counter = before >= limit ? 0 : before + 1;
  return before;
}

/// Always among all 32 lanes.
template <class T>
T __shfl_xor_sync(unsigned /*lanes*/, T value, int distance) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = emulator::shuffle(bits, distance);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

/// The arguments are copied now, and so are frozen in a graph.
template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  return emulator::launch(*config, (sizeof(Parameters) + ...),
                          [kernel, copies = std::tuple<Parameters...>(arguments...)] { std::apply(kernel, copies); });
}
