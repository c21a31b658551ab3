// reel devices
#include "cli/commands.h"
#include "cli/json.h"

namespace reel::cli {

void list_devices(const Flags& flags) {
  const std::string why = why_no_cuda();
  if (flags.json) {
    std::vector<Json> list;
    for (const Device device : devices())
      list.push_back(Json::object({{"name", to_string(device)}, {"description", describe(device)}}));
    Json::object({{"devices", list}, {"auto", to_string(Device::best())}, {"why_no_cuda", why.empty() ? Json() : why}})
        .print();
    return;
  }
  for (const Device device : devices()) fmt::print("{:8}{}\n", to_string(device), describe(device));
  if (!why.empty()) fmt::print("{:8}not available: {}\n", "cuda", why);
  fmt::print("--device auto chooses {}\n", Device::best());
}

}  // namespace reel::cli
