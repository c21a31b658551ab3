// An image is a tensor [C, H, W] with 1 (grey) or 3 (RGB) channels. These functions give uint8 on the CPU. They also
// take [H, W], floats in [0, 1], and any device.
#pragma once

#include "reel/data/dataset.h"

namespace reel::data {

struct ImageOptions {
  int channels = 0;            ///< 1 or 3; 0 for what the file has
  std::optional<Pair> size{};  ///< scale until it covers this size, and keep the centre
};

/// PNG or JPEG, whatever the name says, turned upright as its EXIF data asks. What is transparent becomes white behind
/// dark content, and black behind light content.
Tensor load_image(const std::string& path, const ImageOptions& options = {});
Tensor decode_image(std::string_view bytes, const ImageOptions& options = {});
/// Whether the file starts as a PNG or a JPEG does.
bool is_image_file(const std::string& path);

struct JpegOptions {
  int quality = 95;
};
std::string encode_png(const Tensor& image);
std::string encode_jpeg(const Tensor& image, const JpegOptions& options = {});
/// The path ends in .png, .jpg or .jpeg.
void save_image(const Tensor& image, const std::string& path, const JpegOptions& options = {});

/// Bilinear, and antialiased when it shrinks.
Tensor resize_image(const Tensor& image, Pair size);

/// A photo or drawing of one digit as MNIST would hold it: [1, 28, 28], light on black, fitted to 20 x 20 and centred
/// by mass. Throws if the picture is blank.
Tensor digit_from_photo(const Tensor& image);
/// Whether the images are prepared in that way, so that a model trained on them wants digit_from_photo().
bool looks_like_mnist(const Dataset& images);

}  // namespace reel::data
