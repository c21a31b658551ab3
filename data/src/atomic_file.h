#pragma once

#include <cstdint>
#include <utility>

#include "reel/data/files.h"

namespace reel::data {

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();
  int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }
  int64_t size() const;

 private:
  int number_;
};

/// Throws unless `path` is an ordinary file that can be read.
Descriptor open_to_read(const std::string& path);

/// A file that appears whole at commit(), or not at all.
class AtomicFile {
 public:
  explicit AtomicFile(const std::string& path);
  ~AtomicFile();
  void write(std::string_view bytes);
  void commit(const WriteOptions& options = {});

 private:
  void check(bool succeeded) const;
  std::string path_, target_, folder_, temporary_;
  Descriptor file_;
  bool committed_ = false;
};

}  // namespace reel::data
