// A max-pool passes one gradient in four, and a ReLU fewer still.
//
// The convolution's gradient g is laid out with the pitch of the padded input. Window p then starts at pixel p of that
// input, whatever its row or image, and each of its kernel rows is a run of memory. Both gradients are sparse products:
//   input:   run r of window p  +=  g(p, k) * run r of filter k
//   weight:  run r of filter k  +=  g(p, k) * run r of window p
#include "cpu/conv.h"

namespace reel::cpu {
namespace {

class Zeroed : public Scratch<float> {
 public:
  explicit Zeroed(int64_t count) : Scratch(count), count_(count) { clear(); }
  void clear() const { std::fill_n(get(), count_, 0.0F); }

 private:
  int64_t count_;
};

struct Plan {
  explicit Plan(const ConvShape& shape) : s(shape) {}
  const ConvShape& s;
  int64_t lanes = vector_lanes();
  Pair pitch = s.padded();
  int64_t pixels = pitch.h * pitch.w, row = pitch.w * s.channels;
  int64_t run = s.kernel.w * s.channels, padded_run = round_up(run, lanes), slab = slab_width(run);
  int64_t filter_size = s.kernel.h * padded_run;
  /// Short runs give too few sums to keep busy, so the weight's gradient takes one vector from every kernel row.
  bool down_rows = padded_run / lanes < s.kernel.h && s.kernel.h <= SparseBlock::most_vectors;
  /// Windows whose pixels, and gradients, stay in the first- and second-level cache.
  int64_t band = std::max<int64_t>(1, std::min(8192 / s.channels, 8192 * 3 / s.filters) / 64) * 64;
  int64_t group = std::max<int64_t>(1, band / pixels);

