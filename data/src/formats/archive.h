#pragma once

#include "atomic_file.h"
#include "formats/input.h"

struct archive;

namespace reel::data {

/// The files of a zip or tar archive, one after the other.
class ArchiveReader final : public Input {
 public:
  explicit ArchiveReader(const std::string& path);
  /// Moves to the next ordinary file and gives its path in the archive; nothing after the last.
  std::optional<std::string> next();

 private:
  int64_t read_some(void* to, int64_t count) override;
  int64_t stored_bytes_read() const override;
  [[noreturn]] void reject() const;

  std::string path_;
  Descriptor file_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
  int64_t entries_ = 0;
};

class ZipWriter {
 public:
  ZipWriter(const std::string& path, bool compress);
  ~ZipWriter();
  void add(const std::string& name, std::span<const std::string_view> pieces);
  void commit();

 private:
  void check(bool succeeded) const;

  std::string path_, write_error_;
  AtomicFile file_;
  archive* archive_;
};

}  // namespace reel::data
