// Prints cuDNN's description of the first GPU, from which cuDNN 9.8 or later can make plans where there is no GPU.
#include "libraries/cudnn_descriptor.h"

int main() try {
  using namespace reel::gpu;
  cudnnHandle_t library = nullptr;
  check(cudnnCreate(&library), "cudnnCreate");
  Descriptor gpu(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  gpu.set(CUDNN_ATTR_DEVICEPROP_HANDLE, library);
  gpu.finalize();
  std::string json(gpu.count(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR), '\0');
  gpu.get(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, json.data(), int64_t(json.size()));
  fmt::print("{{\"version\": {}, \"profile\": {}}}\n", cudnnGetVersion(), json.c_str());
} catch (const reel::Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
