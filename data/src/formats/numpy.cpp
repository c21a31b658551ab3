// An .npy file is a magic string, a Python dictionary that describes the array, and its values. An .npz is a zip of
// those.
#include <algorithm>
#include <charconv>
#include <cstring>

#include "formats/archive.h"
#include "formats/formats.h"
#include "reel/core/ops/views.h"
#include "reel/data/arrays.h"
#include "reel/data/limits.h"

namespace reel::data {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

/// {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
class Header {
 public:
  explicit Header(Input& input) : file_(input.name()) {
    if (!is_npy(input.peek(8))) input.reject_as_not("an .npy file");
    const int version = uint8_t(input.read_text(8)[6]);
    require(version >= 1 && version <= 3, "{}: .npy version {} is unknown; 1 to 3 are read", file_, version);
    uint32_t length = 0;
    input.read_exactly(&length, version == 1 ? 2 : 4);
    require(length <= limits::npy_header_bytes, "{}: its header takes {} bytes, but the limit is {}", file_, length,
            limits::npy_header_bytes);
    text_ = input.read_text(length);
    std::erase(text_, ' ');
    std::ranges::replace(text_, '"', '\'');
  }

  Stored type() const {
    const std::string_view rest = after("'descr':");
    require(rest.starts_with('\''), "{}: it holds records with fields; save plain arrays of numbers", file_);
    const std::string_view code = rest.substr(1, rest.find('\'', 1) - 1);
    require(code.find('O') == std::string_view::npos,
            "{}: it holds pickled Python objects, which could run code and are never opened; save arrays of numbers",
            file_);
    const auto among = [](char letter, std::string_view all) { return all.find(letter) != std::string_view::npos; };
    if (code.size() == 3 && among(code[0], "<>|=") && among(code[1], "buif")) {
      const Stored stored{Stored::Kind(code[1]), code[2] - '0', code[0] == '>'};
      if (dtype_for(stored)) return stored;
    }
    fail("{}: its type '{}' is not a bool, an integer or a float of up to 64 bits", file_, excerpt(code));
  }

  bool column_major() const {
    const std::string_view rest = after("'fortran_order':");
    if (!rest.starts_with("True") && !rest.starts_with("False")) reject();
    return rest[0] == 'T';
  }

  std::vector<int64_t> sizes() const {
    std::vector<int64_t> all;
    for (std::string_view rest = after("'shape':("); !rest.starts_with(')');) {
      const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), all.emplace_back());
      if (error != std::errc()) reject();
      rest.remove_prefix(end - rest.data());
      if (rest.starts_with('L')) rest.remove_prefix(1);  // from Python 2
      if (rest.starts_with(',')) rest.remove_prefix(1);
    }
    return all;
  }

 private:
  std::string_view after(std::string_view key) const {
    const size_t at = text_.find(key);
    if (at == std::string::npos) reject();
    return std::string_view(text_).substr(at + key.size());
  }
  [[noreturn]] void reject() const { fail("{}: its .npy header is damaged: {}", file_, excerpt(text_)); }

  std::string file_, text_;
};

std::string header_of(const Tensor& tensor, const std::string& path) {
  require(tensor.dtype() != DType::BFloat16, "cannot write {}: NumPy has no bfloat16; convert to float32 first", path);
  const Stored stored = stored_as(tensor.dtype());
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += fmt::format("{}, ", size);
  std::string text = fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 stored.size == 1 ? '|' : '<', char(stored.kind), stored.size, sizes);
  text.append(63 - (magic.size() + 4 + text.size()) % 64, ' ') += '\n';  // the values start at a multiple of 64
  return std::string(magic) + '\1' + '\0' + char(text.size() % 256) + char(text.size() / 256) + text;
}

}  // namespace

bool is_npy(std::string_view head) { return head.starts_with(magic); }

Tensor read_npy(Input& input) {
  const Header header(input);
  const Stored type = header.type();
  std::vector<int64_t> sizes = header.sizes();
  const bool reversed = header.column_major();
  if (reversed) std::ranges::reverse(sizes);
  Tensor values = read_array(input, type, sizes);
  input.require_end();
  if (!reversed) return values;
  Dims order;
  for (int64_t dim = values.dim(); dim-- > 0;) order.push_back(dim);
  return permute(values, order).contiguous();
}

StateDict read_npz(const std::string& path, const std::function<bool(const std::string&)>& wanted) {
  StateDict arrays;
  ArchiveReader archive(path);
  while (auto name = archive.next()) {
    if (name->ends_with(".npy")) name->resize(name->size() - 4);
    if (!wanted(*name)) continue;
    require(arrays.emplace(*name, read_npy(archive)).second, "{}: it holds '{}' twice", path, excerpt(*name));
  }
  return arrays;
}

Tensor load_npy(const std::string& path) { return read_npy(*open_unpacked(path)); }

StateDict load_npz(const std::string& path) {
  return read_npz(path, [](const std::string&) { return true; });
}

void save_npy(const Tensor& tensor, const std::string& path) {
  const std::string header = header_of(tensor, path);
  const Packed values(tensor);
  write_file(path, std::array<std::string_view, 2>{header, values.bytes()});
}

void save_npz(const StateDict& tensors, const std::string& path, const NpzOptions& options) {
  ZipWriter zip(path, options.compress);
  for (const auto& [name, tensor] : tensors) {
    const std::string header = header_of(tensor, path);
    const Packed values(tensor);
    zip.add(name + ".npy", std::array<std::string_view, 2>{header, values.bytes()});
  }
  zip.commit();
}

}  // namespace reel::data
