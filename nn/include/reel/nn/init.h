// Initialisers. Each fills a tensor in place, records nothing, and returns it. A seed gives the same values on every
// device and in every layout.
#pragma once

#include "reel/core/tensor.h"

namespace reel::nn::init {

Tensor constant_(const Tensor& tensor, double value);
inline Tensor zeros_(const Tensor& tensor) { return constant_(tensor, 0); }
inline Tensor ones_(const Tensor& tensor) { return constant_(tensor, 1); }

struct UniformOptions {
  double a = 0, b = 1;
};
Tensor uniform_(const Tensor& tensor, const UniformOptions& options = {});

struct NormalOptions {
  double mean = 0, std = 1;
};
Tensor normal_(const Tensor& tensor, const NormalOptions& options = {});

struct TruncNormalOptions {
  double mean = 0, std = 1;
  double a = -2, b = 2;  ///< the bounds themselves, not multiples of std
};
Tensor trunc_normal_(const Tensor& tensor, const TruncNormalOptions& options = {});

struct GainOptions {
  double gain = 1;
};
Tensor xavier_uniform_(const Tensor& tensor, const GainOptions& options = {});
Tensor xavier_normal_(const Tensor& tensor, const GainOptions& options = {});
/// Orthonormal rows, or columns if there are fewer of them. Dimensions after the first are flattened.
Tensor orthogonal_(const Tensor& tensor, const GainOptions& options = {});

enum class Fan : uint8_t { In, Out };
enum class Nonlinearity : uint8_t { Linear, Sigmoid, Tanh, ReLU, LeakyReLU };
double calculate_gain(Nonlinearity nonlinearity, double negative_slope = 0.01);

struct KaimingOptions {
  double a = 0;  ///< LeakyReLU's negative slope
  Fan mode = Fan::In;
  Nonlinearity nonlinearity = Nonlinearity::LeakyReLU;
};
Tensor kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options = {});
Tensor kaiming_normal_(const Tensor& tensor, const KaimingOptions& options = {});

}  // namespace reel::nn::init
