// Stands in for NCCL, over the CPU's channel. Other ranks cannot wait until this host does, so a collective reads its
// input at once. Its result is put off like any other work, and until then the buffer holds poison.
#pragma GCC visibility push(default)  // the back end finds these functions by name
#include <nccl.h>
#pragma GCC visibility pop

#include <cstring>
#include <map>

#include "emulator.h"
#include "reel/core/backend/memory.h"
#include "reel/core/detail/thread_state.h"
#include "reel/core/distributed.h"
#include "reel/core/ops.h"

struct ncclComm {
  int64_t recorded = 0;  ///< collectives, in all graphs
};

namespace {

using namespace emulator;
using namespace reel;
using distributed::ReduceOp;

constexpr std::string_view unique_id = "from rank 0";

ncclResult_t collective(const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t ranks,
                        cudaStream_t stream, const std::function<Tensor(const Tensor&)>& combine) {
  const DType dtype = std::map<ncclDataType_t, DType>{
      {ncclUint8, DType::UInt8},
      {ncclInt64, DType::Int64},
      {ncclFloat32, DType::Float32},
      {ncclFloat64,
       DType::Float64}}.at(type);
  const size_t bytes = count * item_size(dtype);
  rule(is_device_memory(from, bytes) && is_device_memory(to, bytes), "a collective outside device memory");
  const int64_t recording = capturing_stream() ? ++ranks->recorded : 0;
  const auto result = std::make_shared<Tensor>();
  enqueue(stream, [=] {
    const detail::ModeGuard<&detail::ThreadState::recorder> on_the_host(nullptr);
    const Tensor call = tensor({recording, int64_t(count), int64_t(type)});
    rule(equal(distributed::broadcast(call), call),
         "the ranks differ in a collective's size or type, or in whether and when it was captured");
    const Tensor mine = empty({int64_t(count)}, {.dtype = dtype});
    std::memcpy(backend::address(mine), from, bytes);
    *result = combine(mine);
    std::memset(to, poison, bytes);
  });
  hurry(stream);
  enqueue(stream, [=] { std::memcpy(to, backend::address(*result), bytes); });
  return ncclSuccess;
}

}  // namespace

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  unique_id.copy(id->internal, unique_id.size());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* ranks, int count, ncclUniqueId id, int rank) {
  rule(id.internal == unique_id, "a rank joins without the first one's id");
  rule(rank == distributed::rank() && count == distributed::world_size(), "a rank joins in the wrong place");
  *ranks = new ncclComm;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t ranks, cudaStream_t stream) {
  const std::map<ncclRedOp_t, ReduceOp> ops{
      {ncclSum, ReduceOp::Sum}, {ncclMax, ReduceOp::Max}, {ncclMin, ReduceOp::Min}};
  return collective(from, to, count, type, ranks, stream,
                    [own = ops.at(op)](const Tensor& mine) { return distributed::all_reduce(mine, own); });
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root, ncclComm_t ranks,
                           cudaStream_t stream) {
  return collective(from, to, count, type, ranks, stream,
                    [root](const Tensor& mine) { return distributed::broadcast(mine, root); });
}
