#include <algorithm>
#include <cmath>
#include <sstream>

#include "reel/core/ops.h"
#include "reel/data/image.h"
#include "reel/data/viz/page.h"
#include "support/testing.h"

using namespace reel;
using namespace reel::viz;

namespace {

/// Every stretch of `text` that lies between `open` and the next `close`.
std::vector<std::string> between(const std::string& text, const std::string& open, const std::string& close) {
  std::vector<std::string> found;
  for (size_t at = text.find(open); at != std::string::npos; at = text.find(open, at)) {
    at += open.size();
    found.push_back(text.substr(at, text.find(close, at) - at));
  }
  return found;
}

/// The path of a plot's last series.
std::string last_path(const Figure& figure) { return between(figure.body, "<path d=\"", "\"").back(); }

/// Its points, as fractions of the axes from the bottom left: [N, 2].
Tensor last_series(const Figure& figure) {
  const std::string axes = between(figure.body, "<svg ", ">").at(0);
  const double width = std::stod(between(axes, "width=\"", "\"")[0]),
               height = std::stod(between(axes, "height=\"", "\"")[0]);
  std::istringstream path(last_path(figure));
  std::vector<double> values;
  char command = 0;
  for (double x = 0, y = 0; path >> command >> x;)
    if (command != 'h' && path >> y) values.insert(values.end(), {x / width, 1 - y / height});
  return tensor(values).reshape({-1, 2});
}

/// The bitmaps that a figure holds.
std::vector<Tensor> bitmaps(const Figure& figure) {
  const std::string digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::vector<Tensor> images;
  for (const std::string& text : between(figure.body, "base64,", "\"")) {
    REQUIRE(text.size() % 4 == 0);
    std::string bytes;
    size_t bits = 0, held = 0;
    for (const char digit : text.substr(0, text.find('='))) {
      bits = bits << 6U | digits.find(digit);
      held += 6;
      if (held >= 8) bytes += char(bits >> (held -= 8));
    }
    images.push_back(data::decode_image(bytes));
  }
  return images;
}

constexpr test::Tolerance a_pixel{.rtol = 0, .atol = 0.003};

}  // namespace

TEST_CASE("a plot puts values where its axes say", "[device]") {
  const Tensor x = tensor({0.0F, 1.0F, 4.0F}, test::on_device()).requires_grad_();
  const Figure linear = Plot({.x_range = Range{0, 4}, .y_range = Range{-10, 10}}).points(x, {-10, 0, 5});
  CHECK(test::close(last_series(linear), {0, 0, 0.25, 0.5, 1, 0.75}, a_pixel));
  CHECK(test::contains(linear.body, ">-10<", ">0<", ">5<", ">4<"));

  const Figure log = Plot({.log_x = true, .log_y = true, .x_range = Range{1, 100}, .y_range = Range{1e-4, 1}})
                         .line({1, 10, 100}, {1, 0.1, 1e-4});
  CHECK(test::close(last_series(log), {0, 1, 0.5, 0.75, 1, 0}, a_pixel));
  CHECK(test::contains(log.body, ">0.0001<", ">0.01<", ">1<", ">100<"));
}

TEST_CASE("a line breaks at values that cannot be shown") {
  const Figure figure = Plot({.log_y = true}).line({0, 1, 2, 3, 4, 5, 6, 7}, {1, 2, NAN, 3, 0, -1, INFINITY, 4});
  const std::string path = last_path(figure);
  CHECK(std::count(path.begin(), path.end(), 'M') == 3);
  CHECK(last_series(figure).size(0) == 4);
}

TEST_CASE("any data fits inside its axes") {
  const std::vector<std::vector<double>> cases = {{},
                                                  {0},
                                                  {5, 5},
                                                  {-1e-300, 1e-300},
                                                  {-1e200, 1e250},
                                                  {NAN, NAN},
                                                  {1e308, -1e308},
                                                  {1, 1 + 1e-15},
                                                  {0.9801, 0.9915},
                                                  {1e-12, 1e12}};
  for (const bool log : {false, true}) {
    for (const auto& values : cases) {
      CAPTURE(log, values);
      const Figure figure = Plot({.log_x = log, .log_y = log}).points(values, values);
      CHECK(figure.body.find("nan") == std::string::npos);
      CHECK(figure.body.find("inf") == std::string::npos);
      const size_t ticks = between(figure.body, "<text", ">").size();
      CHECK((ticks >= 2 && ticks <= 20));
      for (const double fraction : last_series(figure).to_vector<double>()) CHECK((fraction > 0 && fraction < 1));
    }
  }
}

