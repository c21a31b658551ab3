#include <dlfcn.h>

#include <cstdlib>

#include "reel/core/backend/channel.h"
#include "reel/core/backend/launch.h"
#include "reel/core/ops/creation.h"
#include "tensor/plugins.h"

namespace reel::distributed {
namespace {

void* load(const std::string& library, const char* function, int scope, const char* advice) {
  void* const handle = dlopen(library.c_str(), RTLD_NOW | scope);
  void* const found = handle ? dlsym(handle, function) : nullptr;
  if (!found) fail("distributed: {}: {}", dlerror(), advice);
  return found;
}

/// By what Open MPI, MPICH and Slurm tell their ranks.
bool launched_as_a_job() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"})
    if (const char* size = std::getenv(name)) return std::string_view(size) != "1";
  return std::getenv("PMIX_RANK") != nullptr;
}

const backend::Job& job() {
  static const backend::Job joined = [] {
    backend::Job found;
    if (!launched_as_a_job()) return found;
    // Globally, for the components that MPI loads in its turn.
    reinterpret_cast<decltype(&reel_mpi_join)>(
        load(detail::beside_this_library("libreel_mpi.so"), "reel_mpi_join", RTLD_GLOBAL,
             "to run under mpirun, install MPI (libopenmpi-dev) and build Reel again"))(&found);
    if (!std::getenv("OMP_NUM_THREADS")) set_num_threads(found.cores);
    return found;
  }();
  return joined;
}

thread_local int64_t uses_of_gpu_channel = 0;

/// Row-major on every rank, whatever the layout of each one's own tensor.
Tensor packed_copy(const Tensor& tensor, DType dtype) {
  const NoGrad no_grad;
  return backend::allocate(tensor.shape(), dtype, tensor.device()).copy_(tensor);
}

bool travels(const Tensor& tensor) { return world_size() > 1 && tensor.numel() > 0; }

}  // namespace

int rank() { return job().rank; }
int world_size() { return job().size; }
int local_rank() { return job().local_rank; }

Device device(std::string_view name) {
  const int own = local_rank();
  const Device first = Device::parse(name);
  if (first.is_cpu() || name.find(':') != std::string_view::npos) return first;
  // A scheduler may show each rank its own GPU only.
  return Device::cuda(own % int(devices().size() - 1));
}

Tensor all_reduce(const Tensor& tensor, ReduceOp op) {
  const DType dtype = tensor.dtype();
  const Tensor values = packed_copy(tensor, is_floating(dtype) ? promote_types(dtype, DType::Float32) : DType::Int64);
  if (travels(values)) {
    backend::channel_of(values.device()).all_reduce(values, op, false);
    backend::channel_of(values.device()).wait();
  }
  return values.to(dtype);
}

Tensor broadcast(const Tensor& tensor, int root) {
  require(root >= 0 && root < world_size(), "broadcast: there is no rank {} among {}", root, world_size());
  Tensor values = packed_copy(tensor, tensor.dtype());
  if (travels(values)) {
    backend::channel_of(values.device()).broadcast(values, root);
    backend::channel_of(values.device()).wait();
  }
  return values;
}

std::string broadcast(const std::string& text, int root) {
  std::vector<uint8_t> bytes(text.begin(), text.end());
  bytes.resize(broadcast(tensor(int64_t(bytes.size())), root).item<int64_t>());
  bytes = broadcast(tensor(bytes), root).to_vector<uint8_t>();
  return {bytes.begin(), bytes.end()};
}

void barrier() {
  backend::refuse_in_capture("a barrier", "call it between steps");
  all_reduce(tensor(0));
}

void BackgroundSums::start(const Tensor& tensor) {
  require(tensor.is_contiguous() && tensor.dtype() >= DType::Float32,
          "BackgroundSums: the tensor must be contiguous, and float32 or float64");
  backend::prepare_write("BackgroundSums", tensor);
  if (!travels(tensor)) return;
  backend::channel_of(tensor.device()).all_reduce(tensor, ReduceOp::Sum, true);
  started_.push_back(tensor);
}

void BackgroundSums::wait() {
  for (const Tensor& tensor : started_) backend::channel_of(tensor.device()).wait();
  started_.clear();
}

BackgroundSums::~BackgroundSums() {
  try {
    wait();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the device reports it again at its next use
  }
}

}  // namespace reel::distributed

reel::backend::Channel& reel::backend::channel_of(Device device) {
  using namespace distributed;
  if (device.is_cpu()) return *job().cpu;
  static const Device own = device;
  require(device == own, "distributed: a rank uses one GPU, but this one has tensors on {} and on {}", own, device);
  static Channel* const gpu = reinterpret_cast<decltype(&reel_cuda_channel)>(
      load(detail::cuda_library(), "reel_cuda_channel", RTLD_LOCAL,
           "to use GPUs under mpirun, install NCCL and build Reel again"))(device.index());
  ++uses_of_gpu_channel;
  return *gpu;
}

int64_t reel::backend::gpu_channel_uses() { return distributed::uses_of_gpu_channel; }
