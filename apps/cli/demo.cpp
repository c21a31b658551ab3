// reel demo
#include "cli/json.h"
#include "cli/setup.h"
#include "cli/text.h"

namespace reel::cli {
namespace {

demos::Result run_demo(const DemoFlags& flags, const demos::Options& options) {
  if (flags.name == "basics") return demos::basics(options);
  if (flags.name == "linear") return demos::linear(options);
  if (flags.name == "curve") return demos::curve(options, flags.curve);
  if (flags.name == "activations") return demos::activations(options);
  return demos::playground(options, flags.playground);
}

}  // namespace

void demo(const DemoFlags& flags) {
  const Device device = choose_device(flags.device.value_or("cpu"), flags.threads);
  const std::string out = flags.out.empty() ? make_new_folder(flags.name) : flags.out;
  make_folder(out);
  const demos::Result result =
      run_demo(flags, {.device = device, .seed = flags.seed, .out = out, .text = flags.json ? stderr : stdout});
  if (flags.json) {
    Json::Fields fields = {{"demo", flags.name}, {"device", to_string(device)}, {"files", result.files}};
    fields.insert(fields.end(), result.figures.begin(), result.figures.end());
    Json::object(fields).print();
    return;
  }
  fmt::print("\n");
  for (const std::string& file : result.files) fmt::print("wrote {}\n", printable(file));
}

}  // namespace reel::cli
