#pragma once

#include <span>
#include <string>
#include <string_view>

namespace reel::data {

struct WriteOptions {
  bool sync = true;  ///< wait for the disk, so that the file also survives a power cut
};

/// Writes a temporary file beside `path`, syncs it and renames it: whatever happens, `path` holds either all of its
/// old contents or all of the new. The folder must exist.
void write_file(const std::string& path, std::string_view contents, const WriteOptions& options = {});
void write_file(const std::string& path, std::span<const std::string_view> pieces, const WriteOptions& options = {});

std::string read_file(const std::string& path);

}  // namespace reel::data