TEST_CASE("a long line is thinned, and keeps its spikes") {
  std::vector<double> y(100'000, 0.0);
  y[12'345] = 1;
  y[54'321] = -1;
  const Figure figure = Plot({.y_range = Range{-1, 1}}).line(arange(100'000), y);
  CHECK(figure.svg().size() < 30'000);
  const Tensor heights = select(last_series(figure), 1, 1);
  CHECK(test::close(stack({min(heights), max(heights)}), {0, 1}, a_pixel));
}

TEST_CASE("shade has its first row at the bottom", "[device]") {
  const Tensor pixels = bitmaps(Plot().shade(tensor({{-1.0F}, {0.0F}, {1.0F}}, test::on_device()))).at(0);
  const auto red = pixels[0].to_vector<int32_t>(), blue = pixels[2].to_vector<int32_t>();
  CHECK(red[0] > blue[0]);
  CHECK((red[1] == 255 && blue[1] == 255));
  CHECK(red[2] < blue[2]);
}

TEST_CASE("a heat map shows values, names and strengths", "[device]") {
  const Tensor counts = tensor({{980, 0, 7}, {3, 1135, 0}}, test::on_device());
  const Figure plain = heat_map(counts, {.rows = {"cat", "dog"}});
  CHECK(test::contains(plain.body, ">980<", ">1135<", ">7<", ">cat<", ">dog<", ">2<"));
  const auto blue = bitmaps(plain).at(0)[2].to_vector<int32_t>();
  CHECK(blue[1] == 255);
  CHECK((blue[4] < blue[0] && blue[0] < blue[2]));
  CHECK(bitmaps(heat_map(counts, {.log_scale = true}))[0][2].to_vector<int32_t>()[2] < blue[2]);
}

TEST_CASE("a large heat map stays small") {
  const Figure figure = heat_map(eye(500));
  CHECK(figure.svg().size() < 50'000);
  CHECK(figure.width < 700);
}

TEST_CASE("an image grid holds its images exactly", "[device]") {
  manual_seed(1);
  const int64_t channels = GENERATE(1, 3);
  const Tensor images = randint(0, 256, {3, channels, 4, 5}, test::on_device()).to(DType::UInt8);
  for (const Tensor& given : {images, images / 255}) {
    const std::vector<Tensor> held = bitmaps(image_grid(given, {.columns = 2}));
    CHECK(test::close(stack(held), images, test::exact));
  }
  CHECK(image_grid(images, {.columns = 2}).height > image_grid(images).height);
}

TEST_CASE("weights are scaled image by image") {
  const Tensor weights = tensor({-0.01F, 0.0F, 0.01F, -50.0F, 0.0F, 50.0F}).reshape({2, 1, 3}).requires_grad_();
  const std::vector<Tensor> held = bitmaps(image_grid(weights, {.signed_values = true}));
  CHECK(test::identical(held.at(0), held.at(1)));
  CHECK(test::close(select(held[0], 2, 1), {255, 255, 255}));
}

TEST_CASE("panels and animations keep every figure") {
  const Figure a{100, 50, "<a/>"}, b{30, 80, "<b/>"};
  const Figure grid = panels({a, b, b});
  CHECK((grid.width == 130 && grid.height == 160));
  CHECK(between(grid.body, "translate(", ")") == std::vector<std::string>{"0 0", "100 0", "0 80"});

  const Figure film = animation({a, b}, 1.5);
  CHECK((film.width == 100 && film.height == 80));
  CHECK(test::contains(film.body, "<a/>", "<b/>", "dur=\"3.000s\"", "0;0.000000;0.500000", "0;0.500000;1.000000"));
}

TEST_CASE("text stays text, wherever it is put") {
  const std::string bad = "<x>\"'&";
  const Figure plot = Plot({.title = bad, .x_label = bad, .y_label = bad}).line({1}, {1}, {.label = bad, .color = bad});
  const Figure map =
      heat_map(ones({1, 1}), {.title = bad, .x_label = bad, .y_label = bad, .columns = {bad}, .rows = {bad}});
  const Figure grid = image_grid(ones({1, 2, 2}), {.title = bad, .captions = {bad + "\n" + bad}, .marked = {true}});
  const std::string html = Page(bad)
                               .heading(bad)
                               .paragraph(bad)
                               .code(bad)
                               .table({bad}, {{bad, bad}})
                               .figure(plot)
                               .slider({map, grid}, {bad, bad})
                               .html();
  CHECK(html.find("<x") == std::string::npos);
  CHECK(test::contains(html, "<h1>&lt;x&gt;&quot;&#39;&amp;</h1>"));
}

TEST_CASE("escape_html keeps UTF-8 and replaces what would break an SVG file") {
  CHECK(escape_html("café 猫 🐈\n") == "café 猫 🐈\n");
  CHECK(escape_html("caf\xE9!") == "caf\uFFFD!");
  CHECK(escape_html(std::string("a\0\x1B", 3)) == "a\uFFFD\uFFFD");
  CHECK(escape_html("\xC0\xBC") == "\uFFFD\uFFFD");
  CHECK(escape_html("\xE7\x8C") == "\uFFFD\uFFFD");
}

TEST_CASE("pictures refuse what they cannot draw") {
  CHECK(test::throws([] { Plot().line({1, 2}, {1, 2, 3}); }, "2 values of x", "3 of y"));
  CHECK(test::throws([] { Plot({.log_y = true, .y_range = Range{0, 1}}).figure(); }, "from 0 to 1", "log"));
  CHECK(test::throws([] { heat_map(ones({3})); }, "heat_map", "[3]"));
  CHECK(test::throws([] { heat_map(ones({2, 2}), {.rows = {"a"}}); }, "1 names", "2 rows"));
  CHECK(test::throws([] { image_grid(ones({1, 2, 4, 4})); }, "image_grid", "[1, 2, 4, 4]"));
  CHECK(test::throws([] { image_grid(ones({2, 4, 4}), {.captions = {"a"}}); }, "1 captions", "2 images"));
  CHECK(test::throws([] { Page("").slider({Figure{}}, {}); }, "slider"));
  const test::TempDir folder;
  CHECK(test::throws([&] { Plot().save(folder / "missing/plot.svg"); }, "missing"));
}
