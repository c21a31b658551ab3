// The data sets that have names, and where they are.
#include "catalog.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "reel/core/error.h"

namespace reel::data {
namespace {

std::vector<RemoteFile> idx_files(const std::array<const char*, 4>& md5) {
  return {{"train-images-idx3-ubyte.gz", md5[0]},
          {"train-labels-idx1-ubyte.gz", md5[1]},
          {"t10k-images-idx3-ubyte.gz", md5[2]},
          {"t10k-labels-idx1-ubyte.gz", md5[3]}};
}

const std::vector<Remote>& catalog() {
  static const std::vector<Remote> all = {
      {"mnist",
       {"https://ossci-datasets.s3.amazonaws.com/mnist/", "https://storage.googleapis.com/cvdf-datasets/mnist/"},
       idx_files({"f68b3c2dcbeaaa9fbdd348bbdeb94873", "d53e105ee54ea40749a09fcbcd1e9432",
                  "9fb629c4189551a2d022fa330f9573f3", "ec29112dd5afa0611ce80d1b7f02629c"})},
      {"fashion-mnist",
       {"https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"},
       idx_files({"8d4fb7e6c68d591d4c3dfef9ec88bf0d", "25c81989df183df01b3e8a0aad5dffbe",
                  "bef4ecab320f06d8554ea6380940ec79", "bb300cfdad3c16e7a12a480ee83cd310"})},
      {"kmnist",
       {"http://codh.rois.ac.jp/kmnist/dataset/kmnist/"},
       idx_files({"bdb82020997e1d708af4cf47b453dcf7", "e144d726b3acfaa3e44228e80efcd344",
                  "5c965bf0a639b31b8f53240b1b52f4d7", "7320c461ea6c1c855c0b718fb2a4b134"})},
      {"cifar10",
       {"https://www.cs.toronto.edu/~kriz/"},
       {{"cifar-10-binary.tar.gz", "c32a1d4ab5d03f1284b67883e8d87530"}}},
      {"sample", {}, idx_files({"", "", "", ""})}};
  return all;
}

std::string sample_folder() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(&sample_folder), &library) == 0) return {};
  std::error_code ignored;
  return std::filesystem::canonical(library.dli_fname, ignored).parent_path() / REEL_SAMPLE;
}

/// Empty if there is no home to keep it in.
std::string cache_if_any() {
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache && cache[0] == '/') return std::string(cache) + "/reel";
  const char* home = std::getenv("HOME");
  return home && *home ? std::string(home) + "/.cache/reel" : "";
}

}  // namespace

std::vector<std::string> known_names() {
  std::vector<std::string> names;
  for (const Remote& remote : catalog()) names.push_back(remote.name);
  return names;
}

const Remote& remote_named(const std::string& name) {
  std::string names;
  for (const Remote& remote : catalog()) {
    if (remote.name == name) return remote;
    names += (names.empty() ? "" : ", ") + remote.name;
  }
  fail("no data set is named '{}'; the names are {}", name, names);
}

std::string cache_folder() {
  std::string folder = cache_if_any();
  require(!folder.empty(), "there is no folder for downloads: set HOME or XDG_CACHE_HOME");
  return folder;
}

std::optional<std::string> locate(const std::string& name) {
  const Remote& remote = remote_named(name);
  std::vector<std::string> folders;
  if (name == "sample")
    folders.push_back(sample_folder());
  else if (const std::string cache = cache_if_any(); !cache.empty())
    folders.push_back(cache + "/" + name);
  if (name == "fashion-mnist") folders.emplace_back("/usr/share/datasets/fashion-mnist");  // Debian's package
  for (const std::string& folder : folders) {
    const auto present = [&](const RemoteFile& file) { return access((folder + "/" + file.name).c_str(), F_OK) == 0; };
    if (std::ranges::all_of(remote.files, present)) return folder;
  }
  return {};
}

}  // namespace reel::data
