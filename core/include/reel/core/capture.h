// Replays a whole training step on a GPU as one graph.
//
//   auto step = capture([&](const Tensor& images, const Tensor& labels) { ...; return loss; });
//   for (auto [images, labels] : loader) step(images, labels);
//
// A replay repeats the step's kernels, not its C++. So the step must do the same work each time: what changes comes in
// as an argument, and what is wanted afterwards is returned. The same rules are checked on the CPU. See docs/gpu.md.
#pragma once

#include <tuple>

#include "reel/core/tensor.h"

namespace reel {

struct CaptureOptions {
  /// Runs the step's own code again at calls 4, 8, 16 and so on, then at every 256th, and throws if its work changed.
  bool recheck = true;
};

namespace detail {

/// Tells captured steps that a module has just changed between training and evaluation. Call it only on a change.
void set_training_mode(const void* module, bool training);

/// The part of a captured step that does not depend on its type.
class Replayer {
 public:
  using Step = std::function<std::vector<Tensor>(std::span<const Tensor>)>;
  explicit Replayer(const CaptureOptions& options);
  ~Replayer();
  std::vector<Tensor> call(const Step& step, std::span<const Tensor> inputs);
  void reset();
  int64_t replays() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

template <class Result>
std::vector<Tensor> to_list(Result result) {
  if constexpr (std::is_same_v<Result, std::vector<Tensor>>)
    return result;
  else if constexpr (std::is_same_v<Result, Tensor>)
    return {std::move(result)};
  else if constexpr (requires { std::tuple_size<Result>::value; })
    return std::apply([](const auto&... each) { return std::vector<Tensor>{each...}; }, result);
  else
    static_assert(sizeof(Result) == 0,
                  "a captured step returns nothing, a Tensor, or a vector, array or tuple of them");
}

template <class Result>
Result from_list(std::vector<Tensor>&& list) {
  if constexpr (std::is_same_v<Result, std::vector<Tensor>>) {
    return std::move(list);
  } else if constexpr (std::is_same_v<Result, Tensor>) {
    return std::move(list[0]);
  } else if constexpr (!std::is_void_v<Result>) {
    Result result;
    std::apply([next = list.begin()](auto&... each) mutable { ((each = std::move(*next++)), ...); }, result);
    return result;
  }
}

}  // namespace detail

/// What capture() gives. Copies share their graphs. Call it from one thread at a time.
template <class Step>
class Captured {
 public:
  Captured(Step step, const CaptureOptions& options)
      : step_(std::move(step)), replayer_(std::make_shared<detail::Replayer>(options)) {}

  /// Does one step. The results are outside any graph, and later calls leave them alone.
  template <class... Tensors>
  auto operator()(const Tensors&... tensors) const {
    static_assert((std::is_convertible_v<Tensors, Tensor> && ...),
                  "a captured step takes only tensors: a number would be frozen, so pass tensor(number).to(device)");
    return call<sizeof...(Tensors)>({tensors...}, std::index_sequence_for<Tensors...>());
  }

  /// Forgets what was captured. Call it after changing what the step does, or which tensors it uses.
  void reset() const { replayer_->reset(); }
  /// How many calls a graph has served; always 0 on the CPU.
  int64_t replays() const { return replayer_->replays(); }

 private:
  template <size_t count, size_t... i>
  auto call(const std::array<Tensor, count>& inputs, std::index_sequence<i...> /*positions*/) const {
    using Result = std::remove_cvref_t<decltype(step_(inputs[i]...))>;
    const auto step = [this]([[maybe_unused]] std::span<const Tensor> in) -> std::vector<Tensor> {
      if constexpr (std::is_void_v<Result>) {
        step_(in[i]...);
        return {};
      } else {
        return detail::to_list<Result>(step_(in[i]...));
      }
    };
    return detail::from_list<Result>(replayer_->call(step, inputs));
  }

  mutable Step step_;
  std::shared_ptr<detail::Replayer> replayer_;
};

/// `step` takes tensors, and returns nothing, a Tensor, or a vector, array or tuple of them. Each combination of
/// argument shapes and modes gets a graph of its own, from its third call on.
template <class Step>
Captured<Step> capture(Step step, const CaptureOptions& options = {}) {
  return {std::move(step), options};
}

}  // namespace reel
