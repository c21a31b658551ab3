// The life of a captured step, for each combination of argument shapes and modes:
//   call 1  warms up: optimiser state and library plans are made now
//   call 2  is traced
//   call 3  is traced again and compared; a GPU records it as a graph
//   later   a GPU replays the graph and the CPU just calls the step, except at the calls that are checked again
#include <algorithm>
#include <bit>
#include <list>

#include "capture/lockstep.h"
#include "capture/trace.h"
#include "reel/core/capture.h"

namespace reel::detail {
namespace {

constexpr int64_t recording_call = 3;
constexpr int64_t check_period = 256;
/// Each graph holds a step's worth of memory.
constexpr size_t max_variants = 16;

/// A hash of the set of modules that are in evaluation mode.
std::atomic<uint64_t> training_modes = 0;

using Key = std::vector<int64_t>;

void describe_call(Key& key, std::span<const Tensor> inputs) {
  const ThreadState& modes = thread_state;
  key = {int64_t(training_modes.load(std::memory_order_relaxed)), modes.grad_enabled, modes.fast_paths, modes.autotune,
         int64_t(modes.precision)};
  for (const Tensor& input : inputs) {
    key.push_back(input.defined() ? input.dim() : -1);
    if (!input.defined()) continue;
    const TensorImpl& impl = input.impl();
    require(!input.requires_grad(),
            "capture: an argument requires a gradient, which a replay could not give it: detach it, and let the step "
            "refer to its parameters instead of passing them");
    const auto first_alias = std::ranges::find_if(inputs, [&](const Tensor& other) {
      return other.defined() && other.impl().storage.get() == impl.storage.get();
    });
    key.insert(key.end(), {int64_t(impl.dtype), impl.device.index(), first_alias - inputs.begin()});
    key.insert(key.end(), impl.shape.begin(), impl.shape.end());
    key.insert(key.end(), impl.strides.begin(), impl.strides.end());
  }
}

uint32_t version_of(const Tensor& tensor) { return tensor.impl().storage->version.load(std::memory_order_relaxed); }

/// A graph reads fixed addresses, so arguments on a GPU are copied to tensors that stay.
class StagedInputs {
 public:
  std::span<const Tensor> load(std::span<const Tensor> inputs) {
    tensors_.resize(inputs.size());
    versions_.resize(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!on_gpu(inputs[i])) {
        tensors_[i] = inputs[i];
        continue;
      }
      if (!tensors_[i].defined()) tensors_[i] = backend::allocate_like(inputs[i], inputs[i].dtype());
      tensors_[i].copy_(inputs[i]);
      versions_[i] = version_of(tensors_[i]);
    }
    return tensors_;
  }

  /// Passes on what the step wrote to its arguments.
  void unload(std::span<const Tensor> inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!on_gpu(inputs[i]))
        tensors_[i] = Tensor();
      else if (version_of(tensors_[i]) != versions_[i])
        inputs[i].copy_(tensors_[i]);
    }
  }

 private:
  static bool on_gpu(const Tensor& tensor) { return tensor.defined() && tensor.device().is_cuda(); }
  std::vector<Tensor> tensors_;
  std::vector<uint32_t> versions_;
};

std::vector<Tensor> detached(std::vector<Tensor> tensors) {
  for (Tensor& tensor : tensors)
    if (tensor.defined() && tensor.requires_grad()) tensor = tensor.detach();
  return tensors;
}

/// The next replay overwrites a graph's own results.
std::vector<Tensor> copied_off_graph(std::vector<Tensor> tensors) {
  for (Tensor& tensor : tensors)
    if (tensor.defined() && tensor.device().is_cuda()) tensor = tensor.clone();
  return tensors;
}

std::vector<Tensor> run_traced(const Replayer::Step& step, std::span<const Tensor> inputs, Trace& trace) {
  const ModeGuard<&ThreadState::recorder> watching(&trace);
  std::vector<Tensor> outputs = detached(step(inputs));
  backend::run_deferred();
  trace.finish(outputs);
  return outputs;
}

/// The step for one key.
class Variant {
 public:
  explicit Variant(Key description) : key(std::move(description)) {}

  std::vector<Tensor> call(const Replayer::Step& step, std::span<const Tensor> inputs, bool recheck, Lockstep& ranks,
                           int64_t& replays) {
    const int64_t call = calls_ + 1;
    const bool due = call % check_period == 0 || std::has_single_bit(uint64_t(call));
    const bool traced = call <= recording_call || (recheck && (trace_->lost_a_handle() || due));
    const bool records = call == recording_call && trace_->device().is_cuda();
    const int64_t wanted = records ? ranks.new_graph() : traced ? Lockstep::no_graph : graph_number_;
    if (!ranks.all_want(wanted) && wanted != Lockstep::no_graph) return detached(step(inputs));
    calls_ = call;
    if (records) graph_number_ = wanted;
    if (!traced && !graph_) return detached(step(inputs));

    backend::run_deferred();
    const std::span<const Tensor> staged = staged_.load(inputs);
    std::vector<Tensor> outputs = traced ? run_and_compare(step, staged, records) : replay();
    if (!traced) ++replays;
    staged_.unload(inputs);
    if (!change_.empty())
      fail("capture: at call {} the step does other work than before: {}. If the change is meant, call reset() first",
           calls_, change_);
    return copied_off_graph(std::move(outputs));
  }

