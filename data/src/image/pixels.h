// Images as the codecs give and take them.
#pragma once

#include <cstdio>

#include "reel/data/image.h"

namespace reel::data {

/// Row by row, with the channels of a pixel together.
struct Pixels {
  int64_t height = 0, width = 0, channels = 0;
  std::vector<uint8_t> values{};
  int orientation = 1;  ///< EXIF's: what must still be done to show it upright

  Pixels& allocate() {
    values.resize(height * width * channels);
    return *this;
  }
  uint8_t* row(int64_t y) { return values.data() + y * width * channels; }
  const uint8_t* row(int64_t y) const { return values.data() + y * width * channels; }
};

struct DecodeOptions {
  bool header_only = false;
  int64_t least_side = 0;  ///< if set, the decoder may shrink the image as long as both sides keep this length
};

bool starts_as_image(std::string_view head);
/// PNG or JPEG. With 2 or 4 channels, the last is alpha.
Pixels decode(FILE* file, const std::string& name, const DecodeOptions& options);

/// The upright size and the channels (1 or 3) of an image file, without its values.
Pixels image_header(const std::string& path);

void require_image_size(const char* op, Pair size);
Pixels to_pixels(const char* op, const Tensor& image);
Tensor to_tensor(const Pixels& pixels);

/// A part of an image, in pixels and fractions of them.
struct Region {
  double top, left, height, width;
};
Pixels resample(const Pixels& from, const Region& region, Pair size);
inline Pixels resample(const Pixels& from, Pair size) {
  return resample(from, {0, 0, double(from.height), double(from.width)}, size);
}

}  // namespace reel::data
