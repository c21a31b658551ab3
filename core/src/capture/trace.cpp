#include "capture/trace.h"

#include <algorithm>
#include <bit>

#include "ops/internal.h"
#include "tensor/storage.h"

namespace reel::detail {
namespace {

constexpr int64_t unused = -1;
constexpr size_t slot_alignment = 16;
constexpr const char* results = "its results";

}  // namespace

Trace::Trace(std::span<const Tensor> inputs, Tensor table) : table_(std::move(table)) {
  for (size_t i = 0; i < inputs.size(); ++i)
    if (inputs[i].defined()) known_.try_emplace(inputs[i].impl().storage.get(), Kind::Input, i);
}

void Trace::kernel(const char* name, Device device) {
  if (!device_) device_ = device;
  require(device == *device_,
          "capture: the step runs {} on {} and other work on {}, but a graph holds one device's work: move all its "
          "tensors to one device, or do that part outside the step",
          name, device, *device_);
  kernel_ = name;
  add(Kind::Kernel, 0);
}

void Trace::tensor(const Tensor& argument) {
  if (!argument.defined()) return add(Kind::Layout, unused);
  const TensorImpl& impl = argument.impl();
  if (impl.literal) return number(literal_value(argument));
  const Storage* storage = impl.storage.get();
  const auto [entry, is_new] = known_.try_emplace(storage, Kind::Found, reinterpret_cast<intptr_t>(storage));
  if (is_new) found_.push_back({Saved(argument), storage, 0});
  auto& [kind, identity] = entry->second;
  if (identity == unused) identity = own_count_++;
  add(kind, identity);
  // An argument may be a different slice of one tensor at each call.
  if (kind != Kind::Input) add(kind == Kind::Found ? kind : Kind::Layout, impl.offset);
  add(Kind::Layout, int64_t(impl.dtype));
  for (int64_t d = 0; d < impl.shape.size(); ++d) {
    add(Kind::Layout, impl.shape[d]);
    if (impl.shape[d] > 1) add(Kind::Layout, impl.strides[d]);
  }
}

void Trace::number(double argument) { add(Kind::Number, std::bit_cast<int64_t>(argument)); }

void Trace::created(const Storage& storage) { known_[&storage] = {Kind::Own, unused}; }

void Trace::effect(std::function<void()> action) { actions.push_back({std::move(action), {}}); }

const void* Trace::slot(const void* value, size_t bytes, std::function<void(void*)> refill) {
  const size_t offset = slots.size();
  slots.resize(offset + (bytes + slot_alignment - 1) / slot_alignment * slot_alignment);
  std::memcpy(&slots[offset], value, bytes);
  actions.push_back({{}, std::move(refill), offset});
  // Without room, this run differs from the one that sized the table, and its graph will run just once.
  if (!table_.defined() || int64_t(slots.size()) > table_.numel()) return nullptr;
  return backend::address<std::byte>(table_) + offset;
}

void Trace::refuse(const char* what, const char* advice) {
  fail("capture: {} cannot be part of a captured step, which a GPU replays without the host: {}", what, advice);
}

void Trace::finish(std::span<const Tensor> outputs) {
  kernel_ = results;
  add(Kind::Kernel, 0);
  for (const Tensor& output : outputs) tensor(output);
  known_ = {};
}

bool Trace::lost_a_handle() {
  bool lost = false;
  for (Found& found : found_) {
    const int32_t now = views_of(*found.storage);
    lost = lost || now < found.handles;
    // The fewest seen, so that handles which come and go cause few false alarms.
    if (now < found.handles || found.handles == 0) found.handles = now;
  }
  return lost;
}

std::string Trace::difference(const Trace& earlier) const {
  const auto same_kernel = [](const Fact& a, const Fact& b) { return std::string_view(a.kernel) == b.kernel; };
  const auto [now, before] = std::ranges::mismatch(facts_, earlier.facts_, [&](const Fact& a, const Fact& b) {
    return a.kind == b.kind && a.value == b.value && (a.kind != Kind::Kernel || same_kernel(a, b));
  });
  if (now == facts_.end() && before == earlier.facts_.end()) return {};
  const char* const branch = "A graph cannot branch: capture each case as a step of its own, or choose with where()";
  if (now == facts_.end() || before == earlier.facts_.end())
    return fmt::format("it returns a different number of tensors. {}", branch);
  if (!same_kernel(*now, *before))
    return fmt::format("it comes to {} where it came to {}. {}", now->kernel, before->kernel, branch);
  if (now->kind == Kind::Number && before->kind == Kind::Number)
    return fmt::format(
        "{} is given {} where it was given {}. A graph freezes C++ numbers: pass this one to the step as a tensor",
        now->kernel, std::bit_cast<double>(now->value), std::bit_cast<double>(before->value));
  if (now->kind == Kind::Found || before->kind == Kind::Found)
    return fmt::format(
        "{} uses a different tensor. A graph keeps the tensors it was captured with: pass one that changes as an "
        "argument, or write to it in place (copy_, add_) instead of assigning to it, and clear gradients inside the "
        "step",
        now->kernel);
  return fmt::format("{} works on other shapes or values. {}", now->kernel, branch);
}

}  // namespace reel::detail