  const Key key;

 private:
  std::vector<Tensor> run_and_compare(const Replayer::Step& step, std::span<const Tensor> inputs, bool records) {
    if (records) table_ = backend::allocate({int64_t(trace_->slots.size())}, DType::UInt8, trace_->device());
    auto trace = std::make_unique<Trace>(inputs, records ? table_ : Tensor());
    std::vector<Tensor> outputs = records ? record(step, inputs, *trace) : run_traced(step, inputs, *trace);
    if (!records) trace->actions.clear();
    if (calls_ >= recording_call) change_ = trace->difference(*trace_);
    if (calls_ == 1 || calls_ > recording_call) return outputs;
    trace_ = std::move(trace);
    trace_->lost_a_handle();
    return outputs;
  }

  std::vector<Tensor> record(const Replayer::Step& step, std::span<const Tensor> inputs, Trace& trace) {
    // The host's part of the step is done as it is recorded. So if the step throws, what was recorded up to there
    // still runs, and all is left as an ordinary call would leave it.
    std::exception_ptr failure;
    graph_ = backend::backend_of(table_.device()).record([&] {
      try {
        outputs_ = run_traced(step, inputs, trace);
      } catch (...) {
        failure = std::current_exception();
      }
    });
    launch(trace);
    if (failure) std::rethrow_exception(failure);
    return outputs_;
  }

  std::vector<Tensor> replay() {
    for (const HostAction& action : trace_->actions) {
      if (action.effect)
        action.effect();
      else
        action.refill(&trace_->slots[action.offset]);
    }
    launch(*trace_);
    return outputs_;
  }

  void launch(const Trace& trace) {
    if (const int64_t bytes = std::min(table_.numel(), int64_t(trace.slots.size())); bytes > 0)
      backend::backend_of(table_.device()).upload(backend::address(table_), trace.slots.data(), bytes);
    graph_->launch();
  }

  int64_t calls_ = 0;
  StagedInputs staged_;
  std::unique_ptr<Trace> trace_;
  std::string change_;
  Tensor table_;
  std::vector<Tensor> outputs_;
  std::unique_ptr<backend::Graph> graph_;
  int64_t graph_number_ = Lockstep::no_graph;
};

}  // namespace

void set_training_mode(const void* module, bool /*training*/) {
  uint64_t hash = reinterpret_cast<uintptr_t>(module);
  for (int round = 0; round < 2; ++round) hash = (hash ^ hash >> 29U) * 0x9E3779B97F4A7C15U;
  training_modes.fetch_xor(hash ^ hash >> 32U, std::memory_order_relaxed);
}

struct Replayer::State {
  std::vector<Tensor> call(const Step& step, std::span<const Tensor> inputs);

  CaptureOptions options;
  std::list<Variant> variants;  ///< the last used first
  Key key;
  Lockstep ranks;
  int64_t replays = 0;
};

Replayer::Replayer(const CaptureOptions& options) : state_(std::make_unique<State>()) { state_->options = options; }
Replayer::~Replayer() = default;
void Replayer::reset() { state_->variants.clear(); }
int64_t Replayer::replays() const { return state_->replays; }

std::vector<Tensor> Replayer::call(const Step& step, std::span<const Tensor> inputs) {
  // Inside another captured step, this one is just more of its work.
  if (thread_state.in_captured_step) return detached(step(inputs));
  const ModeGuard<&ThreadState::in_captured_step> inside(true);
  return state_->ranks.watch([&] { return state_->call(step, inputs); });
}

std::vector<Tensor> Replayer::State::call(const Step& step, std::span<const Tensor> inputs) {
  // The profiler and anomaly mode look at each op.
  if (thread_state.profiler || thread_state.detect_anomaly) {
    ranks.all_want(Lockstep::no_graph);
    return detached(step(inputs));
  }

  describe_call(key, inputs);
  if (const auto found = std::ranges::find(variants, key, &Variant::key); found != variants.end()) {
    variants.splice(variants.begin(), variants, found);
  } else {
    if (variants.size() == max_variants) variants.pop_back();
    variants.emplace_front(key);
  }
  const uint64_t modes_before = training_modes.load(std::memory_order_relaxed);
  try {
    std::vector<Tensor> outputs = variants.front().call(step, inputs, options.recheck, ranks, replays);
    // A replay could not switch a module's mode, so a call that did is never taken further.
    if (training_modes.load(std::memory_order_relaxed) != modes_before) variants.pop_front();
    return outputs;
  } catch (...) {
    variants.pop_front();
    throw;
  }
}

}  // namespace reel::detail
