#include "viz/drawing.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "reel/core/ops/creation.h"
#include "reel/data/image.h"
#include "reel/data/viz/page.h"

namespace reel::viz {
namespace {

constexpr double title_size = 14;

bool continues_character(char byte) { return (uint8_t(byte) & 0xC0U) == 0x80U; }

/// The length in bytes of the character that `text` starts with; 0 if it is broken, or one that XML forbids.
size_t character_length(std::string_view text) {
  const auto lead = uint8_t(text[0]);
  if (lead < 0x80) return lead >= ' ' || lead == '\n' || lead == '\t' ? 1 : 0;
  const auto length = size_t(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7FU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!continues_character(byte)) return 0;
    code = code << 6U | (uint8_t(byte) & 0x3FU);
  }
  const uint32_t least = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
  const bool reserved = (code >= 0xD800 && code < 0xE000) || code == 0xFFFE || code == 0xFFFF || code > 0x10FFFF;
  return code >= least && !reserved ? length : 0;
}

std::string base64(std::string_view bytes) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - i);
    uint32_t group = 0;
    for (size_t j = 0; j < count; ++j) group |= uint32_t(uint8_t(bytes[i + j])) << (16 - 8 * j);
    for (size_t j = 0; j < 4; ++j) text += j <= count ? digits[group >> (18 - 6 * j) & 63U] : '=';
  }
  return text;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = character_length(text);
    result += length > 0 ? text.substr(0, length) : "\uFFFD";
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string svg_text(double x, double y, std::string_view text, const TextStyle& style) {
  if (text.empty()) return {};
  std::string element = fmt::format(R"(<text x="{:.1f}" y="{:.1f}" dy=".35em" text-anchor="{}")", x, y, style.anchor);
  if (style.angle != 0) element += fmt::format(R"~( transform="rotate({} {:.1f} {:.1f})")~", style.angle, x, y);
  if (style.color) element += fmt::format(R"( fill="{}")", style.color);
  if (style.size != font_size) element += fmt::format(R"( font-size="{}")", style.size);
  return element + ">" + escape_html(text) + "</text>\n";
}

std::string svg_title(double x, std::string_view title) {
  if (title.empty()) return {};
  return R"(<g font-weight="600">)" + svg_text(x, 15, title, {.anchor = "start", .size = title_size}) + "</g>";
}

double text_width(std::string_view text, double size) {
  double ems = 0;
  // Characters of three bytes and more are mostly square, as Chinese ones are.
  for (const char byte : text) ems += continues_character(byte) ? 0 : uint8_t(byte) >= 0xE0 ? 1 : 0.6;
  return ems * size;
}

double title_width(std::string_view title) { return text_width(title, title_size); }

std::string shortened(std::string_view text, double width, double size) {
  if (text_width(text, size) <= width) return std::string(text);
  size_t end = 0;
  for (double used = size; end < text.size(); ++end) {
    used += text_width(text.substr(end, 1), size);
    if (used > width) break;
  }
  return std::string(text.substr(0, end)) + "\u2026";
}

Tensor diverging_colors(const Tensor& values) {
  constexpr std::array<double, 3> blue = {0x2a, 0x6f, 0xbb}, orange = {0xe6, 0x7e, 0x17};
  const std::vector<double> levels = values.to_vector<double>();
  std::vector<uint8_t> pixels;
  for (size_t channel = 0; channel < 3; ++channel) {
    for (const double level : levels) {
      const double full = level < 0 ? blue[channel] : orange[channel];
      pixels.push_back(std::isnan(level) ? 160 : std::lround(std::lerp(255.0, full, std::min(std::abs(level), 1.0))));
    }
  }
  return tensor(pixels).reshape(values.shape().inserted(0, 3));
}

Tensor image_stack(const char* op, const Tensor& images) {
  const Shape shape = images.dim() == 3 ? images.shape().inserted(1, 1) : images.shape();
  require(shape.size() == 4 && (shape[1] == 1 || shape[1] == 3) && shape[2] > 0 && shape[3] > 0,
          "{}: {} is not a stack of images: that is [N, H, W], or [N, C, H, W] with 1 or 3 channels", op,
          images.shape());
  require(is_floating(images.dtype()) || images.dtype() == DType::UInt8,
          "{}: pixels are floats in [0, 1] or uint8, not {}", op, images.dtype());
  return images.detach().to(Device::cpu()).reshape(shape);
}

std::string svg_image(const Box& box, const Tensor& pixels, bool smooth) {
  return fmt::format(R"(<image x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" preserveAspectRatio="none"{})"
                     R"( href="data:image/png;base64,{}"/>)"
                     "\n",
                     box.x, box.y, box.width, box.height,
                     smooth ? "" : R"( image-rendering="optimizeSpeed" style="image-rendering:pixelated")",
                     base64(data::encode_png(pixels)));
}

std::string svg_frame(const Box& box, const char* color, double thickness) {
  return fmt::format(
      R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="none" stroke="{}" stroke-width="{}"/>)",
      box.x, box.y, box.width, box.height, color, thickness);
}

}  // namespace reel::viz
