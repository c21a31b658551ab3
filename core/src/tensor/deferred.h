// A convolution, and a ReLU after it, are put off until their values are read. If a max-pool comes first, it computes
// all three at once and the large image in between never exists. Users cannot tell: reading the result, or writing to
// anything it depends on, runs the work.
#pragma once

#include "reel/core/backend/descriptors.h"
#include "reel/core/tensor.h"

namespace reel::detail {

struct ConvWork {
  Tensor x, weight, bias;
  backend::ConvSpec spec;
  Shape shape;  ///< of the result
  bool relu = false;
  Tensor before_relu{};  ///< with `relu`, the convolution's own tensor: if users still hold it, it runs only once
};

/// Defined with the convolution.
Tensor run_now(const ConvWork& work);

/// The tensor that `work` will fill.
Tensor defer(ConvWork work);
/// The work that `tensor` waits for, unless it is some other view of that result.
std::optional<ConvWork> deferred_work(const Tensor& tensor);

void cancel_deferred(Storage& storage) noexcept;
void run_readers_of(const Storage& storage);

}  // namespace reel::detail
