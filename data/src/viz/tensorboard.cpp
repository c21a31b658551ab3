// An event file is a row of checksummed records, each an Event of TensorFlow's event.proto.
#include "reel/data/viz/tensorboard.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <protozero/pbf_writer.hpp>
#include <ranges>
#include <set>

#include "reel/core/autograd.h"
#include "reel/core/ops.h"
#include "reel/data/image.h"
#include "viz/drawing.h"

namespace reel::viz {
namespace {

using Message = protozero::pbf_writer;

// The numbers of the fields that we write, by message.
// clang-format off
namespace event { enum : uint32_t { WallTime = 1, Step = 2, FileVersion = 3, Graph = 4, Summary = 5, SessionLog = 7 }; }
namespace session_log { enum : uint32_t { Status = 1 }; constexpr int32_t start = 1; }
namespace summary { enum : uint32_t { Value = 1 }; }
namespace value { enum : uint32_t { Tag = 1, Number = 2, Image = 4, Histogram = 5 }; }
namespace image { enum : uint32_t { Height = 1, Width = 2, Channels = 3, Encoded = 4 }; }
namespace histogram { enum : uint32_t { Min = 1, Max = 2, Count = 3, Sum = 4, SumSquares = 5, Limits = 6, Buckets = 7 }; }
namespace graph { enum : uint32_t { Node = 1 }; }
namespace node { enum : uint32_t { Name = 1, Op = 2, Input = 3, Attribute = 5 }; }
namespace attribute { enum : uint32_t { Key = 1, Value = 2, List = 1, Text = 2, Shape = 7, Dim = 2, Size = 1 }; }
// clang-format on

uint32_t masked_crc32c(std::string_view bytes) {
  static constexpr auto table = [] {
    std::array<uint32_t, 256> remainders{};
    for (uint32_t i = 0; i < 256; ++i) {
      remainders[i] = i;
      for (int bit = 0; bit < 8; ++bit) remainders[i] = remainders[i] >> 1U ^ (remainders[i] & 1U) * 0x82F63B78U;
    }
    return remainders;
  }();
  uint32_t crc = ~0U;
  for (const char byte : bytes) crc = crc >> 8U ^ table[(crc ^ uint8_t(byte)) & 0xFFU];
  return std::rotr(~crc, 15) + 0xA282EAD8U;
}

template <class Integer>
std::string little_endian(Integer number) {
  std::string bytes;
  for (size_t i = 0; i < sizeof number; ++i) bytes += char(number >> 8 * i);
  return bytes;
}

double wall_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// The HistogramProto of the finite numbers; empty if there are none.
template <class T>
std::string histogram_of(const Tensor& values) {
  const Tensor on_host = values.detach().to(Device::cpu()).to(dtype_of<T>()).contiguous();
  auto numbers = on_host.data<T>() | std::views::filter([](T number) { return std::isfinite(number); });
  double low = HUGE_VAL, high = -HUGE_VAL, total = 0, squares = 0;
  int64_t count = 0;
  for (const double number : numbers) {
    low = std::min(low, number);
    high = std::max(high, number);
    total += number;
    squares += number * number;
    ++count;
  }
  if (count == 0) return {};

  // Halves, since the whole span may overflow.
  const double half_span = high / 2 - low / 2;
  const int size = half_span > 1e-300 ? 64 : 1;
  const double buckets_per_half = size > 1 ? size / half_span : 0;
  std::vector<double> limits(size), buckets(size);
  for (int i = 0; i < size; ++i) limits[i] = std::lerp(low, high, (i + 1.0) / size);
  for (const double number : numbers) buckets[std::min(size - 1, int((number / 2 - low / 2) * buckets_per_half))] += 1;

  std::string bytes;
  Message message(bytes);
  message.add_double(histogram::Min, low);
  message.add_double(histogram::Max, high);
  message.add_double(histogram::Count, double(count));
  message.add_double(histogram::Sum, total);
  message.add_double(histogram::SumSquares, squares);
  message.add_packed_double(histogram::Limits, limits.begin(), limits.end());
  message.add_packed_double(histogram::Buckets, buckets.begin(), buckets.end());
  return bytes;
}

/// TensorBoard nests nodes by the slashes in their names, and needs each name once.
std::vector<std::string> node_names(const std::vector<TapeEntry>& tape) {
  std::vector<std::string> names;
  std::set<std::string> taken;
  std::map<std::string, int64_t> repeats;
  for (const TapeEntry& entry : tape) {
    std::string path =
        printable((entry.scope.empty() ? "" : entry.scope + "/") + (entry.name.empty() ? entry.op : entry.name));
    // In the name of an input, these would mean an output's number and a control edge.
    std::replace_if(path.begin(), path.end(), [](char c) { return c == ':' || c == '^'; }, '_');
    std::string name = path;
    while (!taken.insert(name).second) name = fmt::format("{}_{}", path, ++repeats[path]);
    names.push_back(name);
  }
  return names;
}

template <class Fill>
void write_attribute(Message& parent, const char* key, const Fill& fill) {
  Message entry(parent, node::Attribute);
  entry.add_string(attribute::Key, key);
  Message content(entry, attribute::Value);
  fill(content);
}

void write_graph(Message message, const std::vector<TapeEntry>& tape) {
  const std::vector<std::string> names = node_names(tape);
  for (size_t i = 0; i < tape.size(); ++i) {
    Message entry(message, graph::Node);
    entry.add_string(node::Name, names[i]);
    entry.add_string(node::Op, printable(tape[i].op));
    for (const size_t input : tape[i].inputs) entry.add_string(node::Input, names[input]);
    write_attribute(entry, "dtype",
                    [&](Message& content) { content.add_string(attribute::Text, to_string(tape[i].dtype)); });
    write_attribute(entry, "_output_shapes", [&](Message& content) {
      // Built apart, since protozero drops a nested message that is empty, as a scalar's shape is.
      std::string shape;
      Message dims(shape);
      for (const int64_t size : tape[i].shape) Message(dims, attribute::Dim).add_int64(attribute::Size, size);
      Message(content, attribute::List).add_message(attribute::Shape, shape);
    });
  }
}

/// [N, C, H, W] as one [C, H', W'], with a grey line between neighbours.
Tensor tiled(const Tensor& pixels) {
  constexpr int64_t gap = 2;
  const int64_t count = pixels.size(0), columns = std::min<int64_t>(count, 8), rows = (count + columns - 1) / columns;
  const int64_t height = pixels.size(2), width = pixels.size(3);
  const double grey = pixels.dtype() == DType::UInt8 ? 128 : 0.5;
  Tensor sheet =
      full({pixels.size(1), rows * (height + gap) - gap, columns * (width + gap) - gap}, grey, pixels.options());
  for (int64_t i = 0; i < count; ++i)
    narrow(narrow(sheet, 1, i / columns * (height + gap), height), 2, i % columns * (width + gap), width)
        .copy_(pixels[i]);
  return sheet;
}

}  // namespace

class SummaryWriter::Log {
 public:
  Log(const std::string& folder, double flush_secs) : flush_secs_(flush_secs) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    require(!error, "SummaryWriter: cannot make the folder {}: {}", folder, error.message());
    // TensorBoard reads a folder's files in the order of their names, so a later writer's must sort later.
    do {
      path_ = fmt::format("{}/events.out.tfevents.{:.6f}.{}", folder, wall_time(), getpid());
      file_ = std::fopen(path_.c_str(), "wbxe");
    } while (!file_ && errno == EEXIST);
    check(file_ != nullptr);
  }
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;
  ~Log() { std::fclose(file_); }

