// Layers without parameters: each calls the op of the same name.
#pragma once

#include <tuple>

#include "reel/core/ops/elementwise.h"
#include "reel/core/ops/normalize.h"
#include "reel/core/ops/views.h"
#include "reel/nn/module.h"

namespace reel::nn {

/// The layer that calls op(x, arguments...).
template <auto op, class... Arguments>
class OpLayer : public Module {
 public:
  Tensor operator()(Tensor x) const {
    check_registered();
    return std::apply([&x](const Arguments&... arguments) { return op(std::move(x), arguments...); }, arguments_);
  }

 protected:
  explicit OpLayer(const Arguments&... arguments) : arguments_(arguments...) {}

 private:
  std::tuple<Arguments...> arguments_;
};

struct Identity : Module {
  Tensor operator()(Tensor x) const { return x; }
};
struct ReLU : OpLayer<relu> {};
struct Sigmoid : OpLayer<sigmoid> {};
struct Tanh : OpLayer<reel::tanh> {};
struct SiLU : OpLayer<silu> {};
struct LeakyReLU : OpLayer<leaky_relu, LeakyReluOptions> {
  explicit LeakyReLU(const LeakyReluOptions& options = {}) : OpLayer(options) {}
};
struct ELU : OpLayer<elu, EluOptions> {
  explicit ELU(const EluOptions& options = {}) : OpLayer(options) {}
};
struct GELU : OpLayer<gelu, GeluOptions> {
  explicit GELU(const GeluOptions& options = {}) : OpLayer(options) {}
};
struct Softplus : OpLayer<softplus, SoftplusOptions> {
  explicit Softplus(const SoftplusOptions& options = {}) : OpLayer(options) {}
};
struct Softmax : OpLayer<softmax, int64_t> {
  explicit Softmax(int64_t dim) : OpLayer(dim) {}
};
struct LogSoftmax : OpLayer<log_softmax, int64_t> {
  explicit LogSoftmax(int64_t dim) : OpLayer(dim) {}
};
struct Flatten : OpLayer<flatten, int64_t, int64_t> {
  explicit Flatten(int64_t start_dim = 1, int64_t end_dim = -1) : OpLayer(start_dim, end_dim) {}
};
struct Unflatten : OpLayer<unflatten, int64_t, Shape> {
  Unflatten(int64_t dim, const Shape& sizes) : OpLayer(dim, sizes) {}
};

/// Does nothing after eval().
class Dropout : public Module {
 public:
  explicit Dropout(double p = 0.5) : p_(p) { require(p >= 0 && p <= 1, "Dropout: p is {}, not from 0 to 1", p); }
  Tensor operator()(Tensor x) const {
    check_registered();
    return is_training() && p_ > 0 ? dropout(x, p_) : std::move(x);
  }

 private:
  double p_;
};

}  // namespace reel::nn
