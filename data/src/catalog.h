#pragma once

#include "reel/data/fetch.h"

namespace reel::data {

/// Where a known data set is downloaded from. Throws for any other name.
const Remote& remote_named(const std::string& name);

}  // namespace reel::data
