// Finished pictures, and putting them together.
#include <algorithm>

#include "reel/data/files.h"
#include "reel/data/viz/plot.h"
#include "viz/drawing.h"

namespace reel::viz {

std::string Figure::svg() const {
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:.0f}" height="{1:.0f}" viewBox="0 0 {0:.0f} {1:.0f}")"
      R"( font-family="system-ui, Helvetica, Arial, sans-serif" font-size="{2}" fill="#333">)"
      R"(<rect width="100%" height="100%" fill="#fff"/>)"
      "\n{3}</svg>\n",
      width, height, font_size, body);
}

void Figure::save(const std::string& path) const { data::write_file(path, svg(), {.sync = false}); }

Figure panels(const std::vector<Figure>& figures, int64_t columns) {
  require(columns > 0, "panels: columns must be positive, not {}", columns);
  std::vector<double> widths(std::min(figures.size(), size_t(columns)));
  for (size_t i = 0; i < figures.size(); ++i) widths[i % columns] = std::max(widths[i % columns], figures[i].width);
  Figure whole;
  double left = 0, top = 0;
  for (size_t i = 0; i < figures.size(); left += widths[i++ % columns]) {
    if (i % columns == 0) {
      left = 0;
      top = whole.height;
    }
    whole.body += fmt::format("<g transform=\"translate({:.0f} {:.0f})\">\n{}</g>\n", left, top, figures[i].body);
    whole.width = std::max(whole.width, left + figures[i].width);
    whole.height = std::max(whole.height, top + figures[i].height);
  }
  return whole;
}

Figure animation(const std::vector<Figure>& frames, double seconds_per_frame) {
  require(seconds_per_frame > 0, "animation: seconds_per_frame must be positive, not {}", seconds_per_frame);
  Figure whole;
  const auto count = double(frames.size());
  for (size_t i = 0; i < frames.size(); ++i) {
    whole.width = std::max(whole.width, frames[i].width);
    whole.height = std::max(whole.height, frames[i].height);
    // A viewer that does not animate shows the last frame.
    const char* at_rest = i + 1 == frames.size() ? "visible" : "hidden";
    whole.body += fmt::format(
        R"(<g visibility="{0}"><animate attributeName="visibility" calcMode="discrete" values="hidden;visible;{0}")"
        R"( keyTimes="0;{1:.6f};{2:.6f}" dur="{3:.3f}s" repeatCount="indefinite"/>)"
        "\n{4}</g>\n",
        at_rest, double(i) / count, double(i + 1) / count, count * seconds_per_frame, frames[i].body);
  }
  return whole;
}

}  // namespace reel::viz
