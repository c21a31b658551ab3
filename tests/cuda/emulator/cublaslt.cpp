// Stands in for the calls of cuBLASLt that need a GPU. The descriptors are the real library's, which checks them.
#include <cublasLt.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "emulator.h"

namespace emulator {

size_t Numbers::item_size() const { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }

double Numbers::read(int64_t i) const {
  if (type == CUDA_R_64F) return static_cast<double*>(memory)[i];
  if (type == CUDA_R_16F) return float(static_cast<__half*>(memory)[i]);
  if (type == CUDA_R_16BF) return float(static_cast<__nv_bfloat16*>(memory)[i]);
  const uint32_t bits = static_cast<uint32_t*>(memory)[i];
  return std::bit_cast<float>(tf32 ? bits & ~0x1FFFU : bits);
}

void Numbers::write(int64_t i, double value) const {
  if (type == CUDA_R_64F) static_cast<double*>(memory)[i] = value;
  if (type == CUDA_R_32F) static_cast<float*>(memory)[i] = float(value);
  if (type == CUDA_R_16F) static_cast<__half*>(memory)[i] = float(value);
  if (type == CUDA_R_16BF) static_cast<__nv_bfloat16*>(memory)[i] = float(value);
}

namespace {

template <class T, class Get, class Descriptor, class Name>
T attribute(Get get, Descriptor descriptor, Name name) {
  T value{};
  size_t written = 0;
  rule(get(descriptor, name, &value, sizeof value, &written) == CUBLAS_STATUS_SUCCESS, "cuBLASLt attribute {}",
       int(name));
  return value;
}
template <class T>
T attribute(cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t name) {
  return attribute<T>(cublasLtMatmulDescGetAttribute, product, name);
}

/// op(matrix), where the layout describes it before op.
struct Matrix {
  Matrix(const void* memory, cublasLtMatrixLayout_t layout, int32_t op, uint64_t alignment) {
    constexpr auto get = cublasLtMatrixLayoutGetAttribute;
    numbers = {const_cast<void*>(memory), cudaDataType(attribute<uint32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_TYPE))};
    rows = attribute<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_ROWS);
    columns = attribute<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_COLS);
    column_step = attribute<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_LD);
    batch = attribute<int32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
    batch_step = attribute<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
    rule(rows > 0 && columns > 0 && column_step >= rows, "a leading dimension of {} for {} rows", column_step, rows);
    rule(is_device_memory(memory, (at(batch - 1, rows - 1, columns - 1) + 1) * numbers.item_size()),
         "a matrix reaches outside device memory");
    rule(reinterpret_cast<uintptr_t>(memory) % alignment == 0,
         "a matrix is less aligned than the heuristics were told");
    if (op == CUBLAS_OP_N) return;
    std::swap(rows, columns);
    std::swap(row_step, column_step);
  }
  int64_t at(int64_t which, int64_t row, int64_t column) const {
    return which * batch_step + row * row_step + column * column_step;
  }
  Numbers numbers{};
  int64_t batch, rows, columns, batch_step, row_step = 1, column_step;
};

/// What an emulated algorithm remembers of the heuristics' promises.
enum Promise : uint8_t { AlignmentA, AlignmentB, AlignmentC, AlignmentD, AlignmentBias, Workspace };

}  // namespace
}  // namespace emulator

using namespace emulator;

