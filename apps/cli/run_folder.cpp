#include "cli/run_folder.h"

#include <sys/file.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <filesystem>

#include "cli/text.h"
#include "reel/core/error.h"

namespace reel::cli {
namespace fs = std::filesystem;
namespace {

/// False if it was there already.
bool created(const std::string& path) {
  std::error_code error;
  const bool fresh = fs::create_directories(path, error);
  require(!error, "cannot make the folder {}: {}; name another with --out", path, error.message());
  return fresh;
}

}  // namespace

bool exists(const std::string& path) {
  std::error_code unknown;
  return fs::exists(path, unknown);
}

void make_folder(const std::string& path) { created(path); }

std::string make_new_folder(const std::string& name) {
  const std::time_t now = std::time(nullptr);
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%Y%m%d-%H%M%S", std::localtime(&now));
  const std::string first = fmt::format("runs/{}-{}", name, stamp.data());
  std::string path = first;
  for (int number = 2; !created(path); ++number) path = fmt::format("{}-{}", first, number);
  return path;
}

RunFolder::RunFolder(std::string path) : path_(std::move(path)) {
  while (path_.size() > 1 && path_.ends_with('/')) path_.pop_back();
}

RunFolder RunFolder::create(const std::string& path, bool overwrite) {
  make_folder(path);
  RunFolder folder(path);
  folder.lock();
  std::vector<std::string> files = {folder.settings(), folder.checkpoint(), folder.model(),
                                    folder.metrics(),  folder.report(),     folder.predictions()};
  for (const fs::directory_entry& entry : fs::directory_iterator(path))
    if (entry.path().filename().string().starts_with("events.out.tfevents.")) files.push_back(entry.path());
  for (const std::string& file : files) {
    if (overwrite) fs::remove(file);
    if (!exists(file)) continue;
    require(file == folder.settings(), "{} already exists: choose another --out, or replace it with --overwrite", file);
    fail("{} already holds a run: go on with `reel train --resume {}`, choose another --out, or add --overwrite", path,
         shell_word(path));
  }
  return folder;
}

RunFolder RunFolder::open(const std::string& path) {
  // Any file of a run stands for its folder.
  RunFolder folder(fs::is_regular_file(path) ? fs::absolute(path).parent_path().string() : path);
  require(exists(folder.settings()), "{} is not a run: {}. Name a folder that `reel train` wrote", path,
          exists(path) ? "there is no settings.json" : "there is no such folder");
  return folder;
}

void RunFolder::lock() {
  // A file, since NFS cannot lock a folder. It is never removed: a waiting process could then lock another one.
  lock_.reset(std::fopen((path_ + "/.lock").c_str(), "ae"));
  if (!lock_) fail("cannot write in {}: {}", path_, std::strerror(errno));
  if (flock(fileno(lock_.get()), LOCK_EX | LOCK_NB) == 0) return;
  if (errno != EWOULDBLOCK) fail("cannot lock {}: {}; choose a folder on another disk", path_, std::strerror(errno));
  fail("{} is in use by another process: wait for that to end, or choose another folder", path_);
}

}  // namespace reel::cli
