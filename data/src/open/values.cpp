// What the numbers in an array mean, as images and as labels.
#include <algorithm>
#include <cmath>

#include "open/found.h"
#include "reel/core/ops/creation.h"
#include "reel/core/ops/views.h"
#include "reel/data/limits.h"

namespace reel::data {
namespace {

struct Range {
  double low = 0, high = 0;
  bool whole = true;  ///< every value is an integer
  bool steps = true;  ///< every value is a multiple of 1 / 255, but for rounding in the fourth decimal
};

/// Calls visit(first, values) for stretches of a packed array, converted a few at a time to spare memory.
template <class Visit>
void for_stretches(const Tensor& array, Visit visit) {
  constexpr int64_t length = 1 << 16;
  const Tensor flat = flatten(array);
  for (int64_t first = 0; first < flat.numel(); first += length)
    visit(first, slice(flat, 0, first, first + length).to_vector<float>());
}

/// For 0 <= value < 2^30.
int nearest(float value) { return int(2 * value + 1) / 2; }

Range range_of(const Tensor& array, const std::string& file) {
  Range range;
  for_stretches(array, [&](int64_t first, const std::vector<float>& values) {
    for (const float& value : values) {
      if (value == 0) continue;
      require(std::abs(value) < 1e6F, "{}: image {} holds {}, which is not a pixel's value", file,
              (first + (&value - values.data())) / (array.numel() / array.size(0)) + 1, value);
      range.low = std::min<double>(range.low, value);
      range.high = std::max<double>(range.high, value);
      const float step = std::abs(value) * 255;
      range.whole = range.whole && value == float(int(value));
      range.steps = range.steps && std::abs(step - float(nearest(step))) < (is_half(array.dtype()) ? 0.07F : 0.02F);
    }
  });
  return range;
}

template <class T>
Tensor scaled(const Tensor& array, float scale) {
  Tensor result = empty(array.shape(), {.dtype = dtype_of<T>()});
  T* to = result.mutable_data<T>().data();
  for_stretches(array, [&](int64_t first, const std::vector<float>& values) {
    std::ranges::transform(values, to + first, [&](float value) {
      return std::is_same_v<T, float> ? T(value * scale) : T(nearest(value * scale));
    });
  });
  return result;
}

Tensor as_pixels(const Tensor& array, const std::string& file, std::vector<std::string>& notes) {
  if (array.dtype() == DType::UInt8 && std::ranges::any_of(array.data<uint8_t>(), [](int value) { return value > 1; }))
    return array;
  const Range range = range_of(array, file);
  if (range.low >= 0 && range.high < 1.001 && range.steps) return scaled<uint8_t>(array, 255);
  if (range.low >= 0 && range.high <= 255 && range.whole) return scaled<uint8_t>(array, 1);
  if (range.low > -0.5 && range.high < 1.5) return array.to(DType::Float32);  // resizing overshoots a little
  if (range.low >= 0 && range.high <= 255) {
    notes.push_back(
        fmt::format("The pixels of {} reach {:.4g}, and were divided by 255.", base_name(file), range.high));
    return scaled<float>(array, 1.0F / 255);
  }
  require(!range.whole && range.low < 0 && range.low > -32 && range.high < 32,
          "{}: its pixels run from {:g} to {:g}, but must lie in 0 to 255 or in 0 to 1", file, range.low, range.high);
  notes.push_back(
      fmt::format("The pixels of {} run from {:.4g} to {:.4g}: they seem standardised, and are used as they are.",
                  base_name(file), range.low, range.high));
  return array.to(DType::Float32);
}

Tensor as_planes(const Tensor& array, const std::string& file) {
  if (array.dim() == 2) {
    const int64_t side = std::lround(std::sqrt(double(array.size(1))));
    if (side * side == array.size(1)) return array.reshape({array.size(0), 1, side, side});
  }
  if (array.dim() == 3) return unsqueeze(array, 1);
  const auto counts_channels = [&](int64_t dim) { return array.size(dim) == 1 || array.size(dim) == 3; };
  if (array.dim() == 4 && counts_channels(3)) return permute(array, {0, 3, 1, 2});
  if (array.dim() == 4 && counts_channels(1)) return array;
  fail(
      "{}: an array {} is not images: those are [N, H, W], [N, H, W, C] or [N, C, H, W] with 1 or 3 channels, or "
      "[N, H * W] if square",
      file, array.shape());
}

}  // namespace

Tensor as_images(const Tensor& array, const std::string& file, std::vector<std::string>& notes) {
  require(array.numel() > 0, "{}: it holds no images", file);
  as_planes(array, file);  // a wrong shape is the likelier fault, and the quicker to find
  return as_planes(as_pixels(array.contiguous(), file, notes), file).contiguous(Layout::ChannelsLast);
}

int64_t as_label(double value, const std::string& file) {
  require(value >= 0 && value < limits::classes && value == std::floor(value),
          "{}: {} is not a label: those are whole numbers from 0 up to the limit of {} classes", file, value,
          limits::classes);
  return int64_t(value);
}

std::vector<int64_t> as_labels(const Tensor& array, const std::string& file) {
  require(array.dim() == 1 || array.dim() == 2, "{}: an array {} is not labels: those are [N], or one-hot [N, classes]",
          file, array.shape());
  Tensor numbers = array;
  if (array.dim() == 2 && array.size(1) != 1) {
    try {
      numbers = from_one_hot(array);
    } catch (const Error& error) {
      fail("{}: its labels {} are not one-hot ({})", file, array.shape(), error.what());
    }
  }
  std::vector<int64_t> labels;
  labels.reserve(numbers.numel());
  for (const double value : numbers.to_vector<double>()) labels.push_back(as_label(value, file));
  return labels;
}

}  // namespace reel::data
