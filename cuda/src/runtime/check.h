#pragma once

#include <cuda_runtime_api.h>

#include "reel/core/error.h"

namespace reel::gpu {

inline void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or a library would take it for its own
  fail("CUDA: {} failed: {}", call, cudaGetErrorString(status));
}

}  // namespace reel::gpu
