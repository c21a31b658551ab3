// libpng and libjpeg report errors through a callback that must not return. Ours throw.
#include <libexif/exif-data.h>
#include <png.h>

#include <cstdio>  // jpeglib.h needs it first
#include <cstdlib>

#include <jpeglib.h>
// These need jpeglib.h first.
#include <jerror.h>

#include "formats/input.h"
#include "image/pixels.h"
#include "reel/data/limits.h"

namespace reel::data {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view png_magic = "\x89PNG", jpeg_magic = "\xFF\xD8\xFF", exif_magic = "Exif\0\0"sv;
constexpr int most_jpeg_scans = 500;  ///< real files have about ten, and each is a pass over the whole image

void require_within_limits(const std::string& name, int64_t height, int64_t width) {
  require(std::max(height, width) <= limits::image_side && height * width <= limits::image_pixels,
          "{}: it has {} x {} pixels, but the limit is {} in all and {} a side", name, width, height,
          limits::image_pixels, limits::image_side);
}

int orientation_in(const std::string& exif) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(exif.data()), exif.size()), exif_data_unref);
  const ExifEntry* entry = data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (!entry || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

[[noreturn]] void throw_png_error(png_structp png, const char* cause) {
  fail("{}: the PNG is damaged or cut off ({})", static_cast<const char*>(png_get_error_ptr(png)), cause);
}
void ignore_png_warning(png_structp /*png*/, const char* /*warning*/) {}

struct PngReader {
  png_structp png;
  png_infop info = png_create_info_struct(png);
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }
};

struct PngWriter {
  png_structp png;
  png_infop info = png_create_info_struct(png);
  ~PngWriter() { png_destroy_write_struct(&png, &info); }
};

Pixels decode_png(FILE* file, std::string name, const DecodeOptions& options) {
  const PngReader reader{
      png_create_read_struct(PNG_LIBPNG_VER_STRING, name.data(), throw_png_error, ignore_png_warning)};
  png_structp png = reader.png;
  png_infop info = reader.info;
  if (!info) throw std::bad_alloc();
  png_init_io(png, file);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // ours come with a better message
  // Values are taken as stored, so profiles and texts need not be unpacked.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, reinterpret_cast<png_const_bytep>("iCCP\0iTXt\0zTXt"), 3);
  png_read_info(png, info);
  Pixels pixels{png_get_image_height(png, info), png_get_image_width(png, info)};
  require_within_limits(name, pixels.height, pixels.width);
  png_set_expand(png);
  png_set_scale_16(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  pixels.channels = png_get_channels(png, info);
  if (!options.header_only) {
    pixels.allocate();
    for (int pass = 0; pass < passes; ++pass)
      for (int64_t y = 0; y < pixels.height; ++y) png_read_row(png, pixels.row(y), nullptr);
    png_read_end(png, info);
  }
  png_uint_32 exif_size = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(png, info, &exif_size, &exif))
    pixels.orientation = orientation_in(std::string(exif_magic).append(exif, exif + exif_size));
  return pixels;
}

/// A compressor or a decompressor, whose errors start with `name`.
template <class Codec>
struct Jpeg : Codec {
  explicit Jpeg(std::string label) : Codec{}, name(std::move(label)) {
    this->err = jpeg_std_error(&errors);
    this->client_data = &name;
    errors.error_exit = [](j_common_ptr codec) {
      std::array<char, JMSG_LENGTH_MAX> cause{};
      codec->err->format_message(codec, cause.data());
      fail("{}: the JPEG is damaged or cut off ({})", *static_cast<std::string*>(codec->client_data), cause.data());
    };
    errors.emit_message = [](j_common_ptr codec, int /*level*/) {
      // libjpeg would only warn, and paint the rest grey.
      if (codec->err->msg_code == JWRN_JPEG_EOF || codec->err->msg_code == JWRN_HIT_MARKER)
        codec->err->error_exit(codec);
    };
  }
  Jpeg(const Jpeg&) = delete;
  Jpeg& operator=(const Jpeg&) = delete;
  ~Jpeg() { jpeg_destroy(reinterpret_cast<j_common_ptr>(static_cast<Codec*>(this))); }

  jpeg_error_mgr errors{};
  std::string name;
};

