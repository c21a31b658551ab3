#include "reel/data/viz/plot.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "reel/core/ops/elementwise.h"
#include "reel/core/ops/rearrange.h"
#include "reel/data/viz/page.h"
#include "viz/drawing.h"

namespace reel::viz {
namespace {

/// Multiples of a round step, 1, 2 or 5 times a power of ten: at most about `count` of them.
std::vector<double> round_numbers(Range range, double count, double least_step = 0) {
  const double rough = std::max((range.high - range.low) / count, least_step);
  const double power = std::pow(10.0, std::floor(std::log10(rough)));
  const double step = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
  std::vector<double> numbers;
  constexpr double slack = 1e-9;
  for (auto k = int64_t(std::ceil(range.low / step - slack)); double(k) <= range.high / step + slack; ++k)
    numbers.push_back(double(k) * step);
  return numbers;
}

std::string tick_label(double value) { return fmt::format("{:.12g}", value); }

class Axis {
 public:
  explicit Axis(bool log) : log_(log) {}

  /// The bound leaves room for the arithmetic below.
  bool shows(double value) const { return std::abs(value) < 1e290 && (!log_ || value > 1e-290); }

  void include(double value) { range_ = {std::min(range_.low, scaled(value)), std::max(range_.high, scaled(value))}; }

  /// Settles on `wanted`, or else on a little more than what was included.
  void fix(const std::optional<Range>& wanted) {
    if (wanted) {
      require(shows(wanted->low) && shows(wanted->high) && wanted->low < wanted->high,
              "plot: an axis cannot run from {} to {}: it must rise, and stay above 0 on a log scale", wanted->low,
              wanted->high);
      range_ = {scaled(wanted->low), scaled(wanted->high)};
    }
    if (range_.low > range_.high) range_ = {};
    const double span = range_.high - range_.low, size = std::max(std::abs(range_.low), log_ ? 1 : 1e-280);
    const double flat_margin = range_.low == 0 ? 1 : 0.1 * size;
    const double margin = span < 1e-9 * size ? flat_margin : wanted ? 0 : 0.04 * span;
    range_ = {range_.low - margin, range_.high + margin};
  }

  /// 0 at the low end, 1 at the high end. Values far outside are drawn nearer, where a renderer's floats still serve.
  double fraction(double value) const {
    return std::clamp((scaled(value) - range_.low) / (range_.high - range_.low), -1e3, 1e3);
  }

  std::vector<double> ticks(double count) const {
    if (!log_) return round_numbers(range_, count);
    const double decades = range_.high - range_.low;
    if (decades < 1) return round_numbers({std::pow(10.0, range_.low), std::pow(10.0, range_.high)}, count);
    const bool between = 3 * decades <= std::max(count, 9.0);
    std::vector<double> ticks;
    for (const double exponent : round_numbers({range_.low - 1, range_.high}, between ? 1e3 : count, 1)) {
      for (const double factor : {1, 2, 5}) {
        const double tick = factor * std::pow(10.0, exponent);
        if ((between || factor == 1) && std::abs(fraction(tick) - 0.5) < 0.5001) ticks.push_back(tick);
      }
    }
    return ticks;
  }

 private:
  double scaled(double value) const { return log_ ? std::log10(value) : value; }

