// The GPU's memory, copies, errors and launches.
#include <thread>

#include "reel/core/backend/backend.h"
#include "reel/core/capture.h"
#include "reel/core/ops.h"
#include "reel/nn/nn.h"
#include "reel/optim/optim.h"
#include "support/testing.h"

using namespace reel;

TEST_CASE("running out of memory frees the cache, or else throws and lets the program go on", "[device]") {
  const auto bytes = [](int64_t count) { return empty({count}, test::on_device(DType::UInt8)); };
  int64_t most = int64_t(1) << 40;
  CHECK(test::throws([&] { bytes(most); }, "out of memory", "MiB"));
  while (test::throws([&] { bytes(most); }, "out of memory")) most /= 2;
  // Together these are more than twice `most`, which did not fit, and none can use another's block.
  bytes(most / 4 * 3);
  bytes(most / 2);
  CHECK(memory_stats(test::device()).reserved < 2 * most);
  empty_cache(test::device());
  CHECK(memory_stats(test::device()).reserved == memory_stats(test::device()).in_use);
  CHECK(sum(ones({5}, test::on_device())).item<float>() == 5);
}

TEST_CASE("uploads may outrun the GPU", "[device]") {
  // More small copies, and more bytes in large ones, than the pinned rings hold.
  const auto [count, size] = GENERATE(std::pair(100, 10), std::pair(5, 1'100'000));
  std::vector<int32_t> values(size);
  std::vector<Tensor> sent;
  for (int i = 0; i < count; ++i) {
    values.front() = values.back() = i;
    sent.push_back(tensor(values, test::on_device()));
  }
  for (int i = 0; i < count; ++i) CHECK(test::close(slice(sent[i], 0, 0, size, size - 1), {double(i), double(i)}));
}

TEST_CASE("a bad index is reported once, even from a replay, and the GPU goes on", "[device]") {
  const Tensor logits = zeros({2, 3}, test::on_device()), good = tensor({0, 1}, test::on_device());
  const auto step = capture([&](const Tensor& labels) { return cross_entropy(logits, labels); });
  for (int i = 0; i < 4; ++i) step(good);
  CHECK(test::throws([&] { step(good + 6 * good); }, "cross_entropy", "7"));
  CHECK(step(good).item<double>() == Approx(std::log(3)));
  CHECK(step.replays() == 2);
}

TEST_CASE("another thread may use the GPU while a step is recorded", "[device]") {
  float seen = 0;
  const auto step = capture([&](const Tensor& x) {
    const Tensor doubled = x * 2;
    std::thread([&] { seen = sum(tensor({1.0F, 2.0F}, test::on_device())).item<float>(); }).join();
    return doubled + 1;
  });
  for (int i = 0; i < 6; ++i) CHECK(test::close(step(full({2}, i, test::on_device())), {2.0 * i + 1, 2.0 * i + 1}));
  CHECK(seen == 3);
}

TEST_CASE("a graph keeps its memory to itself, and gives it back", "[device]") {
  const Tensor x = ones({300}, test::on_device());
  const int64_t before = memory_stats(test::device()).in_use;
  {
    const auto step = capture([](const Tensor& in) { return (in + 1) * (in + 2); });
    for (int i = 0; i < 4; ++i) step(x);
    empty_cache(test::device());
    const std::vector<Tensor> others = {x * 7, x * 7, x * 7, x * 7};
    CHECK(test::identical(step(x), x * 6));
    for (const Tensor& other : others) CHECK(test::identical(other, x * 7));
  }
  empty_cache(test::device());
  CHECK(memory_stats(test::device()).reserved == before);
}

TEST_CASE("one launch updates many parameters", "[device]") {
  std::vector<Tensor> parameters;
  for (int i = 0; i < 70; ++i) {
    parameters.push_back(full({1 + 37 * i}, double(i), test::on_device()).requires_grad_());
    parameters.back().set_grad(ones_like(parameters.back()));
  }
  optim::SGD sgd(parameters, {.lr = 0.5});
  const int64_t before = backend::backend_of(test::device()).launch_count();
  sgd.step();
  CHECK(backend::backend_of(test::device()).launch_count() - before == 2);
  for (int i = 0; i < 70; ++i) CHECK(test::identical(parameters[i], full({1 + 37 * i}, i - 0.5)));
}

TEST_CASE("a step of the reference CNN takes the launches that docs/gpu.md lists", "[device]") {
  // The count does not depend on the sizes, so these are small.
  nn::Sequential net(nn::Conv2d(1, 8, 5, {.padding = Padding::Same}), nn::ReLU(), nn::MaxPool2d(2),
                     nn::Conv2d(8, 16, 5, {.padding = Padding::Same}), nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(),
                     nn::Linear(16 * 3 * 3, 20), nn::ReLU(), nn::Dropout(0.5), nn::Linear(20, 10));
  net.to(test::device());
  optim::Adam adam(net.parameters());
  const Tensor images = rand({4, 1, 12, 12}, test::on_device()), labels = randint(0, 10, {4}, test::on_device());
  const auto train = [&](const Tensor& x, const Tensor& y) {
    adam.zero_grad();
    Tensor loss = cross_entropy(net(x), y);
    loss.backward();
    adam.step();
    return loss;
  };
  const auto launches_of = [&](const auto& step) {
    for (int i = 0; i < 4; ++i) step(images, labels);
    const int64_t before = backend::backend_of(test::device()).launch_count();
    step(images, labels);
    return backend::backend_of(test::device()).launch_count() - before;
  };
  CHECK(launches_of(train) == 24);
  // A replay adds copies of the two arguments, of the host's numbers and of the loss.
  CHECK(launches_of(capture(train)) == 24 + 4);
}
