#pragma once

#include <string>

namespace reel::detail {

/// The path of a library that is installed beside the core.
std::string beside_this_library(const char* file);
/// The CUDA back end: the one that REEL_CUDA_BACKEND names, or else the installed one.
std::string cuda_library();

}  // namespace reel::detail
