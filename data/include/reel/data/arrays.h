// Tensors in files. Writes are atomic, tensors load on the CPU, and nothing is ever unpickled.
#pragma once

#include "reel/core/tensor.h"

namespace reel::data {

using Metadata = std::map<std::string, std::string>;

/// As safetensors.
void save(const StateDict& tensors, const std::string& path, const Metadata& metadata = {});
StateDict load(const std::string& path);
/// Reads only the header.
Metadata load_metadata(const std::string& path);

/// NumPy has no bfloat16, so that is refused.
void save_npy(const Tensor& tensor, const std::string& path);
Tensor load_npy(const std::string& path);

struct NpzOptions {
  bool compress = false;
};
void save_npz(const StateDict& tensors, const std::string& path, const NpzOptions& options = {});
StateDict load_npz(const std::string& path);

}  // namespace reel::data
