#include "reel/data/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "atomic_file.h"
#include "reel/core/error.h"

namespace reel::data {
namespace {

/// Writing through a link must replace the file, not the link.
std::string resolved(const std::string& path) {
  char* real = realpath(path.c_str(), nullptr);
  std::string result = real ? real : path;
  std::free(real);
  return result;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Descriptor open_to_read(const std::string& path) {
  struct stat status{};
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));  // a pipe would block
  if (file.get() < 0 || fstat(file.get(), &status) != 0) fail("cannot read {}: {}", path, std::strerror(errno));
  require(S_ISREG(status.st_mode), "cannot read {}: it is {}", path,
          S_ISDIR(status.st_mode) ? "a folder, not a file" : "not an ordinary file");
  return file;
}

int64_t Descriptor::size() const {
  struct stat status{};
  return fstat(number_, &status) == 0 ? status.st_size : 0;
}

AtomicFile::AtomicFile(const std::string& path) : path_(path), target_(resolved(path)) {
  struct stat old{};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  require(!replaces || S_ISREG(old.st_mode), "cannot write {}: it exists, and is not an ordinary file", path);
  const size_t name = target_.rfind('/') + 1;
  folder_ = name == 0 ? "./" : target_.substr(0, name);
  // One name for every writer, so that a killed one's leftover is reused. The lock makes writers take turns; whoever
  // waited for it may find that the file has been renamed meanwhile.
  temporary_ = folder_ + "." + target_.substr(name, 240) + ".tmp";
  for (bool ours = false; !ours;) {
    file_ = Descriptor(::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
    check(file_.get() >= 0);
    while (flock(file_.get(), LOCK_EX) != 0 && errno == EINTR) {
    }
    struct stat held{};
    struct stat named{};
    check(fstat(file_.get(), &held) == 0);
    ours = stat(temporary_.c_str(), &named) == 0 && named.st_ino == held.st_ino;
  }
  check(ftruncate(file_.get(), 0) == 0);
  if (replaces) fchmod(file_.get(), (old.st_mode & 0777U) | S_IWUSR);
}

AtomicFile::~AtomicFile() {
  if (!committed_) unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    check(written > 0);
    bytes.remove_prefix(written);
  }
}

void AtomicFile::commit(const WriteOptions& options) {
  check(!options.sync || fsync(file_.get()) == 0);
  check(rename(temporary_.c_str(), target_.c_str()) == 0);
  committed_ = true;
  // Some file systems cannot sync a folder, and the file is in place either way.
  if (options.sync) fsync(Descriptor(::open(folder_.c_str(), O_RDONLY | O_CLOEXEC)).get());
}

void AtomicFile::check(bool succeeded) const {
  if (succeeded) return;
  const int cause = errno;
  const bool full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
  fail("cannot write {}: {}{}", path_, std::strerror(cause),
       full ? "; any earlier copy is whole: free some space, or write elsewhere" : "");
}

void write_file(const std::string& path, std::span<const std::string_view> pieces, const WriteOptions& options) {
  AtomicFile file(path);
  for (const std::string_view piece : pieces) file.write(piece);
  file.commit(options);
}

void write_file(const std::string& path, std::string_view contents, const WriteOptions& options) {
  write_file(path, std::span(&contents, 1), options);
}

std::string read_file(const std::string& path) {
  const Descriptor file = open_to_read(path);
  std::string contents(file.size(), '\0');
  size_t filled = 0;
  while (filled < contents.size()) {
    const ssize_t count = read(file.get(), contents.data() + filled, contents.size() - filled);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail("cannot read {}: {}", path, std::strerror(errno));
    if (count > 0) filled += count;
  }
  contents.resize(filled);
  return contents;
}

}  // namespace reel::data
