#include "cpu/winograd.h"

namespace reel::cpu {
namespace {

using winograd::Part;
using winograd::Patch;
using winograd::tile;

/// One matrix for each point. The matrices are an odd number of cache lines apart, so that they use all of a cache's
/// sets.
struct AtPoints {
  AtPoints(int64_t points, int64_t rows, int64_t columns)
      : row(round_up(columns, vector_lanes())), stride(round_up(rows * row, 32) + 16), values(points * stride) {}
  float* at(int64_t point, int64_t i = 0) const { return values + point * stride + i * row; }
  int64_t row, stride;
  Scratch<float> values;
};

struct Tiling {
  explicit Tiling(const ConvShape& shape) : s(shape) {}
  ConvShape s;
  int64_t side = tile + s.kernel.h - 1, points = side * side;
  int64_t across = ceil_div(s.out.w, tile), per_image = ceil_div(s.out.h, tile) * across;
  winograd::Transforms input = winograd::transforms(s.kernel.h, Part::Input);
  winograd::Transforms kernel = winograd::transforms(s.kernel.h, Part::Kernel);
  winograd::Transforms output = winograd::transforms(s.kernel.h, Part::Output);

  /// Tiles to take at once: those that fit the second-level cache, but enough to repay reading the weights.
  int64_t block() const {
    return std::clamp<int64_t>(65536 / (points * (s.channels + s.filters)) / 6, 4, 8) * DenseBlock::tile_rows;
  }

  Patch patch(const float* images, Pair size, int64_t channels, int64_t index, int64_t extent, Pair before) const {
    const int64_t image = index / per_image, within = index - image * per_image;
    const int64_t top = within / across * tile - before.h, left = within % across * tile - before.w;
    const Pair first{std::max<int64_t>(-top, 0), std::max<int64_t>(-left, 0)};
    const int64_t origin = ((image * size.h + top + first.h) * size.w + left + first.w) * channels;
    return {const_cast<float*>(images) + origin,
            size.w * channels,
            channels,
            channels,
            first,
            {std::min(extent, size.h - top), std::min(extent, size.w - left)}};
  }
  Patch input_patch(const float* x, int64_t index) const { return patch(x, s.in, s.channels, index, side, s.before); }
  Patch output_patch(const float* y, int64_t index) const { return patch(y, s.out, s.filters, index, tile, 0); }

  /// Checks the images whose first tile is in [begin, end).
  bool moderate(const float* images, int64_t size, int64_t begin, int64_t end) const {
    const int64_t first = ceil_div(begin, per_image), last = ceil_div(end, per_image);
    return all_moderate(images + first * size, (last - first) * size);
  }
};

class Winograd final : public Convolver {
 public:
  Winograd(const ConvShape& s, const float* weight, const float* bias, bool backward)
      : tiling_(s),
        bias_(bias),
        panel_(panel_width()),
        filters_(tiling_.points, ceil_div(s.filters, panel_) * s.channels, panel_) {
    const int64_t side = s.kernel.h, area = side * side;
    // Each input channel's kernels, with the filters side by side. Backward, the weight is so already, but turned
    // round.
    parallel_for(s.channels, tiling_.points * s.filters, [&](int64_t begin, int64_t end) {
      const Scratch<float> kernels(backward ? 0 : area * (end - begin) * s.filters);
      for (int64_t tap = 0; tap < area && !backward; ++tap)
        copy_block(kernels + tap * s.filters, area * s.filters, {weight + tap * s.channels + begin, 1, s.taps()},
                   end - begin, s.filters);
      for (int64_t k = 0; k < s.filters; k += panel_)
        for (int64_t c = begin; c < end; ++c) {
          float* origin = backward ? const_cast<float*>(weight) + ((c + 1) * area - 1) * s.filters
                                   : kernels + (c - begin) * area * s.filters;
          const int64_t step = backward ? -s.filters : s.filters;
          tiling_.kernel.to_points(filters_.at(0, k / panel_ * s.channels + c), filters_.stride,
                                   {origin + k, side * step, step, std::min(panel_, s.filters - k), 0, side});
        }
    });
  }
  int64_t pieces_per_image() const override { return tiling_.per_image; }
  int64_t images_at_once() const override { return std::max<int64_t>(1, ceil_div(tiling_.block(), tiling_.per_image)); }

