// Heat maps and grids of images.
#include <algorithm>
#include <cmath>

#include "reel/core/ops.h"
#include "reel/data/viz/page.h"
#include "viz/drawing.h"

namespace reel::viz {
namespace {

constexpr double margin = 10;
constexpr double widest_name = 130;

/// `values` in float64 on the CPU, outside any graph.
Tensor on_host(const Tensor& values) { return values.detach().to(Device::cpu()).to(DType::Float64); }

/// Divided by the largest finite magnitude.
Tensor normalized(const Tensor& values) {
  const auto largest = max(where(isfinite(values), abs(values), 0)).item<double>();
  return largest > 0 ? values / largest : values;
}

double widest(const std::vector<std::string>& texts, double size = font_size) {
  double width = 0;
  for (const std::string& text : texts) width = std::max(width, text_width(text, size));
  return width;
}

std::vector<std::string> axis_names(const std::vector<std::string>& given, int64_t count, const char* what) {
  require(given.empty() || std::ssize(given) == count, "heat_map: {} names do not fit {} {}", given.size(), count,
          what);
  std::vector<std::string> names;
  names.reserve(count);
  for (int64_t i = 0; i < count; ++i)
    names.push_back(given.empty() ? std::to_string(i) : shortened(given[i], widest_name));
  return names;
}

std::string cell_text(double value) {
  return value == std::round(value) && std::abs(value) < 1e7 ? fmt::format("{:.0f}", value)
                                                             : fmt::format("{:.3g}", value);
}

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    lines.emplace_back(text.substr(start, end - start));
  }
  return lines;
}

/// Weights [C, H, W] as pixels, with 0 as white in one channel and as grey in three.
Tensor signed_pixels(const Tensor& weights) {
  const Tensor levels = normalized(on_host(weights));
  return levels.size(0) == 1 ? diverging_colors(levels[0]) : 0.5 + 0.5 * levels;
}

}  // namespace

Figure heat_map(const Tensor& matrix, const HeatMapOptions& options) {
  require(matrix.dim() == 2 && matrix.numel() > 0, "heat_map: {} is not a matrix with values in it", matrix.shape());
  const int64_t rows = matrix.size(0), columns = matrix.size(1);
  const auto row_names = axis_names(options.rows, rows, "rows");
  const auto column_names = axis_names(options.columns, columns, "columns");
  const Tensor values = on_host(matrix);

  constexpr double value_size = 11;
  std::vector<std::string> texts;
  if (rows <= 30 && columns <= 30)
    for (const double value : values.to_vector<double>()) texts.push_back(cell_text(value));
  const double cell_width = texts.empty() ? std::min(30.0, 560.0 / double(columns))
                                          : std::max(32.0, std::round(widest(texts, value_size)) + 8);
  const double cell_height = texts.empty() ? std::min(30.0, 560.0 / double(rows)) : 30;

  // Where cells are smaller than a line of text, only some are named.
  const auto row_step = int64_t(std::ceil(16 / cell_height)), column_step = int64_t(std::ceil(28 / cell_width));
  const bool slanted = widest(column_names) > double(column_step) * cell_width - 2;
  const double names_height = slanted ? 0.75 * widest(column_names) + 20 : 24;
  const double names_width = std::max(widest(row_names) + 6, slanted ? 0.75 * text_width(column_names[0]) : 0);
  const Box area{std::round(names_width) + margin + (options.y_label.empty() ? 0 : 18),
                 options.title.empty() ? margin : title_height + 6, cell_width * double(columns),
                 cell_height * double(rows)};
  const double bottom = area.y + area.height;
  const auto x_of = [&](int64_t column) { return area.x + (double(column) + 0.5) * cell_width; };
  const auto y_of = [&](int64_t row) { return area.y + (double(row) + 0.5) * cell_height; };

  // Short of full strength, so that dark text can be read on any cell.
  const Tensor levels = 0.8 * normalized(options.log_scale ? sign(values) * log1p(abs(values)) : values);
  std::string body = svg_title(area.x, options.title) + svg_image(area, diverging_colors(levels)) + svg_frame(area);
  for (int64_t i = 0; i < std::ssize(texts); ++i) {
    const char* color = texts[i] == "0" ? "#aaa" : "#111";
    body += svg_text(x_of(i % columns), y_of(i / columns), texts[i], {.color = color, .size = value_size});
  }
  for (int64_t row = 0; row < rows; row += row_step)
    body += svg_text(area.x - 6, y_of(row), row_names[row], {.anchor = "end"});
  for (int64_t column = 0; column < columns; column += column_step)
    body += svg_text(x_of(column), bottom + 12, column_names[column],
                     slanted ? TextStyle{.anchor = "end", .angle = -45} : TextStyle{});
  body += svg_text(area.x + area.width / 2, bottom + names_height + 8, options.x_label);
  body += svg_text(12, area.y + area.height / 2, options.y_label, {.angle = -90});
  return {area.x + std::max(area.width, title_width(options.title)) + margin,
          bottom + names_height + (options.x_label.empty() ? 0 : 22), body};
}

Figure image_grid(const Tensor& images, const ImageGridOptions& options) {
  const Tensor pixels = image_stack("image_grid", images);
  const int64_t count = pixels.size(0);
  require(options.columns > 0 && options.size > 0, "image_grid: columns and size must be positive, not {} and {}",
          options.columns, options.size);
  for (const size_t given : {options.captions.size(), options.marked.size()})
    require(given == 0 || int64_t(given) == count, "image_grid: {} captions or marks do not fit {} images", given,
            count);

  constexpr double caption_size = 11, line_height = 13, gap = 8;
  const double zoom = options.size / double(std::max(pixels.size(2), pixels.size(3)));
  const double width = zoom * double(pixels.size(3)), height = zoom * double(pixels.size(2));
  double cell_width = width, cell_height = height;
  for (const std::string& caption : options.captions) {
    const std::vector<std::string> lines = lines_of(caption);
    cell_width = std::max(cell_width, std::min(widest_name, widest(lines, caption_size)));
    cell_height = std::max(cell_height, height + 4 + line_height * double(lines.size()));
  }
  const double top = options.title.empty() ? margin : title_height + 6;

  Figure figure{2 * margin + title_width(options.title), top, svg_title(margin, options.title)};
  for (int64_t i = 0; i < count; ++i) {
    const int64_t row = i / options.columns, column = i % options.columns;
    const double left = margin + double(column) * (cell_width + gap);
    const Box box{std::round(left + (cell_width - width) / 2), top + double(row) * (cell_height + gap), width, height};
    const char* red = !options.marked.empty() && options.marked[i] ? palette[3] : nullptr;
    const std::string caption = options.captions.empty() ? "" : options.captions[i];

    // A caption that was cut shows whole under the pointer.
    figure.body += caption.empty() ? "<g>" : "<g><title>" + escape_html(caption) + "</title>";
    figure.body += svg_image(box, options.signed_values ? signed_pixels(pixels[i]) : pixels[i]);
    figure.body += red ? svg_frame(box, red, 3) : svg_frame(box);
    double y = box.y + height - 2;
    for (const std::string& line : lines_of(caption))
      figure.body += svg_text(box.x + width / 2, y += line_height, shortened(line, cell_width, caption_size),
                              {.color = red, .size = caption_size});
    figure.body += "</g>\n";
    figure.width = std::max(figure.width, left + cell_width + margin);
    figure.height = box.y + cell_height + margin;
  }
  return figure;
}

}  // namespace reel::viz
