#include "reel/data/viz/page.h"

#include "reel/data/files.h"
#include "viz/drawing.h"

namespace reel::viz {
namespace {

// The policy keeps the page off the network, whatever it holds.
constexpr const char* head = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<style>
body { font: 15px/1.5 system-ui, Helvetica, Arial, sans-serif; color: #222; background: #fff;
       max-width: 1000px; margin: 2em auto; padding: 0 1em; overflow-wrap: break-word; }
h1 { font-size: 1.7em; }
h2 { font-size: 1.2em; margin-top: 1.8em; padding-bottom: .2em; border-bottom: 1px solid #ddd; }
figure { display: inline-block; vertical-align: top; max-width: 100%; margin: .4em 0; }
figure > svg { display: block; max-width: 100%; height: auto; }
pre { background: #f5f6f8; padding: .8em 1em; overflow-x: auto; }
table { display: block; overflow-x: auto; border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums; }
th, td { padding: .25em .6em; border-bottom: 1px solid #e6e6e6; text-align: left; }
th { color: #555; font-weight: 600; }
.slider [hidden] { display: none; }
.controls { display: flex; gap: 1em; align-items: center; margin: 1em 0 .5em; }
.controls button { font: inherit; width: 5em; padding: .3em; cursor: pointer; }
.controls input { flex: 1; min-width: 0; accent-color: #2a6fbb; }
.controls output { min-width: 7em; font-variant-numeric: tabular-nums; }
</style>
)";

constexpr const char* slider_script = R"(<script>
for (const slider of document.querySelectorAll('.slider')) {
  const [button, range, label] = slider.querySelector('.controls').children;
  const frames = slider.querySelectorAll('figure');
  let timer = null;
  const show = (index) => {
    frames.forEach((frame, i) => frame.hidden = i !== index);
    range.value = index;
    label.textContent = frames[index].dataset.label;
  };
  const pause = () => {
    clearInterval(timer);
    timer = null;
    button.textContent = 'Play';
  };
  const atEnd = () => range.valueAsNumber === frames.length - 1;
  button.onclick = () => {
    if (timer) return pause();
    if (atEnd()) show(0);
    button.textContent = 'Pause';
    timer = setInterval(() => atEnd() ? pause() : show(range.valueAsNumber + 1), 150);
  };
  range.oninput = () => {
    pause();
    show(range.valueAsNumber);
  };
  show(range.valueAsNumber);
}
</script>
)";

std::string element(std::string_view tag, std::string_view text) {
  return fmt::format("<{0}>{1}</{0}>\n", tag, escape_html(text));
}

}  // namespace

std::string escape_html(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    if (c == '<')
      escaped += "&lt;";
    else if (c == '>')
      escaped += "&gt;";
    else if (c == '&')
      escaped += "&amp;";
    else if (c == '"')
      escaped += "&quot;";
    else if (c == '\'')
      escaped += "&#39;";
    else
      escaped += c;
  }
  return escaped;
}

Page& Page::heading(std::string_view text) {
  body_ += element("h2", text);
  return *this;
}

Page& Page::paragraph(std::string_view text) {
  body_ += element("p", text);
  return *this;
}

Page& Page::code(std::string_view text) {
  body_ += element("pre", text);
  return *this;
}

Page& Page::figure(const Figure& figure) {
  body_ += "<figure>" + figure.svg() + "</figure>\n";
  return *this;
}

Page& Page::table(const std::vector<std::string>& header, const std::vector<std::vector<std::string>>& rows) {
  const auto add_row = [&](const std::vector<std::string>& cells, size_t headings) {
    body_ += "<tr>";
    for (size_t i = 0; i < cells.size(); ++i) body_ += element(i < headings ? "th" : "td", cells[i]);
    body_ += "</tr>\n";
  };
  body_ += "<table>\n";
  if (!header.empty()) add_row(header, header.size());
  for (const auto& row : rows) add_row(row, 1);
  body_ += "</table>\n";
  return *this;
}

Page& Page::slider(const std::vector<Figure>& frames, const std::vector<std::string>& labels) {
  require(!frames.empty() && frames.size() == labels.size(),
          "slider: needs at least one frame, and a label for each, not {} frames and {} labels", frames.size(),
          labels.size());
  const size_t last = frames.size() - 1;
  body_ += fmt::format(R"(<div class="slider"><div class="controls"><button type="button">Play</button>)"
                       R"(<input type="range" aria-label="Frame" max="{0}" value="{0}"><output></output></div>)",
                       last);
  for (size_t i = 0; i <= last; ++i)
    body_ += fmt::format("<figure data-label=\"{}\"{}>{}</figure>\n", escape_html(labels[i]), i < last ? " hidden" : "",
                         frames[i].svg());
  body_ += "</div>\n";
  has_slider_ = true;
  return *this;
}

std::string Page::html() const {
  return head + element("title", title_) + element("h1", title_) + body_ + (has_slider_ ? slider_script : "") +
         "</html>\n";
}

void Page::save(const std::string& path) const { data::write_file(path, html(), {.sync = false}); }

}  // namespace reel::viz