  bool run(float* out, const float* x, int64_t begin, int64_t end) const override {
    const ConvShape& s = tiling_.s;
    const int64_t blocks = std::max<int64_t>(1, (end - begin) / tiling_.block());
    const int64_t block = std::min(end - begin, round_up(ceil_div(end - begin, blocks), DenseBlock::tile_rows));
    const AtPoints inputs(tiling_.points, block, s.channels), outputs(tiling_.points, block, s.filters);
    for (int64_t first = begin; first < end; first += block) {
      const int64_t count = std::min(block, end - first);
      if (!tiling_.moderate(x, s.in_size(), first, first + count)) return false;
      for (int64_t i = 0; i < count; ++i)
        tiling_.input.to_points(inputs.at(0, i), inputs.stride, tiling_.input_patch(x, first + i));
      for (int64_t point = 0; point < tiling_.points; ++point)
        multiply_dense({outputs.at(point),
                        outputs.row,
                        {inputs.at(point), inputs.row, 1},
                        filters_.at(point),
                        panel_,
                        panel_ * s.channels,
                        count,
                        outputs.row,
                        s.channels});
      for (int64_t i = 0; i < count; ++i)
        tiling_.output.from_points(outputs.at(0, i), outputs.stride, tiling_.output_patch(out, first + i), bias_);
    }
    return true;
  }

 private:
  Tiling tiling_;
  const float* bias_;
  int64_t panel_;
  AtPoints filters_;
};

}  // namespace

bool winograd_pays(const ConvShape& s) {
  if (s.stride != 1 || (s.kernel != 3 && s.kernel != 5) || s.before.h >= s.kernel.h || s.before.w >= s.kernel.w ||
      s.before.h < 0 || s.before.w < 0)
    return false;
  // In vector multiplications; a transform's loads and stores cost about as much as `moving` of them a point.
  constexpr int64_t moving = 12;
  const Tiling tiling(s);
  const int64_t in = ceil_div(s.channels, vector_lanes()), out = ceil_div(s.filters, vector_lanes());
  const int64_t per_tile = tiling.points * (s.channels * out + moving * (in + out));
  const int64_t weights = 2 * moving * tiling.points * s.channels * out;
  return s.images * tiling.per_image * per_tile + weights < s.images * s.out.h * s.out.w * s.taps() * out * 9 / 10;
}

std::unique_ptr<Convolver> winograd_convolver(const ConvShape& shape, const float* weight, const float* bias,
                                              bool backward) {
  return std::make_unique<Winograd>(shape, weight, bias, backward);
}

bool winograd_weight_grad(const ConvShape& s, float* weight_grad, const float* gradient, const float* x) {
  const Tiling tiling(s);
  const int64_t tiles = s.images * tiling.per_image, block = 2 * tiling.block();
  const int threads = threads_for(ceil_div(tiles, block), block * s.channels * s.filters);
  const AtPoints sums(threads * tiling.points, s.filters, s.channels);
  std::atomic<bool> right = true;
  parallel(threads, [&](int part) {
    const Share share(tiles, part, threads);
    const AtPoints inputs(tiling.points, block, s.channels), outputs(tiling.points, block, s.filters);
    for (int64_t first = share.begin; first < share.end; first += block) {
      const int64_t count = std::min(block, share.end - first);
      if (!tiling.moderate(x, s.in_size(), first, first + count) ||
          !tiling.moderate(gradient, s.out_size(), first, first + count))
        right = false;
      for (int64_t i = 0; i < count; ++i) {
        tiling.input.to_points(inputs.at(0, i), inputs.stride, tiling.input_patch(x, first + i));
        tiling.output.to_points(outputs.at(0, i), outputs.stride, tiling.output_patch(gradient, first + i));
      }
      for (int64_t point = 0; point < tiling.points; ++point)
        multiply_dense({sums.at(part * tiling.points + point),
                        sums.row,
                        {outputs.at(point), 1, outputs.row},
                        inputs.at(point),
                        inputs.row,
                        panel_width(),
                        s.filters,
                        sums.row,
                        count,
                        first > share.begin});
    }
  });
  parallel_for(s.filters, threads * tiling.points * s.channels, [&](int64_t begin, int64_t end) {
    for (int64_t point = tiling.points; point < threads * tiling.points; ++point) {
      float *total = sums.at(point % tiling.points, begin), *more = sums.at(point, begin);
      for (int64_t i = 0; i < (end - begin) * sums.row; ++i) total[i] += more[i];
    }
    for (int64_t k = begin; k < end; ++k)
      tiling.kernel.from_points(
          sums.at(0, k), sums.stride,
          {weight_grad + k * s.taps(), s.kernel.w * s.channels, s.channels, s.channels, 0, s.kernel}, nullptr);
  });
  return right;
}

}  // namespace reel::cpu
