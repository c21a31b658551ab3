// No status is checked here: by MPI's default, an error prints its cause and ends the whole job.
#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <future>

#include "reel/core/backend/channel.h"
#include "reel/core/backend/memory.h"

namespace reel::backend {
namespace {

/// MPI counts in int.
constexpr int64_t max_count = int64_t(1) << 30;

class MpiChannel final : public Channel {
 public:
  void all_reduce(const Tensor& tensor, distributed::ReduceOp op, bool background) override {
    const auto work = [values = address<std::byte>(tensor), count = tensor.numel(), dtype = tensor.dtype(), op] {
      MPI_Datatype type = dtype == DType::Int64 ? MPI_INT64_T : dtype == DType::Float32 ? MPI_FLOAT : MPI_DOUBLE;
      for (int64_t done = 0; done < count; done += max_count)
        MPI_Allreduce(MPI_IN_PLACE, values + done * item_size(dtype), int(std::min(max_count, count - done)), type,
                      std::array{MPI_SUM, MPI_MAX, MPI_MIN}[size_t(op)], MPI_COMM_WORLD);
    };
    if (!background) {
      wait();
      return work();
    }
    // MPI's own non-blocking calls advance only while the caller is inside MPI, so a thread does the waiting.
    last_ = std::async(std::launch::async, [before = std::move(last_), work]() mutable {
      if (before.valid()) before.get();
      work();
    });
  }

  void broadcast(const Tensor& tensor, int root) override {
    wait();
    const int64_t bytes = tensor.numel() * item_size(tensor.dtype());
    for (int64_t done = 0; done < bytes; done += max_count)
      MPI_Bcast(address<std::byte>(tensor) + done, int(std::min(max_count, bytes - done)), MPI_BYTE, root,
                MPI_COMM_WORLD);
  }

  void wait() override {
    if (last_.valid()) last_.get();
  }

 private:
  std::future<void> last_;
};

/// Unasked, Open MPI pins each of two ranks to a single core, which would leave the rest of a host idle.
void undo_default_binding() {
  if (!std::getenv("OMPI_MCA_orte_bound_at_launch")) return;
  for (const char* request : {"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_rmaps_base_mapping_policy",
                              "OMPI_MCA_hwloc_base_cpu_list", "OMPI_MCA_hwloc_base_cpu_set", "OMPI_MCA_orte_rankfile"})
    if (std::getenv(request)) return;
  cpu_set_t all{};
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) CPU_SET(cpu, &all);
  std::error_code unlisted;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", unlisted))
    sched_setaffinity(std::stoi(thread.path().filename()), sizeof all, &all);
}

/// The cores that this rank may use, over the ranks that may use them.
int share_of_cores(MPI_Comm host) {
  int ranks = 0;
  MPI_Comm_size(host, &ranks);
  cpu_set_t mine{};
  sched_getaffinity(0, sizeof mine, &mine);
  std::vector<cpu_set_t> masks(ranks);
  MPI_Allgather(&mine, sizeof mine, MPI_BYTE, masks.data(), sizeof mine, MPI_BYTE, host);
  for (cpu_set_t& mask : masks) CPU_AND(&mask, &mask, &mine);
  const auto sharers = std::ranges::count_if(masks, [](const cpu_set_t& mask) { return CPU_COUNT(&mask) > 0; });
  return std::max(1, CPU_COUNT(&mine) / std::max(1, int(sharers)));
}

/// A rank that fails must not wait here for the others: it leaves, and mpirun ends them.
void leave(int status, void* channel) {
  if (status != 0) return;
  static_cast<Channel*>(channel)->wait();
  MPI_Finalize();
}

}  // namespace
}  // namespace reel::backend

void reel_mpi_join(reel::backend::Job* job) {
  using namespace reel::backend;
  undo_default_binding();
  job->cpu = new MpiChannel;
  int started = 0, threading = 0;
  MPI_Initialized(&started);  // by a program that uses MPI itself, which then ends it too
  if (!started) {
    setenv("OMPI_MCA_mpi_yield_when_idle", "1", 0);  // a waiting thread shares its core with those that compute
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading);
    on_exit(leave, job->cpu);
  }
  MPI_Query_thread(&threading);
  reel::require(threading >= MPI_THREAD_SERIALIZED, "distributed: MPI must be started with MPI_THREAD_SERIALIZED");
  MPI_Comm_rank(MPI_COMM_WORLD, &job->rank);
  MPI_Comm_size(MPI_COMM_WORLD, &job->size);

  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, job->rank, MPI_INFO_NULL, &host);
  MPI_Comm_rank(host, &job->local_rank);
  job->cores = share_of_cores(host);
  MPI_Comm_free(&host);
}
