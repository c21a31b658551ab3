// Sums, products, extremes and running sums along an axis.
#include "kernels/reduce.cuh"

namespace reel::gpu {
namespace {

template <class T>
struct SumOp : Summing<Total<T>> {
  T* out;
  const T* x;
  double scale;
  __device__ Total<T> load(int64_t at, int64_t /*position*/, int64_t /*column*/) const { return x[at]; }
  __device__ void finish(int64_t output, Total<T> sum) const { out[output] = scale == 1 ? T(sum) : T(sum * scale); }
};

template <class T>
struct ProductOp : SumOp<T> {
  __device__ Total<T> identity() const { return 1; }
  __device__ Total<T> combine(Total<T> a, Total<T> b) const { return a * b; }
};

template <class T>
struct SquaresOp : SumOp<T> {
  const T* centre;
  Axis axis;
  __device__ Total<T> load(int64_t at, int64_t /*position*/, int64_t column) const {
    const int64_t output = at / (axis.size * axis.inner) * axis.inner + column;
    const Total<T> distance = this->x[at] - (centre ? centre[output] : T(0));
    return distance * distance;
  }
};

/// What every value beats or equals.
template <class T>
T worst(bool largest) {
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::has_infinity)
    return largest ? -Limits::infinity() : Limits::infinity();
  else
    return largest ? Limits::min() : Limits::max();
}

template <class T>
struct Extreme {
  const T* x;
  bool largest;
  T start;
  __device__ bool beats(T a, T b) const { return (largest ? a > b : a < b) || (is_nan(a) && !is_nan(b)); }
};

template <class T>
struct ExtremeOp : Extreme<T> {
  using State = T;
  T* out;
  __device__ T identity() const { return this->start; }
  __device__ T combine(T a, T b) const { return this->beats(b, a) ? b : a; }
  __device__ T load(int64_t at, int64_t /*position*/, int64_t /*column*/) const { return this->x[at]; }
  __device__ void finish(int64_t output, T value) const { out[output] = value; }
};

template <class T>
struct ArgExtremeOp : Extreme<T> {
  struct State {
    T value;
    int64_t position;
  };
  int64_t* out;
  __device__ State identity() const { return {this->start, INT64_MAX}; }
  __device__ State combine(State a, State b) const {
    const bool second = this->beats(b.value, a.value) || (!this->beats(a.value, b.value) && b.position < a.position);
    return {second ? b.value : a.value, second ? b.position : a.position};
  }
  __device__ State load(int64_t at, int64_t position, int64_t /*column*/) const { return {this->x[at], position}; }
  __device__ void finish(int64_t output, State best) const { out[output] = best.position; }
};

constexpr int64_t scan_chunk = 32;

/// A thread adds up one chunk of one line. Without `out` it leaves the chunk's sum in `sums`, [outer, chunks, inner];
/// with it, it writes running sums that start from those of `sums`, if any.
template <class T>
__global__ void scan_chunks(T* out, Total<T>* sums, const T* x, Axis axis) {
  const int64_t chunks = divide_up(axis.size, scan_chunk), slot = thread_index();
  if (slot >= axis.outer * chunks * axis.inner) return;
  const int64_t chunk = slot / axis.inner % chunks;
  const int64_t start = slot / axis.inner / chunks * axis.size * axis.inner + slot % axis.inner;
  Total<T> sum = out && chunk > 0 ? sums[slot - axis.inner] : 0;
  for (int64_t i = chunk * scan_chunk; i < std::min(axis.size, (chunk + 1) * scan_chunk); ++i) {
    sum += x[start + i * axis.inner];
    if (out) out[start + i * axis.inner] = T(sum);
  }
  if (!out) sums[slot] = sum;
}

/// `out` may be `x`.
template <class T>
void scan(Runtime& gpu, T* out, const T* x, Axis axis) {
  const int64_t chunks = divide_up(axis.size, scan_chunk), slots = axis.outer * chunks * axis.inner;
  const Scratch<Total<T>> sums(gpu, chunks > 1 ? slots : 0);
  if (chunks > 1) {
    launch(gpu, scan_chunks<T>, threads(slots), nullptr, sums.get(), x, axis);
    scan(gpu, sums.get(), sums.get(), {axis.outer, chunks, axis.inner});
  }
  launch(gpu, scan_chunks<T>, threads(slots), out, sums.get(), x, axis);
}

template <class T>
Extreme<T> extreme(Reducer reducer, const Tensor& x) {
  return {address<T>(x), reducer == Reducer::Max, worst<T>(reducer == Reducer::Max)};
}

}  // namespace

void CudaBackend::reduce(Reducer reducer, const Tensor& out, const Tensor& x, const Tensor& centre, Axis axis,
                         double scale) {
  dispatch_wide(x.dtype(), [&]<class T>(T) {
    const SumOp<T> sum{{}, address<T>(out), address<T>(x), scale};
    if (reducer == Reducer::Sum)
      launch_reduce(*this, sum, axis);
    else if (reducer == Reducer::Squares)
      launch_reduce(*this, SquaresOp<T>{sum, address<T>(centre), axis}, axis);
    else if (reducer == Reducer::Prod)
      launch_reduce(*this, ProductOp<T>{sum}, axis);
    else
      launch_reduce(*this, ExtremeOp<T>{extreme<T>(reducer, x), address<T>(out)}, axis);
  });
}

void CudaBackend::arg_reduce(Reducer reducer, const Tensor& indices, const Tensor& x, Axis axis) {
  dispatch_wide(x.dtype(), [&]<class T>(T) {
    launch_reduce(*this, ArgExtremeOp<T>{extreme<T>(reducer, x), address<int64_t>(indices)}, axis);
  });
}

void CudaBackend::cumsum(const Tensor& out, const Tensor& x, Axis axis) {
  dispatch_wide(x.dtype(), [&]<class T>(T) { scan(*this, address<T>(out), address<T>(x), axis); });
}

}  // namespace reel::gpu
