#include "formats/input.h"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

#include "atomic_file.h"
#include "reel/core/ops/creation.h"
#include "reel/data/limits.h"

namespace reel::data {
namespace {

static_assert(std::endian::native == std::endian::little, "the readers and writers assume a little-endian machine");

constexpr const char* cut_off_advice = "it was probably cut off; download or copy it again";

class PlainFile final : public Input {
 public:
  explicit PlainFile(const std::string& path) : file_(open_to_read(path)) { start(path, file_.size(), false); }

 private:
  int64_t read_some(void* to, int64_t count) override {
    const int64_t got = TEMP_FAILURE_RETRY(::read(file_.get(), to, count));
    if (got < 0) fail("cannot read {}: {}", name(), std::strerror(errno));
    return got;
  }
  int64_t stored_bytes_read() const override { return 0; }
  Descriptor file_;
};

class GzipFile final : public Input {
 public:
  explicit GzipFile(const std::string& path) {
    Descriptor file = open_to_read(path);
    const int64_t size = file.size();
    stream_.reset(gzdopen(file.get(), "rb"));
    require(stream_ != nullptr, "cannot read {}: out of memory", path);
    file.release();
    gzbuffer(stream_.get(), 64 << 10);
    start(path, size, gzdirect(stream_.get()) == 0);
  }

