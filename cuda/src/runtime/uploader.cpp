#include "runtime/uploader.h"

#include <algorithm>
#include <cstring>

#include "runtime/check.h"

namespace reel::gpu {
namespace {

void create_once(cudaEvent_t& event) {
  if (!event) check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreateWithFlags");
}

}  // namespace

Uploader::Slot& Uploader::fill_next(Ring& ring, const void* host, int64_t bytes) {
  Slot& slot = ring.slots[ring.next++ % ring.slots.size()];
  if (!slot.pinned) check(cudaHostAlloc(&slot.pinned, ring.slot_bytes, cudaHostAllocDefault), "cudaHostAlloc");
  create_once(slot.consumed);
  check(cudaEventSynchronize(slot.consumed), "cudaEventSynchronize");
  std::memcpy(slot.pinned, host, bytes);
  return slot;
}

void Uploader::send_beside(Slot& slot, void* memory, int64_t bytes, cudaStream_t stream) {
  if (!side_stream_)
    check(cudaStreamCreateWithFlags(&side_stream_, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  if (!slot.landing) check(cudaMalloc(&slot.landing, large_.slot_bytes), "cudaMalloc");
  create_once(slot.arrived);
  check(cudaMemcpyAsync(slot.landing, slot.pinned, bytes, cudaMemcpyHostToDevice, side_stream_), "cudaMemcpyAsync");
  check(cudaEventRecord(slot.arrived, side_stream_), "cudaEventRecord");
  check(cudaStreamWaitEvent(stream, slot.arrived, 0), "cudaStreamWaitEvent");
  check(cudaMemcpyAsync(memory, slot.landing, bytes, cudaMemcpyDeviceToDevice, stream), "cudaMemcpyAsync");
}

void Uploader::upload(void* memory, const void* host, int64_t bytes, cudaStream_t stream) {
  const std::lock_guard lock(mutex_);
  const bool is_small = bytes <= small_.slot_bytes;
  Ring& ring = is_small ? small_ : large_;
  for (int64_t done = 0; done < bytes; done += ring.slot_bytes) {
    const int64_t part = std::min(ring.slot_bytes, bytes - done);
    Slot& slot = fill_next(ring, static_cast<const char*>(host) + done, part);
    if (is_small)
      check(cudaMemcpyAsync(memory, slot.pinned, part, cudaMemcpyHostToDevice, stream), "cudaMemcpyAsync");
    else
      send_beside(slot, static_cast<char*>(memory) + done, part, stream);
    check(cudaEventRecord(slot.consumed, stream), "cudaEventRecord");
  }
}

}  // namespace reel::gpu
