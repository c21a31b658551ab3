// Convolution and its two gradients through cuDNN's graph API. A plan is made once for each problem.
#include <algorithm>
#include <deque>
#include <map>

#include "cuda_backend.h"
#include "libraries/choose.h"
#include "libraries/cudnn_descriptor.h"

namespace reel::gpu {
namespace {

/// Each pass relates the same three tensors, here always in the order image, filter, output.
constexpr int roles = 3;
constexpr std::array<int64_t, roles> tensor_ids = {'x', 'w', 'y'};
constexpr int64_t best_alignment = 32;
constexpr int64_t max_workspace = int64_t(1) << 30;

struct Pass {
  cudnnBackendDescriptorType_t operation;
  Descriptor::Name alpha, beta, convolution;
  std::array<Descriptor::Name, roles> tensors;
};
constexpr Pass forward_pass{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                            {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y}};
constexpr Pass input_pass{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
                          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                          {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY}};
constexpr Pass weight_pass{
    CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
    {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY}};

using Two = std::array<int64_t, 2>;
using Four = std::array<int64_t, 4>;

/// All that the choice of a plan depends on. cuDNN finds the groups from the numbers of channels.
struct Problem {
  auto operator<=>(const Problem&) const = default;
  cudnnBackendDescriptorType_t operation;
  std::array<Four, roles> shapes;
  std::array<int64_t, roles> alignments;
  Two stride, dilation, before, after;
  DType dtype;
  bool tf32, autotune;
};

Problem problem_of(const Pass& pass, const std::array<const Tensor*, roles>& tensors, const ConvSpec& spec) {
  const Window& window = spec.window;
  const DType dtype = tensors[0]->dtype();
  Problem problem{.operation = pass.operation,
                  .shapes = {},
                  .alignments = {},
                  .stride = {window.stride.h, window.stride.w},
                  .dilation = {window.dilation.h, window.dilation.w},
                  .before = {window.before.h, window.before.w},
                  .after = {window.after.h, window.after.w},
                  .dtype = dtype,
                  .tf32 = spec.tf32 && dtype == DType::Float32,
                  .autotune = detail::thread_state.autotune};
  for (int role = 0; role < roles; ++role) {
    std::ranges::copy(tensors[role]->shape(), problem.shapes[role].begin());
    problem.alignments[role] = alignment_of(address(*tensors[role]), best_alignment);
  }
  // More engines take even padding, so use that wherever it gives the same output.
  const auto& [image, filter, output] = problem.shapes;
  for (int d = 0; d < 2; ++d) {
    const int64_t room = image[2 + d] + 2 * problem.before[d] - (filter[2 + d] - 1) * problem.dilation[d] - 1;
    if (room >= 0 && room / problem.stride[d] + 1 == output[2 + d]) problem.after[d] = problem.before[d];
  }
  return problem;
}

cudnnDataType_t data_type(DType dtype) {
  if (dtype == DType::Float16) return CUDNN_DATA_HALF;
  if (dtype == DType::BFloat16) return CUDNN_DATA_BFLOAT16;
  return dtype == DType::Float64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

/// A problem's descriptors, which refer to each other and so are kept together, and the plan that was chosen.
class Plan {
 public:
  struct Engine {
    const Descriptor* plan = nullptr;
    int64_t workspace = 0;
  };

  Plan(cudnnHandle_t library, const Pass& pass, const Problem& problem) : library_(library) {
    Descriptor& operation = describe_operation(pass, problem);
    if (!supported(operation.try_finalize(), "describing a convolution")) return;
    Descriptor& graph = add(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, library);
    if (!supported(graph.try_finalize(), "describing a convolution's graph")) return;
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK})
      suggest(graph, mode, problem);
  }