 private:
  int64_t read_some(void* to, int64_t count) override {
    const int got = gzread(stream_.get(), to, unsigned(count));
    int status = Z_OK;
    const std::string_view message = gzerror(stream_.get(), &status);  // "<fd:3>: cause"
    cut_off_ = cut_off_ || status == Z_BUF_ERROR;  // zlib 1.3.2 says so only once, with the last bytes
    require(!cut_off_ || got > 0, "{}: its gzip data ends early: {}", name(), cut_off_advice);
    require(got >= 0, "{}: its gzip data is damaged ({}); download or copy it again", name(),
            message.substr(message.find(' ') + 1));
    return got;
  }
  int64_t stored_bytes_read() const override { return gzoffset(stream_.get()); }
  std::unique_ptr<gzFile_s, int (*)(gzFile)> stream_{nullptr, gzclose};
  bool cut_off_ = false;
};

/// Turns the `count` values at the start of `memory` into wider ones, last first so that none is overwritten unread.
template <class From, class To>
void widen(std::byte* memory, int64_t count) {
  for (int64_t i = count; i-- > 0;) {
    From narrow{};
    std::memcpy(&narrow, memory + i * sizeof(From), sizeof(From));
    const To wide = +narrow;
    std::memcpy(memory + i * sizeof(To), &wide, sizeof(To));
  }
}

}  // namespace

std::unique_ptr<Input> open_plain(const std::string& path) { return std::make_unique<PlainFile>(path); }
std::unique_ptr<Input> open_unpacked(const std::string& path) { return std::make_unique<GzipFile>(path); }

void Input::start(std::string name, int64_t stored_size, bool packed) {
  name_ = std::move(name);
  peeked_.clear();
  packed_ = packed;
  room_ = packed ? limits::unpacked_bytes + limits::unpacked_ratio * stored_size : stored_size;
}

void Input::count_unpacked(int64_t bytes) {
  unpacked_ += bytes;
  const int64_t excess = unpacked_ - limits::unpacked_bytes;
  require(!packed_ || excess <= 0 || excess <= limits::unpacked_ratio * stored_bytes_read(),
          "{}: it unpacks to more than the limit of {} MiB plus {} times its size; if it is sound, unpack it yourself",
          name_, limits::unpacked_bytes >> 20, limits::unpacked_ratio);
}

int64_t Input::fill(char* to, int64_t count) {
  int64_t filled = 0;
  while (filled < count) {
    const int64_t got = read_some(to + filled, std::min<int64_t>(count - filled, 1 << 20));
    if (got == 0) break;
    count_unpacked(got);
    filled += got;
  }
  return filled;
}

int64_t Input::read(void* to, int64_t count) {
  if (count == 0) return 0;
  const auto early = int64_t(peeked_.copy(static_cast<char*>(to), count));
  peeked_.erase(0, early);
  const int64_t got = early + fill(static_cast<char*>(to) + early, count - early);
  room_ -= got;
  return got;
}

std::string_view Input::peek(int64_t count) {
  if (const int64_t have = std::ssize(peeked_); have < count) {
    peeked_.resize(count);
    peeked_.resize(have + fill(peeked_.data() + have, count - have));
  }
  return std::string_view(peeked_).substr(0, count);
}

void Input::require_room(int64_t count) const {
  if (count <= room_) return;
  require(packed_, "{}: its header promises {} more bytes, but only {} follow: {}", name_, count, room_,
          cut_off_advice);
  fail("{}: its header promises {} more bytes, but the limit for a packed file of its size is {}", name_, count, room_);
}

void Input::read_exactly(void* to, int64_t count) {
  const int64_t got = read(to, count);
  require(got == count, "{}: its header promises {} more bytes, but only {} follow: {}", name_, count, got,
          cut_off_advice);
}

std::string Input::read_text(int64_t count) {
  require_room(count);
  std::string text(count, '\0');
  read_exactly(text.data(), count);
  return text;
}

void Input::require_end() {
  require(peek(1).empty(), "{}: it holds more data than its header promises, so it is damaged", name_);
}

void Input::reject_as_not(std::string_view expected) {
  const std::string_view head = peek(256);
  if (const std::string cause = mishap(head); !cause.empty()) fail("{}: {}", name_, cause);
  fail("{}: it is not {}: it starts with '{}'", name_, expected, excerpt(head.substr(0, 16)));
}

std::string mishap(std::string_view head) {
  if (head.empty()) return "it is empty; download or copy it again";
  if (head.starts_with("version https://git-lfs")) return "it is a Git LFS pointer, not the data; run `git lfs pull`";
  if (head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5 && head[2] != '\0')
    return "it is a Python pickle, which could run code and is never opened; save the data as .npz or safetensors";
  std::string text(head.substr(std::min(head.size(), head.find_first_not_of(" \t\r\n\xEF\xBB\xBF")), 16));
  for (char& letter : text) letter = char(std::tolower(static_cast<unsigned char>(letter)));
  for (const char* tag : {"<!doctype", "<html", "<head", "<body", "<?xml", "<!--"})
    if (text.starts_with(tag)) return "it is a web page, not the data: the download failed; fetch it again";
  return {};
}

std::string excerpt(std::string_view text) {
  constexpr size_t longest = 80;
  std::string shown;
  for (const unsigned char byte : text.substr(0, longest))
    shown += byte >= ' ' && byte < 127 ? std::string(1, char(byte)) : fmt::format("\\x{:02x}", byte);
  return text.size() > longest ? shown + "..." : shown;
}

Stored stored_as(DType dtype) {
  Stored stored{is_floating(dtype) ? Stored::Float : Stored::Signed, int(item_size(dtype))};
  if (dtype == DType::Bool) stored.kind = Stored::Bool;
  if (dtype == DType::UInt8) stored.kind = Stored::Unsigned;
  if (dtype == DType::BFloat16) stored.kind = Stored::BFloat;
  return stored;
}

std::optional<DType> dtype_for(const Stored& stored) {
  for (int dtype = 0; dtype <= int(DType::Float64); ++dtype)
    if (stored_as(DType(dtype)) == Stored{stored.kind, stored.size}) return DType(dtype);
  if (stored.kind != Stored::Signed && stored.kind != Stored::Unsigned) return {};
  if (stored.size == 1 || stored.size == 2) return DType::Int32;
  if (stored.size == 4 || stored.size == 8) return DType::Int64;
  return {};
}

int64_t stored_bytes(const Input& input, const Stored& stored, std::span<const int64_t> sizes) {
  require(sizes.size() <= max_rank, "{}: its header promises {} dimensions, but the limit is {}", input.name(),
          sizes.size(), max_rank);
  double bytes = stored.size;  // exact for all that passes
  for (const int64_t size : sizes) {
    require(size >= 0, "{}: its header holds the impossible size {}", input.name(), size);
    bytes *= double(std::max<int64_t>(size, 1));  // the strides of an empty array must not overflow either
  }
  require(bytes <= double(limits::array_bytes), "{}: its header promises {:.0f} GiB, but the limit is {} GiB",
          input.name(), bytes / 0x1p30, limits::array_bytes >> 30);
  return std::ranges::count(sizes, 0) > 0 ? 0 : int64_t(bytes);
}

Tensor read_array(Input& input, const Stored& stored, std::span<const int64_t> sizes) {
  const int64_t bytes = stored_bytes(input, stored, sizes), count = bytes / stored.size;
  input.require_room(bytes);
  Shape shape;
  for (const int64_t size : sizes) shape.push_back(size);
  Tensor values;
  try {
    values = empty(shape, {.dtype = dtype_for(stored)});
  } catch (const std::exception&) {
    fail("{}: its header promises {} bytes, and there is not that much memory", input.name(), bytes);
  }
  std::byte* memory = values.mutable_bytes().data();
  input.read_exactly(memory, bytes);

  if (stored.big_endian && stored.size > 1)
    for (std::byte* value = memory; value != memory + bytes; value += stored.size)
      std::reverse(value, value + stored.size);
  const auto is = [&](Stored::Kind kind, int size) { return stored.kind == kind && stored.size == size; };
  if (is(Stored::Bool, 1))
    for (int64_t i = 0; i < count; ++i) memory[i] = std::byte(memory[i] != std::byte(0));
  if (is(Stored::Signed, 1)) widen<int8_t, int32_t>(memory, count);
  if (is(Stored::Signed, 2)) widen<int16_t, int32_t>(memory, count);
  if (is(Stored::Unsigned, 2)) widen<uint16_t, int32_t>(memory, count);
  if (is(Stored::Unsigned, 4)) widen<uint32_t, int64_t>(memory, count);
  if (is(Stored::Unsigned, 8))
    for (const int64_t value : values.data<int64_t>())
      require(value >= 0, "{}: the uint64 value {} does not fit int64", input.name(), uint64_t(value));
  return values;
}

}  // namespace reel::data
