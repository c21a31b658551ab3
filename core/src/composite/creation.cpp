#include <bit>

#include "composite/common.h"
#include "reel/core/backend/launch.h"

namespace reel {
using namespace composite;
namespace {

using detail::finish;

TensorOptions inherit(const Tensor& like, const TensorOptions& options) {
  return {.dtype = options.dtype.value_or(like.dtype()),
          .device = options.device.value_or(like.device()),
          .requires_grad = options.requires_grad};
}

/// int64, uniform on [0, 2^63).
Tensor random_bits(const Shape& shape, const TensorOptions& options) {
  Tensor bits = empty(shape, {.dtype = DType::Int64, .device = options.device});
  const auto stream = backend::next_random_stream();
  if (bits.numel() > 0)
    backend::launch<&backend::Backend::random>("random", bits.device(), backend::Distribution::Bits, bits, stream);
  return bits;
}

void require_holds(const char* op, const TensorOptions& options, int64_t lowest, int64_t highest) {
  // Bool, UInt8, Int32, Int64, then the integers that each float type holds exactly.
  constexpr int64_t limits[] = {1, 255, INT32_MAX, INT64_MAX, 1 << 11, 1 << 8, 1 << 24, int64_t(1) << 53};
  const DType dtype = options.dtype.value_or(DType::Int64);
  const int64_t most = limits[int(dtype)];
  const int64_t least = dtype <= DType::UInt8 ? 0 : is_floating(dtype) ? -most : -most - 1;
  require(lowest >= least && highest <= most, "{}: {} cannot hold every integer from {} to {}", op, dtype, lowest,
          highest);
}

/// Checking values means reading them back, which a captured step cannot do.
bool can_check_values() { return detail::thread_state.recorder == nullptr; }

/// For each of `points`, how many of the ascending `bounds` in its row are not above it, leaving out the last.
Tensor binary_search(const Tensor& bounds, const Tensor& points) {
  const int64_t last = bounds.size(-1) - 1;
  Tensor found = zeros_like(points, {.dtype = DType::Int64});
  for (uint64_t step = std::bit_floor(uint64_t(last)); step > 0; step /= 2) {
    const Tensor further = clamp_max(found + int64_t(step), last);
    found = where(gather(bounds, -1, further - 1) <= points, further, found);
  }
  return found;
}

}  // namespace

Tensor linspace(double start, double end, int64_t steps, const TensorOptions& options) {
  require(steps >= 0, "linspace: cannot take {} steps", steps);
  const Tensor i = arange(steps, {.dtype = DType::Float64, .device = options.device});
  const double step = steps > 1 ? (end - start) / double(steps - 1) : 0;
  // Each half counts from its own end, so that both ends are exact.
  return finish(where(i < (steps + 1) / 2, start + i * step, end - (steps - 1 - i) * step), options, DType::Float32);
}

Tensor eye(int64_t n, const TensorOptions& options) { return eye(n, n, options); }

Tensor eye(int64_t rows, int64_t columns, const TensorOptions& options) {
  require(rows >= 0 && columns >= 0, "eye: cannot make {} rows of {} columns", rows, columns);
  const TensorOptions there{.device = options.device};
  return finish(unsqueeze(arange(rows, there), 1) == arange(columns, there), options, DType::Float32);
}

Tensor one_hot(const Tensor& labels, int64_t num_classes) {
  require_integers("one_hot", "labels", labels);
  if (num_classes == -1) {
    require(labels.numel() > 0, "one_hot: there are no labels to count the classes from; give num_classes");
    num_classes = std::max<int64_t>(max(labels).item<int64_t>(), 0) + 1;
  }
  require(num_classes > 0, "one_hot: num_classes must be positive or -1, not {}", num_classes);
  const TensorOptions options{.dtype = DType::Int64, .device = labels.device()};
  const Tensor index = unsqueeze(labels.to(DType::Int64), -1);
  Tensor rows = zeros(index.shape().with(labels.dim(), num_classes), options);
  if (index.numel() > 0)
    backend::launch<&backend::Backend::scatter>("one_hot", rows.device(), "one_hot", rows, labels.dim(), index,
                                                ones(index.shape(), options), false);
  return rows;
}

Tensor randint(int64_t low, int64_t high, const Shape& shape, const TensorOptions& options) {
  require(low < high, "randint: the range [{}, {}) is empty", low, high);
  require(low >= 0 || high <= INT64_MAX + low, "randint: the range [{}, {}) has 2^63 values or more", low, high);
  require_holds("randint", options, low, high - 1);
  return finish(random_bits(shape, options) % (high - low) + low, options, DType::Int64);
}

Tensor randperm(int64_t n, const TensorOptions& options) {
  require(n >= 0, "randperm: cannot shuffle {} values", n);
  require_holds("randperm", options, 0, n - 1);
  return finish(argsort(random_bits({n}, options)), options, DType::Int64);
}

Tensor bernoulli(const Tensor& probabilities) {
  require_floating("bernoulli", probabilities, "probabilities");
  const Tensor p = detail::widen(probabilities.detach());
  if (can_check_values() && !all((p >= 0) & (p <= 1)).item<bool>())
    fail("bernoulli: probabilities must be in [0, 1], but these run from {} to {}", min(p).item<double>(),
         max(p).item<double>());
  return (rand_like(p) < p).to(probabilities.dtype());
}

Tensor multinomial(const Tensor& weights, int64_t num_samples, const MultinomialOptions& options) {
  require_floating("multinomial", weights, "weights");
  require((weights.dim() == 1 || weights.dim() == 2) && weights.size(-1) > 0,
          "multinomial: weights must be [categories] or [rows, categories], not {}", weights.shape());
  require(num_samples > 0, "multinomial: cannot draw {} samples", num_samples);
  const int64_t needed = options.replacement ? 1 : num_samples;
  require(needed <= weights.size(-1), "multinomial: cannot draw {} of {} categories without replacement", num_samples,
          weights.size(-1));
  const Tensor w = weights.detach().to(DType::Float64);
  if (can_check_values()) {
    require(all((w >= 0) & isfinite(w)).item<bool>(), "multinomial: a weight is negative, infinite or NaN");
    require(all(sum(w > 0, -1) >= needed).item<bool>(), "multinomial: each row needs at least {} weights above 0",
            needed);
  }
  // Exponential clocks that run at these rates ring in the order of a draw without replacement.
  if (!options.replacement) return topk(w / -log(rand_like(w)), num_samples).indices;
  const Tensor bounds = cumsum(w, -1);
  return binary_search(bounds, rand(w.shape().with(w.dim() - 1, num_samples), w.options()) * slice(bounds, -1, -1));
}

Tensor empty_like(const Tensor& like, const TensorOptions& options) {
  const TensorOptions full = inherit(like, options);
  if (*full.device != like.device()) return empty(like.shape(), full);
  return finish(backend::allocate_like(like, *full.dtype), full, like.dtype());
}

Tensor full_like(const Tensor& like, const Operand& value, const TensorOptions& options) {
  require(value.dim() == 0, "full_like: the value must be a single number, not a tensor of {}", value.shape());
  const Tensor result = empty_like(like, {.dtype = options.dtype, .device = options.device});
  result.fill_(value);
  return finish(result, options, like.dtype());
}

Tensor zeros_like(const Tensor& like, const TensorOptions& options) { return full_like(like, 0, options); }
Tensor ones_like(const Tensor& like, const TensorOptions& options) { return full_like(like, 1, options); }
Tensor rand_like(const Tensor& like, const TensorOptions& options) {
  return rand(like.shape(), inherit(like, options));
}
Tensor randn_like(const Tensor& like, const TensorOptions& options) {
  return randn(like.shape(), inherit(like, options));
}
Tensor randint_like(const Tensor& like, int64_t low, int64_t high, const TensorOptions& options) {
  return randint(low, high, like.shape(), inherit(like, options));
}

}  // namespace reel
