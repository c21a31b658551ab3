// Average pooling, resizing, and their gradients. A thread does a few channels of one pixel.
#include "kernels/pool.cuh"

namespace reel::gpu {
namespace {

struct Images {
  int64_t count, channels;
  Pair from, to;
};

template <class T>
__global__ void weighted_sums(T* out, const T* x, Images images, Resampling down, Resampling across) {
  const Place at(images.channels, images.to);
  if (at.image >= images.count) return;
  const Resampling::Run rows = down.reads<T>(at.y), columns = across.reads<T>(at.x);
  Run<T, channels_per_thread> sums{};
  for (int64_t y = rows.begin; y < rows.end; ++y) {
    const T of_row = down.weight<T>(at.y, y);
    for (int64_t column = columns.begin; column < columns.end; ++column) {
      const int64_t pixel = (at.image * images.from.h + y) * images.from.w + column;
      const auto values = load_some<channels_per_thread>(x + pixel * images.channels + at.channel, at.count);
      const T weight = of_row * across.weight<T>(at.x, column);
#pragma unroll
      for (int i = 0; i < channels_per_thread; ++i) sums.at[i] += weight * values.at[i];
    }
  }
  store_some(out + at.offset, sums, at.count);
}

}  // namespace

void CudaBackend::resample(const Tensor& out, const Tensor& x, const Resampling& down, const Resampling& across) {
  const Images images{x.size(0), x.size(1), {x.size(2), x.size(3)}, {out.size(2), out.size(3)}};
  dispatch_real(x.dtype(), [&]<class T>(T) {
    launch(*this, weighted_sums<T>, Place::grid(images.count, images.channels, images.to), address<T>(out),
           address<T>(x), images, down, across);
  });
}

}  // namespace reel::gpu
