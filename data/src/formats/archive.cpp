#include "formats/archive.h"

#include <archive.h>
#include <archive_entry.h>

#include <clocale>

#include "reel/data/limits.h"

namespace reel::data {
namespace {

/// libarchive converts names to the thread's locale, and in "C" drops those that are not ASCII.
class Utf8Names {
 public:
  Utf8Names() {
    static locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    previous_ = uselocale(utf8);
  }
  Utf8Names(const Utf8Names&) = delete;
  Utf8Names& operator=(const Utf8Names&) = delete;
  ~Utf8Names() { uselocale(previous_); }

 private:
  locale_t previous_;
};

std::string cause(archive* source) {
  const char* text = archive_error_string(source);
  return excerpt(text ? text : "unknown error");
}

}  // namespace

ArchiveReader::ArchiveReader(const std::string& path)
    : path_(path), file_(open_to_read(path)), archive_(archive_read_new(), archive_read_free) {
  if (const std::string problem = mishap(open_plain(path)->peek(256)); !problem.empty()) fail("{}: {}", path, problem);
  const Utf8Names names;
  archive_read_support_format_zip_seekable(archive_.get());  // needs the index at the end, which a cut-off file lacks
  archive_read_support_format_tar(archive_.get());
  archive_read_support_filter_gzip(archive_.get());
  archive_read_support_filter_bzip2(archive_.get());
  archive_read_support_filter_xz(archive_.get());
  if (archive_read_open_fd(archive_.get(), file_.get(), 64 << 10) != ARCHIVE_OK) reject();
}

std::optional<std::string> ArchiveReader::next() {
  const Utf8Names names;
  while (true) {
    // Skipping would unpack the rest too, but without counting it.
    for (std::array<char, 16 << 10> rest; entries_ > 0 && read(rest.data(), rest.size()) > 0;) {
    }
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(archive_.get(), &entry);
    if (status == ARCHIVE_EOF) return {};
    if (status < ARCHIVE_WARN || status == ARCHIVE_RETRY || !archive_entry_pathname(entry)) reject();
    require(++entries_ <= limits::files, "{}: it holds more than the limit of {} files", path_, limits::files);
    std::string member = archive_entry_pathname(entry);
    start(fmt::format("{} ({})", path_, excerpt(member)), file_.size(), true);
    count_unpacked(4096);  // even an empty file takes room
    if (archive_entry_filetype(entry) == AE_IFREG) return member;
  }
}

int64_t ArchiveReader::read_some(void* to, int64_t count) {
  const int64_t got = archive_read_data(archive_.get(), to, count);
  if (got < 0) reject();
  return got;
}

int64_t ArchiveReader::stored_bytes_read() const { return archive_filter_bytes(archive_.get(), -1); }

void ArchiveReader::reject() const {
  fail("{}: it is damaged, cut off or not an archive ({}); download or copy it again", path_, cause(archive_.get()));
}

ZipWriter::ZipWriter(const std::string& path, bool compress) : path_(path), file_(path), archive_(archive_write_new()) {
  const Utf8Names names;
  archive_write_set_format_zip(archive_);
  archive_write_set_options(archive_, compress ? "compression=deflate" : "compression=store");
  archive_write_set_bytes_in_last_block(archive_, 1);
  const auto write = [](archive*, void* writer, const void* bytes, size_t count) -> la_ssize_t {
    auto& self = *static_cast<ZipWriter*>(writer);
    try {
      self.file_.write({static_cast<const char*>(bytes), count});
      return la_ssize_t(count);
    } catch (const Error& error) {
      self.write_error_ = error.what();
      return -1;
    }
  };
  archive_write_open(archive_, this, nullptr, write, nullptr);  // if this fails, so does every later call
}

ZipWriter::~ZipWriter() { archive_write_free(archive_); }

void ZipWriter::add(const std::string& name, std::span<const std::string_view> pieces) {
  const Utf8Names names;
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(), archive_entry_free);
  int64_t size = 0;
  for (const std::string_view piece : pieces) size += std::ssize(piece);
  archive_entry_set_pathname(entry.get(), name.c_str());
  archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
  archive_entry_set_size(entry.get(), size);
  check(archive_write_header(archive_, entry.get()) >= ARCHIVE_WARN);
  for (std::string_view piece : pieces) {
    while (!piece.empty()) {
      const la_ssize_t written = archive_write_data(archive_, piece.data(), std::min<size_t>(piece.size(), 1 << 30));
      check(written > 0);
      piece.remove_prefix(written);
    }
  }
}

void ZipWriter::commit() {
  check(archive_write_close(archive_) == ARCHIVE_OK);
  file_.commit();
}

void ZipWriter::check(bool succeeded) const {
  require(write_error_.empty(), "{}", write_error_);
  if (!succeeded) fail("cannot write {}: {}", path_, cause(archive_));
}

}  // namespace reel::data
