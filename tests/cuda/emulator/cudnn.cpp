// Stands in for cuDNN's graph API. Every descriptor that the real library can check without a GPU (tensors,
// convolutions, operations and their graphs) is also given to it, and its verdict is passed on.
#include <cudnn.h>
#include <dlfcn.h>

#include <array>
#include <cstring>
#include <map>
#include <vector>

#include "emulator.h"

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace emulator {
namespace {

using Name = cudnnBackendAttributeName_t;

template <class Function>
Function* real(Function* /*stand-in*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

/// The engines that the heuristics suggest, in their order: the wrong choices come first.
enum Engine : uint8_t { Nondeterministic, DownConverting, Unbuildable, Greedy, TensorCore, Plain, EngineCount };
constexpr int64_t workspace_bytes = 1000;

struct Descriptor {
  template <class T>
  T get(Name name, size_t i = 0) const {
    const auto found = attributes.find(name);
    rule(found != attributes.end() && (i + 1) * sizeof(T) <= found->second.size(), "cuDNN attribute {} is unset",
         int(name));
    T value;
    std::memcpy(&value, &found->second[i * sizeof(T)], sizeof(T));
    return value;
  }
  const Descriptor& child(Name name) const { return *static_cast<Descriptor*>(get<void*>(name)); }

  cudnnBackendDescriptorType_t type;
  cudnnBackendDescriptor_t twin = nullptr;  ///< in the real library
  std::map<Name, std::vector<char>> attributes{};
  bool finalized = false;
  // Of an engine or its configuration.
  Engine engine = Plain;
  const Descriptor* operation = nullptr;
};

Descriptor& from(cudnnBackendDescriptor_t handle) { return *static_cast<Descriptor*>(handle); }

using Two = std::array<int64_t, 2>;
using Four = std::array<int64_t, 4>;

struct Images {
  Images(const Descriptor& tensor, const Descriptor& pack, bool tf32)
      : sizes(tensor.get<Four>(CUDNN_ATTR_TENSOR_DIMENSIONS)), steps(tensor.get<Four>(CUDNN_ATTR_TENSOR_STRIDES)) {
    static const std::map<cudnnDataType_t, cudaDataType> types{{CUDNN_DATA_FLOAT, CUDA_R_32F},
                                                               {CUDNN_DATA_DOUBLE, CUDA_R_64F},
                                                               {CUDNN_DATA_HALF, CUDA_R_16F},
                                                               {CUDNN_DATA_BFLOAT16, CUDA_R_16BF}};
    size_t i = 0;
    while (pack.get<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, i) != tensor.get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID))
      ++i;
    numbers = {pack.get<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, i),
               types.at(tensor.get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE)), tf32};
    rule(sizes[0] * sizes[1] * sizes[2] * sizes[3] > 0, "cuDNN is given an empty tensor");
    rule(is_device_memory(numbers.memory, span() * numbers.item_size()), "a tensor reaches outside device memory");
    rule(reinterpret_cast<intptr_t>(numbers.memory) % tensor.get<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) == 0,
         "a tensor is less aligned than cuDNN was told");
  }
  int64_t at(int64_t n, int64_t c, int64_t y, int64_t x) const {
    return n * steps[0] + c * steps[1] + y * steps[2] + x * steps[3];
  }
  int64_t span() const { return at(sizes[0] - 1, sizes[1] - 1, sizes[2] - 1, sizes[3] - 1) + 1; }
  Four sizes, steps;
  Numbers numbers{};
};

/// Where an operation keeps its convolution and its image, filter and output, and which of those it writes.
struct Pass {
  Name convolution;
  std::array<Name, 3> tensors;
  int result;
};
Pass pass_of(const Descriptor& operation) {
  if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
    return {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
             CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
            2};
  if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
    return {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
            {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
            0};
  return {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
          {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
          1};
}

/// Each term of a convolution joins one value of each tensor. The result gets the product of the other two.
void convolve(const std::array<Images, 3>& tensors, int result, Two before, Two stride, Two dilation) {
  const auto& [image, filter, output] = tensors;
  const auto [filters, channels, height, width] = filter.sizes;
  const auto [images, unused, rows, columns] = output.sizes;
  const int64_t filters_per_group = filters / (image.sizes[1] / channels);
  const int first = (result + 1) % 3, second = (result + 2) % 3;
  std::vector<double> sums(tensors[result].span());
  for (int64_t i = 0; i < images * filters * rows * columns; ++i) {
    const int64_t x = i % columns, y = i / columns % rows, k = i / columns / rows % filters,
                  n = i / columns / rows / filters;
    for (int64_t tap = 0; tap < height * width; ++tap) {
      const int64_t r = tap / width, s = tap % width;
      const int64_t row = y * stride[0] - before[0] + r * dilation[0],
                    column = x * stride[1] - before[1] + s * dilation[1];
      if (row < 0 || row >= image.sizes[2] || column < 0 || column >= image.sizes[3]) continue;
      for (int64_t c = 0; c < channels; ++c) {
        const std::array at{image.at(n, k / filters_per_group * channels + c, row, column), filter.at(k, c, r, s),
                            output.at(n, k, y, x)};
        sums[at[result]] += tensors[first].numbers.read(at[first]) * tensors[second].numbers.read(at[second]);
      }
    }
  }
  for (size_t i = 0; i < sums.size(); ++i) tensors[result].numbers.write(int64_t(i), sums[i]);
}

/// Engines are not there for everything: here, not for the gradients of uneven padding.
int64_t suggest(const Descriptor& heuristics, int64_t room, cudnnBackendDescriptor_t* configs) {
  const Descriptor& operation =
      heuristics.child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH).child(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const Descriptor& convolution = operation.child(pass_of(operation).convolution);
  if (pass_of(operation).result != 2 && convolution.get<Two>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS) !=
                                            convolution.get<Two>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS))
    return 0;
  const bool is_fallback =
      heuristics.get<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_FALLBACK;
  const int first = is_fallback ? Plain : 0, count = is_fallback ? 1 : Plain;
  for (int i = 0; i < count && i < room; ++i) {
    Descriptor& config = from(configs[i]);
    config.engine = Engine(first + i);
    config.operation = &operation;
    config.finalized = true;
  }
  return count;
}

}  // namespace
}  // namespace emulator

using namespace emulator;

cudnnStatus_t cudnnCreate(cudnnHandle_t* library) {
  rule(!capturing_stream(), "cudnnCreate is called while capturing");
  *library = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t library, cudaStream_t stream) {
  library->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* handle) {
  auto* descriptor = new Descriptor{type};
  *handle = descriptor;
  if (type >= CUDNN_BACKEND_ENGINE_DESCRIPTOR && type <= CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
    return CUDNN_STATUS_SUCCESS;
  return real(cudnnBackendCreateDescriptor, __func__)(type, &descriptor->twin);
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  if (from(handle).twin) real(cudnnBackendDestroyDescriptor, __func__)(from(handle).twin);
  delete &from(handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, Name name, cudnnBackendAttributeType_t type,
                                       int64_t count, const void* values) {
  Descriptor& descriptor = from(handle);
  rule(!descriptor.finalized, "cuDNN attribute {} is set after finalising", int(name));
  const bool is_narrow = type == CUDNN_TYPE_FLOAT || type == CUDNN_TYPE_DATA_TYPE || type == CUDNN_TYPE_HEUR_MODE ||
                         type == CUDNN_TYPE_CONVOLUTION_MODE;
  const auto* bytes = static_cast<const char*>(values);
  descriptor.attributes[name].assign(bytes, bytes + count * (is_narrow ? 4 : 8));
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    rule(descriptor.child(name).finalized, "cuDNN attribute {} is set to an unfinalised descriptor", int(name));
    values = &descriptor.child(name).twin;
  }
  if (!descriptor.twin || type == CUDNN_TYPE_HANDLE) return CUDNN_STATUS_SUCCESS;
  return real(cudnnBackendSetAttribute, __func__)(descriptor.twin, name, type, count, values);
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  Descriptor& descriptor = from(handle);
  cudnnStatus_t status = descriptor.twin ? real(cudnnBackendFinalize, __func__)(descriptor.twin) : CUDNN_STATUS_SUCCESS;
  if (descriptor.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
      descriptor.child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine == Unbuildable)
    status = CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
  descriptor.finalized = status == CUDNN_STATUS_SUCCESS;
  return status;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, Name name, cudnnBackendAttributeType_t type,
                                       int64_t room, int64_t* count, void* values) {
  static const std::map<Engine, cudnnBackendNumericalNote_t> notes{
      {Nondeterministic, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC},
      {DownConverting, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS},
      {TensorCore, CUDNN_NUMERICAL_NOTE_TENSOR_CORE}};
  const Descriptor& descriptor = from(handle);
  if (!descriptor.finalized) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
  auto* descriptors = static_cast<cudnnBackendDescriptor_t*>(values);
  *count = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS && type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    *count = suggest(descriptor, room, descriptors);
  } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE && type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    from(*descriptors).engine = descriptor.engine;
    from(*descriptors).finalized = true;
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE && type == CUDNN_TYPE_NUMERICAL_NOTE) {
    *count = int64_t(notes.count(descriptor.engine));
    if (*count > 0) *static_cast<cudnnBackendNumericalNote_t*>(values) = notes.at(descriptor.engine);
  } else if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE && type == CUDNN_TYPE_INT64) {
    const bool is_greedy = descriptor.child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine == Greedy;
    *static_cast<int64_t*>(values) = is_greedy ? INT64_MIN : workspace_bytes;
  } else {
    return CUDNN_STATUS_BAD_PARAM;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t library, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
  rule(from(plan).finalized && from(pack).finalized, "cuDNN is given an unfinalised plan or variant pack");
  const Descriptor& config = from(plan).child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  rule(config.engine >= TensorCore, "the unusable cuDNN engine {} is run", int(config.engine));
  void* workspace = from(pack).get<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  rule(is_device_memory(workspace, workspace_bytes), "cuDNN's workspace is too small");

  const Pass pass = pass_of(*config.operation);
  const auto images = [&](int i) {
    return Images(config.operation->child(pass.tensors[i]), from(pack), config.engine == TensorCore);
  };
  const Descriptor& convolution = config.operation->child(pass.convolution);
  rule(convolution.get<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION,
       "cuDNN is asked to flip the filter");
  enqueue(library->stream, [=, tensors = std::array{images(0), images(1), images(2)},
                            before = convolution.get<Two>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
                            stride = convolution.get<Two>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
                            dilation = convolution.get<Two>(CUDNN_ATTR_CONVOLUTION_DILATIONS)] {
    std::memset(workspace, 0, workspace_bytes);
    convolve(tensors, pass.result, before, stride, dilation);
  });
  return CUDNN_STATUS_SUCCESS;
}
