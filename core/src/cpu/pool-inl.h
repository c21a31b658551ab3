// The running maximum of a pooling window, for a Pack of channels.
#if defined(REEL_CPU_POOL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_POOL_INL_H
#undef REEL_CPU_POOL_INL_H
#else
#define REEL_CPU_POOL_INL_H
#endif

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

HWY_INLINE IntVector beside(Floats /*values*/, int64_t position) { return hn::Set(ints, int32_t(position)); }
HWY_INLINE int32_t beside(double /*value*/, int64_t position) { return int32_t(position); }
HWY_INLINE IntVector complement(IntVector positions) { return hn::Not(positions); }
HWY_INLINE int32_t complement(int32_t position) { return ~position; }
HWY_INLINE void store(int32_t position, int32_t* to, Whole /*count*/) { *to = position; }

template <class V>
class WindowMaximum {
 public:
  /// A ReLU raises the whole window to 0, so until a value is above that, the first one leads.
  HWY_INLINE WindowMaximum(int64_t first_position, bool relu)
      : best_(V(relu ? 0 : -std::numeric_limits<float>::infinity())), position_(beside(best_, first_position)) {}

  HWY_INLINE void offer(V value, int64_t position) {
    const auto wins = (value > best_) | (value != value);  // NOLINT(misc-redundant-expression): NaN wins
    position_ = where(wins, beside(value, position), position_);
    best_ = where(wins, value, best_);
  }

  /// `switches` may be null.
  template <class T, class Count>
  HWY_INLINE void write(T* out, int32_t* switches, int64_t at, Count count) const {
    store(best_, out + at, count);
    if (switches) store(where(best_ <= V(0), complement(position_), position_), switches + at, count);
  }

 private:
  V best_;
  decltype(beside(V(), 0)) position_;
};

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
