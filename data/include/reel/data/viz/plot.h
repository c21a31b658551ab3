// Pictures as SVG. All text is escaped, and tensors may be on any device.
#pragma once

#include "reel/core/tensor.h"

namespace reel::viz {

/// A finished picture.
struct Figure {
  double width = 0, height = 0;
  std::string body;  ///< the elements inside <svg>

  /// Fit both for a file of its own and for a place in an HTML page.
  std::string svg() const;
  void save(const std::string& path) const;
};

/// Numbers to plot, from a tensor of any shape, a vector or a list.
struct Values : std::vector<double> {
  Values(const Tensor& tensor) : vector(tensor.to_vector<double>()) {}
  Values(std::initializer_list<double> values) : vector(values) {}
  template <class T>
  Values(const std::vector<T>& values) : vector(values.begin(), values.end()) {}
};

struct Range {
  double low = 0, high = 1;
};

struct PlotOptions {
  std::string title{}, x_label{}, y_label{};
  bool log_x = false, log_y = false;
  std::optional<Range> x_range{}, y_range{};  ///< by default, what holds all the data
  double width = 480, height = 320;
};

struct SeriesOptions {
  std::string label{};  ///< for the legend
  std::string color{};  ///< any CSS colour; by default the next of blue, orange, green...
  bool dashed = false;  ///< a dashed line, or hollow points
};

/// Lines and points on a pair of axes. Values that an axis cannot show (NaN, infinity, 0 on a log scale) are left out.
///
///     Plot({.title = "Loss", .log_y = true}).line(steps, losses, {.label = "train"}).save("loss.svg");
class Plot {
 public:
  explicit Plot(PlotOptions options = {}) : options_(std::move(options)) {}

  /// However long the series, the file keeps only the points that show at the plot's size.
  Plot& line(Values x, Values y, SeriesOptions options = {});
  Plot& points(Values x, Values y, SeriesOptions options = {});
  /// Tints the whole background by `field` [rows, columns], whose first row is at the bottom: -1 in the first series'
  /// blue, 0 white, 1 in the second's orange.
  Plot& shade(const Tensor& field);

  Figure figure() const;
  operator Figure() const { return figure(); }
  void save(const std::string& path) const { figure().save(path); }

 private:
  struct Series {
    Values x, y;
    SeriesOptions options;
    bool joined;
  };
  Plot& add(Series series);

  PlotOptions options_;
  std::vector<Series> series_;
  Tensor field_;
};

struct HeatMapOptions {
  std::string title{}, x_label{}, y_label{};
  std::vector<std::string> columns{}, rows{};  ///< names; by default 0, 1, 2...
  bool log_scale = false;                      ///< colours by log(1 + |value|), so that small counts show
};
/// A matrix as coloured cells: blue below 0, orange above. Up to 30 by 30, each cell also shows its value.
Figure heat_map(const Tensor& matrix, const HeatMapOptions& options = {});

struct ImageGridOptions {
  std::string title{};
  int64_t columns = 10;
  std::vector<std::string> captions{};  ///< one for each image; '\n' starts a new line
  std::vector<bool> marked{};           ///< images to frame and caption in red, such as mistakes
  /// For weights: each image is scaled by its own largest magnitude. One channel shows as blue, white and orange.
  bool signed_values = false;
  double size = 64;  ///< of an image's longer side
};
/// [N, H, W] or [N, C, H, W] with 1 or 3 channels: floats in [0, 1], or uint8.
Figure image_grid(const Tensor& images, const ImageGridOptions& options = {});

/// Figures side by side, in rows of `columns`.
Figure panels(const std::vector<Figure>& figures, int64_t columns = 2);
/// Shows the frames in turn, for ever. Needs no script.
Figure animation(const std::vector<Figure>& frames, double seconds_per_frame = 0.25);

}  // namespace reel::viz
