#include "runtime/runtime.h"

namespace reel::gpu {
namespace {

template <auto destroy, class Object>
auto owned(Object* object) {
  const auto deleter = [](Object* each) { destroy(each); };
  return std::unique_ptr<Object, decltype(deleter)>(object, deleter);
}

auto timing_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDefault), "cudaEventCreateWithFlags");
  return owned<cudaEventDestroy>(event);
}

}  // namespace

class Runtime::RecordedGraph final : public Graph {
 public:
  explicit RecordedGraph(Runtime& owner) : gpu(owner) {}
  ~RecordedGraph() override {
    // A launch that is in flight still completes. The status is of no use here: the process may be exiting.
    if (executable) cudaGraphExecDestroy(executable);
    gpu.allocator_.dissolve(pool);
  }
  void launch() override {
    gpu.select();
    check(cudaGraphLaunch(executable, gpu.stream_), "cudaGraphLaunch");
    gpu.launches_ += launches;
  }

  Runtime& gpu;
  Allocator::Pool pool;
  cudaGraphExec_t executable = nullptr;
  int64_t launches = 0;
};

thread_local Runtime::RecordedGraph* Runtime::being_recorded = nullptr;

Runtime::RecordedGraph* Runtime::recorded_graph() const {
  return being_recorded && &being_recorded->gpu == this ? being_recorded : nullptr;
}

Runtime::Runtime(int index) : index_(index), allocator_(index) {
  select();
  check(cudaGetDeviceProperties(&properties_, index), "cudaGetDeviceProperties");
  for (cudaStream_t* stream : {&stream_, &recording_stream_})
    check(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");

  void* memory = nullptr;
  check(cudaHostAlloc(&memory, sizeof(Fault), cudaHostAllocMapped), "cudaHostAlloc");
  fault_ = new (memory) Fault{};
  check(cudaHostGetDevicePointer(&memory, fault_, 0), "cudaHostGetDevicePointer");
  fault_on_device_ = static_cast<Fault*>(memory);

  const size_t ticket_bytes = ticket_count() * sizeof(unsigned);
  check(cudaMalloc(&memory, ticket_bytes), "cudaMalloc");
  check(cudaMemsetAsync(memory, 0, ticket_bytes, stream_), "cudaMemsetAsync");
  tickets_ = static_cast<unsigned*>(memory);
}

std::string Runtime::describe() const {
  return fmt::format("{}, {:.0f} GiB, {} multiprocessors, compute capability {}.{}", properties_.name,
                     double(properties_.totalGlobalMem) / (1 << 30), multiprocessors(), properties_.major,
                     properties_.minor);
}

void* Runtime::allocate(int64_t bytes) {
  RecordedGraph* graph = recorded_graph();
  return allocator_.allocate(bytes, graph ? &graph->pool : nullptr);
}

cudaStream_t Runtime::next_launch() {
  select();
  if (RecordedGraph* graph = recorded_graph()) {
    ++graph->launches;
    return recording_stream_;
  }
  ++launches_;
  return stream_;
}

void Runtime::upload(void* memory, const void* host, int64_t bytes) {
  require(!recording(), "CUDA: a copy from the host cannot be recorded in a graph");
  uploader_.upload(memory, host, bytes, next_launch());
}

void Runtime::download(void* host, const void* memory, int64_t bytes) {
  require(!recording(), "CUDA: a copy to the host cannot be recorded in a graph");
  check(cudaMemcpyAsync(host, memory, bytes, cudaMemcpyDeviceToHost, next_launch()), "cudaMemcpyAsync");
  synchronize();
}

void Runtime::synchronize() {
  require(!recording(), "CUDA: a wait cannot be recorded in a graph");
  select();
  check(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
  const std::lock_guard lock(fault_mutex_);
  if (!fault_->op) return;
  const Fault fault = std::exchange(*fault_, {});
  if (fault.is_label) fail("{}: label {} is out of range for {} classes", fault.op, fault.index, fault.size);
  fail("{}: index {} is out of range for a dimension of size {}", fault.op, fault.index, fault.size);
}

std::unique_ptr<Graph> Runtime::record(const std::function<void()>& work) {
  require(!being_recorded, "CUDA: this thread is already recording a graph");
  const std::lock_guard lock(recording_mutex_);
  auto result = std::make_unique<RecordedGraph>(*this);
  select();
  allocator_.count_recordings(1);
  being_recorded = result.get();
  std::exception_ptr failure;
  try {
    check(cudaStreamBeginCapture(recording_stream_, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  // Even after a failure: the stream is of no use until its capture has ended.
  cudaGraph_t recorded = nullptr;
  const cudaError_t status = cudaStreamEndCapture(recording_stream_, &recorded);
  const auto graph = owned<cudaGraphDestroy>(recorded);
  being_recorded = nullptr;
  allocator_.count_recordings(-1);
  if (failure) {
    cudaGetLastError();
    std::rethrow_exception(failure);
  }
  check(status, "cudaStreamEndCapture");
  check(cudaGraphInstantiateWithFlags(&result->executable, graph.get(), 0), "cudaGraphInstantiateWithFlags");
  return result;
}

float Runtime::milliseconds(const std::function<void()>& work) {
  select();
  const auto start = timing_event(), stop = timing_event();
  check(cudaEventRecord(start.get(), stream_), "cudaEventRecord");
  work();
  check(cudaEventRecord(stop.get(), stream_), "cudaEventRecord");
  check(cudaEventSynchronize(stop.get()), "cudaEventSynchronize");
  float elapsed = 0;
  check(cudaEventElapsedTime(&elapsed, start.get(), stop.get()), "cudaEventElapsedTime");
  return elapsed;
}

}  // namespace reel::gpu
