// Convolution of images with few channels, fused with its bias, ReLU and max-pool. Tensor cores need more channels, and
// a first layer's output is far larger than its input, so it pays never to write that output.
//
// A block works on a band of pooled rows of one image. It keeps the patch of input under that band in shared memory,
// with the padding written out as zeros, so that the inner loops have no conditions.
#include "kernels/pool.cuh"
#include "kernels/reduce.cuh"

namespace reel::gpu {

extern __shared__ Run<float, 4> shared_memory[];

namespace {

constexpr int max_channels = 4, max_taps = 128;
constexpr int64_t max_shared_floats = 11 << 10;
constexpr int filters_per_thread = 4;
constexpr int taps_per_thread = 32;

struct Extent {
  int h, w;
};
Extent extent(Pair pair) { return {int(pair.h), int(pair.w)}; }

struct Geometry {
  int64_t images;
  int channels, filters, taps;
  Extent input, before, kernel, stride, dilation;
  int conv_width;
  Extent pooled, pool_kernel, pool_stride, pool_dilation;
  bool relu;
  int band, bands;             ///< pooled rows in a band, and bands in an image
  int patch_rows, patch_line;  ///< a line holds all channels of a row

  __host__ __device__ int padded_filters() const {
    return int(divide_up(filters, filters_per_thread)) * filters_per_thread;
  }
  /// Within the patch. `y` counts the convolution's rows from the band's first.
  __device__ int origin_of(int y, int x) const { return y * stride.h * patch_line + x * stride.w * channels; }
  __device__ int offset_of(int tap) const {
    const int pixel = tap / channels;
    return pixel / kernel.w * dilation.h * patch_line + pixel % kernel.w * dilation.w * channels + tap % channels;
  }
};

/// Nothing if these kernels do not suit the convolution.
std::optional<Geometry> plan(const Runtime& gpu, const Tensor& x, const Tensor& pooled, const Backend::ConvPool& spec) {
  const Window &conv = spec.conv.window, &pool = spec.pool;
  const int64_t channels = x.size(1), filters = pooled.size(1), taps = conv.kernel.h * conv.kernel.w * channels;
  if (x.dtype() == DType::Float64 || spec.conv.groups != 1 || channels > max_channels || taps > max_taps) return {};
  // How many inputs lie under `count` windows.
  const auto rows = [](const Window& w, int64_t count) {
    return (count - 1) * w.stride.h + (w.kernel.h - 1) * w.dilation.h + 1;
  };
  const auto columns = [](const Window& w, int64_t count) {
    return (count - 1) * w.stride.w + (w.kernel.w - 1) * w.dilation.w + 1;
  };
  const Pair size(pooled.size(2), pooled.size(3));
  if (pool.before != Pair(0) || rows(pool, size.h) > spec.size.h || columns(pool, size.w) > spec.size.w) return {};
  if (std::max(x.size(2) * x.size(3), spec.size.h * spec.size.w * filters) > INT32_MAX / max_channels) return {};

  const int64_t line = columns(conv, columns(pool, size.w)) * channels;
  const int64_t room = max_shared_floats - taps * (filters + filters_per_thread);
  int64_t band = std::clamp<int64_t>(x.size(0) * size.h / (2 * gpu.multiprocessors()), 1, size.h);
  while (band > 0 && rows(conv, rows(pool, band)) * line > room) band /= 2;
  if (band == 0) return {};
  return Geometry{.images = x.size(0),
                  .channels = int(channels),
                  .filters = int(filters),
                  .taps = int(taps),
                  .input = extent({x.size(2), x.size(3)}),
                  .before = extent(conv.before),
                  .kernel = extent(conv.kernel),
                  .stride = extent(conv.stride),
                  .dilation = extent(conv.dilation),
                  .conv_width = int(spec.size.w),
                  .pooled = extent(size),
                  .pool_kernel = extent(pool.kernel),
                  .pool_stride = extent(pool.stride),
                  .pool_dilation = extent(pool.dilation),
                  .relu = spec.relu,
                  .band = int(band),
                  .bands = int(divide_up(size.h, band)),
                  .patch_rows = int(rows(conv, rows(pool, band))),
                  .patch_line = int(line)};
}

struct Band {
  __device__ Band(const Geometry& g, int64_t number)
      : image(number / g.bands),
        first_row(int(number % g.bands) * g.band),
        pixels(std::min(g.band, g.pooled.h - first_row) * g.pooled.w),
        first_conv_row(first_row * g.pool_stride.h),
        first_pixel((image * g.pooled.h + first_row) * g.pooled.w) {}
  int64_t image;
  int first_row, pixels, first_conv_row;
  int64_t first_pixel;
};

template <class S>
__device__ void load_patch(float* patch, const S* x, const Geometry& g, const Band& band) {
  const int line = g.input.w * g.channels, top = band.first_conv_row * g.stride.h - g.before.h;
  for (int i = threadIdx.x; i < g.patch_rows * g.patch_line; i += block_threads) {
    const int y = top + i / g.patch_line, along = i % g.patch_line - g.before.w * g.channels;
    const bool inside = y >= 0 && y < g.input.h && along >= 0 && along < line;
    patch[i] = inside ? convert<float>(x[(band.image * g.input.h + y) * line + along]) : 0.0F;
  }
}

/// A thread does a few filters of one pooled pixel, `together` positions of its window at a time.
template <class S, int together>
__global__ void __launch_bounds__(block_threads)
    convolve_and_pool(S* out, int32_t* switches, const S* x, const S* weight, const S* bias, const Geometry g) {
  const int padded_filters = g.padded_filters(), groups = padded_filters / filters_per_thread;
  float* weights = reinterpret_cast<float*>(shared_memory);  // [taps, padded filters]
  float* patch = weights + g.taps * padded_filters;
  __shared__ int tap_offsets[max_taps];
  const Band band(g, blockIdx.x);
  for (int i = threadIdx.x; i < g.taps * padded_filters; i += block_threads) {
    const int filter = i % padded_filters;
    weights[i] = filter < g.filters ? convert<float>(weight[filter * g.taps + i / padded_filters]) : 0.0F;
  }
  if (int(threadIdx.x) < g.taps) tap_offsets[threadIdx.x] = g.offset_of(threadIdx.x);
  load_patch(patch, x, g, band);
  __syncthreads();

  const int window = g.pool_kernel.h * g.pool_kernel.w;
  for (int item = threadIdx.x; item < band.pixels * groups; item += block_threads) {
    const int pixel = item / groups, filter = item % groups * filters_per_thread, count = g.filters - filter;
    const int top = pixel / g.pooled.w * g.pool_stride.h, left = pixel % g.pooled.w * g.pool_stride.w;
    Run<S, filters_per_thread> biases{};
    if (bias) biases = load_some<filters_per_thread>(bias + filter, count);

    Winner<float> winners[filters_per_thread];
    for (int first = 0; first < window; first += together) {
      int origins[together], positions[together];
#pragma unroll
      for (int p = 0; p < together; ++p) {
        const int place = std::min(first + p, window - 1);  // considering the last twice changes nothing
        const int y = top + place / g.pool_kernel.w * g.pool_dilation.h;
        const int column = left + place % g.pool_kernel.w * g.pool_dilation.w;
        origins[p] = g.origin_of(y, column);
        positions[p] = (band.first_conv_row + y) * g.conv_width + column;
      }
      float sums[together][filters_per_thread] = {};
      for (int tap = 0; tap < g.taps; ++tap) {
        const auto factors = load_run<filters_per_thread>(weights + tap * padded_filters + filter);
#pragma unroll
        for (int p = 0; p < together; ++p) {
          const float value = patch[origins[p] + tap_offsets[tap]];
#pragma unroll
          for (int f = 0; f < filters_per_thread; ++f) sums[p][f] += value * factors.at[f];
        }
      }
#pragma unroll
      for (int p = 0; p < together; ++p) {
#pragma unroll
        for (int f = 0; f < filters_per_thread; ++f)
          winners[f].consider(sums[p][f] + convert<float>(biases.at[f]), positions[p], g.relu);
      }
    }
    store_winners(out, switches, (band.first_pixel + pixel) * g.filters + filter, winners, count);
  }
}

/// Only a window's winner has a gradient, so the work is that of the pooled size. A block does 32 filters, one for each
/// lane, and up to 32 taps; its warps share the pixels. It leaves its sums in parts[blockIdx.x], [taps + 1, filters],
/// whose last row is the bias's. Without switches there is no pool.
template <class S>
__global__ void __launch_bounds__(block_threads)
    weight_grad_parts(float* parts, const StridedImages<S> gradient, const int32_t* switches, const S* x,
                      const Geometry g) {
  constexpr int warps = block_threads / warp_threads;
  float* patch = reinterpret_cast<float*>(shared_memory);
  const int lane = threadIdx.x % warp_threads, warp = threadIdx.x / warp_threads;
  const int tap_groups = int(divide_up(g.taps, taps_per_thread));
  const int filter = blockIdx.y / tap_groups * warp_threads + lane;
  const int first_tap = blockIdx.y % tap_groups * taps_per_thread, taps = g.taps - first_tap;
  __shared__ int tap_offsets[taps_per_thread];
  if (threadIdx.x < taps_per_thread) tap_offsets[threadIdx.x] = g.offset_of(first_tap + threadIdx.x);

  float sums[taps_per_thread + 1] = {};
  for (int64_t number = blockIdx.x; number < g.images * g.bands; number += gridDim.x) {
    const Band band(g, number);
    load_patch(patch, x, g, band);
    __syncthreads();
    for (int pixel = warp; pixel < band.pixels && filter < g.filters; pixel += warps) {
      const int y = band.first_row + pixel / g.pooled.w, column = pixel % g.pooled.w;
      const float share = gradient(band.image, filter, y, column);
      const int position = switches ? position_of(switches[(band.first_pixel + pixel) * g.filters + filter], g.relu)
                                    : y * g.conv_width + column;
      if (position < 0) continue;
      const float* under = patch + g.origin_of(position / g.conv_width - band.first_conv_row, position % g.conv_width);
#pragma unroll
      for (int t = 0; t < taps_per_thread; ++t)
        if (t < taps) sums[t] += share * under[tap_offsets[t]];
      sums[taps_per_thread] += share;
    }
    __syncthreads();  // before the patch is replaced
  }

  float* of_threads = patch;  // [taps_per_thread + 1, block_threads]
#pragma unroll
  for (int t = 0; t <= taps_per_thread; ++t) of_threads[t * block_threads + threadIdx.x] = sums[t];
  __syncthreads();
  for (int t = warp; t <= taps_per_thread && filter < g.filters; t += warps) {
    const bool is_bias = t == taps_per_thread;
    if (is_bias ? first_tap > 0 : t >= taps) continue;
    float sum = 0;
    for (int w = 0; w < warps; ++w) sum += of_threads[t * block_threads + w * warp_threads + lane];
    parts[(int64_t(blockIdx.x) * (g.taps + 1) + (is_bias ? g.taps : first_tap + t)) * g.filters + filter] = sum;
  }
}

template <class S>
struct SumParts : Summing<double> {
  S *weight_grad, *bias_grad;
  const float* parts;
  int taps, filters;
  __device__ double load(int64_t at, int64_t /*block*/, int64_t /*column*/) const { return parts[at]; }
  __device__ void finish(int64_t output, double sum) const {
    const int tap = int(output) / filters, filter = int(output) % filters;
    if (tap < taps && weight_grad) weight_grad[filter * taps + tap] = convert<S>(sum);
    if (tap == taps && bias_grad) bias_grad[filter] = convert<S>(sum);
  }
};

}  // namespace

bool CudaBackend::conv_pool(const Tensor& out, const Tensor& switches, const Tensor& x, const Tensor& weight,
                            const Tensor& bias, const ConvPool& spec) {
  const std::optional<Geometry> g = plan(*this, x, out, spec);
  if (!g) return false;
  const size_t floats = g->taps * g->padded_filters() + g->patch_rows * g->patch_line;
  dispatch<float, Half, BFloat16>(x.dtype(), [&]<class S>(S) {
    launch(*this, spec.pool.kernel == Pair(1) ? convolve_and_pool<S, 1> : convolve_and_pool<S, 4>,
           {g->images * g->bands, 1, floats * sizeof(float)}, address<S>(out), address<int32_t>(switches),
           address<S>(x), address<S>(weight), address<S>(bias), *g);
  });
  return true;
}

bool CudaBackend::conv_pool_grad(const Tensor& x_grad, const Tensor& weight_grad, const Tensor& bias_grad,
                                 const Tensor& gradient, const Tensor& switches, const Tensor& x,
                                 const Tensor& /*weight*/, const ConvPool& spec) {
  if (x_grad.defined() || !x.defined()) return false;
  const std::optional<Geometry> g = plan(*this, x, gradient, spec);
  if (!g) return false;
  const size_t floats = std::max(g->patch_rows * g->patch_line, (taps_per_thread + 1) * block_threads);
  const Grid grid{std::min<int64_t>(g->images * g->bands, 4 * multiprocessors()),
                  divide_up(g->filters, warp_threads) * divide_up(g->taps, taps_per_thread), floats * sizeof(float)};
  const Axis axis{1, grid.x, (g->taps + 1) * g->filters};
  const Scratch<float> parts(*this, axis.size * axis.inner);
  dispatch<float, Half, BFloat16>(x.dtype(), [&]<class S>(S) {
    launch(*this, weight_grad_parts<S>, grid, parts.get(), StridedImages<S>(gradient), address<int32_t>(switches),
           address<S>(x), *g);
    launch_reduce(
        *this, SumParts<S>{{}, address<S>(weight_grad), address<S>(bias_grad), parts.get(), g->taps, g->filters}, axis);
  });
  return true;
}

}  // namespace reel::gpu
