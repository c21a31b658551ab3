// The matrix product as its definition states it.
#include "kernels/kernel.cuh"

namespace reel::gpu {
namespace {

template <class S>
struct Matrices {
  explicit Matrices(const Tensor& tensor)
      : values(address<S>(tensor)),
        matrix_step(tensor.dim() == 3 ? strides(tensor)[0] : 0),
        row_step(strides(tensor)[tensor.dim() - 2]),
        column_step(strides(tensor).back()) {}
  __device__ Computed<S> operator()(int64_t matrix, int64_t row, int64_t column) const {
    return convert<Computed<S>>(values[matrix * matrix_step + row * row_step + column * column_step]);
  }
  const S* values;
  int64_t matrix_step, row_step, column_step;
};

template <class S>
__global__ void multiply(S* out, int64_t count, Matrices<S> a, Matrices<S> b, int64_t rows, int64_t columns,
                         int64_t depth) {
  const int64_t i = thread_index();
  if (i >= count) return;
  const int64_t matrix = i / columns / rows, row = i / columns % rows, column = i % columns;
  Computed<S> sum = 0;
  for (int64_t k = 0; k < depth; ++k) sum += a(matrix, row, k) * b(matrix, k, column);
  out[i] = convert<S>(sum);
}

}  // namespace

void CudaBackend::plain_matmul(const Tensor& out, const Tensor& a, const Tensor& b) {
  dispatch<int64_t, float, double, Half, BFloat16>(out.dtype(), [&]<class S>(S) {
    launch(*this, multiply<S>, threads(out.numel()), address<S>(out), out.numel(), Matrices<S>(a), Matrices<S>(b),
           out.size(-2), out.size(-1), a.size(-1));
  });
}

}  // namespace reel::gpu
