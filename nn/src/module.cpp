#include "reel/nn/module.h"

#include <algorithm>
#include <set>

#include "membership.h"
#include "reel/core/capture.h"
#include "reel/core/modes.h"
#include "reel/core/ops/reduce.h"
#include "reel/nn/containers.h"

namespace reel::nn {
namespace {

NamedTensors without_repeats(NamedTensors named) {
  std::set<const void*> seen;
  std::erase_if(named, [&](const auto& entry) { return !seen.insert(&entry.second.impl()).second; });
  return named;
}

std::vector<Tensor> without_names(const NamedTensors& named) {
  std::vector<Tensor> tensors;
  tensors.reserve(named.size());
  for (const auto& [name, tensor] : named) tensors.push_back(tensor);
  return tensors;
}

/// Gives every handle of `tensor` another dtype or device, in the same layout.
template <class Target>
void convert_in_place(const Tensor& tensor, Target target) {
  const Tensor before = tensor.detach();
  const Tensor after = before.to(target);
  if (after.is_same(before)) return;
  const bool channels_last = tensor.dim() == 4 && tensor.is_contiguous(Layout::ChannelsLast);
  tensor.set_data(channels_last ? after.contiguous(Layout::ChannelsLast) : after);
}

/// A line of an error message, or nothing.
std::string listed(const char* heading, const std::vector<std::string>& items) {
  std::string line;
  for (const std::string& item : items) line += (line.empty() ? fmt::format("\n  {}: ", heading) : ", ") + item;
  return line;
}

bool same_values(const Tensor& a, const Tensor& b) {
  return a.is_same(b) ||
         allclose(a.detach(), b.detach().to(a.device()).to(a.dtype()), {.rtol = 0, .atol = 0, .equal_nan = true});
}

}  // namespace

Module::Module() { enlist(*this); }

Module::Module(Module&& other) noexcept : Module() { *this = std::move(other); }

Module& Module::operator=(Module&& other) noexcept {
  if (this == &other) return *this;
  set_training(other.training_);
  tensors_ = std::exchange(other.tensors_, {});
  children_ = std::exchange(other.children_, {});
  for (const auto& [name, module] : children_) module->parent_ = this;
  return *this;
}

Module::~Module() {
  set_training(true);
  delist(*this);
}

void Module::check_name(const std::string& name) const {
  require(!name.empty() && name.find('.') == std::string::npos, "{}: the name \"{}\" must not be empty or hold a dot",
          type_name(*this), name);
  const bool taken = std::ranges::any_of(tensors_, [&](const Entry& entry) { return entry.name == name; }) ||
                     std::ranges::any_of(children_, [&](const auto& entry) { return entry.first == name; });
  require(!taken, "{}: the name \"{}\" is registered twice", type_name(*this), name);
}

Module& Module::adopt(const std::string& name, std::unique_ptr<Module> module) {
  check_name(name);
  module->parent_ = this;
  return *children_.emplace_back(name, std::move(module)).second;
}

Module& Module::child(size_t index) const {
  if (index >= children_.size()) fail("{}: there is no module {} among {}", type_name(*this), index, children_.size());
  return *children_[index].second;
}

Tensor Module::add_tensor(Role role, const std::string& name, const Tensor& value) {
  check_name(name);
  Tensor kept = value;
  if (value.defined()) {
    const bool trained = role == Role::Parameter;
    require(!trained || is_floating(value.dtype()), "{}: the parameter \"{}\" is {}, not floating: make it a buffer",
            type_name(*this), name, value.dtype());
    if (value.requires_grad() && !(trained && value.is_leaf())) kept = value.detach().clone();
    if (trained) kept.requires_grad_();
  }
  tensors_.push_back({.name = name, .role = role, .value = kept});
  return kept;
}

Tensor Module::parameter(const std::string& name, const Tensor& value) {
  return add_tensor(Role::Parameter, name, value);
}

Tensor Module::buffer(const std::string& name, const Tensor& value) { return add_tensor(Role::Buffer, name, value); }

void Module::walk(const std::function<void(const std::string&, const Module&)>& visit,
                  const std::string& prefix) const {
  check_members_registered();
  visit(prefix, *this);
  for (const auto& [name, module] : children_) module->walk(visit, prefix + name + '.');
}

NamedTensors Module::own_tensors(std::optional<Role> role) const {
  NamedTensors named;
  for (const Entry& entry : tensors_) {
    const Tensor& tensor = entry.member ? this->*entry.member : entry.value;
    if (tensor.defined() && role.value_or(entry.role) == entry.role) named.emplace_back(entry.name, tensor);
  }
  return named;
}

NamedTensors Module::tensors(std::optional<Role> role) const {
  NamedTensors named;
  walk([&](const std::string& prefix, const Module& module) {
    for (const auto& [name, tensor] : module.own_tensors(role)) named.emplace_back(prefix + name, tensor);
  });
  return named;
}

NamedTensors Module::named_parameters() const { return without_repeats(tensors(Role::Parameter)); }
NamedTensors Module::named_buffers() const { return without_repeats(tensors(Role::Buffer)); }
std::vector<Tensor> Module::parameters() const { return without_names(named_parameters()); }
std::vector<Tensor> Module::buffers() const { return without_names(named_buffers()); }

std::vector<std::pair<std::string, Module*>> Module::named_modules() {
  std::vector<std::pair<std::string, Module*>> named;
  walk([&](const std::string& prefix, const Module& module) {
    named.emplace_back(prefix.substr(0, prefix.rfind('.')), const_cast<Module*>(&module));
  });
  return named;
}

StateDict Module::state_dict() const {
  StateDict state;
  std::map<const void*, Tensor> copies;
  for (const auto& [name, tensor] : tensors()) {
    Tensor& copy = copies[&tensor.impl()];
    if (!copy.defined()) copy = tensor.detach().clone();
    state[name] = copy;
  }
  return state;
}

LoadResult Module::load_state_dict(const StateDict& state, const LoadOptions& options) {
  const NamedTensors own = tensors();
  LoadResult result;
  std::vector<std::string> misshapen, conflicting;
  std::map<const void*, const StateDict::value_type*> sources;
  std::set<std::string> names;
  for (const auto& [name, tensor] : own) {
    names.insert(name);
    const auto given = state.find(name);
    if (given == state.end() || !given->second.defined()) continue;
    const auto [source, first] = sources.try_emplace(&tensor.impl(), &*given);
    const auto& [first_name, first_value] = *source->second;
    if (given->second.shape() != tensor.shape())
      misshapen.push_back(fmt::format("{} is {} but the module's is {}", name, given->second.shape(), tensor.shape()));
    else if (!first && first_value.shape() == tensor.shape() && !same_values(first_value, given->second))
      conflicting.push_back(fmt::format("{} and {}", first_name, name));
  }
  for (const auto& [name, tensor] : own)
    if (!sources.contains(&tensor.impl())) result.missing_keys.push_back(name);
  for (const auto& [name, tensor] : state)
    if (!names.contains(name)) result.unexpected_keys.push_back(name);

  std::string faults;
  if (options.strict) faults = listed("missing", result.missing_keys) + listed("unexpected", result.unexpected_keys);
  faults += listed("misshapen", misshapen) + listed("tied, but given different values", conflicting);
  require(faults.empty(), "load_state_dict: the state does not fit {}, which is unchanged:{}", type_name(*this),
          faults);

  const NoGrad no_grad;
  for (const auto& [name, tensor] : without_repeats(own))
    if (const auto source = sources.find(&tensor.impl()); source != sources.end()) tensor.copy_(source->second->second);
  return result;
}

void Module::to(Device device) {
  for (const auto& [name, tensor] : tensors()) convert_in_place(tensor, device);
}

void Module::to(DType dtype) {
  require(is_floating(dtype), "{}: cannot convert a module to {}, which is not floating", type_name(*this), dtype);
  for (const auto& [name, tensor] : tensors())
    if (is_floating(tensor.dtype())) convert_in_place(tensor, dtype);
}

void Module::requires_grad_(bool required) {
  for (const Tensor& tensor : parameters()) tensor.requires_grad_(required);
}

void Module::zero_grad() {
  for (const Tensor& tensor : parameters())
    if (tensor.requires_grad()) tensor.set_grad({});
}

void Module::set_training(bool training) {
  if (std::exchange(training_, training) != training) detail::set_training_mode(this, training);
}

void Module::train(bool training) {
  for (const auto& [name, module] : named_modules()) module->set_training(training);
}

Tensor Sequential::operator()(Tensor x) const {
  check_registered();
  for (size_t i = 0; i < size(); ++i) {
    require(i < calls_.size(), "Sequential: layer {} was added through Module::add_module; use append", i);
    x = calls_[i](child(i), std::move(x));
  }
  return x;
}

std::string summary(const Module& module) {
  using Row = std::array<std::string, 4>;
  std::vector<Row> rows{{"name", "type", "parameters", "shapes"}};
  module.walk([&](const std::string& prefix, const Module& part) {
    int64_t count = 0;
    std::string shapes;
    for (const auto& [name, tensor] : part.own_tensors(Module::Role::Parameter)) {
      count += tensor.numel();
      shapes += fmt::format("{}{} {}", shapes.empty() ? "" : ", ", name, tensor.shape());
    }
    rows.push_back({prefix.substr(0, prefix.rfind('.')), type_name(part), count ? std::to_string(count) : "", shapes});
  });
  std::array<size_t, 3> widths{};
  for (const Row& row : rows)
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  std::string text;
  for (const Row& row : rows) {
    text += fmt::format("{:<{}}  {:<{}}  {:>{}}  {}", row[0], widths[0], row[1], widths[1], row[2], widths[2], row[3]);
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  int64_t total = 0, trainable = 0;
  for (const Tensor& tensor : module.parameters()) {
    total += tensor.numel();
    trainable += tensor.requires_grad() ? tensor.numel() : 0;
  }
  return text + fmt::format("{} parameters: {} trainable, {} frozen\n", total, trainable, total - trainable);
}

}  // namespace reel::nn
