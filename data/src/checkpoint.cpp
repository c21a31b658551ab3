// A checkpoint is a safetensors file. docs/data.md defines it; what version 1 means must never change.
#include "reel/data/checkpoint.h"

#include <zlib.h>

#include "formats/input.h"
#include "formats/safetensors.h"
#include "reel/core/ops/creation.h"

namespace reel::data {
namespace {

constexpr std::string_view reserved = "reel.";
constexpr const char* version_key = "reel.checkpoint";
constexpr const char* parts_key = "reel.parts";
constexpr const char* checksum_key = "reel.crc32";
constexpr const char* random_key = "reel.random";

std::string checksum(const Safetensors& file) {
  uLong crc = 0;
  const auto add = [&](std::string_view bytes) {
    const uint64_t size = bytes.size();
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(&size), sizeof size);
    if (size > 0) crc = crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), size);
  };
  for (const auto& [key, value] : file.metadata) {
    if (key == checksum_key) continue;
    add(key);
    add(value);
  }
  for (const auto& [name, tensor] : file.tensors) {
    const Shape shape = tensor.shape();
    add(name);
    add(safetensors_type(tensor.dtype()));
    add({reinterpret_cast<const char*>(shape.begin()), shape.size() * sizeof(int64_t)});
    add(Packed(tensor).bytes());
  }
  return fmt::format("{:08x}", crc);
}

Safetensors read_checkpoint(const std::string& path) {
  Safetensors file = read_safetensors(path);
  const auto version = file.metadata.find(version_key), stated = file.metadata.find(checksum_key);
  require(version != file.metadata.end(), "{}: it holds tensors but is not a checkpoint; data::load reads it", path);
  require(version->second == std::to_string(checkpoint_version),
          "{}: it is a checkpoint of format version {}, and this release reads up to {}; use a newer Reel", path,
          excerpt(version->second), checkpoint_version);
  require(stated != file.metadata.end() && stated->second == checksum(file) && file.tensors.contains(random_key) &&
              file.tensors[random_key].numel() == 2,
          "{}: the checkpoint is damaged: its checksum does not match; restore it from a copy", path);
  return file;
}

Metadata without_ours(Metadata metadata) {
  std::erase_if(metadata, [](const auto& entry) { return entry.first.starts_with(reserved); });
  return metadata;
}

bool lists(const std::string& list, const std::string& name) {
  return ("," + list + ",").find("," + name + ",") != std::string::npos;
}

}  // namespace

void save_checkpoint(const std::string& path, const std::vector<CheckpointPart>& parts, const Metadata& metadata) {
  for (const auto& entry : metadata)
    require(!entry.first.starts_with(reserved), "save_checkpoint: the key '{}' starts with '{}', which is reserved",
            entry.first, reserved);
  Safetensors file{{}, metadata};
  std::string& names = file.metadata[parts_key];  // a part may have no tensors
  for (const CheckpointPart& part : parts) {
    require(!part.name.empty() && part.name.find_first_of("/,") == std::string::npos && !lists(names, part.name),
            "save_checkpoint: each part needs a name of its own without '/' or ',', unlike '{}'", part.name);
    names += (names.empty() ? "" : ",") + part.name;
    for (const auto& [key, tensor] : part.save())
      file.tensors[part.name + "/" + key] = tensor.detach().to(Device::cpu()).contiguous();
  }
  const RandomState random = get_rng_state();
  file.tensors[random_key] = tensor({int64_t(random.seed), int64_t(random.draws)});
  file.metadata[version_key] = std::to_string(checkpoint_version);
  file.metadata[checksum_key] = checksum(file);
  save(file.tensors, path, file.metadata);
}

Metadata load_checkpoint(const std::string& path, const std::vector<CheckpointPart>& parts) {
  Safetensors file = read_checkpoint(path);
  const std::string& names = file.metadata[parts_key];
  for (const CheckpointPart& part : parts)
    require(lists(names, part.name), "{}: the checkpoint has no part '{}'; it has: {}", path, part.name,
            excerpt(names));
  for (const CheckpointPart& part : parts) {
    StateDict state;
    for (const auto& [key, tensor] : file.tensors)
      if (key.starts_with(part.name + "/")) state[key.substr(part.name.size() + 1)] = tensor;
    try {
      part.load(state);
    } catch (const Error& error) {
      fail("{}: cannot restore '{}': {}", path, part.name, error.what());
    }
  }
  const auto random = file.tensors[random_key].to_vector<int64_t>();
  set_rng_state({uint64_t(random[0]), uint64_t(random[1])});
  return without_ours(file.metadata);
}

Metadata checkpoint_metadata(const std::string& path) { return without_ours(read_checkpoint(path).metadata); }

}  // namespace reel::data
