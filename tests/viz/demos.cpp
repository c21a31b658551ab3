#include "demos.h"

#include <algorithm>
#include <map>

#include "support/testing.h"

using namespace reel;

namespace {

/// A folder for a demo's pictures and its text.
class Stage {
 public:
  Stage() = default;
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage() { std::fclose(text_); }

  demos::Options options(uint64_t seed = 0, Device device = Device::cpu()) const {
    return {.device = device, .seed = seed, .out = folder_.path(), .text = text_};
  }
  std::string text() const {
    std::fflush(text_);
    return test::read_file(folder_ / "text");
  }

 private:
  test::TempDir folder_;
  std::FILE* text_ = std::fopen((folder_ / "text").c_str(), "w");
};

double figure(const demos::Result& result, const std::string& name) {
  return std::map(result.figures.begin(), result.figures.end()).at(name);
}

}  // namespace

TEST_CASE("basics shows the product, the gradients and the tape", "[device]") {
  const Stage stage;
  const demos::Result result = demos::basics(stage.options(0, test::device()));
  CHECK(test::contains(stage.text(), "10, 13", "16, 21"));
  CHECK(result.figures == decltype(result.figures){{"y", 7}, {"dy_dw", 3}, {"dy_dx", 2}, {"dy_db", 1}});
  CHECK(test::contains(test::read_file(result.files[0]), "label=\"output\"", "\"w\\n", "\"x\\n", "\"b\\n", "y = add"));
}

TEST_CASE("linear finds its line", "[device]") {
  const Stage stage;
  const demos::Result result = demos::linear(stage.options(GENERATE(0, 1, 2), test::device()));
  CHECK(figure(result, "w") == Approx(0.1).margin(0.02));
  CHECK(figure(result, "b") == Approx(0.2).margin(0.02));
  CHECK(test::contains(test::read_file(result.files[0]), "fitted line"));
}

TEST_CASE("activations has the slopes of calculus", "[device]") {
  const Stage stage;
  const demos::Result result = demos::activations(stage.options(0, test::device()));
  CHECK(figure(result, "sigmoid_steepest_slope") == Approx(0.25).margin(0.002));
  for (const std::string name : {"relu", "tanh", "softplus"})
    CHECK(figure(result, name + "_steepest_slope") == Approx(1).margin(0.002));
}

TEST_CASE("curve fits as well as PyTorch") {
  const Stage stage;
  const bool cubic = GENERATE(false, true);
  std::vector<double> losses(9);
  for (size_t seed = 0; seed < 9; ++seed)
    losses[seed] = figure(demos::curve(stage.options(seed), {.cubic = cubic}), "final_loss");
  std::sort(losses.begin(), losses.end());
  // PyTorch's medians are 0.0031 and 0.0060, and the noise alone gives 0.0025.
  CHECK(losses[4] < (cubic ? 0.009 : 0.0045));
  CHECK(losses[4] > 0.002);
}

TEST_CASE("curve repeats for a seed") {
  const Stage stage;
  const auto film = [&](uint64_t seed) { return test::read_file(demos::curve(stage.options(seed)).files[0]); };
  const std::string first = film(3);
  CHECK(test::contains(first, "Step 0,", "Step 50,", "Step 1000,"));
  CHECK((first == film(3)));
  CHECK((first != film(4)));
}

TEST_CASE("the playground learns each kind of data") {
  const Stage stage;
  for (const std::string& data : demos::playground_data) {
    CAPTURE(data);
    CHECK(figure(demos::playground(stage.options(), {.data = data}), "test_accuracy") > 0.75);
  }
  // No straight line separates a disc from the ring round it.
  CHECK(figure(demos::playground(stage.options(), {.activation = "linear"}), "test_accuracy") < 0.75);
}

TEST_CASE("the playground writes a page with a slider", "[device]") {
  const Stage stage;
  const demos::Result result =
      demos::playground(stage.options(0, test::device()), {.layers = {2}, .activation = "relu", .steps = 1});
  CHECK(test::contains(test::read_file(result.files[0]), "type=\"range\"", "\"step 0\"", "\"step 1\""));
}

TEST_CASE("the playground names a bad setting") {
  const Stage stage;
  const auto refuses = [&](const demos::PlaygroundOptions& task, const char* cause) {
    return test::throws([&] { demos::playground(stage.options(), task); }, cause);
  };
  CHECK(refuses({.data = "moons"}, "circle, xor, blobs, spiral"));
  CHECK(refuses({.activation = "swish"}, "tanh, relu"));
  CHECK(refuses({.layers = {4, 0}}, "not 0"));
  CHECK(refuses({.lr = -1}, "rate"));
  CHECK(refuses({.steps = 0}, "steps"));
}