Pixels decode_jpeg(FILE* file, const std::string& name, const DecodeOptions& options) {
  Jpeg<jpeg_decompress_struct> jpeg(name);
  jpeg_create_decompress(&jpeg);
  jpeg_progress_mgr progress{};
  progress.progress_monitor = [](j_common_ptr codec) {
    require(reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number <= most_jpeg_scans,
            "{}: the JPEG has more than the limit of {} scans", *static_cast<std::string*>(codec->client_data),
            most_jpeg_scans);
  };
  jpeg.progress = &progress;
  jpeg_stdio_src(&jpeg, file);
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xFFFF);
  jpeg_read_header(&jpeg, TRUE);
  require_within_limits(name, jpeg.image_height, jpeg.image_width);
  const int64_t side = std::min(jpeg.image_height, jpeg.image_width);
  while (options.least_side > 0 && jpeg.scale_denom < 8 && side >= options.least_side * 2 * jpeg.scale_denom)
    jpeg.scale_denom *= 2;
  jpeg_calc_output_dimensions(&jpeg);

  Pixels pixels{jpeg.output_height, jpeg.output_width, jpeg.output_components == 1 ? 1 : 3};
  for (auto* marker = jpeg.marker_list; marker; marker = marker->next)
    if (const std::string exif(marker->data, marker->data + marker->data_length); exif.starts_with(exif_magic))
      pixels.orientation = orientation_in(exif);
  if (options.header_only) return pixels;
  const bool cmyk = jpeg.out_color_space == JCS_CMYK;
  require(cmyk || jpeg.output_components == pixels.channels,
          "{}: the JPEG has {} channels, and is not grey, RGB or CMYK", name, jpeg.output_components);

  jpeg_start_decompress(&jpeg);
  pixels.allocate();
  std::vector<uint8_t> inks(cmyk ? 4 * pixels.width : 0);
  for (int64_t y = 0; y < pixels.height; ++y) {
    uint8_t* row = cmyk ? inks.data() : pixels.row(y);
    jpeg_read_scanlines(&jpeg, &row, 1);
    if (!cmyk) continue;
    const auto light = [&](uint8_t ink) { return jpeg.saw_Adobe_marker ? ink : 255 - ink; };  // Adobe inverts them
    for (int64_t x = 0; x < pixels.width; ++x)
      for (int c = 0; c < 3; ++c)
        pixels.row(y)[3 * x + c] = (light(row[4 * x + c]) * light(row[4 * x + 3]) + 127) / 255;
  }
  return pixels;
}

}  // namespace

bool starts_as_image(std::string_view head) { return head.starts_with(png_magic) || head.starts_with(jpeg_magic); }

Pixels decode(FILE* file, const std::string& name, const DecodeOptions& options) {
  std::string head(64, '\0');
  head.resize(std::fread(head.data(), 1, head.size(), file));
  require(std::fseek(file, 0, SEEK_SET) == 0, "cannot read {}", name);
  if (head.starts_with(png_magic)) return decode_png(file, name, options);
  if (head.starts_with(jpeg_magic)) return decode_jpeg(file, name, options);
  const std::string cause = mishap(head);
  fail("{}: {}", name, cause.empty() ? "it is not a PNG or JPEG image; convert it to one of those" : cause);
}

std::string encode_png(const Tensor& image) {
  const Pixels pixels = to_pixels("encode_png", image);
  std::string name = "encode_png", bytes;
  const PngWriter writer{
      png_create_write_struct(PNG_LIBPNG_VER_STRING, name.data(), throw_png_error, ignore_png_warning)};
  png_structp png = writer.png;
  png_infop info = writer.info;
  if (!info) throw std::bad_alloc();
  const auto append = [](png_structp from, png_bytep data, size_t count) {
    static_cast<std::string*>(png_get_io_ptr(from))->append(data, data + count);
  };
  png_set_write_fn(png, &bytes, append, [](png_structp) {});
  png_set_IHDR(png, info, pixels.width, pixels.height, 8,
               pixels.channels == 1 ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE,
               PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_write_info(png, info);
  for (int64_t y = 0; y < pixels.height; ++y) png_write_row(png, pixels.row(y));
  png_write_end(png, nullptr);
  return bytes;
}

std::string encode_jpeg(const Tensor& image, const JpegOptions& options) {
  require(options.quality >= 1 && options.quality <= 100, "encode_jpeg: the quality is {}, but must be 1 to 100",
          options.quality);
  Pixels pixels = to_pixels("encode_jpeg", image);
  require_within_limits("encode_jpeg", pixels.height, pixels.width);
  Jpeg<jpeg_compress_struct> jpeg("encode_jpeg");
  jpeg_create_compress(&jpeg);
  unsigned char* memory = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &memory, &size);
  jpeg.image_height = pixels.height;
  jpeg.image_width = pixels.width;
  jpeg.input_components = int(pixels.channels);
  jpeg.in_color_space = pixels.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, options.quality, TRUE);
  jpeg_start_compress(&jpeg, TRUE);
  for (int64_t y = 0; y < pixels.height; ++y) {
    uint8_t* row = pixels.row(y);
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  const std::unique_ptr<unsigned char, void (*)(void*)> owner(memory, std::free);
  return {memory, memory + size};
}

}  // namespace reel::data