  /// The suggested engines that are allowed and can be built, the most promising first; null past the last.
  const Engine* engine(size_t i) {
    while (engines_.size() <= i && next_config_ < configs_.size()) {
      Descriptor& plan = add(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, library_);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, *configs_[next_config_++]);
      // Heuristics suggest configurations that turn out not to build, for many reasons.
      if (plan.try_finalize() != CUDNN_STATUS_SUCCESS) continue;
      int64_t workspace = 0;
      plan.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, &workspace);
      if (workspace >= 0 && workspace <= max_workspace) engines_.push_back({&plan, workspace});
    }
    return i < engines_.size() ? &engines_[i] : nullptr;
  }

  bool is_chosen = false;
  const Engine* chosen = nullptr;

 private:
  Descriptor& add(cudnnBackendDescriptorType_t type) { return descriptors_.emplace_back(type); }

  Descriptor& describe_tensor(const Problem& problem, int role) {
    const auto [n, c, h, w] = problem.shapes[role];
    Descriptor& tensor = add(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, data_type(problem.dtype));
    tensor.set(CUDNN_ATTR_TENSOR_DIMENSIONS, problem.shapes[role]);
    // Not the tensor's own strides: cuDNN tells the layout from them, even along a size of 1.
    tensor.set(CUDNN_ATTR_TENSOR_STRIDES, Four{h * w * c, 1, w * c, c});
    tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, tensor_ids[role]);
    tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, problem.alignments[role]);
    tensor.finalize();
    return tensor;
  }

  Descriptor& describe_operation(const Pass& pass, const Problem& problem) {
    const bool is_double = problem.dtype == DType::Float64;
    Descriptor& convolution = add(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    convolution.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, is_double ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT);
    convolution.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION);
    convolution.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t(2));
    convolution.set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, problem.before);
    convolution.set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, problem.after);
    convolution.set(CUDNN_ATTR_CONVOLUTION_DILATIONS, problem.dilation);
    convolution.set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, problem.stride);
    convolution.finalize();

    Descriptor& operation = add(pass.operation);
    for (int role = 0; role < roles; ++role) operation.set(pass.tensors[role], describe_tensor(problem, role));
    operation.set(pass.convolution, convolution);
    if (is_double) {
      operation.set(pass.alpha, 1.0);
      operation.set(pass.beta, 0.0);
    } else {
      operation.set(pass.alpha, 1.0F);
      operation.set(pass.beta, 0.0F);
    }
    return operation;
  }

  void suggest(const Descriptor& graph, cudnnBackendHeurMode_t mode, const Problem& problem) {
    Descriptor& heuristics = add(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
    if (!supported(heuristics.try_finalize(), "asking for convolution engines")) return;
    int64_t count = heuristics.count(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR);
    if (count == 0) return;
    const size_t first = descriptors_.size();
    std::vector<cudnnBackendDescriptor_t> handles(count);
    for (auto& handle : handles) handle = add(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).handle();
    count = heuristics.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles.data(), count);
    for (int64_t i = 0; i < count; ++i)
      if (is_allowed(descriptors_[first + i], problem)) configs_.push_back(&descriptors_[first + i]);
  }

  /// Results must repeat, and float32 must mean float32 unless TF32 was asked for.
  bool is_allowed(const Descriptor& config, const Problem& problem) {
    const Descriptor& engine = add(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    cudnnBackendDescriptor_t handle = engine.handle();
    config.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, &handle);
    std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
    const int64_t count =
        engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.data(), notes.size());
    return std::none_of(notes.begin(), notes.begin() + count, [&](cudnnBackendNumericalNote_t note) {
      return note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC || note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
             (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && problem.dtype == DType::Float32 && !problem.tf32);
    });
  }

  cudnnHandle_t library_;
  std::deque<Descriptor> descriptors_;
  std::vector<const Descriptor*> configs_;
  size_t next_config_ = 0;
  std::deque<Engine> engines_;
};

/// A convolution alone is one followed by a pool of a single pixel.
Backend::ConvPool without_pool(const ConvSpec& spec, const Tensor& output) {
  return {.conv = spec, .size = {output.size(2), output.size(3)}, .relu = false, .pool = {}};
}

}  // namespace

class Cudnn {
 public:
  explicit Cudnn(Runtime& gpu) : gpu_(gpu) {
    gpu.select();
    check(cudnnCreate(&library_), "cudnnCreate");
  }

  /// False if cuDNN has no engine for it.
  bool convolve(const Pass& pass, const Tensor& image, const Tensor& filter, const Tensor& output,
                const ConvSpec& spec) {
    const Problem problem = problem_of(pass, {&image, &filter, &output}, spec);
    const std::array memory{address(image), address(filter), address(output)};
    const std::lock_guard lock(mutex_);
    gpu_.select();
    Plan& plan = plans_.try_emplace(problem, library_, pass, problem).first->second;
    if (plan.is_chosen) return plan.chosen && run(*plan.chosen, memory);
    const auto chosen = choose_algorithm(gpu_, [&](size_t i) -> std::optional<bool> {
      const Plan::Engine* engine = plan.engine(i);
      if (!engine) return {};
      return run(*engine, memory);
    });
    if (chosen) plan.chosen = plan.engine(*chosen);
    plan.is_chosen = true;
    return chosen.has_value();
  }

 private:
  bool run(const Plan::Engine& engine, const std::array<void*, roles>& memory) {
    const Scratch<std::byte> workspace(gpu_, engine.workspace);
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, tensor_ids);
    pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, memory);
    pack.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, static_cast<void*>(workspace.get()));
    pack.finalize();
    check(cudnnSetStream(library_, gpu_.next_launch()), "cudnnSetStream");
    return supported(cudnnBackendExecute(library_, engine.plan->handle(), pack.handle()), "cudnnBackendExecute");
  }

  Runtime& gpu_;
  cudnnHandle_t library_ = nullptr;  ///< lives, like the back end, until the process ends
  std::mutex mutex_;
  std::map<Problem, Plan> plans_;
};

Cudnn& CudaBackend::cudnn() {
  std::call_once(cudnn_made_, [&] { cudnn_ = std::make_shared<Cudnn>(*this); });
  return *cudnn_;
}

bool CudaBackend::conv(const Tensor& out, const Tensor& x, const Tensor& weight, const Tensor& bias,
                       const ConvSpec& spec) {
  if (detail::thread_state.fast_paths && conv_pool(out, {}, x, weight, bias, without_pool(spec, out))) return true;
  if (!cudnn().convolve(forward_pass, x, weight, out, spec)) return false;
  if (bias.defined()) add_to(out, strided_view(bias, {bias.numel(), 1, 1}, {1, 0, 0}));
  return true;
}

bool CudaBackend::conv_input_grad(const Tensor& x_grad, const Tensor& gradient, const Tensor& weight,
                                  const ConvSpec& spec) {
  return cudnn().convolve(input_pass, x_grad, weight, gradient, spec);
}

bool CudaBackend::conv_weight_grad(const Tensor& weight_grad, const Tensor& gradient, const Tensor& x,
                                   const ConvSpec& spec) {
  if (detail::thread_state.fast_paths &&
      conv_pool_grad({}, weight_grad, {}, gradient, {}, x, {}, without_pool(spec, gradient)))
    return true;
  return cudnn().convolve(weight_pass, x, weight_grad, gradient, spec);
}

}  // namespace reel::gpu
