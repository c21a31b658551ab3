// Reductions and scans, mostly as plain loops that the compiler vectorises for each instruction set.
#include "cpu/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduce.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t side_by_side = 32, column_tile = 1024;
/// No partial result takes in more values than this, one after another: that bounds a float sum's error.
constexpr int64_t longest_run = 256;

template <Reducer reducer>
constexpr bool chooses = reducer == Reducer::Max || reducer == Reducer::Min;

template <Reducer reducer, class T>
HWY_INLINE bool further(T a, T b) {
  return reducer == Reducer::Max ? a > b : a < b;
}

// These two have no branches, so that loops over them vectorise.
template <Reducer reducer, class T>
HWY_INLINE bool beats(T a, T best) {
  const bool ahead = further<reducer>(a, best), poisons = is_nan(a), clean = !is_nan(best);
  return ahead | (poisons & clean);
}

template <Reducer reducer, class T>
HWY_INLINE T combine(T a, T b) {
  if constexpr (!chooses<reducer>) return reducer == Reducer::Prod ? a * b : a + b;
  const bool ahead = further<reducer>(b, a), poisons = is_nan(b);
  return (ahead | poisons) ? b : a;
}

template <Reducer reducer, class T>
HWY_INLINE T term(T value, T centre) {
  return reducer == Reducer::Squares ? (value - centre) * (value - centre) : value;
}

/// Keeps memory busy while the end of a row is worked out.
HWY_INLINE void fetch_ahead(const void* at) {
  for (const int ahead : {1024, 1088}) __builtin_prefetch(static_cast<const char*>(at) + ahead);
}

/// The processor's own maximum may pass NaN over, and a sum is the cheapest way to notice one.
template <Reducer reducer>
HWY_INLINE float extreme_of(const float* x, int64_t n) {
  auto pick = [](Floats a, Floats b) -> Floats {
    return reducer == Reducer::Max ? hn::Max(a.raw, b.raw) : hn::Min(a.raw, b.raw);
  };
  Floats best(x[0]), sum(0);
  int64_t i = 0;
  for (; i + 4 * lanes <= n; i += 4 * lanes) {
    fetch_ahead(x + i);
    const Floats a = load(x + i), b = load(x + i + lanes), c = load(x + i + 2 * lanes), d = load(x + i + 3 * lanes);
    best = pick(best, pick(pick(a, b), pick(c, d)));
    sum = sum + ((a + b) + (c + d));
  }
  for (; i < n; i += lanes) {
    const Floats rest = first(load(x + i), n - i, x[0]);
    best = pick(best, rest);
    sum = sum + rest;
  }
  if (!hn::AllFalse(floats, is_nan(sum).raw))
    if (const float* found = std::find_if(x, x + n, backend::is_nan<float>); found != x + n) return *found;
  return reducer == Reducer::Max ? largest_lane(best) : -largest_lane(-best);
}

template <Reducer reducer, class T>
HWY_INLINE T reduce_row(const T* x, int64_t n, T centre = 0) {
  if constexpr (chooses<reducer> && std::is_same_v<T, float>) return extreme_of<reducer>(x, n);
  T total = term<reducer>(x[0], centre);
  int64_t done = 1;
  if (n >= side_by_side) {
    T partial[side_by_side];
    for (int64_t j = 0; j < side_by_side; ++j) partial[j] = term<reducer>(x[j], centre);
    for (done = side_by_side; done + side_by_side <= n; done += side_by_side) {
      fetch_ahead(x + done);
#pragma omp simd
      for (int64_t j = 0; j < side_by_side; ++j)
        partial[j] = combine<reducer>(partial[j], term<reducer>(x[done + j], centre));
    }
#pragma omp simd
    for (int64_t j = 0; j < 8; ++j)
      partial[j] = combine<reducer>(combine<reducer>(partial[j], partial[j + 8]),
                                    combine<reducer>(partial[j + 16], partial[j + 24]));
#pragma omp simd
    for (int64_t j = 0; j < 4; ++j) partial[j] = combine<reducer>(partial[j], partial[j + 4]);
    total = combine<reducer>(combine<reducer>(partial[0], partial[1]), combine<reducer>(partial[2], partial[3]));
  }
  for (; done < n; ++done) total = combine<reducer>(total, term<reducer>(x[done], centre));
  return total;
}