  template <class Fill>
  void add_event(int64_t step, const Fill& fill) {
    const double now = wall_time();
    std::string bytes;
    Message message(bytes);
    message.add_double(event::WallTime, now);
    message.add_int64(event::Step, step);
    fill(message);
    const std::string length = little_endian<uint64_t>(bytes.size());
    const std::string record =
        length + little_endian(masked_crc32c(length)) + bytes + little_endian(masked_crc32c(bytes));
    check(std::fwrite(record.data(), 1, record.size(), file_) == record.size());
    if (now - flushed_ >= flush_secs_) flush();
  }

  template <class Fill>
  void add_value(const std::string& tag, int64_t step, const Fill& fill) {
    add_event(step, [&](Message& message) {
      Message values(message, event::Summary);
      Message entry(values, summary::Value);
      entry.add_string(value::Tag, printable(tag));
      fill(entry);
    });
  }

  void flush() {
    flushed_ = wall_time();
    check(std::fflush(file_) == 0);
  }

 private:
  void check(bool worked) const {
    if (!worked) fail("SummaryWriter: cannot write {}: {}", path_, std::strerror(errno));
  }

  std::string path_;
  std::FILE* file_ = nullptr;
  double flush_secs_, flushed_ = 0;
};

SummaryWriter::SummaryWriter(const std::string& log_dir, const SummaryOptions& options)
    : log_(std::make_unique<Log>(log_dir, options.flush_secs)) {
  log_->add_event(0, [](Message& message) { message.add_string(event::FileVersion, "brain.Event:2"); });
  if (options.purge_step) {
    // Twice: some of TensorBoard's readers take the first start that they see for the run's own, and purge nothing.
    for (int i = 0; i < 2; ++i)
      log_->add_event(*options.purge_step, [](Message& message) {
        Message(message, event::SessionLog).add_enum(session_log::Status, session_log::start);
      });
  }
  flush();
}

