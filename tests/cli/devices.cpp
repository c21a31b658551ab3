// The command on each device, with data small enough for an emulated GPU.
#include <cstdlib>

#include "reel/data/arrays.h"
#include "support/testing.h"

using namespace reel;

namespace {

/// Runs the command in `folder`, and gives all that it printed.
std::string command(const test::TempDir& folder, const std::string& arguments) {
  const std::string line = fmt::format("cd '{}' && '{}' {} >output 2>&1", folder.path(), REEL_COMMAND, arguments);
  const int status = std::system(line.c_str());
  std::string output = test::read_file(folder / "output");
  INFO(output);
  REQUIRE(status == 0);
  return output;
}

}  // namespace

TEST_CASE("a run resumes exactly on its device, and moves to and from the CPU", "[device]") {
  const test::TempDir folder;
  const std::string start = fmt::format(
      "train --model mlp --data '{}' --dropout 0.2 --optimizer adam --lr 0.01 --batch-size 8 --precision fp32",
      test::source_path("tests/cli/version-1/bars.csv"));
  const std::string on_device = fmt::format(" --device {}", test::device());

  CHECK(test::contains(command(folder, start + on_device + " --steps 12 --out whole --json"),
                       fmt::format(R"("device": "{}")", test::device())));
  command(folder, start + on_device + " --steps 5 --out halves");
  command(folder, "train --resume halves --steps 12");
  command(folder, start + " --device cpu --steps 3 --out moved");
  command(folder, "train --resume moved --steps 9" + on_device);
  command(folder, "train --resume moved --steps 12 --device cpu");

  const StateDict halves = data::load(folder / "halves/model.safetensors");
  const StateDict moved = data::load(folder / "moved/model.safetensors");
  for (const auto& [name, weights] : data::load(folder / "whole/model.safetensors")) {
    CHECK(test::identical(halves.at(name), weights));
    CHECK(test::close(moved.at(name), weights, {.atol = 5e-3}));
  }
  CHECK(test::contains(command(folder, "eval whole" + on_device), "test accuracy"));
}
