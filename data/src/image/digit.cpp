// From a photo of a digit to what MNIST holds: find the ink, find the digit in it, and frame that.
#include <algorithm>
#include <cmath>

#include "image/pixels.h"

namespace reel::data {
namespace {

constexpr int64_t mnist_side = 28, mnist_box = 20;
constexpr int64_t working_side = 512;
constexpr int stroke_level = 80;  ///< of 255: ink from here on belongs to a stroke

Pixels grey(int64_t height, int64_t width) { return Pixels{height, width, 1}.allocate(); }

/// The value at (y, x), or at the nearest place inside.
uint8_t clamped(const Pixels& plane, int64_t y, int64_t x) {
  return plane.row(std::clamp<int64_t>(y, 0, plane.height - 1))[std::clamp<int64_t>(x, 0, plane.width - 1)];
}

template <class Value>
Pixels generate(int64_t height, int64_t width, Value value) {
  Pixels plane = grey(height, width);
  for (int64_t y = 0; y < height; ++y)
    for (int64_t x = 0; x < width; ++x) plane.row(y)[x] = uint8_t(value(y, x));
  return plane;
}

Pixels inverted(Pixels plane) {
  for (uint8_t& value : plane.values) value = 255 - value;
  return plane;
}

/// With its longer side made `side`.
Pixels fitted(const Pixels& image, int64_t side) {
  const double scale = double(side) / double(std::max(image.height, image.width));
  const auto scaled = [&](int64_t size) { return std::max<int64_t>(1, std::lround(double(size) * scale)); };
  return resample(image, {scaled(image.height), scaled(image.width)});
}

uint8_t quantile(std::vector<uint8_t> values, double share) {
  const auto at = values.begin() + int64_t(share * double(values.size() - 1));
  std::nth_element(values.begin(), at, values.end());
  return *at;
}

/// The maximum over squares of that radius. Each pass triples the reach.
Pixels dilated(Pixels plane, int64_t radius) {
  for (int64_t reach = 0, step = 0; reach < radius; reach += step) {
    step = std::min(2 * reach + 1, radius - reach);
    for (const Pair move : {Pair(step, 0), Pair(0, step)}) {
      plane = generate(plane.height, plane.width, [&](int64_t y, int64_t x) {
        return std::max(
            {clamped(plane, y - move.h, x - move.w), plane.row(y)[x], clamped(plane, y + move.h, x + move.w)});
      });
    }
  }
  return plane;
}

/// Positive if what stands out from its surroundings is light, negative if it is dark, and large if it is distinct.
double contrast(const Pixels& plane) {
  constexpr int64_t side = 24, radius = 8;
  const Pixels small = resample(plane, side);
  const Pixels medians = generate(side, side, [&](int64_t y, int64_t x) {
    std::vector<uint8_t> around;
    for (int64_t dy = -radius; dy <= radius; ++dy)
      for (int64_t dx = -radius; dx <= radius; ++dx) around.push_back(clamped(small, y + dy, x + dx));
    return quantile(std::move(around), 0.5);
  });
  const Pixels surroundings = resample(medians, {plane.height, plane.width});
  double skew = 0;
  for (size_t i = 0; i < plane.values.size(); ++i) {
    const double difference = plane.values[i] - surroundings.values[i];
    skew += difference * difference * difference;
  }
  return skew;
}

/// What the paper would look like without dark marks narrower than half the picture. Slopes and edges of shadows stay.
Pixels bare_paper(const Pixels& plane) {
  const int64_t radius = std::max(plane.height, plane.width) / 4;
  const Pixels padded = generate(plane.height + 2 * radius, plane.width + 2 * radius,
                                 [&](int64_t y, int64_t x) { return clamped(plane, y - radius, x - radius); });
  const Pixels closed = inverted(dilated(inverted(dilated(padded, radius)), radius));
  return generate(plane.height, plane.width, [&](int64_t y, int64_t x) { return closed.row(y + radius)[x + radius]; });
}

/// 0 for paper, up to 255 for the strongest ink.
Pixels find_ink(const Pixels& photo) {
  Pixels plane;
  double strongest = 0;
  for (int64_t c = 0; c < photo.channels; ++c) {  // coloured ink shows best in one channel
    Pixels channel =
        generate(photo.height, photo.width, [&](int64_t y, int64_t x) { return photo.row(y)[x * photo.channels + c]; });
    if (const double found = contrast(channel); c == 0 || std::abs(found) > std::abs(strongest)) {
      strongest = found;
      plane = std::move(channel);
    }
  }
  const bool dark = strongest < 0;
  if (!dark) plane = inverted(std::move(plane));
  const Pixels paper = bare_paper(plane);
  Pixels ink = generate(plane.height, plane.width, [&](int64_t y, int64_t x) {
    const int light = paper.row(y)[x], lost = light - plane.row(y)[x];
    return dark ? lost * 255 / std::max(light, 64) : lost;  // dark ink takes a share of the light that falls on it
  });
  const int grain = quantile(ink.values, 0.5), floor = grain + 2 * (grain - quantile(ink.values, 0.15));
  const int peak = std::ranges::max(ink.values);
  require(peak - floor >= std::max(12, floor - grain), "digit_from_photo: the picture is blank: no stroke stands out");
  for (uint8_t& value : ink.values) value = std::max(0, value - floor) * 255 / (peak - floor);
  return ink;
}

/// Inclusive.
struct Box {
  int64_t top = INT32_MAX, left = INT32_MAX, bottom = -1, right = -1;
  void include(const Box& other) {
    *this = {std::min(top, other.top), std::min(left, other.left), std::max(bottom, other.bottom),
             std::max(right, other.right)};
  }
  int64_t height() const { return bottom - top + 1; }
  int64_t width() const { return right - left + 1; }
  int64_t side() const { return std::max(height(), width()); }
  int64_t gap_to(const Box& other) const {
    return std::max({other.top - bottom, top - other.bottom, other.left - right, left - other.right});
  }
};

/// Connected ink.
struct Mark {
  Box box;
  std::vector<Pair> places;
  double weight = 0;
};

std::vector<Mark> find_marks(Pixels ink) {
  std::vector<Mark> marks;
  const auto take = [&](Mark& mark, int64_t y, int64_t x) {
    if (y < 0 || x < 0 || y >= ink.height || x >= ink.width || ink.row(y)[x] < stroke_level) return;
    mark.weight += ink.row(y)[x];
    ink.row(y)[x] = 0;
    mark.places.emplace_back(y, x);
    mark.box.include({y, x, y, x});
  };
  for (int64_t i = 0; i < ink.height * ink.width; ++i) {
    if (ink.values[i] < stroke_level) continue;
    Mark& mark = marks.emplace_back();
    take(mark, i / ink.width, i % ink.width);
    for (size_t done = 0; done < mark.places.size(); ++done) {
      const Pair at = mark.places[done];
      for (int around = 0; around < 9; ++around) take(mark, at.h + around / 3 - 1, at.w + around % 3 - 1);
    }
    // What runs off the picture is more often a table's edge or a shadow.
    const Box& box = mark.box;
    if (box.top == 0 || box.left == 0 || box.bottom == ink.height - 1 || box.right == ink.width - 1) mark.weight /= 8;
  }
  return marks;
}

/// The heaviest mark, with the sizeable ones near it: a 5 is often two strokes.
Mark find_digit(const Pixels& ink) {
  std::vector<Mark> marks = find_marks(ink);
  std::ranges::sort(marks, std::greater(), &Mark::weight);
  Mark digit = marks.at(0);
  for (const Mark& mark : std::span(marks).subspan(1)) {
    if (mark.weight < digit.weight / 25 || 2 * digit.box.gap_to(mark.box) > digit.box.side()) continue;
    digit.box.include(mark.box);
    digit.places.insert(digit.places.end(), mark.places.begin(), mark.places.end());
  }
  return digit;
}

/// The digit alone, with the soft edges of its strokes. A fine pen is made as broad as MNIST's.
Pixels cut_out(const Pixels& ink, const Mark& digit) {
  int64_t outline = 0;
  for (const auto [y, x] : digit.places)
    for (const auto [dy, dx] : {Pair(-1, 0), Pair(1, 0), Pair(0, -1), Pair(0, 1)})
      outline += clamped(ink, y + dy, x + dx) < stroke_level ? 1 : 0;
  const Box& box = digit.box;
  const double stroke = 2.5 * double(digit.places.size()) / double(std::max<int64_t>(outline, 1));
  const int64_t growth = std::max<int64_t>(0, std::lround((0.1 * double(box.side()) - stroke) / 2));
  const int64_t top = box.top - growth, left = box.left - growth;

  Pixels mask = grey(box.height() + 2 * growth, box.width() + 2 * growth);
  for (const auto [y, x] : digit.places) mask.row(y - top)[x - left] = 1;
  mask = dilated(std::move(mask), 1 + box.side() / mnist_box);
  const auto kept = [&](int64_t y, int64_t x) { return mask.row(y)[x] * clamped(ink, top + y, left + x); };
  return dilated(generate(mask.height, mask.width, kept), growth);
}

Pixels centred_by_mass(const Pixels& digit) {
  double mass = 0, y_moment = 0, x_moment = 0;
  for (int64_t y = 0; y < digit.height; ++y) {
    for (int64_t x = 0; x < digit.width; ++x) {
      mass += digit.row(y)[x];
      y_moment += double(y * digit.row(y)[x]);
      x_moment += double(x * digit.row(y)[x]);
    }
  }
  const auto offset = [&](double moment, int64_t size) {
    return std::clamp<int64_t>(std::lround(0.5 * mnist_side - moment / std::max(mass, 1.0)), 0, mnist_side - size);
  };
  const int64_t top = offset(y_moment, digit.height), left = offset(x_moment, digit.width);
  // MNIST's strokes are fully white in the middle.
  std::vector<uint8_t> strokes = digit.values;
  const int peak = std::ranges::max(strokes);
  std::erase_if(strokes, [&](int value) { return 3 * value < peak; });
  const int white = std::max<int>(1, quantile(strokes, 0.8));
  Pixels framed = grey(mnist_side, mnist_side);
  for (int64_t y = 0; y < digit.height; ++y)
    for (int64_t x = 0; x < digit.width; ++x)
      framed.row(top + y)[left + x] = std::min(255, digit.row(y)[x] * 255 / white);
  return framed;
}

}  // namespace

Tensor digit_from_photo(const Tensor& image) {
  Pixels photo = to_pixels("digit_from_photo", image);
  if (std::max(photo.height, photo.width) > working_side) photo = fitted(photo, working_side);
  const Pixels ink = find_ink(photo);
  return to_tensor(centred_by_mass(fitted(cut_out(ink, find_digit(ink)), mnist_box)));
}

bool looks_like_mnist(const Dataset& images) {
  if (images.empty() || images.shape() != Shape{1, mnist_side, mnist_side}) return false;
  const int64_t count = std::min<int64_t>(images.size(), 100);
  int64_t alike = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Pixels image = to_pixels("looks_like_mnist", images[i * images.size() / count].input);
    Box box;
    for (const Mark& mark : find_marks(image)) box.include(mark.box);
    const bool mostly_black = quantile(image.values, 0.5) < stroke_level / 4;
    alike += mostly_black && std::abs(box.side() - mnist_box) <= 2 ? 1 : 0;
  }
  return 10 * alike >= 8 * count;
}

}  // namespace reel::data