SummaryWriter::SummaryWriter(SummaryWriter&&) noexcept = default;
SummaryWriter& SummaryWriter::operator=(SummaryWriter&&) noexcept = default;
SummaryWriter::~SummaryWriter() = default;

void SummaryWriter::add_scalar(const std::string& tag, double value, int64_t step) {
  log_->add_value(tag, step, [&](Message& entry) { entry.add_float(value::Number, float(value)); });
}

void SummaryWriter::add_scalar(const std::string& tag, const Tensor& value, int64_t step) {
  require(value.numel() == 1, "add_scalar: \"{}\" has shape {}, and is not a single value", tag, value.shape());
  add_scalar(tag, value.item<double>(), step);
}

void SummaryWriter::add_histogram(const std::string& tag, const Tensor& values, int64_t step) {
  // Float32 weights on the CPU, the large and usual case, are read where they lie.
  const std::string bytes =
      values.dtype() == DType::Float32 ? histogram_of<float>(values) : histogram_of<double>(values);
  if (!bytes.empty()) log_->add_value(tag, step, [&](Message& entry) { entry.add_message(value::Histogram, bytes); });
}

void SummaryWriter::add_image(const std::string& tag, const Tensor& image, int64_t step) {
  require(image.dim() == 2 || (image.dim() == 3 && (image.size(0) == 1 || image.size(0) == 3)),
          "add_image: {} is not an image: that is [H, W], or [C, H, W] with 1 or 3 channels", image.shape());
  add_images(tag, unsqueeze(image.detach(), 0), step);
}

void SummaryWriter::add_images(const std::string& tag, const Tensor& images, int64_t step) {
  const Tensor pixels = image_stack("add_images", images);
  require(pixels.size(0) > 0, "add_images: {} holds no image", images.shape());
  const Tensor sheet = tiled(pixels);
  log_->add_value(tag, step, [&](Message& entry) {
    Message picture(entry, value::Image);
    picture.add_int64(image::Height, sheet.size(1));
    picture.add_int64(image::Width, sheet.size(2));
    picture.add_int64(image::Channels, sheet.size(0));
    picture.add_bytes(image::Encoded, data::encode_png(sheet));
  });
}

void SummaryWriter::add_graph(const Tensor& output) {
  require(
      output.requires_grad(),
      "add_graph: nothing was recorded for this tensor: it needs an input that requires a gradient, outside NoGrad");
  log_->add_event(0, [&](Message& message) { write_graph({message, event::Graph}, tape_of(output)); });
}

void SummaryWriter::flush() { log_->flush(); }

}  // namespace reel::viz
