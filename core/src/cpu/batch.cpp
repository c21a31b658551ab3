// Batches of images: gathered, augmented and normalised in one pass.
#include "cpu/kernel.h"
#include "reel/core/backend/random_values.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/batch.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

struct BatchImages {
  int64_t channels;
  Pair out, source;
  const float *mean, *deviation;
};

template <class T>
void place_image(float* HWY_RESTRICT out, const T* HWY_RESTRICT image, const BatchImages& size, Placement at,
                 float scale) {
  const int64_t channels = size.channels, row = size.out.w * channels;
  if (size.out == size.source && at.top == 0 && at.left == 0 && !at.flipped) {
    for (int64_t i = 0; i < size.out.h * row; ++i) out[i] = float(image[i]) * scale;
  } else {
    std::fill_n(out, size.out.h * row, 0.0F);
    const int64_t first_x = std::max<int64_t>(0, -at.left), last_x = std::min(size.out.w, size.source.w - at.left);
    for (int64_t y = std::max<int64_t>(0, -at.top); y < std::min(size.out.h, size.source.h - at.top); ++y) {
      const int64_t from = ((y + at.top) * size.source.w + at.left) * channels;
      if (!at.flipped)
        for (int64_t i = first_x * channels; i < last_x * channels; ++i)
          out[y * row + i] = float(image[from + i]) * scale;
      else
        for (int64_t x = first_x; x < last_x; ++x)
          for (int64_t c = 0; c < channels; ++c)
            out[y * row + (size.out.w - 1 - x) * channels + c] = float(image[from + x * channels + c]) * scale;
    }
  }
  if (!size.mean && !size.deviation) return;
  for (int64_t c = 0; c < channels; ++c) {
    const float mean = size.mean ? size.mean[c] : 0, deviation = size.deviation ? size.deviation[c] : 1;
    for (int64_t i = c; i < size.out.h * row; i += channels) out[i] = (out[i] - mean) / deviation;
  }
}

}  // namespace

void place_images(const Tensor& images, const Tensor& source, const int64_t* rows, const float* mean,
                  const float* deviation, const BatchSpec& spec, RandomState stream) {
  const BatchImages size{
      images.size(1), {images.size(2), images.size(3)}, {source.size(2), source.size(3)}, mean, deviation};
  const int64_t out_step = images.numel() / images.size(0), source_step = source.numel() / source.size(0);
  auto* out = address<float>(images);
  auto place_all = [&]<class T>(const T* stored) {
    parallel_for(images.size(0), out_step, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        // Shuffled images are far apart, where the processor cannot guess them.
        if (i + 2 < end)
          for (int64_t at = 0; at < std::min<int64_t>(source_step, 4096); at += 64 / sizeof(T))
            __builtin_prefetch(stored + rows[i + 2] * source_step + at);
        const Placement at = batch_placement(spec, stream, i, size.source.h - size.out.h, size.source.w - size.out.w);
        place_image(out + i * out_step, stored + rows[i] * source_step, size, at, spec.scale);
      }
    });
  };
  source.dtype() == DType::UInt8 ? place_all(address<uint8_t>(source)) : place_all(address<float>(source));
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(place_images);

void CpuBackend::assemble_batch(const Tensor& images, const Tensor& labels, const Tensor& source,
                                const Tensor& source_labels, const Tensor& order, const Tensor& mean,
                                const Tensor& deviation, const BatchSpec& spec, RandomState stream) {
  const int64_t *rows = address<int64_t>(order), *known = address<int64_t>(source_labels);
  if (auto* chosen = address<int64_t>(labels))
    for (int64_t i = 0; i < images.size(0); ++i) chosen[i] = known[rows[i]];
  HWY_DYNAMIC_DISPATCH(place_images)(images, source, rows, address<float>(mean), address<float>(deviation), spec,
                                     stream);
}
}  // namespace reel::cpu
#endif
