// Bytes from a file or an archive, within the stated limits, and the arrays that they hold.
#pragma once

#include <string_view>

#include "reel/core/tensor.h"

namespace reel::data {

class Input {
 public:
  virtual ~Input() = default;
  /// What messages call it.
  const std::string& name() const { return name_; }
  /// Gives fewer bytes only at the end.
  int64_t read(void* to, int64_t count);
  /// Up to `count` bytes, which will still be read.
  std::string_view peek(int64_t count);
  /// Throws, without reading, if the input cannot hold that many more bytes.
  void require_room(int64_t count) const;
  void read_exactly(void* to, int64_t count);
  std::string read_text(int64_t count);
  /// Throws unless all has been read. Only this checks a packed file's checksum.
  void require_end();
  /// Throws, and says what the input is if it can tell.
  [[noreturn]] void reject_as_not(std::string_view expected);

 protected:
  /// The next bytes belong to `name`, and come from `stored_size` bytes on the disk.
  void start(std::string name, int64_t stored_size, bool packed);
  /// Throws once packed data has grown beyond the limit.
  void count_unpacked(int64_t bytes);

 private:
  /// 0 at the end.
  virtual int64_t read_some(void* to, int64_t count) = 0;
  virtual int64_t stored_bytes_read() const = 0;
  int64_t fill(char* to, int64_t count);

  std::string name_, peeked_;
  int64_t room_ = 0, unpacked_ = 0;
  bool packed_ = false;
};

std::unique_ptr<Input> open_plain(const std::string& path);
/// Gzipped or not.
std::unique_ptr<Input> open_unpacked(const std::string& path);

/// What a file that starts with `head` is, and what to do about it, if it is a common mishap; else empty.
std::string mishap(std::string_view head);
/// Text from a file, made short and safe to show in a message.
std::string excerpt(std::string_view text);

/// How a file holds one value.
struct Stored {
  enum Kind : char { Bool = 'b', Unsigned = 'u', Signed = 'i', Float = 'f', BFloat = 'B' };
  Kind kind = Unsigned;
  int size = 1;
  bool big_endian = false;
  friend bool operator==(const Stored&, const Stored&) = default;
};
Stored stored_as(DType dtype);
/// Integer types that Reel lacks become the next that holds them. Empty for other types that it lacks.
std::optional<DType> dtype_for(const Stored& stored);

/// The bytes that an array takes in its file. Throws if it is beyond the limits.
int64_t stored_bytes(const Input& input, const Stored& stored, std::span<const int64_t> sizes);
/// Row-major values.
Tensor read_array(Input& input, const Stored& stored, std::span<const int64_t> sizes);

/// A tensor's values as every format stores them: row-major and little-endian.
class Packed {
 public:
  explicit Packed(const Tensor& tensor) : tensor_(tensor.detach().to(Device::cpu()).contiguous()) {}
  std::string_view bytes() const {
    const auto memory = tensor_.bytes();
    return {reinterpret_cast<const char*>(memory.data()), memory.size()};
  }

 private:
  Tensor tensor_;
};

}  // namespace reel::data
