// gather and scatter. Both pair a tensor that is walked in order with one that an index points into.
#include "cpu/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/indexing.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

template <class Work>
void with_bits_of(DType dtype, const Work& work) {
  const int64_t size = item_size(dtype);
  if (size == 1) return work(uint8_t{0});
  if (size == 2) return work(uint16_t{0});
  if (size == 4) return work(uint32_t{0});
  work(uint64_t{0});
}

[[noreturn]] void refuse(const char* op, int64_t index, int64_t limit) {
  fail("{}: index {} is out of range for a dimension of size {}", op, index, limit);
}

/// A stretch of an index list that counts up or down by ones.
struct Run {
  int64_t start, length, first;
  bool down;
};

/// Nothing if they are too short to repay being copied as vectors.
std::vector<Run> runs_of(const int64_t* list, int64_t n, int64_t limit) {
  std::vector<Run> runs;
  for (int64_t start = 0, end = 1; start < n; start = end++) {
    const bool down = end < n && list[end] == list[start] - 1;
    while (end < n && list[end] == list[end - 1] + (down ? -1 : 1)) ++end;
    const bool inside = uint64_t(list[start]) < uint64_t(limit) && uint64_t(list[end - 1]) < uint64_t(limit);
    if (!inside || 8 * int64_t(runs.size()) >= n) return {};
    runs.push_back({start, end - start, list[start], down});
  }
  return runs;
}

template <class T, class Move>
void follow_runs(const std::vector<Run>& runs, T* walked, T* indexed, Move move) {
  for (const auto [start, length, first, down] : runs) {
    T *a = walked + start, *b = indexed + first;
    const int64_t n = length;
    if (down)  // NOLINT(bugprone-branch-clone): it cannot see into omp loops
#pragma omp simd
      for (int64_t j = 0; j < n; ++j) move(a[j], b[-j]);
    else
#pragma omp simd
      for (int64_t j = 0; j < n; ++j) move(a[j], b[j]);
  }
}

/// Calls move(walked element, indexed element) for every element of `index`. Threads share a dimension other than
/// `avoid`, so that a scatter's writes to one place stay on one thread and in order.
template <class T, class Move>
void follow(const char* op, const Tensor& walked, const Tensor& indexed, int64_t dim, const Tensor& index,
            int64_t avoid, Move move) {
  const Shape shape = index.shape();
  const std::array steps{strides(walked), strides(index), strides(indexed).with(dim, 0)};
  const int64_t limit = indexed.size(dim), jump = strides(indexed)[dim];
  T *walked_start = address<T>(walked), *indexed_start = address<T>(indexed);
  const int64_t* index_start = address<int64_t>(index);
  auto checked = [=](int64_t i) {
    if (uint64_t(i) >= uint64_t(limit)) refuse(op, i, limit);
    return i;
  };
  auto run = [&](int64_t shared, int64_t begin, int64_t end) {
    const Loop loop = plan_loop(shape.with(shared, end - begin), steps);
    const int last = loop.rank - 1;
    const int64_t n = loop.sizes[last], a_step = loop.strides[0][last], i_step = loop.strides[1][last],
                  b_step = loop.strides[2][last];
    const bool along_rows = a_step == 1 && i_step == 1 && b_step == 0 && jump == 1;
    // Flips and index_select follow one list in every row.
    const bool one_list = last > 0 && std::all_of(&loop.strides[1][0], &loop.strides[1][last], std::logical_not());
    const std::vector<Run> runs =
        along_rows && one_list ? runs_of(index_start + begin * steps[1][shared], n, limit) : std::vector<Run>();
    Odometer row(loop, last, 3, 0);
    for (int64_t left = Odometer::count(loop, last); left > 0; --left, row.next()) {
      T* a = walked_start + begin * steps[0][shared] + row.offsets[0];
      const int64_t* at = index_start + begin * steps[1][shared] + row.offsets[1];
      T* b = indexed_start + begin * steps[2][shared] + row.offsets[2];
      if (i_step == 0 && a_step == 1 && b_step == 1) {
        b += checked(*at) * jump;
#pragma omp simd
        for (int64_t j = 0; j < n; ++j) move(a[j], b[j]);
      } else if (i_step == 0) {
        b += checked(*at) * jump;
        for (int64_t j = 0; j < n; ++j) move(a[j * a_step], b[j * b_step]);
      } else if (!runs.empty()) {
        follow_runs(runs, a, b, move);
      } else if (along_rows) {
#pragma GCC unroll 4
        for (int64_t j = 0; j < n; ++j) move(a[j], b[checked(at[j])]);
      } else {
        for (int64_t j = 0; j < n; ++j) move(a[j * a_step], b[j * b_step + checked(at[j * i_step]) * jump]);
      }
    }
  };
  int64_t shared = -1;
  for (int64_t d = 0; d < shape.size(); ++d)
    if (d != avoid && shape[d] > 1 && (shared < 0 || steps[0][d] > steps[0][shared])) shared = d;
  if (shared < 0) return run(0, 0, shape[0]);
  parallel_for(shape[shared], index.numel() / shape[shared],
               [&](int64_t begin, int64_t end) { run(shared, begin, end); });
}

/// An embedding's gradient. Threads own rows of `out`, as they did when it was zeroed, so no line changes caches.
template <class T>
void add_rows(const char* op, const Tensor& out, const Tensor& index, const Tensor& source) {
  const int64_t limit = out.size(0), count = source.size(0), width = source.size(1), step = strides(index)[0];
  T *totals = address<T>(out), *rows = address<T>(source);
  const int64_t* list = address<int64_t>(index);
  parallel_for(limit, ceil_div(source.numel(), limit), [=](int64_t begin, int64_t end) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t row = list[i * step];
      if (uint64_t(row) >= uint64_t(limit)) refuse(op, row, limit);
      if (row < begin || row >= end) continue;
#pragma omp simd
      for (int64_t j = 0; j < width; ++j) totals[row * width + j] += rows[i * width + j];
    }
  });
}

}  // namespace

void gather_any(const char* op, const Tensor& out, const Tensor& x, int64_t dim, const Tensor& index) {
  with_bits_of(x.dtype(), [&]<class T>(T) { follow<T>(op, out, x, dim, index, -1, [](T& to, T from) { to = from; }); });
}

void scatter_any(const char* op, const Tensor& out, int64_t dim, const Tensor& index, const Tensor& source, bool add) {
  const bool whole_rows = out.dim() == 2 && dim == 0 && strides(index)[1] == 0 && out.size(1) == source.size(1) &&
                          out.is_contiguous() && source.is_contiguous();
  if (add && whole_rows)
    with_wide(out.dtype(), [&]<class T>(T) { add_rows<T>(op, out, index, source); });
  else if (add)
    with_wide(out.dtype(),
              [&]<class T>(T) { follow<T>(op, source, out, dim, index, dim, [](T from, T& to) { to += from; }); });
  else
    with_bits_of(out.dtype(),
                 [&]<class T>(T) { follow<T>(op, source, out, dim, index, dim, [](T from, T& to) { to = from; }); });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(gather_any);
HWY_EXPORT(scatter_any);

void CpuBackend::gather(const char* op, const Tensor& out, const Tensor& x, int64_t dim, const Tensor& index) {
  HWY_DYNAMIC_DISPATCH(gather_any)(op, out, x, dim, index);
}

void CpuBackend::scatter(const char* op, const Tensor& out, int64_t dim, const Tensor& index, const Tensor& source,
                         bool add) {
  HWY_DYNAMIC_DISPATCH(scatter_any)(op, out, dim, index, source, add);
}
}  // namespace reel::cpu
#endif
