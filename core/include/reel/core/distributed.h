// Several processes of one program, started by mpirun, each called a rank. Without mpirun there is one rank, MPI is
// never loaded, and all of this still works. All ranks must call the same collectives in the same order, each from
// one thread at a time. See docs/distributed.md.
#pragma once

#include "reel/core/tensor.h"

namespace reel::distributed {

// The first call of any function here joins the job, and gives this rank its share of the host's cores.
int rank();
int world_size();
/// This rank's number among those on its host.
int local_rank();
/// Like Device::parse, but "auto" and "cuda" give each rank of a host a GPU of its own.
Device device(std::string_view name = "auto");

// Collectives. MPI carries CPU tensors and NCCL those on a GPU. Shapes and dtypes must be the same on all ranks.
// The results are new tensors, outside any graph.
enum class ReduceOp : uint8_t { Sum, Max, Min };
Tensor all_reduce(const Tensor& tensor, ReduceOp op = ReduceOp::Sum);
/// What rank `root` passed.
Tensor broadcast(const Tensor& tensor, int root = 0);
std::string broadcast(const std::string& text, int root = 0);
/// Returns when every rank has called it.
void barrier();

/// Sums that go on while the caller computes.
class BackgroundSums {
 public:
  BackgroundSums() = default;
  BackgroundSums(const BackgroundSums&) = delete;
  BackgroundSums& operator=(const BackgroundSums&) = delete;
  ~BackgroundSums();
  /// Starts replacing a contiguous float32 or float64 tensor by its sum over the ranks. Leave it alone until wait().
  void start(const Tensor& tensor);
  void wait();

 private:
  std::vector<Tensor> started_;
};

}  // namespace reel::distributed
