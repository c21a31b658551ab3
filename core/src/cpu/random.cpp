// Random values and dropout.
#include "cpu/kernel.h"
#include "reel/core/backend/random_values.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/random.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd_maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t blocks_at_once = 64;

/// What random_block() gives, from `first` on, in whole vectors: each word is the low half of a 64-bit lane.
void draw_blocks(RandomBlock* blocks, RandomState stream, uint64_t first, int64_t count) {
#if HWY_TARGET == HWY_SCALAR
  for (int64_t b = 0; b < count; ++b) blocks[b] = random_block(stream, first + b);
#else
  constexpr hn::ScalableTag<uint64_t> wide;
  constexpr hn::ScalableTag<uint32_t> words;
  constexpr int64_t at_once = hn::MaxLanes(wide);
  const auto places = hn::Iota(wide, first);
  for (int64_t b = 0; b < count; b += at_once) {
    auto v0 = hn::Add(places, hn::Set(wide, b)), v1 = hn::ShiftRight<32>(v0);
    auto v2 = hn::Set(wide, stream.draws), v3 = hn::ShiftRight<32>(v2);
#pragma GCC unroll 10
    for (uint64_t round = 0; round < 10; ++round) {
      const auto p0 = hn::MulEven(hn::BitCast(words, v0), hn::Set(words, PHILOX_M4x32_0));
      const auto p1 = hn::MulEven(hn::BitCast(words, v2), hn::Set(words, PHILOX_M4x32_1));
      v0 = hn::Xor(hn::ShiftRight<32>(p1), hn::Xor(v1, hn::Set(wide, stream.seed + round * PHILOX_W32_0)));
      v2 = hn::Xor(hn::ShiftRight<32>(p0), hn::Xor(v3, hn::Set(wide, (stream.seed >> 32U) + round * PHILOX_W32_1)));
      v1 = p1;
      v3 = p0;
    }
    const auto low = hn::Set(wide, UINT32_MAX);
    uint64_t halves[2 * at_once];  // not straight into the blocks, whose words are of another type
    hn::StoreInterleaved2(hn::Or(hn::And(v0, low), hn::ShiftLeft<32>(v1)),
                          hn::Or(hn::And(v2, low), hn::ShiftLeft<32>(v3)), wide, halves);
    std::memcpy(blocks + b, halves, sizeof halves);
  }
#endif
}

/// Calls use(first element, count, blocks) on runs of [0, n), where a block serves `served` elements.
template <class Use>
void for_blocks(int64_t n, int64_t served, RandomState stream, const Use& use) {
  const int64_t run = blocks_at_once * served;
  parallel_for(ceil_div(n, run), 4 * run, [&](int64_t begin, int64_t end) {
    alignas(64) RandomBlock blocks[blocks_at_once];
    for (int64_t start = begin * run; start < end * run; start += run) {
      const int64_t count = std::min(run, n - start), first_block = start / served, needed = ceil_div(count, served);
      draw_blocks(blocks, stream, first_block, needed);
      use(start, count, blocks);
    }
  });
}

/// What random_values() gives for the normal distribution, a vector at a time.
void draw_normal(float* values, const RandomBlock* blocks, int64_t count) {
  alignas(64) float a[2 * blocks_at_once] = {}, b[2 * blocks_at_once] = {};
  const int64_t pairs = ceil_div(count, 2);
  for (int64_t i = 0; i < pairs; ++i) {
    a[i] = uniform_value<float>(blocks[i / 2], int(i % 2 * 2));
    b[i] = uniform_value<float>(blocks[i / 2], int(i % 2 * 2 + 1));
  }
  for (int64_t i = 0; i < pairs; i += lanes) {
    const Floats radius = sqrt(Floats(-2) * log(Floats(1) - load(a + i))),
                 angle = Floats(6.283185307179586) * load(b + i);
    store(radius * cos(angle), a + i);
    store(radius * sin(angle), b + i);
  }
  for (int64_t i = 0; i < pairs; ++i) values[2 * i] = a[i], values[2 * i + 1] = b[i];
}

template <class T>
void fill_random(Distribution distribution, T* out, int64_t n, RandomState stream) {
  for_blocks(n, per_block<T>, stream, [&](int64_t start, int64_t count, const RandomBlock* blocks) {
    T values[blocks_at_once * per_block<T>];
    int64_t drawn = 0;
    if constexpr (std::is_same_v<T, float>)
      if (distribution == Distribution::Normal) draw_normal(values, blocks, drawn = count);
    for (; drawn < count; drawn += per_block<T>)
      random_values(distribution, blocks[drawn / per_block<T>], values + drawn);
    std::copy_n(values, count, out + start);
  });
}

}  // namespace

void random_any(Distribution distribution, const Tensor& out, RandomState stream) {
  with_wide(out.dtype(), [&]<class T>(T) { fill_random(distribution, address<T>(out), out.numel(), stream); });
}

void dropout_any(const Tensor& out, const Tensor& mask, const Tensor& x, double p, RandomState stream) {
  with_real(x.dtype(), [&]<class T>(T) {
    T *results = address<T>(out), *scales = address<T>(mask);
    const T* values = address<T>(x);
    for_blocks(x.numel(), 4, stream, [&](int64_t start, int64_t count, const RandomBlock* blocks) {
      const T kept = T(1 / (1 - p));
      const auto chance = float(p);
      T drawn[4 * blocks_at_once];
      for (int64_t b = 0; 4 * b < count; ++b)
        for (int i = 0; i < 4; ++i) drawn[4 * b + i] = dropout_scale(blocks[b], i, chance, kept);
      for (int64_t i = 0; i < count; ++i) results[start + i] = values[start + i] * (scales[start + i] = drawn[i]);
    });
  });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(random_any);
HWY_EXPORT(dropout_any);

void CpuBackend::random(Distribution distribution, const Tensor& out, Live<RandomState> stream) {
  HWY_DYNAMIC_DISPATCH(random_any)(distribution, out, stream.value);
}

void CpuBackend::dropout(const Tensor& out, const Tensor& mask, const Tensor& x, double p, Live<RandomState> stream) {
  HWY_DYNAMIC_DISPATCH(dropout_any)(out, mask, x, p, stream.value);
}
}  // namespace reel::cpu
#endif
