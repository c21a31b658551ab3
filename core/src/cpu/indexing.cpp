// gather and scatter. Both pair a tensor that is walked in order with one that an index points into.
#include "cpu/kernel.h"

namespace reel::cpu {
namespace {

template <class Work>
void with_bits_of(DType dtype, const Work& work) {
  const int64_t size = item_size(dtype);
  if (size == 1) return work(uint8_t{0});
  if (size == 2) return work(uint16_t{0});
  if (size == 4) return work(uint32_t{0});
  work(uint64_t{0});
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
  auto place = [&](int64_t i) {
    if (uint64_t(i) >= uint64_t(limit)) fail("{}: index {} is out of range for a dimension of size {}", op, i, limit);
    return i * jump;
  };
  auto run = [&](int64_t shared, int64_t begin, int64_t end) {
    const Loop loop = plan_loop(shape.with(shared, end - begin), steps);
    const int last = loop.rank - 1;
    const int64_t n = loop.sizes[last], a_step = loop.strides[0][last], i_step = loop.strides[1][last],
                  b_step = loop.strides[2][last];
    Odometer row(loop, last, 3, 0);
    for (int64_t left = Odometer::count(loop, last); left > 0; --left, row.next()) {
      T* a = walked_start + begin * steps[0][shared] + row.offsets[0];
      const int64_t* at = index_start + begin * steps[1][shared] + row.offsets[1];
      T* b = indexed_start + begin * steps[2][shared] + row.offsets[2];
      if (i_step == 0 && a_step == 1 && b_step == 1) {
        b += place(*at);
#pragma omp simd
        for (int64_t j = 0; j < n; ++j) move(a[j], b[j]);
      } else {
        for (int64_t j = 0; j < n; ++j) move(a[j * a_step], b[j * b_step + place(at[j * i_step])]);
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

}  // namespace

void CpuBackend::gather(const char* op, const Tensor& out, const Tensor& x, int64_t dim, const Tensor& index) {
  with_bits_of(x.dtype(), [&]<class T>(T) { follow<T>(op, out, x, dim, index, -1, [](T& to, T from) { to = from; }); });
}

void CpuBackend::scatter(const char* op, const Tensor& out, int64_t dim, const Tensor& index, const Tensor& source,
                         bool add) {
  if (add)
    with_wide(out.dtype(),
              [&]<class T>(T) { follow<T>(op, source, out, dim, index, dim, [](T from, T& to) { to += from; }); });
  else
    with_bits_of(out.dtype(),
                 [&]<class T>(T) { follow<T>(op, source, out, dim, index, dim, [](T from, T& to) { to = from; }); });
}

}  // namespace reel::cpu
