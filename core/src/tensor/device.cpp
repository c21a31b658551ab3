// Finding devices and their back ends. CUDA's libraries take 100 ms to load, so they load when a GPU is first asked
// for.
#include <dlfcn.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <mutex>

#include "cpu/cpu_backend.h"
#include "reel/core/backend/launch.h"
#include "tensor/plugins.h"

namespace reel {
namespace {

constexpr int most_gpus = 64;

struct Cuda {
  backend::Plugin* plugin = nullptr;
  int count = 0;
  std::string why_none;
};

const char* chosen_cuda_library() { return std::getenv("REEL_CUDA_BACKEND"); }

Cuda load_cuda() {
  const bool chosen = chosen_cuda_library() != nullptr;
  const std::string path = detail::cuda_library();
  if (!chosen && access(path.c_str(), F_OK) != 0) return {.why_none = "this Reel was built without CUDA"};
  // Without a driver, spare the time that CUDA's libraries take to load.
  if (!chosen && !dlopen("libcuda.so.1", RTLD_LAZY)) return {.why_none = "no NVIDIA driver is installed"};
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library ? dlsym(library, "reel_cuda_plugin") : nullptr;
  if (!entry) return {.why_none = fmt::format("the CUDA back end does not load: {}", dlerror())};
  backend::Plugin* plugin = reinterpret_cast<backend::Plugin* (*)()>(entry)();
  const int count = std::min(plugin->device_count(), most_gpus);
  return {plugin, count, count > 0 ? "" : plugin->why_none()};
}

const Cuda& cuda_side() {
  static const auto* const loaded = new Cuda(load_cuda());
  return *loaded;
}

backend::Backend& gpu_backend(int index) {
  static std::array<backend::Backend*, most_gpus> opened;
  static std::array<std::once_flag, most_gpus> once;
  std::call_once(once.at(index), [&] { opened[index] = &cuda_side().plugin->open(index); });
  return *opened[index];
}

}  // namespace

std::string detail::beside_this_library(const char* file) {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(&beside_this_library), &info);
  const std::string path = info.dli_fname;
  return path.substr(0, path.rfind('/') + 1) + file;
}

std::string detail::cuda_library() {
  const char* chosen = chosen_cuda_library();
  return chosen ? chosen : beside_this_library("libreel_cuda.so");
}

backend::Backend& backend::backend_of(Device device) {
  // Never destroyed: tensors with static lifetime still free their memory through it.
  static Backend* const cpu = new cpu::CpuBackend;
  return device.is_cpu() ? *cpu : gpu_backend(device.index());
}

Device Device::cuda(int index) {
  const Cuda& side = cuda_side();
  require(side.count > 0, "cannot use cuda:{}: {}", index, side.why_none);
  require(index >= 0 && index < side.count, "cannot use cuda:{}: the GPUs here are numbered 0 to {}", index,
          side.count - 1);
  Device device;
  device.index_ = int16_t(index);
  return device;
}

Device Device::best() { return cuda_side().count > 0 ? cuda() : cpu(); }

Device Device::parse(std::string_view name) {
  if (name == "auto") return best();
  if (name == "cpu") return cpu();
  if (name == "cuda") return cuda();
  constexpr std::string_view prefix = "cuda:";
  int index = 0;
  if (name.starts_with(prefix)) {
    const auto [end, error] = std::from_chars(name.begin() + prefix.size(), name.end(), index);
    if (error == std::errc() && end == name.end()) return cuda(index);
  }
  fail("'{}' is not a device: use auto, cpu, cuda or cuda:N", name);
}

std::string to_string(Device device) { return device.is_cpu() ? "cpu" : fmt::format("cuda:{}", device.index()); }

std::vector<Device> devices() {
  std::vector<Device> all{Device::cpu()};
  for (int index = 0; index < cuda_side().count; ++index) all.push_back(Device::cuda(index));
  return all;
}

std::string why_no_cuda() { return cuda_side().why_none; }
std::string describe(Device device) { return backend::backend_of(device).describe(); }

void synchronize(Device device) {
  backend::refuse_in_capture("waiting for the device", "call synchronize() after the step");
  backend::run_deferred();
  backend::backend_of(device).synchronize();
}

MemoryStats memory_stats(Device device) { return backend::backend_of(device).memory_stats(); }
void reset_peak_memory(Device device) { backend::backend_of(device).reset_peak_memory(); }
void empty_cache(Device device) { backend::backend_of(device).empty_cache(); }

}  // namespace reel
