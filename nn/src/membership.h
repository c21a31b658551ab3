// Finds modules that are plain members of another module, and so would never be trained, saved or moved.
#pragma once

#include "reel/nn/module.h"

namespace reel::nn {

/// Every module is listed for as long as it lives.
void enlist(const Module& module);
void delist(const Module& module);

/// Such as "Linear" or "Net".
std::string type_name(const Module& module);

}  // namespace reel::nn
