// One libFuzzer program for all the parsers that Reel has of its own; REEL_FUZZ_PARSER chooses. See ./run.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "formats/formats.h"
#include "open/found.h"
#include "reel/data/checkpoint.h"

namespace {

using namespace reel;
using namespace reel::data;

/// What open() does next with an array.
void interpret(const Tensor& array) {
  std::vector<std::string> notes;
  if (array.dim() == 1 || (array.dim() == 2 && array.size(1) < 12))
    as_labels(array, "file");
  else
    as_images(array, "file", notes);
}

const std::map<std::string, void (*)(const std::string&)>& parsers() {
  static const std::map<std::string, void (*)(const std::string&)> all = {
      {"idx", [](const std::string& path) { interpret(read_idx(*open_unpacked(path))); }},
      {"cifar", [](const std::string& path) { read_cifar({path}); }},
      {"npy", [](const std::string& path) { interpret(load_npy(path)); }},
      {"csv", [](const std::string& path) { interpret(read_csv(path).images); }},
      {"safetensors", [](const std::string& path) { load_checkpoint(path, {}); }}};
  return all;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  static const char* name = std::getenv("REEL_FUZZ_PARSER");
  static const auto parse = parsers().at(name ? name : "");
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes, size, 0) != ssize_t(size)) std::abort();
  set_num_threads(1);
  try {
    parse(fmt::format("/proc/self/fd/{}", file));
  } catch (const Error& refusal) {  // any other exception is a finding
    if (*refusal.what() == '\0') std::abort();
  }
  empty_cache(Device::cpu());  // a cached block would hide a use after free
  return 0;
}
