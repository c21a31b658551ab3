// cuDNN's graph API describes everything with one kind of object: attributes are set, it is finalised, and then it can
// be read or used.
#pragma once

#include <cudnn.h>

#include <algorithm>
#include <array>
#include <utility>

#include "reel/core/error.h"

namespace reel::gpu {

inline void check(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  fail("cuDNN: {} failed: {} {}", call, cudnnGetErrorString(status), detail.data());
}

/// False where cuDNN merely cannot do what was asked.
inline bool supported(cudnnStatus_t status, const char* call) {
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
  check(status, call);
  return true;
}

class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    check(cudnnBackendCreateDescriptor(type, &handle_), "cudnnBackendCreateDescriptor");
  }
  Descriptor(Descriptor&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  ~Descriptor() {
    if (handle_) cudnnBackendDestroyDescriptor(handle_);
  }
  cudnnBackendDescriptor_t handle() const { return handle_; }

  void set(Name name, const Descriptor& other) { put(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &other.handle_); }
  template <class T>
  void set(Name name, T value) {
    put(name, type_of(value), 1, &value);
  }
  template <class T, size_t count>
  void set(Name name, const std::array<T, count>& values) {
    put(name, type_of(values[0]), count, values.data());
  }

  cudnnStatus_t try_finalize() { return cudnnBackendFinalize(handle_); }
  void finalize() { check(try_finalize(), "cudnnBackendFinalize"); }

  /// How many values an attribute has.
  int64_t count(Name name, cudnnBackendAttributeType_t type) const {
    int64_t found = 0;
    return supported(cudnnBackendGetAttribute(handle_, name, type, 0, &found, nullptr), "cudnnBackendGetAttribute")
               ? found
               : 0;
  }
  /// Gives how many values were written. Descriptors must be created beforehand.
  template <class T>
  int64_t get(Name name, cudnnBackendAttributeType_t type, T* values, int64_t room = 1) const {
    int64_t found = 0;
    check(cudnnBackendGetAttribute(handle_, name, type, room, &found, values), "cudnnBackendGetAttribute");
    return std::min(found, room);
  }

 private:
  static auto type_of(int64_t /*value*/) { return CUDNN_TYPE_INT64; }
  static auto type_of(float /*value*/) { return CUDNN_TYPE_FLOAT; }
  static auto type_of(double /*value*/) { return CUDNN_TYPE_DOUBLE; }
  static auto type_of(void* /*value*/) { return CUDNN_TYPE_VOID_PTR; }
  static auto type_of(cudnnHandle_t /*value*/) { return CUDNN_TYPE_HANDLE; }
  static auto type_of(cudnnDataType_t /*value*/) { return CUDNN_TYPE_DATA_TYPE; }
  static auto type_of(cudnnConvolutionMode_t /*value*/) { return CUDNN_TYPE_CONVOLUTION_MODE; }
  static auto type_of(cudnnBackendHeurMode_t /*value*/) { return CUDNN_TYPE_HEUR_MODE; }

  void put(Name name, cudnnBackendAttributeType_t type, int64_t count, const void* values) {
    check(cudnnBackendSetAttribute(handle_, name, type, count, values), "cudnnBackendSetAttribute");
  }

  cudnnBackendDescriptor_t handle_ = nullptr;
};

}  // namespace reel::gpu
