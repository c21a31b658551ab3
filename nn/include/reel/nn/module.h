#pragma once

#include <concepts>
#include <new>

#include "reel/core/tensor.h"

namespace reel::nn {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

struct LoadOptions {
  bool strict = true;  ///< false lets keys be missing or unexpected, but never misshapen
};
struct LoadResult {
  std::vector<std::string> missing_keys, unexpected_keys;
};

/// A tree of named parameters, buffers and other modules. Derive from it, register the parts where they are declared,
/// and give it any operator():
///
///   struct Scaled : nn::Module {
///     nn::Linear& fc = add_module("fc", nn::Linear(4, 2));
///     Tensor gain = parameter("gain", ones({2}));
///     Tensor operator()(const Tensor& x) { return fc(x) * gain; }
///   };
class Module {
 public:
  Module();
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module();

  /// The reference stays valid when this module is moved.
  template <std::derived_from<Module> M>
  M& add_module(const std::string& name, M module) {
    return static_cast<M&>(adopt(name, std::unique_ptr<Module>(new M(std::move(module)))));
  }
  /// Registers a tensor to be trained. Registering another module's parameter ties the two.
  Tensor parameter(const std::string& name, const Tensor& value);
  /// Registers a tensor that is saved and moved with the module, but not trained. Change it in place.
  Tensor buffer(const std::string& name, const Tensor& value);

  // These cover the whole tree, in the order of registration, and list a tied tensor once.
  std::vector<Tensor> parameters() const;
  NamedTensors named_parameters() const;
  std::vector<Tensor> buffers() const;
  NamedTensors named_buffers() const;
  /// This module, named "", then all below it.
  std::vector<std::pair<std::string, Module*>> named_modules();

  /// A copy of the parameters and buffers, which later training does not change.
  StateDict state_dict() const;
  /// Copies values in, converting dtype and device. One key of a tied tensor is enough. If any key is at fault, this
  /// throws a list of them all and changes nothing.
  LoadResult load_state_dict(const StateDict& state, const LoadOptions& options = {});

  // These work in place: handles of the parameters, and optimisers made earlier, stay valid.
  void to(Device device);
  /// Converts the floating-point tensors only.
  void to(DType dtype);
  /// False freezes every parameter.
  void requires_grad_(bool required = true);
  void zero_grad();

  void train(bool training = true);
  void eval() { train(false); }
  bool is_training() const { return training_; }

  // Destroying delete is the one way that C++ tells a base class its object's size: see membership.cpp.
  static void* operator new(size_t bytes) { return ::operator new(bytes); }  // NOLINT(misc-new-delete-overloads)
  static void operator delete(void* memory) { ::operator delete(memory); }
  static void operator delete(Module* module, std::destroying_delete_t, size_t bytes);

 protected:
  // Not public, so that a layer cannot be sliced.
  Module(Module&& other) noexcept;
  Module& operator=(Module&& other) noexcept;

  enum class Role : uint8_t { Parameter, Buffer };
  /// Sets a member and registers the member itself, so that assigning to it later (to tie weights, say) is seen.
  template <class M>
  void add_member(Role role, const std::string& name, Tensor M::* member, const Tensor& value) {
    const auto place = static_cast<Tensor Module::*>(member);
    this->*place = add_tensor(role, name, value);
    tensors_.back() = {.name = name, .role = role, .member = place};
  }

  /// Throws if this module, or one above it, is a member of a module that never registered it.
  void check_registered() const {
    if (parent_) return parent_->check_registered();
    if (!known_free_.load(std::memory_order_relaxed)) check_not_a_member();
  }

  size_t child_count() const { return children_.size(); }
  Module& child(size_t index) const;

 private:
  friend std::string summary(const Module& module);
  struct Entry {
    std::string name;
    Role role = Role::Parameter;
    Tensor value{};
    Tensor Module::* member = nullptr;  ///< used instead of `value`
  };

  Module& adopt(const std::string& name, std::unique_ptr<Module> module);
  Tensor add_tensor(Role role, const std::string& name, const Tensor& value);
  void check_name(const std::string& name) const;
  void set_training(bool training);
  void check_not_a_member() const;
  void check_members_registered() const;
  /// Every module of the tree, with the prefix of its keys.
  void walk(const std::function<void(const std::string&, const Module&)>& visit, const std::string& prefix = "") const;
  NamedTensors own_tensors(std::optional<Role> role) const;
  /// Of the whole tree, with a tied tensor under each of its names.
  NamedTensors tensors(std::optional<Role> role = {}) const;

  std::vector<Entry> tensors_;
  std::vector<std::pair<std::string, std::unique_ptr<Module>>> children_;
  const Module* parent_ = nullptr;
  bool training_ = true;
  mutable std::atomic<bool> known_free_ = false;
};

/// A table of the modules, their parameters' shapes and the totals.
std::string summary(const Module& module);

}  // namespace reel::nn
