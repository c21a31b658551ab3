// IDX and CIFAR-10: a short header or none, then bytes.
#include <algorithm>

#include "formats/formats.h"
#include "reel/core/backend/memory.h"
#include "reel/core/ops/creation.h"

namespace reel::data {
namespace {

std::optional<Stored> idx_type(char code) {
  constexpr std::pair<char, Stored> types[] = {{0x08, {Stored::Unsigned, 1, true}}, {0x09, {Stored::Signed, 1, true}},
                                               {0x0B, {Stored::Signed, 2, true}},   {0x0C, {Stored::Signed, 4, true}},
                                               {0x0D, {Stored::Float, 4, true}},    {0x0E, {Stored::Float, 8, true}}};
  for (const auto& [known, type] : types)
    if (code == known) return type;
  return {};
}

constexpr int64_t cifar_side = 32, cifar_plane = cifar_side * cifar_side, cifar_record = 1 + 3 * cifar_plane;

/// A gzipped file does not say how long it is, so this reads it through.
int64_t count_cifar_records(const std::string& path) {
  const auto input = open_unpacked(path);
  const std::string_view head = input->peek(1);
  if (head.empty() || uint8_t(head[0]) > 9) input->reject_as_not("a batch of CIFAR-10's binary version");
  std::vector<char> buffer(1 << 20);
  int64_t bytes = 0;
  while (const int64_t got = input->read(buffer.data(), std::ssize(buffer))) bytes += got;
  require(bytes % cifar_record == 0,
          "{}: its {} bytes are not whole CIFAR-10 records of {}: it was probably cut off; download or copy it again",
          path, bytes, cifar_record);
  return bytes / cifar_record;
}

}  // namespace

bool is_idx(std::string_view head) { return head.size() >= 4 && head[0] == 0 && head[1] == 0 && idx_type(head[2]); }

Tensor read_idx(Input& input) {
  if (!is_idx(input.peek(4))) input.reject_as_not("an IDX file");
  const std::string magic = input.read_text(4);
  const int64_t rank = uint8_t(magic[3]);
  const auto sizes = read_array(input, {Stored::Unsigned, 4, true}, std::span(&rank, 1)).to_vector<int64_t>();
  Tensor values = read_array(input, *idx_type(magic[2]), sizes);
  input.require_end();
  return values;
}

Table read_cifar(const std::vector<std::string>& paths) {
  std::vector<int64_t> counts;
  int64_t total = 0;
  for (const std::string& path : paths) total += counts.emplace_back(count_cifar_records(path));
  Table table{backend::allocate({total, 3, cifar_side, cifar_side}, DType::UInt8, Device::cpu(), Layout::ChannelsLast),
              empty({total}, {.dtype = DType::Int64})};
  uint8_t* pixel = table.images.mutable_data<uint8_t>(Layout::ChannelsLast).data();
  int64_t* label = table.labels.mutable_data<int64_t>().data();
  for (size_t file = 0; file < paths.size(); ++file) {
    const auto input = open_unpacked(paths[file]);
    for (int64_t i = 0; i < counts[file]; ++i) {
      std::array<uint8_t, cifar_record> record{};
      input->read_exactly(record.data(), cifar_record);
      require(record[0] <= 9, "{}: record {} has the label {}, but CIFAR-10's are 0 to 9", paths[file], i + 1,
              record[0]);
      *label++ = record[0];
      for (int64_t at = 1; at <= cifar_plane; ++at)
        for (int64_t channel = 0; channel < 3; ++channel) *pixel++ = record[channel * cifar_plane + at];
    }
  }
  return table;
}

}  // namespace reel::data
