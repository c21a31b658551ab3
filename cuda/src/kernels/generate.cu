// Kernels that make values: counting, random numbers, dropout, and batches from a data set that lives on the GPU.
#include "kernels/kernel.cuh"
#include "reel/core/backend/random_values.h"

namespace reel::gpu {
namespace {

template <class T>
__global__ void count_up(T* out, int64_t count) {
  if (thread_index() < count) out[thread_index()] = T(thread_index());
}

template <class T>
__global__ void draw(T* out, int64_t count, Distribution distribution, Live<RandomState> stream) {
  const int64_t first = thread_index() * per_block<T>;
  if (first >= count) return;
  Run<T, per_block<T>> values;
  random_values(distribution, random_block(stream.get(), thread_index()), values.at);
  store_some(out + first, values, count - first);
}

constexpr int drops_per_block = per_block<float>;

template <class T>
__global__ void drop_out(T* out, T* mask, const T* x, int64_t count, float p, T kept, Live<RandomState> stream) {
  const int64_t first = thread_index() * drops_per_block;
  if (first >= count) return;
  auto values = load_some<drops_per_block>(x + first, count - first);
  const RandomBlock block = random_block(stream.get(), thread_index());
  Run<T, drops_per_block> scales;
#pragma unroll
  for (int i = 0; i < drops_per_block; ++i) {
    scales.at[i] = dropout_scale(block, i, p, kept);
    values.at[i] *= scales.at[i];
  }
  store_some(out + first, values, count - first);
  if (mask) store_some(mask + first, scales, count - first);
}

struct Batch {
  float* images;
  int64_t* labels;
  const int64_t *source_labels, *order;
  const float *mean, *deviation;
  int64_t examples, channels;
  Pair size, source_size;
  BatchSpec spec;
  RandomState stream;
};

/// A thread does one pixel.
template <class S>
__global__ void gather_batch(const Batch batch, const S* source) {
  const int64_t area = batch.size.h * batch.size.w, example = thread_index() / area, pixel = thread_index() % area;
  if (example >= batch.examples) return;
  const int64_t row = batch.order[example];
  if (batch.labels && pixel == 0) batch.labels[example] = batch.source_labels[row];

  const Pair stored = batch.source_size;
  const Placement at =
      batch_placement(batch.spec, batch.stream, example, stored.h - batch.size.h, stored.w - batch.size.w);
  const int64_t column = pixel % batch.size.w;
  const int64_t y = pixel / batch.size.w + at.top, x = (at.flipped ? batch.size.w - 1 - column : column) + at.left;
  const bool inside = y >= 0 && y < stored.h && x >= 0 && x < stored.w;
  for (int64_t c = 0; c < batch.channels; ++c) {
    float value = inside ? float(source[((row * stored.h + y) * stored.w + x) * batch.channels + c]) : 0.0F;
    value *= batch.spec.scale;
    if (batch.mean) value -= batch.mean[c];
    if (batch.deviation) value /= batch.deviation[c];
    batch.images[thread_index() * batch.channels + c] = value;
  }
}

}  // namespace

int oldest_architecture() { return std::min({__CUDA_ARCH_LIST__}) / 10; }

void CudaBackend::iota(const Tensor& out) {
  dispatch_wide(out.dtype(),
                [&]<class T>(T) { launch(*this, count_up<T>, threads(out.numel()), address<T>(out), out.numel()); });
}

void CudaBackend::random(Distribution distribution, const Tensor& out, Live<RandomState> stream) {
  dispatch_wide(out.dtype(), [&]<class T>(T) {
    launch(*this, draw<T>, threads(divide_up(out.numel(), per_block<T>)), address<T>(out), out.numel(), distribution,
           stream);
  });
}

void CudaBackend::dropout(const Tensor& out, const Tensor& mask, const Tensor& x, double p, Live<RandomState> stream) {
  dispatch_real(x.dtype(), [&]<class T>(T) {
    launch(*this, drop_out<T>, threads(divide_up(x.numel(), drops_per_block)), address<T>(out), address<T>(mask),
           address<T>(x), x.numel(), float(p), T(1 / (1 - p)), stream);
  });
}

void CudaBackend::assemble_batch(const Tensor& images, const Tensor& labels, const Tensor& source,
                                 const Tensor& source_labels, const Tensor& order, const Tensor& mean,
                                 const Tensor& deviation, const BatchSpec& spec, RandomState stream) {
  const Batch batch{.images = address<float>(images),
                    .labels = address<int64_t>(labels),
                    .source_labels = address<int64_t>(source_labels),
                    .order = address<int64_t>(order),
                    .mean = address<float>(mean),
                    .deviation = address<float>(deviation),
                    .examples = images.size(0),
                    .channels = images.size(1),
                    .size = {images.size(2), images.size(3)},
                    .source_size = {source.size(2), source.size(3)},
                    .spec = spec,
                    .stream = stream};
  dispatch<uint8_t, float>(source.dtype(), [&]<class S>(S) {
    launch(*this, gather_batch<S>, threads(images.numel() / batch.channels), batch, address<S>(source));
  });
}

}  // namespace reel::gpu
