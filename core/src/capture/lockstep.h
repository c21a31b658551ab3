// NCCL requires that all ranks record a collective at once, and then replay it only from those graphs. Left alone they
// would part ways: a short batch may change one rank's share and not another's.
#pragma once

#include "reel/core/backend/channel.h"
#include "reel/core/ops/creation.h"

namespace reel::detail {

/// Keeps the ranks' calls of one captured step alike, from the first call that used a GPU's collectives.
class Lockstep {
 public:
  static constexpr int64_t no_graph = 0;
  /// The number, the same on all ranks, of a graph that is recorded at this call.
  int64_t new_graph() const { return calls_ + 1; }

  /// Each rank asks once a call, with the graph that it would record or replay. If not all would, none may.
  bool all_want(int64_t graph) {
    if (!is_shared_) return true;
    ++calls_;
    const auto ends = distributed::all_reduce(tensor({graph, -graph}), distributed::ReduceOp::Max).to_vector<int64_t>();
    return ends[0] == -ends[1];
  }

  /// Does a call, and notes whether it involves other ranks.
  template <class Call>
  auto watch(const Call& call) {
    const int64_t before = backend::gpu_channel_uses();
    auto result = call();
    is_shared_ = is_shared_ || backend::gpu_channel_uses() != before;
    return result;
  }

 private:
  bool is_shared_ = false;
  int64_t calls_ = 0;
};

}  // namespace reel::detail
