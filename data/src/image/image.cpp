#include <algorithm>
#include <cmath>
#include <cstring>

#include "atomic_file.h"
#include "formats/input.h"
#include "image/pixels.h"
#include "reel/core/ops/creation.h"
#include "reel/core/ops/views.h"
#include "reel/data/limits.h"

namespace reel::data {
namespace {

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

File open_stream(const std::string& path) {
  Descriptor descriptor = open_to_read(path);
  File file(fdopen(descriptor.get(), "rb"), std::fclose);
  require(file != nullptr, "cannot read {}: out of memory", path);
  descriptor.release();
  return file;
}

int64_t colour_channels(const Pixels& pixels) { return pixels.channels < 3 ? 1 : 3; }

/// Rec. 601, with weights whose sum keeps a grey pixel's value.
uint8_t brightness(const uint8_t* pixel, int64_t colours) {
  return colours == 1 ? pixel[0] : (299 * pixel[0] + 587 * pixel[1] + 114 * pixel[2] + 500) / 1000;
}

/// The grey level that shows what is drawn on a transparent ground.
int ground_for(const Pixels& pixels) {
  const int64_t colours = colour_channels(pixels);
  int64_t lightness = 0;
  for (size_t i = 0; i < pixels.values.size(); i += pixels.channels)
    lightness += (brightness(&pixels.values[i], colours) - 160) * pixels.values[i + colours];
  return lightness > 0 ? 0 : 255;
}

/// Without alpha, and in 1 or 3 channels.
Pixels with_channels(Pixels from, int64_t channels) {
  if (from.channels == channels) return from;
  const int64_t colours = colour_channels(from);
  const int ground = from.channels > colours ? ground_for(from) : 0;
  Pixels to{from.height, from.width, channels, {}, from.orientation};
  to.allocate();
  for (int64_t i = 0; i < from.height * from.width; ++i) {
    uint8_t* pixel = &from.values[i * from.channels];
    if (from.channels > colours)
      for (int c = 0; c < colours; ++c)
        pixel[c] = (pixel[c] * pixel[colours] + ground * (255 - pixel[colours]) + 127) / 255;
    for (int c = 0; c < channels; ++c)
      to.values[i * channels + c] = channels == colours ? pixel[c] : brightness(pixel, colours);
  }
  return to;
}

bool lies_on_its_side(const Pixels& pixels) { return pixels.orientation >= 5; }

Pixels upright(Pixels from) {
  if (from.orientation == 1) return from;
  const int turn = from.orientation;
  const bool sideways = lies_on_its_side(from);
  const bool from_right = turn == 2 || turn == 3 || turn == 7 || turn == 8;
  const bool from_bottom = turn == 3 || turn == 4 || turn == 6 || turn == 7;
  Pixels to{sideways ? from.width : from.height, sideways ? from.height : from.width, from.channels};
  uint8_t* next = to.allocate().row(0);
  for (int64_t y = 0; y < to.height; ++y) {
    for (int64_t x = 0; x < to.width; ++x) {
      const int64_t row = sideways ? x : y, column = sideways ? y : x;
      const uint8_t* line = from.row(from_bottom ? from.height - 1 - row : row);
      next = std::copy_n(line + (from_right ? from.width - 1 - column : column) * to.channels, to.channels, next);
    }
  }
  return to;
}

Tensor read_image(FILE* file, const std::string& name, const ImageOptions& options) {
  require(options.channels == 0 || options.channels == 1 || options.channels == 3,
          "load_image: an image has 1 or 3 channels, not {}", options.channels);
  const Pair size = options.size.value_or(0);
  if (options.size) require_image_size("load_image", size);
  Pixels pixels = decode(file, name, {.least_side = std::max(size.h, size.w)});
  const int64_t channels = options.channels > 0 ? options.channels : colour_channels(pixels);
  pixels = upright(with_channels(std::move(pixels), channels));
  if (!options.size || size == Pair(pixels.height, pixels.width)) return to_tensor(pixels);
  const auto height = double(pixels.height), width = double(pixels.width);
  const double scale = std::min(height / double(size.h), width / double(size.w));
  const double kept_height = scale * double(size.h), kept_width = scale * double(size.w);
  return to_tensor(
      resample(pixels, {(height - kept_height) / 2, (width - kept_width) / 2, kept_height, kept_width}, size));
}

/// The source pixels, from `first` on, that make one output pixel.
struct Taps {
  int64_t first;
  std::vector<float> weights;
};

/// A triangle filter, as wide as an output pixel when that is the larger.
std::vector<Taps> taps_along(int64_t source_size, double start, double length, int64_t size) {
  const double step = length / double(size), reach = std::max(step, 1.0);
  std::vector<Taps> all(size);
  for (int64_t i = 0; i < size; ++i) {
    const double centre = std::clamp(start + (double(i) + 0.5) * step - 0.5, 0.0, double(source_size - 1));
    Taps& taps = all[i];
    taps.first = std::max<int64_t>(0, int64_t(std::ceil(centre - reach)));
    float total = 0;
    for (int64_t at = taps.first; at < source_size && double(at) < centre + reach; ++at)
      total += taps.weights.emplace_back(1 - std::abs(double(at) - centre) / reach);
    for (float& weight : taps.weights) weight /= total;
  }
  return all;
}

uint8_t nearest_byte(float value) { return value > 0 ? uint8_t(int(std::min(value, 255.0F) * 2 + 1) / 2) : 0; }

}  // namespace

void require_image_size(const char* op, Pair size) {
  require(size.h > 0 && size.w > 0 && size.h <= limits::image_pixels / size.w,
          "{}: the size {} must be positive, and at most {} pixels", op, size, limits::image_pixels);
}

Pixels resample(const Pixels& from, const Region& region, Pair size) {
  const std::vector<Taps> rows = taps_along(from.height, region.top, region.height, size.h);
  const std::vector<Taps> columns = taps_along(from.width, region.left, region.width, size.w);
  Pixels to{size.h, size.w, from.channels};
  uint8_t* next = to.allocate().row(0);
  std::vector<float> line(from.width * from.channels);
  for (const Taps& row : rows) {
    std::ranges::fill(line, 0.0F);
    for (int64_t tap = 0; tap < std::ssize(row.weights); ++tap) {
      const uint8_t* source = from.row(row.first + tap);
      const float weight = row.weights[tap];
      for (size_t i = 0; i < line.size(); ++i) line[i] += weight * float(source[i]);
    }
    for (const Taps& column : columns) {
      for (int64_t c = 0; c < from.channels; ++c) {
        float sum = 0;
        for (int64_t tap = 0; tap < std::ssize(column.weights); ++tap)
          sum += column.weights[tap] * line[(column.first + tap) * from.channels + c];
        *next++ = nearest_byte(sum);
      }
    }
  }
  return to;
}

Pixels to_pixels(const char* op, const Tensor& image) {
  const Tensor planes = image.dim() == 2 ? unsqueeze(image.detach(), 0) : image.detach();
  require(planes.dim() == 3 && (planes.size(0) == 1 || planes.size(0) == 3) && planes.numel() > 0,
          "{}: an image is [H, W], [1, H, W] or [3, H, W] and not empty, unlike {}", op, image.shape());
  require(image.dtype() == DType::UInt8 || is_floating(image.dtype()),
          "{}: an image holds uint8, or floats in [0, 1], not {}", op, image.dtype());
  const Tensor interleaved = permute(planes, {1, 2, 0});
  Pixels pixels{planes.size(1), planes.size(2), planes.size(0)};
  if (image.dtype() == DType::UInt8)
    pixels.values = interleaved.to_vector<uint8_t>();
  else
    std::ranges::transform(interleaved.to_vector<float>(), pixels.allocate().row(0),
                           [](float value) { return nearest_byte(255 * value); });
  return pixels;
}

Tensor to_tensor(const Pixels& pixels) {
  const Shape shape{pixels.height, pixels.width, pixels.channels};
  return permute(from_bytes(std::as_bytes(std::span(pixels.values)), shape, DType::UInt8), {2, 0, 1});
}

Pixels image_header(const std::string& path) {
  Pixels header = decode(open_stream(path).get(), path, {.header_only = true});
  if (lies_on_its_side(header)) std::swap(header.height, header.width);
  return {header.height, header.width, colour_channels(header)};
}

Tensor load_image(const std::string& path, const ImageOptions& options) {
  return read_image(open_stream(path).get(), path, options);
}

Tensor decode_image(std::string_view bytes, const ImageOptions& options) {
  require(!bytes.empty(), "decode_image: there are no bytes");
  const File file(fmemopen(const_cast<char*>(bytes.data()), bytes.size(), "rb"), std::fclose);
  if (!file) throw std::bad_alloc();
  return read_image(file.get(), "decode_image", options);
}

bool is_image_file(const std::string& path) { return starts_as_image(open_plain(path)->peek(4)); }

void save_image(const Tensor& image, const std::string& path, const JpegOptions& options) {
  const char* extension = path.c_str() + (path.rfind('.') + 1);
  const bool png = strcasecmp(extension, "png") == 0;
  require(png || strcasecmp(extension, "jpg") == 0 || strcasecmp(extension, "jpeg") == 0,
          "cannot write {}: an image's name must end in .png, .jpg or .jpeg", path);
  write_file(path, png ? encode_png(image) : encode_jpeg(image, options), {.sync = false});
}

Tensor resize_image(const Tensor& image, Pair size) {
  require_image_size("resize_image", size);
  return to_tensor(resample(to_pixels("resize_image", image), size));
}

}  // namespace reel::data
