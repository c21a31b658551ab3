#pragma once

#include "reel/data/viz/plot.h"

namespace reel::viz {

/// Makes any text safe between HTML or SVG tags and inside quoted attributes.
std::string escape_html(std::string_view text);

/// One HTML file that needs no network. Every text it is given stays text.
class Page {
 public:
  explicit Page(std::string title) : title_(std::move(title)) {}

  Page& heading(std::string_view text);
  Page& paragraph(std::string_view text);
  Page& code(std::string_view text);
  /// Figures that follow one another share a row where there is room.
  Page& figure(const Figure& figure);
  /// The first cell of each row is its heading. So is all of `header`, which may be empty.
  Page& table(const std::vector<std::string>& header, const std::vector<std::vector<std::string>>& rows);
  /// One frame at a time, with a slider and a play button. `labels` names each frame.
  Page& slider(const std::vector<Figure>& frames, const std::vector<std::string>& labels);

  std::string html() const;
  void save(const std::string& path) const;

 private:
  std::string title_, body_;
  bool has_slider_ = false;
};

}  // namespace reel::viz
