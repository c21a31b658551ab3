// Telling a recorder about kernels' arguments.
#include "reel/core/backend/launch.h"

namespace reel::backend {
namespace {

template <class... Fields>
void note_all(Recorder& recorder, const Fields&... fields) {
  (note(recorder, fields), ...);
}

}  // namespace

void note(Recorder& recorder, const Tensor& tensor) { recorder.tensor(tensor); }

void note(Recorder& recorder, std::span<const Tensor* const> tensors) {
  for (const Tensor* tensor : tensors) recorder.tensor(*tensor);
}

void note(Recorder& recorder, std::span<const UpdateSlot> slots) {
  for (const UpdateSlot& slot : slots)
    note_all(recorder, slot.parameter, slot.gradient, slot.state[0], slot.state[1], slot.state[2]);
}

void note(Recorder& recorder, const Window& window) {
  for (const Pair& pair : {window.kernel, window.stride, window.dilation, window.before, window.after})
    note_all(recorder, pair.h, pair.w);
}

void note(Recorder& recorder, const MapKernel& kernel) { note_all(recorder, kernel.function, kernel.part); }
void note(Recorder& recorder, const Axis& axis) { note_all(recorder, axis.outer, axis.size, axis.inner); }
void note(Recorder& recorder, const ConvSpec& spec) { note_all(recorder, spec.window, spec.groups, spec.tf32); }
void note(Recorder& recorder, const Backend::ConvPool& spec) { note_all(recorder, spec.conv, spec.relu, spec.pool); }
void note(Recorder& recorder, const NormSpec& spec) { note_all(recorder, spec.kind, spec.eps, spec.momentum); }
void note(Recorder& recorder, const RandomState& state) { note_all(recorder, state.seed, state.draws); }

void note(Recorder& recorder, const Resampling& spec) {
  note_all(recorder, spec.kind, spec.kernel, spec.stride, spec.padding, spec.counts_padding, spec.step, spec.offset,
           spec.transposed);
}

void note(Recorder& recorder, const BatchSpec& spec) {
  note_all(recorder, spec.scale, spec.shift, spec.random_crop, spec.flip);
}

}  // namespace reel::backend
