// Max-pooling, with the bias and ReLU of the convolution before it. A thread does a few channels of one pixel.
#include "kernels/pool.cuh"

namespace reel::gpu {
namespace {

struct Pool {
  Pool(const Tensor& x, const Tensor& pooled, const Window& sliding, bool with_relu)
      : images(x.size(0)),
        channels(x.size(1)),
        size(x.size(2), x.size(3)),
        pooled_size(pooled.size(2), pooled.size(3)),
        window(sliding),
        relu(with_relu) {}
  Grid grid(Pair of) const { return Place::grid(images, channels, of); }
  int64_t images, channels;
  Pair size, pooled_size;
  Window window;
  bool relu;
};

template <class S>
__global__ void pool_max(S* out, int32_t* switches, const S* in, const S* bias, const Pool pool) {
  using T = Computed<S>;
  const Place at(pool.channels, pool.pooled_size);
  if (at.image >= pool.images) return;
  const Window& window = pool.window;
  Run<S, channels_per_thread> biases{};
  if (bias) biases = load_some<channels_per_thread>(bias + at.channel, at.count);

  Winner<T> winners[channels_per_thread];
  for (int r = 0; r < window.kernel.h; ++r) {
    const int64_t y = at.y * window.stride.h - window.before.h + r * window.dilation.h;
    for (int s = 0; s < window.kernel.w; ++s) {
      const int64_t x = at.x * window.stride.w - window.before.w + s * window.dilation.w;
      if (y < 0 || y >= pool.size.h || x < 0 || x >= pool.size.w) continue;
      const int64_t pixel = (at.image * pool.size.h + y) * pool.size.w + x;
      const auto values = load_some<channels_per_thread>(in + pixel * pool.channels + at.channel, at.count);
#pragma unroll
      for (int i = 0; i < channels_per_thread; ++i) {
        const T value = convert<T>(values.at[i]);
        winners[i].consider(bias ? value + convert<T>(biases.at[i]) : value, int(y * pool.size.w + x), pool.relu);
      }
    }
  }
  store_winners(out, switches, at.offset, winners, at.count);
}

/// The outputs [first, end) whose windows span an input position.
struct Covering {
  __device__ Covering(int64_t padded_position, int64_t reach, int64_t stride, int64_t outputs)
      : first(padded_position > reach ? divide_up(padded_position - reach, stride) : 0),
        end(std::min(padded_position / stride + 1, outputs)) {}
  int64_t first, end;
};

/// Each input asks the windows over it whether it won, which needs no atomics and no zeroing.
template <class S>
__global__ void pool_max_grad(S* x_grad, const StridedImages<S> gradient, const int32_t* switches, const Pool pool) {
  const Place at(pool.channels, pool.size);
  if (at.image >= pool.images) return;
  const Window& window = pool.window;
  const Pair pooled = pool.pooled_size;
  const Covering rows(at.y + window.before.h, (window.kernel.h - 1) * window.dilation.h, window.stride.h, pooled.h);
  const Covering columns(at.x + window.before.w, (window.kernel.w - 1) * window.dilation.w, window.stride.w, pooled.w);

  Computed<S> sums[channels_per_thread] = {};
  for (int64_t y = rows.first; y < rows.end; ++y) {
    for (int64_t x = columns.first; x < columns.end; ++x) {
      const int64_t pixel = (at.image * pooled.h + y) * pooled.w + x;
      const auto winners = load_some<channels_per_thread>(switches + pixel * pool.channels + at.channel, at.count);
#pragma unroll
      for (int i = 0; i < channels_per_thread; ++i)
        if (i < at.count && position_of(winners.at[i], pool.relu) == at.y * pool.size.w + at.x)
          sums[i] += gradient(at.image, at.channel + i, y, x);
    }
  }
  Run<S, channels_per_thread> result;
#pragma unroll
  for (int i = 0; i < channels_per_thread; ++i) result.at[i] = convert<S>(sums[i]);
  store_some(x_grad + at.offset, result, at.count);
}

}  // namespace

void CudaBackend::max_pool(const Tensor& out, const Tensor& switches, const Tensor& x, const Tensor& bias, bool relu,
                           const Window& window) {
  const Pool pool(x, out, window, relu);
  dispatch<float, double, Half, BFloat16>(x.dtype(), [&]<class S>(S) {
    launch(*this, pool_max<S>, pool.grid(pool.pooled_size), address<S>(out), address<int32_t>(switches), address<S>(x),
           address<S>(bias), pool);
  });
}

void CudaBackend::max_pool_grad(const Tensor& x_grad, const Tensor& gradient, const Tensor& switches, bool relu,
                                const Window& window) {
  const Pool pool(x_grad, gradient, window, relu);
  dispatch<float, double, Half, BFloat16>(x_grad.dtype(), [&]<class S>(S) {
    launch(*this, pool_max_grad<S>, pool.grid(pool.size), address<S>(x_grad), StridedImages<S>(gradient),
           address<int32_t>(switches), pool);
  });
}

}  // namespace reel::gpu