  bool log_;
  Range range_{HUGE_VAL, -HUGE_VAL};
};

/// A place inside the axes, in pixels. NaN stands for a value that they cannot show.
struct Point {
  double x, y;
};

std::string move_to(char command, Point point) { return fmt::format("{}{:.1f} {:.1f}", command, point.x, point.y); }

/// Of the points that follow one another in one column of pixels, only the first, last, highest and lowest show.
std::string line_path(const std::vector<Point>& points) {
  std::string path;
  for (auto first = points.begin(); first != points.end();) {
    const auto end = std::find_if(first + 1, points.end(),
                                  [&](const Point& point) { return std::floor(point.x) != std::floor(first->x); });
    if (!std::isnan(first->x)) {
      const bool starts = first == points.begin() || std::isnan(first[-1].x);
      // With "h0", a point that stands alone shows as a dot.
      path += starts ? move_to('M', *first) + "h0" : move_to('L', *first);
      const auto [top, bottom] = std::minmax_element(first, end, [](Point a, Point b) { return a.y < b.y; });
      auto last = first;
      for (const auto kept : {std::min(top, bottom), std::max(top, bottom), end - 1})
        if (std::exchange(last, kept) != kept) path += move_to('L', *kept);
    }
    first = end;
  }
  return path;
}

std::string stroke(const std::string& path, std::string_view color, double thickness, bool dashed = false) {
  return fmt::format(R"(<path d="{}" fill="none" stroke="{}" stroke-width="{}" stroke-linecap="round")"
                     R"( stroke-linejoin="round"{}/>)"
                     "\n",
                     path, escape_html(color), thickness, dashed ? R"( stroke-dasharray="5 5")" : "");
}

std::string draw_series(const std::vector<Point>& points, bool joined, std::string_view color, bool dashed) {
  if (joined) return stroke(line_path(points), color, 1.8, dashed);
  std::string dots;
  for (const Point& point : points)
    if (!std::isnan(point.x)) dots += move_to('M', point) + "h0";
  return dashed ? stroke(dots, color, 6.5) + stroke(dots, "#fff", 3.5) : stroke(dots, color, 5);
}

}  // namespace

Plot& Plot::line(Values x, Values y, SeriesOptions options) {
  return add({std::move(x), std::move(y), std::move(options), true});
}

Plot& Plot::points(Values x, Values y, SeriesOptions options) {
  return add({std::move(x), std::move(y), std::move(options), false});
}

Plot& Plot::add(Series series) {
  require(series.x.size() == series.y.size(), "plot: {} values of x do not pair with {} of y", series.x.size(),
          series.y.size());
  if (series.options.color.empty()) series.options.color = palette[series_.size() % palette.size()];
  series_.push_back(std::move(series));
  return *this;
}

Plot& Plot::shade(const Tensor& field) {
  require(field.dim() == 2 && field.numel() > 0, "plot: shade needs a matrix, not {}", field.shape());
  // Half strength, so that points of the same colours stand out.
  field_ = diverging_colors(0.5 * clamp(flip(field.detach().to(DType::Float32), {0}), -1, 1));
  return *this;
}

Figure Plot::figure() const {
  const auto& [title, x_label, y_label, log_x, log_y, x_range, y_range, width, height] = options_;
  require(width >= 120 && height >= 120 && width + height < 1e5, "plot: cannot draw at a size of {} by {}", width,
          height);
  Axis across(log_x), up(log_y);
  const auto shown = [&](const Series& series, size_t i) { return across.shows(series.x[i]) && up.shows(series.y[i]); };
  for (const Series& series : series_) {
    for (size_t i = 0; i < series.x.size(); ++i) {
      if (!shown(series, i)) continue;
      across.include(series.x[i]);
      up.include(series.y[i]);
    }
  }
  across.fix(x_range);
  up.fix(y_range);

  const std::vector<double> y_ticks = up.ticks(height / 45);
  double tick_width = 30;
  for (const double tick : y_ticks) tick_width = std::max(tick_width, text_width(tick_label(tick)));
  const double left = std::round(tick_width) + (y_label.empty() ? 12 : 30), right = width - 18;
  std::string body = svg_title(left, title);

  // The legend goes above the axes, where it hides no data.
  Point key{left, title.empty() ? 0 : title_height};
  for (const Series& series : series_) {
    const auto& [label, color, dashed] = series.options;
    if (label.empty()) continue;
    const double entry_width = 36 + text_width(label);
    if (key.x > left && key.x + entry_width > width) key = {left, key.y + 18};
    const double y = key.y + 9;
    const auto sample =
        series.joined ? std::vector<Point>{{key.x, y}, {key.x + 16, y}} : std::vector{Point{key.x + 12, y}};
    body += draw_series(sample, series.joined, color, dashed) + svg_text(key.x + 22, y, label, {.anchor = "start"});
    key.x += entry_width;
  }
  const double top = key.y + (key.x > left ? 22 : 8), bottom = std::max(top + 20, height - (x_label.empty() ? 28 : 46));
  const Box area{left, top, right - left, bottom - top};

  if (field_.defined()) body += svg_image(area, field_, true);
  std::string grid;
  for (const double tick : across.ticks(width / 70)) {
    const double x = left + area.width * across.fraction(tick);
    grid += fmt::format("M{:.1f} {}V{}", x, top, bottom);
    body += svg_text(x, bottom + 13, tick_label(tick));
  }
  for (const double tick : y_ticks) {
    const double y = bottom - area.height * up.fraction(tick);
    grid += fmt::format("M{} {:.1f}H{}", left, y, right);
    body += svg_text(left - 6, y, tick_label(tick), {.anchor = "end"});
  }
  body += fmt::format(R"(<path d="{}" stroke="#000" stroke-opacity=".08"/>)", grid) + svg_frame(area);
  body +=
      svg_text((left + right) / 2, bottom + 32, x_label) + svg_text(12, (top + bottom) / 2, y_label, {.angle = -90});

  // An inner <svg> clips what it holds, and unlike a clip path needs no id that is unique in the page.
  body += fmt::format(R"(<svg x="{}" y="{}" width="{}" height="{}">)", left, top, area.width, area.height);
  for (const Series& series : series_) {
    std::vector<Point> points(series.x.size(), {NAN, NAN});
    for (size_t i = 0; i < points.size(); ++i)
      if (shown(series, i))
        points[i] = {area.width * across.fraction(series.x[i]), area.height * (1 - up.fraction(series.y[i]))};
    body += draw_series(points, series.joined, series.options.color, series.options.dashed);
  }
  return {width, height, body + "</svg>\n"};
}

}  // namespace reel::viz
