#pragma once

#include "reel/data/arrays.h"

namespace reel::data {

struct Safetensors {
  StateDict tensors;
  Metadata metadata;
};
/// Both from one opening of the file, which may be replaced at any moment.
Safetensors read_safetensors(const std::string& path);

/// Such as "F32".
std::string safetensors_type(DType dtype);

}  // namespace reel::data