  int64_t windows(int64_t images) const { return (images - 1) * pixels + (s.out.h - 1) * pitch.w + s.out.w; }
  /// Calls visit(kernel row, start, width) for each slab of a filter.
  template <class Visit>
  void for_slabs(const Visit& visit) const {
    for (int64_t r = 0; r < s.kernel.h; ++r)
      for (int64_t start = 0; start < padded_run; start += slab) visit(r, start, std::min(slab, padded_run - start));
  }
  int64_t summed_at(int64_t r, int64_t i) const {
    return down_rows ? (i / lanes * s.kernel.h + r) * lanes + i % lanes : r * padded_run + i;
  }
};

void add_input_gradient(const Plan& plan, float* padded, const float* g, const float* slabs, uint64_t* masks,
                        int64_t count) {
  const ConvShape& s = plan.s;
  const int64_t words = ceil_div(s.filters, 64);
  find_nonzeros(masks, {g, s.filters, 1}, count, s.filters);
  plan.for_slabs([&](int64_t r, int64_t start, int64_t width) {
    const float* slab = slabs + (r * plan.padded_run + start) * s.filters;
    for (int64_t word = 0; word < words; ++word)
      multiply_sparse({padded + r * plan.row + start,
                       s.channels,
                       {g + 64 * word, s.filters, 1},
                       masks + word,
                       words,
                       1,
                       slab + 64 * word * width,
                       width,
                       plan.lanes,
                       count,
                       width});
  });
}

void add_weight_gradient(const Plan& plan, float* sums, const float* g, const float* padded, uint64_t* masks,
                         int64_t count) {
  const ConvShape& s = plan.s;
  const int64_t words = ceil_div(count, 64);
  const Strided by_filter{g, 1, s.filters};
  find_nonzeros(masks, by_filter, s.filters, count);
  auto add = [&](int64_t r, int64_t start, int64_t step, int64_t width) {
    multiply_sparse({sums + plan.summed_at(r, start), plan.filter_size, by_filter, masks, words, words,
                     padded + r * plan.row + start, s.channels, step, s.filters, width});
  };
  if (!plan.down_rows)
    return plan.for_slabs([&](int64_t r, int64_t start, int64_t width) { add(r, start, plan.lanes, width); });
  for (int64_t start = 0; start < plan.run; start += plan.lanes) add(0, start, plan.row, s.kernel.h * plan.lanes);
}

/// One thread's images. `sums` takes their weight gradient, then their bias gradient.
bool differentiate(const Plan& plan, const Pooling& pooling, const PooledGradients& t, const float* slabs, float* sums,
                   Share images) {
  const ConvShape& s = plan.s;
  const int64_t pooled = pooling.out.h * pooling.out.w * s.filters, padded_size = plan.pixels * s.channels;
  const Zeroed g(plan.group * plan.pixels * s.filters), x(plan.group * padded_size + plan.lanes);
  const Zeroed x_grad(t.x_grad ? plan.group * padded_size + plan.lanes : 0);
  const Scratch<uint64_t> masks(plan.band * ceil_div(s.filters, 64));
  for (int64_t first = images.begin; first < images.end; first += plan.group) {
    const int64_t count = std::min(plan.group, images.end - first);
    if (!all_moderate(t.gradient + first * pooled, count * pooled)) return false;
    if (pooling.overlaps()) g.clear();
    pool_kernels<float>().unpool(pooling, g, plan.pitch, t.gradient + first * pooled, t.switches + first * pooled,
                                 sums + s.filters * plan.filter_size, count);
    if (t.weight_grad) {
      if (!all_moderate(t.x + first * s.in_size(), count * s.in_size())) return false;
      for (int64_t i = 0; i < count; ++i) s.pad(x + i * padded_size, t.x + (first + i) * s.in_size());
    }
    for (int64_t p = 0; p < plan.windows(count); p += plan.band) {
      const int64_t windows = std::min(plan.band, plan.windows(count) - p);
      if (t.weight_grad) add_weight_gradient(plan, sums, g + p * s.filters, x + p * s.channels, masks, windows);
      if (t.x_grad) add_input_gradient(plan, x_grad + p * s.channels, g + p * s.filters, slabs, masks, windows);
    }
    if (!t.x_grad) continue;
    for (int64_t i = 0; i < count; ++i)
      copy_block(t.x_grad + (first + i) * s.in_size(), s.in.w * s.channels,
                 {x_grad + i * padded_size + s.interior(), plan.row, 1}, s.in.h, s.in.w * s.channels);
    x_grad.clear();
  }
  return true;
}

}  // namespace

bool sparse_conv_gradients(const ConvShape& s, const Pooling& pooling, const PooledGradients& t) {
  const Plan plan(s);
  const Zeroed slabs(t.x_grad ? s.filters * plan.filter_size : 0);
  if (t.x_grad) {
    if (!all_moderate(t.weight, s.filters * s.taps())) return false;
    plan.for_slabs([&](int64_t r, int64_t start, int64_t width) {
      copy_block(slabs + (r * plan.padded_run + start) * s.filters, width,
                 {t.weight + r * plan.run + start, s.taps(), 1}, s.filters, std::min(width, plan.run - start));
    });
  }
  const int threads = threads_for(s.images, s.out_size() * s.taps() / 16);
  const int64_t weights = s.filters * plan.filter_size, own = round_up(weights + s.filters, 16) + 16;
  const Scratch<float> sums(threads * own);
  std::atomic<bool> right = true;
  parallel(threads, [&](int part) {
    std::fill_n(sums + part * own, own, 0.0F);
    if (!differentiate(plan, pooling, t, slabs, sums + part * own, Share(s.images, part, threads))) right = false;
  });
  parallel_for(s.filters, threads * plan.filter_size, [&](int64_t begin, int64_t end) {
    for (int64_t k = begin; k < end; ++k) {
      float* total = sums + k * plan.filter_size;
      float bias = sums[weights + k];
      for (int part = 1; part < threads; ++part) {
        for (int64_t i = 0; i < plan.filter_size; ++i) total[i] += total[part * own + i];
        bias += sums[part * own + weights + k];
      }
      if (t.bias_grad) t.bias_grad[k] = bias;
      if (!t.weight_grad) continue;
      const int64_t piece = plan.down_rows ? plan.lanes : plan.run, step = plan.summed_at(1, 0);
      for (int64_t i = 0; i < plan.run; i += piece)
        copy_block(t.weight_grad + k * s.taps() + i, plan.run, {total + plan.summed_at(0, i), step, 1}, s.kernel.h,
                   std::min(piece, plan.run - i));
    }
  });
  return right;
}

}  // namespace reel::cpu