template <Reducer reducer, class T>
HWY_INLINE void reduce_columns(T* HWY_RESTRICT out, const T* HWY_RESTRICT x, const T* HWY_RESTRICT centres,
                               int64_t rows, int64_t columns, int64_t stride) {
  auto at = [=](int64_t row, int64_t j) { return term<reducer>(x[row * stride + j], centres[j]); };
  for (int64_t j = 0; j < columns; ++j) out[j] = at(0, j);
  int64_t row = 1;
  for (; !chooses<reducer> && row + 4 <= rows; row += 4)  // nested choices do not vectorise
#pragma omp simd
    for (int64_t j = 0; j < columns; ++j)
      out[j] = combine<reducer>(out[j], combine<reducer>(combine<reducer>(at(row, j), at(row + 1, j)),
                                                         combine<reducer>(at(row + 2, j), at(row + 3, j))));
  for (; row < rows; ++row)
#pragma omp simd
    for (int64_t j = 0; j < columns; ++j) out[j] = combine<reducer>(out[j], at(row, j));
}

/// A long axis is cut into runs, whose results are reduced in turn. The cuts do not depend on the thread count.
template <Reducer reducer, class T>
void reduce_axis(T* out, const T* x, const T* centres, Axis axis, double scale) {
  static const T zeros[column_tile] = {};
  const int64_t run = axis.inner == 1 ? longest_run * side_by_side : longest_run;
  const int64_t runs = ceil_div(axis.size, run), tiles = ceil_div(axis.inner, column_tile);
  auto reduce_runs = [&](T* results) {
    const int64_t cost = std::min(run, axis.size) * std::min(column_tile, axis.inner) / 2 + 1;
    parallel_for(axis.outer * runs * tiles, cost, [&](int64_t begin, int64_t end) {
      if (axis.inner == 1 && runs == 1) {
        for (int64_t row = begin; row < end; ++row)
          results[row] = reduce_row<reducer>(x + row * axis.size, axis.size, centres ? centres[row] : 0);
        return;
      }
      for (int64_t task = begin; task < end; ++task) {
        const int64_t slab = task / tiles, start = slab % runs * run, column = task % tiles * column_tile;
        const T* from = x + (slab / runs * axis.size + start) * axis.inner + column;
        const T* centre = centres ? centres + slab / runs * axis.inner + column : zeros;
        const int64_t length = std::min(run, axis.size - start);
        if (axis.inner == 1)
          results[slab] = reduce_row<reducer>(from, length, *centre);
        else
          reduce_columns<reducer>(results + slab * axis.inner + column, from, centre, length,
                                  std::min(column_tile, axis.inner - column), axis.inner);
      }
    });
  };
  if (runs > 1) {
    const Scratch<T> partial(axis.outer * runs * axis.inner);
    reduce_runs(partial);
    return reduce_axis<of_parts(reducer), T>(out, partial, nullptr, {axis.outer, runs, axis.inner}, scale);
  }
  reduce_runs(out);
  if (scale != 1)
    for (int64_t i = 0; i < axis.outer * axis.inner; ++i) out[i] = T(double(out[i]) * scale);
}

template <Reducer reducer, class T>
int64_t position_in_row(const T* x, int64_t n) {
  // Find the block that holds the winner in vectors, and look for its place only there.
  constexpr int64_t block = 8 * side_by_side;
  int64_t start = 0;
  if (n > block) {
    T best = x[0];
    for (int64_t at = 0; at < n; at += block) {
      const T candidate = reduce_row<reducer>(x + at, std::min(block, n - at));
      if (beats<reducer>(candidate, best)) {
        best = candidate;
        start = at;
      }
    }
  }
  const T winner = reduce_row<reducer>(x + start, std::min(block, n - start));
  while (x[start] != winner && !is_nan(x[start])) ++start;
  return start;
}

