#include "reel/nn/init.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "reel/core/modes.h"
#include "reel/core/ops.h"

namespace reel::nn::init {
namespace {

/// Where and in which type to draw the values for `tensor`.
TensorOptions draws_for(const char* op, const Tensor& tensor) {
  require(is_floating(tensor.dtype()), "{}: the tensor is {}, not floating", op, tensor.dtype());
  return {.dtype = promote_types(tensor.dtype(), DType::Float32), .device = tensor.device()};
}

Tensor overwrite(const Tensor& tensor, const Operand& values) {
  const NoGrad no_grad;
  tensor.copy_(values);
  return tensor;
}

double fan(const char* op, const Tensor& tensor, Fan mode) {
  require(tensor.dim() >= 2, "{}: needs at least 2 dimensions, not shape {}", op, tensor.shape());
  return double(std::max<int64_t>(1, tensor.shape().erased(mode == Fan::In ? 0 : 1).product()));
}

double xavier_deviation(const char* op, const Tensor& tensor, double gain) {
  return gain * std::sqrt(2 / (fan(op, tensor, Fan::In) + fan(op, tensor, Fan::Out)));
}

double kaiming_deviation(const char* op, const Tensor& tensor, const KaimingOptions& options) {
  return calculate_gain(options.nonlinearity, options.a) / std::sqrt(fan(op, tensor, options.mode));
}

Tensor uniform_with_deviation(const Tensor& tensor, double deviation) {
  const double bound = std::numbers::sqrt3 * deviation;
  return uniform_(tensor, {.a = -bound, .b = bound});
}

/// Standard normal numbers, of which at least a few in every hundred lie in [low, high]; the rest are to be dropped.
Tensor propose_normal(int64_t count, double low, double high) {
  const double mass = (std::erf(high / std::numbers::sqrt2) - std::erf(low / std::numbers::sqrt2)) / 2;
  if (mass > 0.25) return randn({count});
  // A narrow or remote interval: thin out uniform numbers, over the part where the density is not negligible.
  const TensorOptions wide{.dtype = DType::Float64};
  const double peak = std::clamp(0.0, low, high);
  const double reach = std::sqrt(peak * peak + 80);
  const Tensor x = uniform_(empty({count}, wide), {.a = std::max(low, -reach), .b = std::min(high, reach)});
  return where(rand({count}, wide) < exp((peak - x) * (peak + x) / 2), x, NAN);
}

}  // namespace

Tensor constant_(const Tensor& tensor, double value) { return overwrite(tensor, value); }

Tensor uniform_(const Tensor& tensor, const UniformOptions& options) {
  require(options.a <= options.b, "uniform_: the bounds {} and {} are out of order", options.a, options.b);
  return overwrite(tensor, rand(tensor.shape(), draws_for("uniform_", tensor)) * (options.b - options.a) + options.a);
}

Tensor normal_(const Tensor& tensor, const NormalOptions& options) {
  require(options.std >= 0, "normal_: std must be at least 0, not {}", options.std);
  return overwrite(tensor, randn(tensor.shape(), draws_for("normal_", tensor)) * options.std + options.mean);
}

Tensor trunc_normal_(const Tensor& tensor, const TruncNormalOptions& options) {
  const auto [mean, deviation, a, b] = options;
  const double low = (a - mean) / deviation, high = (b - mean) / deviation;
  constexpr double farthest = 1e4;
  require(deviation > 0 && low < high && low < farthest && high > -farthest,
          "trunc_normal_: nothing can be drawn between {} and {} with mean {} and std {}", a, b, mean, deviation);
  const int64_t count = tensor.numel(), chunk = std::min<int64_t>(1 << 16, 2 * count);
  const Tensor values = empty({count}, {.dtype = draws_for("trunc_normal_", tensor).dtype});
  for (int64_t filled = 0; filled < count;) {
    std::vector<double> kept;
    for (const double x : propose_normal(chunk, low, high).to_vector<double>())
      if (x >= low && x <= high && filled + std::ssize(kept) < count) kept.push_back(mean + deviation * x);
    narrow(values, 0, filled, std::ssize(kept)).copy_(reel::tensor(kept));
    filled += std::ssize(kept);
  }
  return overwrite(tensor, reshape(values, tensor.shape()));
}

Tensor xavier_uniform_(const Tensor& tensor, const GainOptions& options) {
  return uniform_with_deviation(tensor, xavier_deviation("xavier_uniform_", tensor, options.gain));
}

Tensor xavier_normal_(const Tensor& tensor, const GainOptions& options) {
  return normal_(tensor, {.std = xavier_deviation("xavier_normal_", tensor, options.gain)});
}

double calculate_gain(Nonlinearity nonlinearity, double negative_slope) {
  if (nonlinearity == Nonlinearity::Tanh) return 5.0 / 3;
  if (nonlinearity == Nonlinearity::ReLU) return std::numbers::sqrt2;
  return nonlinearity == Nonlinearity::LeakyReLU ? std::sqrt(2 / (1 + negative_slope * negative_slope)) : 1;
}

Tensor kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options) {
  return uniform_with_deviation(tensor, kaiming_deviation("kaiming_uniform_", tensor, options));
}

Tensor kaiming_normal_(const Tensor& tensor, const KaimingOptions& options) {
  return normal_(tensor, {.std = kaiming_deviation("kaiming_normal_", tensor, options)});
}

Tensor orthogonal_(const Tensor& tensor, const GainOptions& options) {
  const auto columns = int64_t(fan("orthogonal_", tensor, Fan::In));
  if (tensor.numel() == 0) return tensor;
  const int64_t rows = tensor.size(0);
  const Tensor basis =
      randn({std::min(rows, columns), std::max(rows, columns)}, {.dtype = draws_for("orthogonal_", tensor).dtype});
  for (int64_t i = 0; i < basis.size(0); ++i) {
    const Tensor row = narrow(basis, 0, i, 1), earlier = narrow(basis, 0, 0, i);
    // Gram-Schmidt; the second pass removes what rounding left of the first.
    for (int pass = 0; pass < 2 && i > 0; ++pass) row.sub_(matmul(linear(row, earlier), earlier));
    row.div_(norm(row));
  }
  return overwrite(tensor, reshape((rows > columns ? transpose(basis, 0, 1) : basis) * options.gain, tensor.shape()));
}

}  // namespace reel::nn::init
