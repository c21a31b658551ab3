// What carries tensors between ranks: MPI for the CPU, NCCL for a GPU. Each is in a library of its own.
#pragma once

#include "reel/core/distributed.h"

namespace reel::backend {

/// Work is done in the order it was asked for, after what the device was asked for before, and perhaps in the
/// background. Tensors are dense and not empty; they are changed in place, and must live until wait().
class Channel {
 public:
  virtual ~Channel() = default;
  /// Of float32, float64 or int64. Every rank gets the same bits.
  virtual void all_reduce(const Tensor& tensor, distributed::ReduceOp op, bool background) = 0;
  virtual void broadcast(const Tensor& tensor, int root) = 0;
  /// What the device is asked for after this sees the results.
  virtual void wait() = 0;
};

struct Job {
  int rank = 0, size = 1;
  int local_rank = 0;
  int cores = 1;           ///< this rank's share of the host's
  Channel* cpu = nullptr;  ///< lives until the process ends
};

/// All ranks first ask for a GPU's together. The CPU has one only in a job of several ranks.
Channel& channel_of(Device device);
/// Grows whenever this thread asks for a GPU's channel.
int64_t gpu_channel_uses();

}  // namespace reel::backend

/// Of libreel_mpi.so.
extern "C" void reel_mpi_join(reel::backend::Job* job);
/// Of libreel_cuda.so. All ranks call it together. The channel lives until the process ends.
extern "C" reel::backend::Channel* reel_cuda_channel(int gpu);
