#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <mutex>
#include <vector>

namespace reel::gpu {

/// Copies from the host through rings of pinned memory, so that the host need not wait for the GPU. Large copies cross
/// the bus on a stream of their own, beside the kernels that are still running.
class Uploader {
 public:
  /// In `stream`'s order. Its device must be the current one.
  void upload(void* memory, const void* host, int64_t bytes, cudaStream_t stream);

 private:
  struct Slot {
    void* pinned = nullptr;
    void* landing = nullptr;  ///< on the GPU: earlier kernels may still be using the destination
    cudaEvent_t arrived = nullptr, consumed = nullptr;
  };
  struct Ring {
    int64_t slot_bytes;
    std::vector<Slot> slots;
    size_t next = 0;
  };
  static Slot& fill_next(Ring& ring, const void* host, int64_t bytes);
  void send_beside(Slot& slot, void* memory, int64_t bytes, cudaStream_t stream);

  std::mutex mutex_;
  Ring small_{16 << 10, std::vector<Slot>(32)};
  Ring large_{2 << 20, std::vector<Slot>(8)};
  cudaStream_t side_stream_ = nullptr;
};

}  // namespace reel::gpu
