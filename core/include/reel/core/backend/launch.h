// The one door to a back end's kernels, and what lets capture() watch it.
#pragma once

#include <cstring>

#include "reel/core/backend/backend.h"
#include "reel/core/backend/memory.h"
#include "reel/core/modes.h"

namespace reel {

/// Is told all that a captured step does, on every device, while it is thread_state.recorder.
class Recorder {
 public:
  virtual ~Recorder() = default;
  /// A kernel is about to be launched; its arguments follow.
  virtual void kernel(const char* name, Device device) = 0;
  virtual void tensor(const Tensor& argument) = 0;  ///< may be undefined, or a literal
  virtual void number(double argument) = 0;
  /// New storage was made: the step's own, unlike what it found already there.
  virtual void created(const detail::Storage& storage) = 0;
  /// A host action that the caller has just done, and that each replay must do again, in this order.
  virtual void effect(std::function<void()> action) = 0;
  /// Like effect(), for an action that writes `bytes` bytes, now `value`, for kernels to read. Gives where on the
  /// device they will be, or null if no graph is being recorded.
  virtual const void* slot(const void* value, size_t bytes, std::function<void(void*)> refill) = 0;
  /// The step does something that a graph cannot. Throws, with `advice`.
  virtual void refuse(const char* what, const char* advice) = 0;
};

}  // namespace reel

namespace reel::backend {

/// Does `action` now, and again at each replay of the step being captured, if any. It must own what it refers to.
template <class Action>
void host_effect(Action action) {
  action();
  if (Recorder* recorder = detail::thread_state.recorder) recorder->effect(std::move(action));
}

/// next() now, and again at each replay of the step being captured, if any. It must own what it refers to.
template <class Next>
auto live(Next next) {
  using T = decltype(next());
  Live<T> result{next()};
  if (Recorder* recorder = detail::thread_state.recorder) {
    auto refill = [next = std::move(next)](void* to) mutable {
      const T value = next();
      std::memcpy(to, &value, sizeof value);
    };
    result.slot = static_cast<const T*>(recorder->slot(&result.value, sizeof(T), std::move(refill)));
  }
  return result;
}

/// The stream of random numbers for one op.
Live<RandomState> next_random_stream();

inline void refuse_in_capture(const char* what, const char* advice) {
  if (Recorder* recorder = detail::thread_state.recorder) recorder->refuse(what, advice);
}

/// Runs all work that was put off on this thread's behalf and is still wanted.
void run_deferred();

// Tell a recorder about one argument.
template <class T>
  requires std::is_arithmetic_v<T> || std::is_enum_v<T>
void note(Recorder& recorder, T value) {
  recorder.number(static_cast<double>(value));
}
template <class T>
void note(Recorder& /*recorder*/, const Live<T>& /*free to change*/) {}
inline void note(Recorder& /*recorder*/, const char* /*op*/) {}
void note(Recorder& recorder, const Tensor& tensor);
void note(Recorder& recorder, std::span<const Tensor* const> tensors);
void note(Recorder& recorder, std::span<const UpdateSlot> slots);
void note(Recorder& recorder, const MapKernel& kernel);
void note(Recorder& recorder, const Axis& axis);
void note(Recorder& recorder, const Window& window);
void note(Recorder& recorder, const ConvSpec& spec);
void note(Recorder& recorder, const Backend::ConvPool& spec);
void note(Recorder& recorder, const Resampling& spec);
void note(Recorder& recorder, const NormSpec& spec);
void note(Recorder& recorder, const BatchSpec& spec);
void note(Recorder& recorder, const RandomState& state);

/// launch<&Backend::softmax>("softmax", x.device(), out, x, false)
template <auto family, class... Args>
auto launch(const char* name, Device device, const Args&... args) {
  if (Recorder* recorder = detail::thread_state.recorder) {
    recorder->kernel(name, device);
    (note(*recorder, args), ...);
  }
  return (backend_of(device).*family)(args...);
}

}  // namespace reel::backend
