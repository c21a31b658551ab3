// Collectives between GPUs. They run on a stream of their own, beside the back end's, and may be part of a graph.
#include <dlfcn.h>
#include <nccl.h>

#include <cstring>

#include "reel/core/backend/channel.h"
#include "runtime/runtime.h"

namespace reel::gpu {
namespace {

/// NCCL is loaded at first use, so that a single process neither needs it nor pays for it.
void* find(const char* name) {
  static void* const library = [] {
    void* const handle = dlopen("libnccl.so.2", RTLD_NOW);
    if (!handle) fail("distributed: GPUs need NCCL: {}", dlerror());
    return handle;
  }();
  void* const function = dlsym(library, name);
  require(function != nullptr, "distributed: this NCCL has no {}", name);
  return function;
}

template <class Function, class... Arguments>
void call(const char* name, Arguments... arguments) {
  const ncclResult_t status = reinterpret_cast<Function*>(find(name))(arguments...);
  if (status == ncclSuccess) return;
  fail("NCCL: {} failed: {}. Each rank needs a GPU of its own; NCCL_DEBUG=WARN tells more", name,
       reinterpret_cast<decltype(&ncclGetErrorString)>(find("ncclGetErrorString"))(status));
}

class NcclChannel final : public Channel {
 public:
  explicit NcclChannel(Runtime& gpu) : gpu_(gpu) {
    require(!gpu.recording(), "distributed: the first collective on a GPU cannot be recorded in a graph");
    gpu.select();
    ncclUniqueId id{};
    if (distributed::rank() == 0) call<decltype(ncclGetUniqueId)>("ncclGetUniqueId", &id);
    const std::string shared = distributed::broadcast(std::string(id.internal, sizeof id.internal));
    std::memcpy(id.internal, shared.data(), sizeof id.internal);
    call<decltype(ncclCommInitRank)>("ncclCommInitRank", &ranks_, distributed::world_size(), id, distributed::rank());
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  }

  void all_reduce(const Tensor& tensor, distributed::ReduceOp op, bool /*background*/) override {
    const DType dtype = tensor.dtype();
    const ncclDataType_t type = dtype == DType::Int64 ? ncclInt64 : dtype == DType::Float32 ? ncclFloat32 : ncclFloat64;
    void* const values = begin(tensor);
    call<decltype(ncclAllReduce)>("ncclAllReduce", values, values, size_t(tensor.numel()), type,
                                  std::array{ncclSum, ncclMax, ncclMin}[size_t(op)], ranks_, stream_);
  }

  void broadcast(const Tensor& tensor, int root) override {
    void* const values = begin(tensor);
    call<decltype(ncclBroadcast)>("ncclBroadcast", values, values, size_t(tensor.numel() * item_size(tensor.dtype())),
                                  ncclUint8, root, ranks_, stream_);
  }

  void wait() override {
    if (std::exchange(busy_, false)) order(stream_, gpu_.next_launch());
  }

 private:
  /// Makes our stream wait for the kernels that fill `tensor`, and gives its address.
  void* begin(const Tensor& tensor) {
    void* const values = address(tensor);
    order(gpu_.next_launch(), stream_);
    busy_ = true;
    return values;
  }

  /// While a graph is recorded, this is also how our stream joins it and leaves it.
  void order(cudaStream_t first, cudaStream_t then) {
    check(cudaEventRecord(event_, first), "cudaEventRecord");
    check(cudaStreamWaitEvent(then, event_, 0), "cudaStreamWaitEvent");
  }

  Runtime& gpu_;
  ncclComm_t ranks_ = nullptr;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t event_ = nullptr;
  bool busy_ = false;
};

}  // namespace
}  // namespace reel::gpu

extern "C" [[gnu::visibility("default")]] reel::backend::Channel* reel_cuda_channel(int gpu) {
  return new reel::gpu::NcclChannel(
      static_cast<reel::gpu::Runtime&>(reel::backend::backend_of(reel::Device::cuda(gpu))));
}
