#pragma once

#include <string>

namespace reel::detail {

/// The path of a library that is installed beside the core.
std::string beside_this_library(const char* file);

}  // namespace reel::detail
