#pragma once

#include "reel/nn/module.h"

namespace reel::nn {

/// A function as a layer without parameters.
class Lambda : public Module {
 public:
  explicit Lambda(std::function<Tensor(Tensor)> function) : function_(std::move(function)) {}
  Tensor operator()(Tensor x) const { return function_(std::move(x)); }

 private:
  std::function<Tensor(Tensor)> function_;
};

/// A module that maps one tensor to another.
template <class M>
concept Layer = std::derived_from<M, Module> && std::is_invocable_r_v<Tensor, M&, Tensor>;

/// Layers run one after the other, and named "0", "1" and so on.
class Sequential : public Module {
 public:
  Sequential() = default;
  template <class... Layers>
    requires(std::derived_from<Layers, Module> && ...)
  explicit Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }

  template <Layer M>
  M& append(M layer) {
    return add_module(std::to_string(size()), std::move(layer));
  }
  /// Appends a layer under a name of your own.
  template <Layer M>
  M& add_module(const std::string& name, M layer) {
    M& added = Module::add_module(name, std::move(layer));
    calls_.push_back([](Module& module, Tensor&& x) -> Tensor { return static_cast<M&>(module)(std::move(x)); });
    return added;
  }

  Tensor operator()(Tensor x) const;

  size_t size() const { return child_count(); }
  Module& operator[](size_t index) const { return child(index); }
  template <class M>
  M& at(size_t index) const {
    M* layer = dynamic_cast<M*>(&child(index));
    require(layer != nullptr, "Sequential: layer {} is not of the type asked for", index);
    return *layer;
  }

 private:
  std::vector<Tensor (*)(Module&, Tensor&&)> calls_;
};

/// Modules of one type, named "0", "1" and so on. Use it where you would keep them in a std::vector.
template <class M>
class ModuleList : public Module {
 public:
  ModuleList() = default;
  /// `count` modules, each made as M(arguments...).
  template <class... Arguments>
  explicit ModuleList(int64_t count, const Arguments&... arguments) {
    for (int64_t i = 0; i < count; ++i) append(M(arguments...));
  }

  M& append(M module) { return add_module(std::to_string(size()), std::move(module)); }
  size_t size() const { return child_count(); }
  M& operator[](size_t index) const { return static_cast<M&>(child(index)); }

  struct Iterator {
    const ModuleList* list;
    size_t index;
    M& operator*() const { return (*list)[index]; }
    Iterator& operator++() { return ++index, *this; }
    bool operator==(const Iterator&) const = default;
  };
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size()}; }

 private:
  using Module::add_module;
};

}  // namespace reel::nn
