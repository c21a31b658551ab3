// What one run of a step did, in a form that can be compared with another run.
#pragma once

#include <unordered_map>

#include "reel/core/backend/launch.h"
#include "reel/core/detail/node.h"

namespace reel::detail {

/// Host work that each replay must do again.
struct HostAction {
  std::function<void()> effect;       ///< this,
  std::function<void(void*)> refill;  ///< or this, which writes to the table of slots
  size_t offset = 0;
};

class Trace final : public Recorder {
 public:
  /// `table`, if defined, is the device memory where a graph will read its slots.
  Trace(std::span<const Tensor> inputs, Tensor table);

  void kernel(const char* name, Device device) override;
  void tensor(const Tensor& argument) override;
  void number(double argument) override;
  void created(const Storage& storage) override;
  void effect(std::function<void()> action) override;
  const void* slot(const void* value, size_t bytes, std::function<void(void*)> refill) override;
  void refuse(const char* what, const char* advice) override;
  /// Ends the run with what the step returned.
  void finish(std::span<const Tensor> outputs);

  /// How this run departs from `earlier`, with advice; empty if it does not.
  std::string difference(const Trace& earlier) const;
  /// Whether a tensor that the step found already there has lost a handle since last asked: it may have been rebound.
  bool lost_a_handle();
  /// Where the kernels ran.
  Device device() const { return device_.value_or(Device::cpu()); }

  std::vector<HostAction> actions;
  std::vector<std::byte> slots;  ///< the table's contents

 private:
  enum class Kind : uint8_t { Kernel, Number, Layout, Input, Own, Found };
  struct Fact {
    Kind kind;
    int64_t value;
    const char* kernel;  ///< that it belongs to
  };
  struct Found {
    Saved hold;  ///< a graph needs the memory, and no other storage may take this address
    const Storage* storage;
    int32_t handles;
  };
  void add(Kind kind, int64_t value) { facts_.push_back({kind, value, kernel_}); }

  std::vector<Fact> facts_;
  std::vector<Found> found_;
  std::unordered_map<const Storage*, std::pair<Kind, int64_t>> known_;
  int64_t own_count_ = 0;
  const char* kernel_ = "";
  std::optional<Device> device_;
  Tensor table_;
};

}  // namespace reel::detail
