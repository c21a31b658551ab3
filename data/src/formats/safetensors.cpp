// The length of a JSON header, the header, and the tensors' values without gaps.
#include "formats/safetensors.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "atomic_file.h"
#include "formats/input.h"
#include "reel/data/limits.h"

namespace reel::data {
namespace {

using Json = nlohmann::json;

constexpr const char* metadata_key = "__metadata__";
constexpr std::pair<std::string_view, Stored> types[] = {
    {"BOOL", {Stored::Bool, 1}},    {"U8", {Stored::Unsigned, 1}},  {"U16", {Stored::Unsigned, 2}},
    {"U32", {Stored::Unsigned, 4}}, {"U64", {Stored::Unsigned, 8}}, {"I8", {Stored::Signed, 1}},
    {"I16", {Stored::Signed, 2}},   {"I32", {Stored::Signed, 4}},   {"I64", {Stored::Signed, 8}},
    {"F16", {Stored::Float, 2}},    {"BF16", {Stored::BFloat, 2}},  {"F32", {Stored::Float, 4}},
    {"F64", {Stored::Float, 8}}};

struct Entry {
  std::string name;
  Stored type;
  std::vector<int64_t> sizes;
  int64_t start = 0, end = 0;
};

struct Header {
  std::vector<Entry> entries;
  Metadata metadata;
};

Entry parse_entry(const Input& input, const std::string& name, const Json& json) {
  const auto counts = [&](const char* key) {
    const Json& list = json.at(key);
    require(list.is_array() && std::all_of(list.begin(), list.end(), std::mem_fn(&Json::is_number_unsigned)),
            "{}: the {} of '{}' is not a list of counts, so the file is damaged", input.name(), key, excerpt(name));
    return list.get<std::vector<int64_t>>();
  };
  const auto dtype = json.at("dtype").get<std::string>();
  const auto* type = std::ranges::find(types, dtype, [](const auto& known) { return known.first; });
  require(type != std::end(types), "{}: '{}' has the type {}, which Reel lacks", input.name(), excerpt(name),
          excerpt(dtype));
  const std::vector<int64_t> sizes = counts("shape"), offsets = counts("data_offsets");
  const int64_t bytes = stored_bytes(input, type->second, sizes);
  require(offsets.size() == 2 && offsets[0] >= 0 && offsets[1] >= 0 && offsets[1] - offsets[0] == bytes,
          "{}: the offsets of '{}' do not span the {} bytes of its shape, so the file is damaged", input.name(),
          excerpt(name), bytes);
  return {name, type->second, sizes, offsets[0], offsets[1]};
}

Header read_header(Input& input) {
  const std::string_view head = input.peek(9);
  require(!head.starts_with("PK\3\4"),
          "{}: it is a zip archive, such as torch.save writes, and pickles are never opened; save it with "
          "safetensors.torch.save_file",
          input.name());
  if (head.size() < 9 || head[8] != '{') input.reject_as_not("a safetensors file");
  uint64_t length = 0;
  input.read_exactly(&length, sizeof length);
  require(length <= limits::safetensors_header_bytes, "{}: its header takes {} bytes, but the limit is {}",
          input.name(), length, limits::safetensors_header_bytes);
  const std::string text = input.read_text(int64_t(length));

  // A tree of empty brackets takes 30 times the memory of its text, so what no sound header has is refused early.
  int64_t values = 0;
  const auto within_limits = [&](int depth, Json::parse_event_t event, const Json& /*value*/) {
    if (event == Json::parse_event_t::array_start) values = 0;
    if (depth > 3 || (depth == 3 && ++values > 64))
      fail("{}: its header has more dimensions or levels than the limit", input.name());
    return true;
  };
  Header header;
  try {
    const Json json = Json::parse(text, within_limits);
    for (auto item = json.begin(); item != json.end(); ++item) {
      if (item.key() != metadata_key)
        header.entries.push_back(parse_entry(input, item.key(), *item));
      else if (!item->is_null())
        header.metadata = item->get<Metadata>();
    }
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();  // "[json.exception.kind] cause"
    fail("{}: its header is damaged: {}", input.name(), excerpt(cause.substr(cause.find(' ') + 1)));
  }
  return header;
}

}  // namespace

std::string safetensors_type(DType dtype) {
  return std::string(std::ranges::find(types, stored_as(dtype), [](const auto& known) { return known.second; })->first);
}

Safetensors read_safetensors(const std::string& path) {
  const auto input = open_plain(path);
  Header header = read_header(*input);
  std::ranges::sort(header.entries, {}, [](const Entry& entry) { return std::pair(entry.start, entry.end); });
  if (!header.entries.empty()) input->require_room(header.entries.back().end);
  Safetensors file{{}, std::move(header.metadata)};
  int64_t position = 0;
  for (const Entry& entry : header.entries) {
    require(entry.start == position, "{}: '{}' starts at byte {} and not at {}, so the file is damaged", path,
            excerpt(entry.name), entry.start, position);
    file.tensors[entry.name] = read_array(*input, entry.type, entry.sizes);
    position = entry.end;
  }
  input->require_end();
  return file;
}

StateDict load(const std::string& path) { return read_safetensors(path).tensors; }

Metadata load_metadata(const std::string& path) { return read_header(*open_plain(path)).metadata; }

void save(const StateDict& tensors, const std::string& path, const Metadata& metadata) {
  std::vector<std::pair<std::string, Tensor>> ordered(tensors.begin(), tensors.end());
  for (const auto& [name, tensor] : ordered) {
    require(tensor.defined(), "cannot write {}: the tensor '{}' is undefined", path, name);
    require(name != metadata_key, "cannot write {}: the format reserves the name '{}'", path, name);
  }
  // The widest first, so that every tensor is aligned for readers that map the file.
  std::ranges::sort(ordered, {}, [](const auto& named) {
    return std::pair(-item_size(named.second.dtype()), std::string_view(named.first));
  });

  Json json = Json::object();
  if (!metadata.empty()) json[metadata_key] = metadata;
  int64_t position = 0;
  for (const auto& [name, tensor] : ordered) {
    const Shape shape = tensor.shape();
    const int64_t start = std::exchange(position, position + tensor.numel() * item_size(tensor.dtype()));
    Json& entry = json[name];
    entry["dtype"] = safetensors_type(tensor.dtype());
    entry["shape"] = std::vector<int64_t>(shape.begin(), shape.end());
    entry["data_offsets"] = std::vector<int64_t>{start, position};
  }
  std::string header;
  try {
    header = json.dump();
  } catch (const Json::exception&) {
    fail("cannot write {}: names and metadata must be UTF-8 text", path);
  }
  header.append(-header.size() % 8, ' ');
  const uint64_t length = header.size();
  require(length <= limits::safetensors_header_bytes,
          "cannot write {}: names and metadata take {} bytes, but the limit is {}", path, length,
          limits::safetensors_header_bytes);

  AtomicFile file(path);
  file.write({reinterpret_cast<const char*>(&length), sizeof length});
  file.write(header);
  for (const auto& named : ordered) file.write(Packed(named.second).bytes());
  file.commit();
}

}  // namespace reel::data
