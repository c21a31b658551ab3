// The function is recorded once only to learn which older nodes it uses. One node then stands for all of it.
#include "autograd/checkpoint.h"

#include "autograd/rewind.h"
#include "reel/core/autograd.h"
#include "tensor/random_stream.h"
#include "tensor/storage.h"

namespace reel {
namespace detail {
namespace {

constinit thread_local int reruns = 0;

struct Rerun {
  Rerun() { ++reruns; }
  ~Rerun() { --reruns; }
};

struct Checkpoint final : Node {
  const char* name() const override { return "checkpoint"; }

  Tensor run(const std::vector<Tensor>& arguments) {
    const GradMode recording(true);
    const Autocast as_before(precision);
    const StreamLog::Playing same_numbers(streams);
    return function(arguments);
  }

  Gradients backward(const Context& context, const Tensor& gradient) override {
    std::vector<Tensor> arguments;
    arguments.reserve(saved.size());
    for (size_t i = 0; i < saved.size(); ++i) arguments.push_back(context.saved(i));
    const Tensor again = [&] {
      const Rerun marked;
      return run(arguments);
    }();
    require(again.requires_grad() && again.shape() == shape,
            "checkpoint: the function gave another kind of result when it ran again");
    Rewind pass{.options = {.create_graph = is_grad_enabled()}, .nested = true};
    for (const Ref<Node>& input : inputs) pass.requested[input.get()];
    pass.run(*again.impl().node, gradient);
    Gradients gradients;
    for (const Ref<Node>& input : inputs) gradients.push_back(std::move(pass.requested[input.get()]));
    return gradients;
  }

  TensorFunction function;
  StreamLog streams;
  Precision precision = thread_state.precision;
};

}  // namespace

bool is_recomputing() { return reruns > 0; }

}  // namespace detail

Tensor checkpoint(TensorFunction function, const std::vector<Tensor>& inputs) {
  if (!is_grad_enabled()) return function(inputs);
  auto* node = new detail::Checkpoint;
  detail::Ref<detail::Node> owner(node);
  node->function = std::move(function);
  for (const Tensor& input : inputs) node->saved.push_back(detail::Saved(input));
  Tensor result = node->run(inputs);
  if (!result.requires_grad()) return result;
  for (detail::Node* used : detail::ancestors(*result.impl().node, node->sequence)) {
    if (used->sequence > node->sequence) continue;
    node->inputs.push_back(detail::Ref<detail::Node>::share(used));
    ++used->consumers;
  }
  if (node->inputs.empty()) return result;
  return detail::attach(std::move(owner), detail::alias(result));
}

}  // namespace reel
