#include "reel/optim/data_parallel.h"

#include <ranges>
#include <set>

#include "reel/core/backend/launch.h"
#include "reel/core/modes.h"
#include "reel/core/ops.h"

namespace reel::optim {
namespace {

/// One backward pass, whose gradients are summed over the ranks as they appear.
class Exchange {
 public:
  Exchange(const std::vector<Tensor>& parameters, const DataParallelOptions& options) {
    // Backward reaches the last parameters first.
    for (const Tensor& parameter : parameters | std::views::reverse)
      if (parameter.requires_grad() && parameter.numel() > 0) place(parameter, options.bucket_bytes);
    for (Bucket& bucket : buckets_) bucket.values = empty({bucket.size}, bucket.options);
    for (Part& part : parts_) {
      part.earlier = part.parameter.grad();
      part.parameter.set_grad({});
      if (!options.overlap) continue;
      part.hook = part.parameter.register_hook([this, &part](const Tensor& gradient) {
        fill(part, gradient);
        return Tensor();
      });
    }
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() {
    for (const Part& part : parts_)
      if (part.hook) part.parameter.remove_hook(*part.hook);
  }

  /// Sends what is left, and gives the sums to the parameters.
  void finish() {
    const NoGrad no_grad;
    for (Part& part : parts_)
      if (!part.filled) fill(part, part.parameter.grad());
    sums_.wait();
    for (const Part& part : parts_) {
      const Tensor sum = view_of(part).to(part.parameter.dtype());
      part.parameter.set_grad(part.earlier.defined() ? part.earlier + sum : sum);
    }
  }

 private:
  struct Bucket {
    TensorOptions options;
    int64_t size = 0, unfilled = 0;
    Tensor values{};
  };
  struct Part {
    Tensor parameter;
    size_t bucket;
    int64_t offset;
    Tensor earlier{};  ///< the gradient of passes before this one, which is already a sum
    std::optional<int64_t> hook{};
    bool filled = false;
  };

  void place(const Tensor& parameter, int64_t bucket_bytes) {
    const DType dtype = promote_types(parameter.dtype(), DType::Float32);
    if (buckets_.empty() || buckets_.back().size * item_size(dtype) >= bucket_bytes ||
        buckets_.back().options.dtype != dtype || buckets_.back().options.device != parameter.device())
      buckets_.push_back({{.dtype = dtype, .device = parameter.device()}});
    Bucket& bucket = buckets_.back();
    parts_.push_back({parameter, buckets_.size() - 1, bucket.size});
    bucket.size += parameter.numel();
    ++bucket.unfilled;
  }

  /// Laid out like the parameter, so that the optimiser can use it as it is.
  Tensor view_of(const Part& part) const {
    const Tensor &values = buckets_[part.bucket].values, &parameter = part.parameter;
    if (!backend::is_dense(parameter))
      return narrow(values, 0, part.offset, parameter.numel()).reshape(parameter.shape());
    return backend::strided_view(values, parameter.shape(), backend::strides(parameter), part.offset);
  }

  void fill(Part& part, const Tensor& gradient) {
    require(!part.filled,
            "DataParallel: a parameter of shape {} got a gradient twice in one backward, as it does when it is used "
            "both in a checkpoint() and elsewhere: set .overlap = false",
            part.parameter.shape());
    const NoGrad no_grad;
    gradient.defined() ? view_of(part).copy_(gradient) : view_of(part).zero_();
    part.filled = true;
    --buckets_[part.bucket].unfilled;
    // Strictly in order, since the ranks' tapes may differ.
    while (sent_ < buckets_.size() && buckets_[sent_].unfilled == 0) sums_.start(buckets_[sent_++].values);
  }

  std::vector<Bucket> buckets_;
  std::vector<Part> parts_;
  size_t sent_ = 0;
  distributed::BackgroundSums sums_;
};

void broadcast_in_place(const std::vector<Tensor>& tensors) {
  if (distributed::world_size() == 1) return;
  const NoGrad no_grad;
  for (const Tensor& tensor : tensors) tensor.copy_(distributed::broadcast(tensor));
}

/// Collectives on different tensors would hang, or mix up their values.
void check_ranks_agree(const std::vector<Tensor>& parameters, const std::vector<Tensor>& buffers) {
  std::string mine;
  for (const std::vector<Tensor>* list : {&parameters, &buffers})
    for (const Tensor& each : *list)
      mine += fmt::format("{} {} {} {} {};", each.shape(), backend::strides(each), each.dtype(), each.device().is_cpu(),
                          each.requires_grad());
  const int odd = distributed::broadcast(mine) == mine ? 0 : distributed::rank();
  const int culprit = distributed::all_reduce(tensor(odd), distributed::ReduceOp::Max).item<int>();
  require(culprit == 0,
          "DataParallel: the model of rank {} differs from that of rank 0 in its shapes, dtypes, layouts, kind of "
          "device or frozen parts",
          culprit);
}

/// Rank 0 keeps the seed and the others derive theirs from it, so that its checkpoint restores every rank's stream.
void use_own_random_numbers() {
  static std::optional<uint64_t> own_seed;
  const detail::ModeGuard<&detail::ThreadState::recorder> on_the_host(nullptr);
  const RandomState state = get_rng_state();
  if (distributed::rank() == 0 || state.seed == own_seed) return;
  constexpr uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  own_seed = state.seed + golden_ratio * uint64_t(distributed::rank());
  set_rng_state({*own_seed, state.draws});
}

}  // namespace

DataParallel::DataParallel(std::vector<Tensor> parameters, std::vector<Tensor> buffers,
                           const DataParallelOptions& options)
    : buffers_(std::move(buffers)), options_(options) {
  require(!parameters.empty(), "DataParallel: the list of parameters is empty");
  std::set<const void*> seen;
  for (Tensor& parameter : parameters)
    if (seen.insert(&parameter.impl()).second) parameters_.push_back(std::move(parameter));
  if (distributed::world_size() == 1) return;
  check_ranks_agree(parameters_, buffers_);
  broadcast_in_place(parameters_);
  broadcast_buffers();
  use_own_random_numbers();
}

void DataParallel::broadcast_buffers() const { broadcast_in_place(buffers_); }

Tensor DataParallel::backward(const Tensor& loss, int64_t examples) {
  require(examples >= 0, "DataParallel: the number of examples is {}", examples);
  require(examples == 0 || loss.numel() == 1, "DataParallel: the loss must be a single value, the mean");
  const Device device = parameters_[0].device();
  if (distributed::world_size() == 1) {
    if (examples == 0) return zeros({}, parameters_[0].options());
    loss.backward();
    return loss.detach();
  }
  backend::host_effect(use_own_random_numbers);  // in case a seed or a checkpoint came since
  // The counts are summed on the device, since a graph may be replayed while other ranks' shares change.
  const Tensor count = full({}, examples, {.dtype = DType::Float64, .device = device});
  const Tensor weighted = examples > 0 ? reshape(loss.detach(), {}).to(device) * count : count;
  const Tensor totals = distributed::all_reduce(stack({weighted, count}));
  const Tensor all_examples = clamp_min(totals[1], 1);

  Exchange exchange(parameters_, options_);
  if (examples > 0) loss.backward(reshape(count / all_examples, loss.shape()).to(loss.dtype()).to(loss.device()));
  exchange.finish();
  return (totals[0] / all_examples).to(promote_types(parameters_[0].dtype(), DType::Float32));
}

}  // namespace reel::optim
