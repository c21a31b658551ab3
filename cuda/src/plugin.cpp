// What the core finds when it loads this library.
#include "cuda_backend.h"

namespace reel::gpu {
namespace {

int capability_of(int device) {
  int major = 0, minor = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device), "cudaDeviceGetAttribute");
  check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device), "cudaDeviceGetAttribute");
  return 10 * major + minor;
}

std::string explain(cudaError_t status) {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) return "no NVIDIA driver is installed";
  if (status == cudaSuccess || status == cudaErrorNoDevice) return "the NVIDIA driver finds no GPU";
  if (status != cudaErrorInsufficientDriver) return fmt::format("CUDA cannot start: {}", cudaGetErrorString(status));
  return fmt::format("the NVIDIA driver supports CUDA {}.{}, but Reel was built with CUDA {}: update the driver",
                     driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
}

class CudaPlugin final : public Plugin {
 public:
  CudaPlugin() {
    int present = 0;
    const cudaError_t status = cudaGetDeviceCount(&present);
    if (status != cudaSuccess || present == 0) {
      why_none_ = explain(status);
      cudaGetLastError();
      return;
    }
    // CUDA numbers the fastest first, so the GPUs that are too old come last.
    int usable = 0;
    while (usable < present && capability_of(usable) >= oldest_architecture()) ++usable;
    backends_.resize(usable);
    if (usable == 0)
      why_none_ = fmt::format("the GPU is an sm_{0}, older than this build's sm_{1}: rebuild with CUDAARCHS={0}",
                              capability_of(0), oldest_architecture());
  }

  int device_count() override { return int(backends_.size()); }
  std::string why_none() override { return why_none_; }
  Backend& open(int index) override {
    const std::lock_guard lock(mutex_);
    std::unique_ptr<CudaBackend>& opened = backends_.at(index);
    if (!opened) opened = std::make_unique<CudaBackend>(index);
    return *opened;
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<CudaBackend>> backends_;
  std::string why_none_;
};

}  // namespace
}  // namespace reel::gpu

/// Never destroyed: static tensors may release their memory after everything else has gone.
extern "C" [[gnu::visibility("default")]] reel::backend::Plugin* reel_cuda_plugin() {
  static auto* const plugin = new reel::gpu::CudaPlugin;
  return plugin;
}
