#include "tensor/deferred.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "reel/core/backend/launch.h"
#include "reel/core/detail/node.h"
#include "tensor/storage.h"

namespace reel {
namespace detail {

struct Deferred {
  Deferred(const ConvWork& work, Storage& result)
      : reads{Saved(work.x), Saved(work.weight), Saved(work.bias), Saved(work.before_relu)},
        spec(work.spec),
        shape(work.shape),
        relu(work.relu),
        target(result) {
    each_read([](Storage& storage) { ++storage.deferred_readers; });
  }
  Deferred(const Deferred&) = delete;
  Deferred& operator=(const Deferred&) = delete;
  ~Deferred() {
    each_read([](Storage& storage) { --storage.deferred_readers; });
  }

  template <class Visit>
  void each_read(Visit visit) const {
    for (const Saved& read : reads)
      if (read.defined()) visit(*read.get("conv2d").impl().storage);
  }
  ConvWork work() const {
    auto read = [&](size_t i) { return reads[i].defined() ? reads[i].get("conv2d") : Tensor(); };
    return {read(0), read(1), read(2), spec, shape, relu, read(3)};
  }

  std::array<Saved, 4> reads;
  backend::ConvSpec spec;
  Shape shape;
  bool relu;
  Storage& target;
  std::thread::id thread = std::this_thread::get_id();
  bool running = false;  ///< keeps the target alive, and other threads waiting
};

namespace {

struct Registry {
  std::mutex mutex;
  std::condition_variable finished;
  std::vector<Deferred*> waiting;
};

Registry& registry() {
  static auto* const all = new Registry;  // tensors with static lifetime may outlive a static registry
  return *all;
}

/// Runs all deferred work that `matches`.
template <class Matches>
void run_where(Matches matches) {
  Registry& all = registry();
  for (;;) {
    std::unique_ptr<Deferred> done;  // freed after the lock, since its inputs may be deferred too
    std::unique_lock lock(all.mutex);
    const auto found = std::ranges::find_if(all.waiting, [&](const Deferred* deferred) { return matches(*deferred); });
    if (found == all.waiting.end()) return;
    Deferred& deferred = **found;
    if (deferred.running) {
      all.finished.wait(lock);
      continue;
    }
    deferred.running = true;
    lock.unlock();
    void* data = nullptr;
    std::exception_ptr error;
    try {
      const NoGrad no_grad;
      data = run_now(deferred.work()).impl().storage->data.exchange(nullptr);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    deferred.running = false;
    all.finished.notify_all();
    if (error) std::rethrow_exception(error);
    std::erase(all.waiting, &deferred);
    done.reset(&deferred);
    deferred.target.data = data;
    deferred.target.deferred = nullptr;
  }
}

}  // namespace

Tensor defer(ConvWork work) {
  if (work.shape.product() * item_size(work.x.dtype()) <= Storage::tiny_bytes) return run_now(work);
  for (Tensor* read : {&work.x, &work.weight, &work.bias})
    if (read->defined() && read->impl().storage->exposed) *read = read->clone();
  backend::address(work.x);  // or a deep net would become a deep recursion
  Tensor result = allocate_hollow(work.shape, work.x.dtype(), work.x.device());
  auto deferred = std::make_unique<Deferred>(work, *result.impl().storage);
  const std::lock_guard lock(registry().mutex);
  registry().waiting.push_back(deferred.get());
  result.impl().storage->deferred = deferred.release();
  return result;
}

std::optional<ConvWork> deferred_work(const Tensor& tensor) {
  const Storage& storage = *tensor.impl().storage;
  if (!storage.deferred.load(std::memory_order_acquire)) return {};
  const std::lock_guard lock(registry().mutex);
  const Deferred* deferred = storage.deferred;
  if (!deferred || deferred->shape != tensor.shape() || !tensor.is_contiguous(Layout::ChannelsLast)) return {};
  return deferred->work();
}

void cancel_deferred(Storage& storage) noexcept {
  std::unique_ptr<Deferred> cancelled;
  std::unique_lock lock(registry().mutex);
  registry().finished.wait(lock, [&] { return !storage.deferred || !storage.deferred.load()->running; });
  cancelled.reset(storage.deferred.exchange(nullptr));
  std::erase(registry().waiting, cancelled.get());
}

void run_readers_of(const Storage& storage) {
  run_where([&](const Deferred& deferred) {
    bool reads = false;
    deferred.each_read([&](const Storage& read) { reads = reads || &read == &storage; });
    return reads;
  });
}

}  // namespace detail

void* backend::materialize(detail::Storage& storage) {
  detail::run_where([&](const detail::Deferred& deferred) { return &deferred.target == &storage; });
  return storage.data;
}

void backend::run_deferred() {
  detail::run_where([](const detail::Deferred& deferred) {
    return deferred.thread == std::this_thread::get_id() && detail::views_of(deferred.target) > 0;
  });
}

}  // namespace reel
