// Data sets by name. Only fetch() uses the network.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace reel::data {

/// "mnist", "fashion-mnist", "kmnist", "cifar10" and "sample".
std::vector<std::string> known_names();
/// $XDG_CACHE_HOME/reel, or ~/.cache/reel.
std::string cache_folder();
/// The folder of a known data set, if all of it is on this machine: bundled, fetched or in a system package.
std::optional<std::string> locate(const std::string& name);

struct RemoteFile {
  std::string name, md5;
};

struct Remote {
  std::string name;                  ///< of its folder in the cache
  std::vector<std::string> mirrors;  ///< URLs of folders, tried in turn. $REEL_MIRROR replaces them all
  std::vector<RemoteFile> files;
};

struct FetchProgress {
  std::string file;
  int64_t received = 0, total = 0;  ///< bytes; the total is 0 while unknown
};

struct FetchOptions {
  std::function<void(const FetchProgress&)> progress{};  ///< may throw, to stop the download
  int stall_seconds = 30;                                ///< then a silent mirror is given up
};

/// Downloads the files that the cache lacks, checks them and renames them into place. Gives their folder.
std::string fetch(const std::string& name, const FetchOptions& options = {});
std::string fetch(const Remote& remote, const FetchOptions& options = {});

}  // namespace reel::data
