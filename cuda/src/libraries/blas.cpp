// Matrix products through cuBLASLt, with the bias in its epilogue.
//
// cuBLASLt is column-major, and a row-major matrix is its own transpose in column-major. So out = a b is asked for as
// out' = b' a': our b is its A, and our a its B.
#include <cublasLt.h>

#include <map>

#include "cuda_backend.h"
#include "libraries/choose.h"

namespace reel::gpu {
namespace {

void check(cublasStatus_t status, const char* call) {
  require(status == CUBLAS_STATUS_SUCCESS, "cuBLASLt: {} failed: {}", call, cublasLtGetStatusString(status));
}

template <class Handle, cublasStatus_t (*destroy)(Handle)>
struct Owned {
  Owned() = default;
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() {
    if (handle) destroy(handle);
  }
  Handle handle = nullptr;
};
using MatrixLayout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

// The value's type must be exactly the one that cublasLt.h names for the attribute.
template <class T>
void set(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name, T value) {
  check(cublasLtMatrixLayoutSetAttribute(layout, name, &value, sizeof value), "cublasLtMatrixLayoutSetAttribute");
}
template <class T>
void set(cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t name, T value) {
  check(cublasLtMatmulDescSetAttribute(product, name, &value, sizeof value), "cublasLtMatmulDescSetAttribute");
}
template <class T>
void set(cublasLtMatmulPreference_t wishes, cublasLtMatmulPreferenceAttributes_t name, T value) {
  check(cublasLtMatmulPreferenceSetAttribute(wishes, name, &value, sizeof value),
        "cublasLtMatmulPreferenceSetAttribute");
}

constexpr int64_t best_alignment = 256;

/// A matrix as it lies in memory, read as column-major.
struct Stored {
  Stored(const Tensor& tensor, const Matrix& matrix) {
    transposed = matrix.column_major;
    rows = tensor.size(transposed ? -2 : -1);
    columns = tensor.size(transposed ? -1 : -2);
    leading = matrix.leading;
    batch_stride = tensor.dim() == 3 && tensor.size(0) > 1 ? strides(tensor)[0] : 0;
    alignment = alignment_of(address(tensor), best_alignment, batch_stride * item_size(tensor.dtype()));
  }
  auto operator<=>(const Stored&) const = default;
  bool transposed;
  int64_t rows, columns, leading, batch_stride, alignment;
};

/// All that the choice of an algorithm depends on.
struct Problem {
  auto operator<=>(const Problem&) const = default;
  Stored first, second, result;
  int64_t batch;
  int64_t bias_alignment;  ///< 0 without a bias
  DType dtype;
  bool tf32, autotune;
};

struct Operands {
  const void *first, *second, *bias;
  void* result;
};

cudaDataType data_type(DType dtype) {
  if (dtype == DType::Float16) return CUDA_R_16F;
  if (dtype == DType::BFloat16) return CUDA_R_16BF;
  return dtype == DType::Float64 ? CUDA_R_64F : CUDA_R_32F;
}

void describe(MatrixLayout& layout, const Stored& matrix, const Problem& problem) {
  check(
      cublasLtMatrixLayoutCreate(&layout.handle, data_type(problem.dtype), matrix.rows, matrix.columns, matrix.leading),
      "cublasLtMatrixLayoutCreate");
  if (problem.batch == 1) return;
  set(layout.handle, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t(problem.batch));
  set(layout.handle, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t(matrix.batch_stride));
}

struct Plan {
  explicit Plan(const Problem& problem) : is_double(problem.dtype == DType::Float64) {
    const cublasComputeType_t single = problem.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    check(cublasLtMatmulDescCreate(&product.handle, is_double ? CUBLAS_COMPUTE_64F : single,
                                   is_double ? CUDA_R_64F : CUDA_R_32F),
          "cublasLtMatmulDescCreate");
    set(product.handle, CUBLASLT_MATMUL_DESC_TRANSA, int32_t(problem.first.transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
    set(product.handle, CUBLASLT_MATMUL_DESC_TRANSB, int32_t(problem.second.transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
    if (problem.bias_alignment > 0)
      set(product.handle, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t(CUBLASLT_EPILOGUE_BIAS));
    describe(first, problem.first, problem);
    describe(second, problem.second, problem);
    describe(result, problem.result, problem);
  }
  bool is_double;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> product;
  MatrixLayout first, second, result;
  bool is_chosen = false;
  std::optional<cublasLtMatmulHeuristicResult_t> algorithm;
};

}  // namespace

class Blas {
 public:
  explicit Blas(Runtime& gpu) : gpu_(gpu) {
    gpu.select();
    check(cublasLtCreate(&library_.handle), "cublasLtCreate");
  }

  /// False if cuBLASLt has no algorithm for it.
  bool multiply(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias, bool tf32) {
    const Operands operands{address(b), address(a), address(bias), address(out)};
    const Problem problem{.first = Stored(b, as_matrix(b)),
                          .second = Stored(a, as_matrix(a)),
                          .result = Stored(out, {.leading = out.size(-1)}),
                          .batch = out.dim() == 3 ? out.size(0) : 1,
                          .bias_alignment = operands.bias ? alignment_of(operands.bias, best_alignment) : 0,
                          .dtype = out.dtype(),
                          .tf32 = tf32 && out.dtype() == DType::Float32,
                          .autotune = detail::thread_state.autotune};
    if (problem.batch > INT32_MAX) return false;
    const std::lock_guard lock(mutex_);
    Plan& plan = plans_.try_emplace(problem, problem).first->second;
    // Before asking for algorithms too: they depend on its alignment.
    if (operands.bias) set(plan.product.handle, CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands.bias);
    if (plan.is_chosen) return plan.algorithm && run(plan, *plan.algorithm, operands);

    const auto suggested = suggestions(plan, problem);
    const auto chosen = choose_algorithm(gpu_, [&](size_t i) -> std::optional<bool> {
      if (i == suggested.size()) return {};
      return suggested[i].state == CUBLAS_STATUS_SUCCESS && run(plan, suggested[i], operands);
    });
    if (chosen) plan.algorithm = suggested[*chosen];
    plan.is_chosen = true;
    return chosen.has_value();
  }

 private:
  std::vector<cublasLtMatmulHeuristicResult_t> suggestions(const Plan& plan, const Problem& problem) {
    Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> wishes;
    check(cublasLtMatmulPreferenceCreate(&wishes.handle), "cublasLtMatmulPreferenceCreate");
    set(wishes.handle, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t(gpu_.is_hopper_or_later() ? 32 : 4) << 20U);
    set(wishes.handle, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t(problem.first.alignment));
    set(wishes.handle, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, uint32_t(problem.second.alignment));
    set(wishes.handle, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, uint32_t(problem.result.alignment));
    set(wishes.handle, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, uint32_t(problem.result.alignment));
    // The other schemes would round the parts of a split sum to 16 bits.
    if (is_half(problem.dtype))
      set(wishes.handle, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));

    std::vector<cublasLtMatmulHeuristicResult_t> results(candidates_wanted());
    int count = 0;
    gpu_.select();
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        library_.handle, plan.product.handle, plan.first.handle, plan.second.handle, plan.result.handle,
        plan.result.handle, wishes.handle, int(results.size()), results.data(), &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
    check(status, "cublasLtMatmulAlgoGetHeuristic");
    results.resize(count);
    return results;
  }

  bool run(const Plan& plan, const cublasLtMatmulHeuristicResult_t& algorithm, const Operands& operands) {
    static constexpr float singles[] = {1, 0};
    static constexpr double doubles[] = {1, 0};
    const auto factor = [&](int i) { return plan.is_double ? static_cast<const void*>(&doubles[i]) : &singles[i]; };
    const Scratch<std::byte> workspace(gpu_, int64_t(algorithm.workspaceSize));
    const cublasStatus_t status = cublasLtMatmul(
        library_.handle, plan.product.handle, factor(0), operands.first, plan.first.handle, operands.second,
        plan.second.handle, factor(1), operands.result, plan.result.handle, operands.result, plan.result.handle,
        &algorithm.algo, workspace.get(), algorithm.workspaceSize, gpu_.next_launch());
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
    check(status, "cublasLtMatmul");
    return true;
  }

  Runtime& gpu_;
  Owned<cublasLtHandle_t, cublasLtDestroy> library_;
  std::mutex mutex_;
  std::map<Problem, Plan> plans_;
};

Blas& CudaBackend::blas() {
  std::call_once(blas_made_, [&] { blas_ = std::make_shared<Blas>(*this); });
  return *blas_;
}

void CudaBackend::matmul(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias, bool tf32) {
  const bool is_float = is_floating(out.dtype());
  if (is_float && bias.defined() && blas().multiply(out, a, b, bias, tf32)) return;
  if (!is_float || !blas().multiply(out, a, b, {}, tf32)) plain_matmul(out, a, b);
  if (bias.defined()) add_to(out, bias);
}

}  // namespace reel::gpu
