// The files of a run, and the lock that keeps a second process away from them.
#pragma once

#include <cstdio>
#include <memory>
#include <string>

namespace reel::cli {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

bool exists(const std::string& path);
/// Also makes the folders above it.
void make_folder(const std::string& path);
/// Makes runs/NAME-DATE-TIME, or the like if that is taken.
std::string make_new_folder(const std::string& name);

class RunFolder {
 public:
  /// Makes and locks the folder of a new run. A run that is already there is refused, or with `overwrite` removed.
  static RunFolder create(const std::string& path, bool overwrite);
  /// A run to read, which another process may be training.
  static RunFolder open(const std::string& path);
  /// For the ranks of a job that write nothing.
  static RunFolder none() { return RunFolder(""); }
  /// Holds until this object or its process ends.
  void lock();

  const std::string& path() const { return path_; }
  std::string settings() const { return path_ + "/settings.json"; }
  std::string checkpoint() const { return path_ + "/checkpoint.safetensors"; }
  std::string model() const { return path_ + "/model.safetensors"; }
  std::string metrics() const { return path_ + "/metrics.csv"; }
  std::string report() const { return path_ + "/report.html"; }
  std::string predictions() const { return path_ + "/predictions.csv"; }

 private:
  explicit RunFolder(std::string path);
  std::string path_;
  File lock_;
};

}  // namespace reel::cli
