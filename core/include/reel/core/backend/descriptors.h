// The plain values that describe work to a back end. All of this compiles for the device too.
#pragma once

#include <cstdint>

#include "reel/core/dtype.h"
#include "reel/core/random.h"
#include "reel/core/shape.h"

#ifdef __CUDACC__
#define REEL_HOST_DEVICE __host__ __device__
#else
#define REEL_HOST_DEVICE
#endif

namespace reel::backend {

template <class T>
  requires std::is_arithmetic_v<T>
REEL_HOST_DEVICE constexpr bool is_nan(T value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

/// A value that the host changes from step to step. In a captured graph a kernel's arguments are frozen, so there it
/// is read from `slot`, device memory that the host refills before each replay.
template <class T>
struct Live {
  T value{};
  const T* slot = nullptr;
  REEL_HOST_DEVICE T get() const { return slot ? *slot : value; }
};

/// Densely packed values seen as [outer, size, inner]. The work runs along `size`.
struct Axis {
  int64_t outer = 1, size = 1, inner = 1;
};

/// Max and Min give NaN if they meet one. Squares sums the squared distances from a centre.
enum class Reducer : uint8_t { Sum, Prod, Max, Min, Squares };
/// What combines the results of several parts.
constexpr Reducer of_parts(Reducer reducer) { return reducer == Reducer::Squares ? Reducer::Sum : reducer; }

/// A kernel sliding over an image. Output (y, x) at tap (r, s) reads row y * stride.h - before.h + r * dilation.h.
/// The output's own size says where sliding stops; `after` is the padding that this takes, at least 0.
struct Window {
  Pair kernel = 1, stride = 1, dilation = 1, before = 0, after = 0;
};

struct ConvSpec {
  Window window;
  int64_t groups = 1;
  bool tf32 = false;
};

enum class NormKind : uint8_t {
  Layer,  ///< each row of [rows, width] to mean 0 and variance 1
  Rms,    ///< each row to a mean square of 1; its mean counts as 0
  Batch   ///< each column to mean 0 and variance 1
};

struct NormSpec {
  NormKind kind = NormKind::Layer;
  double eps = 0;
  double momentum = 0;  ///< of the running statistics
};

enum class Distribution : uint8_t {
  Uniform,  ///< floats on [0, 1)
  Normal,
  Bits  ///< int64 on [0, 2^63)
};

/// How stored images become a batch.
struct BatchSpec {
  float scale = 1;           ///< applied first, before mean and deviation
  int64_t shift = 0;         ///< a random move of up to this many pixels each way; zeros come in
  bool random_crop = false;  ///< where the output is smaller than the source: anywhere, instead of the centre
  bool flip = false;         ///< left to right, half of the time
};

enum class UpdateRule : uint8_t { Sgd, Adam, RmsProp };

/// One optimiser step's numbers. The host works them out, so a schedule can be any C++ code.
struct UpdateScalars {
  double lr = 0;
  double weight_decay = 0;  ///< added to the gradient, times the parameter
  double shrink = 1;        ///< multiplies the parameter: decoupled weight decay
  double beta1 = 0;         ///< the momentum of SGD and RMSprop; Adam's first beta
  double beta2 = 0;         ///< RMSprop's alpha; Adam's second beta
  double eps = 0;
  double gradient_share = 1;  ///< SGD: 1 - dampening, and 1 at the first step
  double correction1 = 1;     ///< Adam: 1 / (1 - beta1^step)
  double correction2 = 1;     ///< Adam: 1 / sqrt(1 - beta2^step)
  bool nesterov = false;
};

}  // namespace reel::backend
