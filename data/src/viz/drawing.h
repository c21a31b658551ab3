// What the pictures share: text, colours and bitmaps.
#pragma once

#include <array>

#include "reel/core/tensor.h"

namespace reel::viz {

/// Valid UTF-8 with no control character but tab and newline: anything else becomes U+FFFD.
std::string printable(std::string_view text);

constexpr double font_size = 12;
constexpr double title_height = 26;

struct TextStyle {
  const char* anchor = "middle";  ///< or "start", or "end"
  double angle = 0;
  const char* color = nullptr;
  double size = font_size;
};
/// A <text> element, vertically centred on `y`.
std::string svg_text(double x, double y, std::string_view text, const TextStyle& style = {});
/// A figure's heading, for the top `title_height` of it.
std::string svg_title(double x, std::string_view title);
/// An estimate: the font is the viewer's.
double text_width(std::string_view text, double size = font_size);
double title_width(std::string_view title);
/// Cut to `width`, with an ellipsis.
std::string shortened(std::string_view text, double width, double size = font_size);

constexpr std::array<const char*, 8> palette = {"#2a6fbb", "#e67e17", "#2f9a58", "#c93a3a",
                                                "#8558b5", "#8a5a44", "#d062a8", "#666666"};
/// uint8 [3, H, W] from [H, W]: -1 is the palette's blue, 0 white, 1 its orange, NaN grey.
Tensor diverging_colors(const Tensor& values);

/// [N, C, H, W] on the CPU and outside any graph, from [N, H, W] or [N, C, H, W] of floats or uint8.
Tensor image_stack(const char* op, const Tensor& images);

struct Box {
  double x, y, width, height;
};
/// An <image> element that holds `pixels` [C, H, W] itself.
std::string svg_image(const Box& box, const Tensor& pixels, bool smooth = false);
std::string svg_frame(const Box& box, const char* color = "#bbb", double thickness = 1);

}  // namespace reel::viz