cublasStatus_t cublasLtCreate(cublasLtHandle_t* library) {
  static char identity;
  *library = reinterpret_cast<cublasLtHandle_t>(&identity);
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t /*library*/) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*library*/, cublasLtMatmulDesc_t product,
                                              cublasLtMatrixLayout_t /*a*/, cublasLtMatrixLayout_t /*b*/,
                                              cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
                                              cublasLtMatmulPreference_t wishes, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int* count) {
  constexpr auto get = cublasLtMatmulPreferenceGetAttribute;
  const auto bias = attribute<uintptr_t>(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
  // The real library too may succeed with no result.
  const bool is_double = attribute<int32_t>(product, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) == CUBLAS_COMPUTE_64F;
  *count = is_double && bias != 0 ? 0 : std::min(wanted, 2);
  for (int i = 0; i < *count; ++i) {
    results[i] = {};
    uint64_t* promises = results[i].algo.data;
    for (const int matrix : {AlignmentA, AlignmentB, AlignmentC, AlignmentD})
      promises[matrix] = attribute<uint32_t>(
          get, wishes, cublasLtMatmulPreferenceAttributes_t(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + matrix));
    promises[AlignmentBias] = uint64_t(1) << std::countr_zero(bias | 256U);
    promises[Workspace] = results[i].workspaceSize =
        std::min<uint64_t>(1000, attribute<uint64_t>(get, wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES));
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*library*/, cublasLtMatmulDesc_t product, const void* alpha_at,
                              const void* a_at, cublasLtMatrixLayout_t a_layout, const void* b_at,
                              cublasLtMatrixLayout_t b_layout, const void* beta_at, const void* /*c_at*/,
                              cublasLtMatrixLayout_t /*c_layout*/, void* d_at, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  const uint64_t* promises = algorithm->data;
  Matrix a(a_at, a_layout, attribute<int32_t>(product, CUBLASLT_MATMUL_DESC_TRANSA), promises[AlignmentA]);
  Matrix b(b_at, b_layout, attribute<int32_t>(product, CUBLASLT_MATMUL_DESC_TRANSB), promises[AlignmentB]);
  const Matrix d(d_at, d_layout, CUBLAS_OP_N, std::max(promises[AlignmentC], promises[AlignmentD]));
  rule(a.rows == d.rows && a.columns == b.rows && b.columns == d.columns && a.batch == d.batch && b.batch == d.batch,
       "the sizes of a matrix product do not fit");
  rule(workspace_bytes >= promises[Workspace] && is_device_memory(workspace, workspace_bytes) &&
           reinterpret_cast<uintptr_t>(workspace) % 256 == 0,
       "cuBLASLt's workspace is too small or misaligned");

  const auto compute = attribute<int32_t>(product, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
  const auto scale = cudaDataType(attribute<int32_t>(product, CUBLASLT_MATMUL_DESC_SCALE_TYPE));
  const bool is_double = d.numbers.type == CUDA_R_64F;
  rule(is_double == (compute == CUBLAS_COMPUTE_64F) && scale == (is_double ? CUDA_R_64F : CUDA_R_32F) &&
           a.numbers.type == d.numbers.type && b.numbers.type == d.numbers.type,
       "the types of a matrix product do not fit");
  a.numbers.tf32 = b.numbers.tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  const double alpha = Numbers{const_cast<void*>(alpha_at), scale}.read(0);
  rule(Numbers{const_cast<void*>(beta_at), scale}.read(0) == 0, "beta is not 0, though C is uninitialised");

  Numbers bias{nullptr, d.numbers.type};
  if (attribute<uint32_t>(product, CUBLASLT_MATMUL_DESC_EPILOGUE) == CUBLASLT_EPILOGUE_BIAS) {
    bias.memory = attribute<void*>(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
    rule(is_device_memory(bias.memory, d.rows * bias.item_size()) &&
             reinterpret_cast<uintptr_t>(bias.memory) % promises[AlignmentBias] == 0,
         "the bias is too short, or less aligned than the heuristics saw");
  }
  enqueue(stream, [=] {
    std::memset(workspace, 0, workspace_bytes);
    for (int64_t i = 0; i < d.batch * d.columns * d.rows; ++i) {
      const int64_t which = i / d.rows / d.columns, column = i / d.rows % d.columns, row = i % d.rows;
      double sum = 0;
      for (int64_t k = 0; k < a.columns; ++k)
        sum += a.numbers.read(a.at(which, row, k)) * b.numbers.read(b.at(which, k, column));
      d.numbers.write(d.at(which, row, column), alpha * sum + (bias.memory ? bias.read(row) : 0));
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
