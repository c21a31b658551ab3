// The matrices follow from the points at compile time, by Toom and Cook's construction.
#include "cpu/winograd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

using winograd::Part;
using winograd::Patch;

/// Row i takes `side` values to point i. The points are 0, pairs of opposite sign, and infinity.
template <int kernel, Part part>
struct Basis {
  static constexpr int points = winograd::tile + kernel - 1;
  static constexpr int side = part == Part::Input ? points : part == Part::Kernel ? kernel : winograd::tile;
  using Row = std::array<double, points>;

  /// Exact in binary, and close to 1 either way, which keeps the error small.
  static constexpr double point(int i) {
    constexpr std::array<double, 4> sizes =
        kernel == 3 ? std::array{0.0, 0.625, 1.5, 0.0} : std::array{0.0, 0.5, 1.0, 2.0};
    return i % 2 == 1 ? sizes[(i + 1) / 2] : -sizes[i / 2];
  }

  /// The polynomial that is 0 at every finite point but the i-th.
  static constexpr Row vanishing(int i) {
    Row product{1};
    for (int other = 0; other + 1 < points; ++other)
      for (int j = points - 1; j >= 0 && other != i; --j)
        product[j] = (j > 0 ? product[j - 1] : 0) - point(other) * product[j];
    return product;
  }

  static constexpr double at(int i, int j) {
    if (part == Part::Input) return vanishing(i)[j];
    if (i == points - 1) return j == side - 1 ? 1 : 0;
    double value = 1;
    for (int n = 0; n < j; ++n) value *= point(i);
    for (int other = 0; other + 1 < points && part == Part::Kernel; ++other)
      value /= other == i ? 1 : point(i) - point(other);
    return value;
  }
};

/// A sum that costs nothing for its zero terms.
struct Sum {
  HWY_INLINE Sum() : total(0) {}
  Floats total;
  bool empty = true;

  template <class B, int i, int j>
  HWY_INLINE void add(Floats value) {
    constexpr double factor = B::at(i, j);
    if constexpr (factor == 1)
      total = empty ? value : total + value;
    else if constexpr (factor != 0)
      total = empty ? value * Floats(factor) : mul_add(value, Floats(factor), total);
    empty = empty && factor == 0;
  }
};

// The rows of two opposite points differ only in the signs of their odd columns, which halves the work.
template <class B, class Read, class Write>
HWY_INLINE void line_to_points(const Read& read, const Write& write) {
  Floats in[B::side];
  unrolled<B::side>([&](int j) { in[j] = read(j); });
  unrolled<B::points>([&](auto i) {
    constexpr bool alone = i() == 0 || i() == B::points - 1;
    if constexpr (alone || i() % 2 == 1) {
      Sum even, odd;
      unrolled<B::side>(
          [&](auto j) { (alone || j() % 2 == 0 ? even : odd).template add<B, decltype(i)::value, j()>(in[j]); });
      write(i, alone ? even.total : even.total + odd.total);
      if (!alone) write(i + 1, even.total - odd.total);
    }
  });
}

template <class B, class Read, class Write>
HWY_INLINE void line_from_points(const Read& read, const Write& write) {
  Sum out[B::side];
  unrolled<B::points>([&](auto i) {
    constexpr bool alone = i() == 0 || i() == B::points - 1;
    if constexpr (alone || i() % 2 == 1) {
      const Floats even = alone ? read(i) : read(i) + read(i + 1), odd = alone ? even : read(i) - read(i + 1);
      unrolled<B::side>([&](auto j) { out[j].template add<B, decltype(i)::value, j()>(j() % 2 == 0 ? even : odd); });
    }
  });
  unrolled<B::side>([&](int j) { write(j, out[j].total); });
}

template <class B>
HWY_FLATTEN void to_points(float* points, int64_t stride, const Patch& from) {
  const Patch p = from;
  const bool all_columns = p.first.w == 0 && p.last.w == B::side;
  for (int64_t c = 0; c < p.channels; c += lanes) {
    Floats half[B::side][B::points];
    for (int y = 0; y < B::side; ++y) {
      auto keep = [&](int i, Floats value) { half[y][i] = value; };
      if (y < p.first.h || y >= p.last.h) {
        unrolled<B::points>([&](int i) { keep(i, Floats(0)); });
        continue;
      }
      const float* row = p.origin + (y - p.first.h) * p.row + c;
      if (all_columns && c + lanes <= p.channels)
        line_to_points<B>([&](int x) { return load(row + x * p.column); }, keep);
      else
        line_to_points<B>(
            [&](int x) {
              return x >= p.first.w && x < p.last.w ? first(load(row + (x - p.first.w) * p.column), p.channels - c)
                                                    : Floats(0);
            },
            keep);
    }
    for (int x = 0; x < B::points; ++x)
      line_to_points<B>([&](int y) { return half[y][x]; },
                        [&](int y, Floats value) { store(value, points + (x * B::points + y) * stride + c); });
  }
}

template <class B>
HWY_FLATTEN void from_points(const float* points, int64_t stride, const Patch& to, const float* bias) {
  const Patch p = to;
  for (int64_t c = 0; c < p.channels; c += lanes) {
    Floats half[B::side][B::points];
    for (int x = 0; x < B::points; ++x)
      line_from_points<B>([&](int y) { return load(points + (x * B::points + y) * stride + c); },
                          [&](int y, Floats value) { half[y][x] = value; });
    const Floats offset = bias ? load(bias + c) : Floats(0);
    for (int64_t y = 0; y < p.last.h; ++y)
      line_from_points<B>([&](int x) { return half[y][x]; },
                          [&](int x, Floats value) {
                            if (x < p.last.w)
                              store(value + offset, p.origin + y * p.row + x * p.column + c, p.channels - c);
                          });
  }
}

template <int kernel>
constexpr std::array<winograd::Transforms, 3> transforms_of{{
    {to_points<Basis<kernel, Part::Input>>, nullptr},
    {to_points<Basis<kernel, Part::Kernel>>, from_points<Basis<kernel, Part::Kernel>>},
    {to_points<Basis<kernel, Part::Output>>, from_points<Basis<kernel, Part::Output>>},
}};

}  // namespace

winograd::Transforms transforms_here(int64_t kernel, Part part) {
  return (kernel == 3 ? transforms_of<3> : transforms_of<5>)[size_t(part)];
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(transforms_here);
winograd::Transforms winograd::transforms(int64_t kernel, Part part) {
  return HWY_DYNAMIC_DISPATCH(transforms_here)(kernel, part);
}
}  // namespace reel::cpu
#endif