/// Calls work(offset in x, offset in a result without the axis, columns) on tiles of columns.
template <class Work>
void for_column_tiles(Axis axis, const Work& work) {
  const int64_t width = std::min<int64_t>(axis.inner, 256), tiles = ceil_div(axis.inner, width);
  parallel_for(axis.outer * tiles, axis.size * width, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t slab = tiles == 1 ? task : task / tiles, column = (task - slab * tiles) * width;
      work(slab * axis.size * axis.inner + column, slab * axis.inner + column, std::min(width, axis.inner - column));
    }
  });
}

template <Reducer reducer, class T>
void find_positions(int64_t* out, const T* x, Axis axis) {
  for_column_tiles(axis, [&](int64_t from, int64_t to, int64_t columns) {
    if (axis.inner == 1) {
      out[to] = position_in_row<reducer>(x + from, axis.size);
      return;
    }
    T best[256];
    int64_t place[256] = {};
    std::copy_n(x + from, columns, best);
    for (int64_t row = 1; row < axis.size; ++row) {
      const T* values = x + from + row * axis.inner;
      for (int64_t j = 0; j < columns; ++j) {
        const bool better = beats<reducer>(values[j], best[j]);
        place[j] = better ? row : place[j];
        best[j] = better ? values[j] : best[j];
      }
    }
    std::copy_n(place, columns, out + to);
  });
}

}  // namespace

void reduce_any(Reducer reducer, const Tensor& out, const Tensor& x, const Tensor& centre, Axis axis, double scale) {
  with_wide(x.dtype(), [&]<class T>(T) {
    using enum Reducer;
    constexpr std::array kernels{&reduce_axis<Sum, T>, &reduce_axis<Prod, T>, &reduce_axis<Max, T>,
                                 &reduce_axis<Min, T>, &reduce_axis<Squares, T>};
    kernels[size_t(reducer)](address<T>(out), address<T>(x), address<T>(centre), axis, scale);
  });
}

void arg_reduce_any(Reducer reducer, const Tensor& indices, const Tensor& x, Axis axis) {
  with_wide(x.dtype(), [&]<class T>(T) {
    const auto kernel = reducer == Reducer::Max ? &find_positions<Reducer::Max, T> : &find_positions<Reducer::Min, T>;
    kernel(address<int64_t>(indices), address<T>(x), axis);
  });
}

void cumsum_any(const Tensor& out, const Tensor& x, Axis axis) {
  with_wide(x.dtype(), [&]<class T>(T) {
    using Total = std::conditional_t<std::is_integral_v<T>, T, double>;
    const T* in = address<T>(x);
    T* sums = address<T>(out);
    for_column_tiles(axis, [&](int64_t from, int64_t /*to*/, int64_t columns) {
      if (axis.inner == 1) {
        Total total = 0;
        const int64_t end = from + axis.size;
        for (; from + 4 <= end; from += 4) {  // only one addition in four waits for the one before
          Total ahead = in[from];
          sums[from] = T(total + ahead);
          for (int64_t i = from + 1; i < from + 4; ++i) sums[i] = T(total + (ahead += in[i]));
          total += ahead;
        }
        for (; from < end; ++from) sums[from] = T(total += in[from]);
        return;
      }
      Total totals[256] = {};
      for (int64_t row = 0; row < axis.size; ++row, from += axis.inner)
        for (int64_t j = 0; j < columns; ++j) sums[from + j] = T(totals[j] += in[from + j]);
    });
  });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(reduce_any);
HWY_EXPORT(arg_reduce_any);
HWY_EXPORT(cumsum_any);

void CpuBackend::reduce(Reducer reducer, const Tensor& out, const Tensor& x, const Tensor& centre, Axis axis,
                        double scale) {
  HWY_DYNAMIC_DISPATCH(reduce_any)(reducer, out, x, centre, axis, scale);
}
void CpuBackend::arg_reduce(Reducer reducer, const Tensor& indices, const Tensor& x, Axis axis) {
  HWY_DYNAMIC_DISPATCH(arg_reduce_any)(reducer, indices, x, axis);
}
void CpuBackend::cumsum(const Tensor& out, const Tensor& x, Axis axis) {
  HWY_DYNAMIC_DISPATCH(cumsum_any)(out, x, axis);
}
}  // namespace reel::cpu
#endif
