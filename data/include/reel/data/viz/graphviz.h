#pragma once

#include "reel/core/tensor.h"

namespace reel::viz {

/// The ops that made `output`, as text for Graphviz's `dot`, with a box round each Scope. Call it before backward.
std::string to_dot(const Tensor& output);

}  // namespace reel::viz
