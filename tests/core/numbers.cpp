// Random distributions, and the accuracy of float32 maths over its whole range.
#include "core/common.h"

namespace reel::test {
namespace {

constexpr int64_t draws = 20'000;

/// Whether `classes` turn up in these proportions, each to within five standard deviations.
Verdict in_proportion(const Tensor& classes, const std::vector<double>& shares) {
  std::vector<double> counts(shares.size());
  for (const int64_t value : classes.to_vector<int64_t>()) ++counts.at(value);
  const auto n = double(classes.numel());
  for (size_t i = 0; i < shares.size(); ++i)
    if (std::abs(counts[i] - n * shares[i]) > 5 * std::sqrt(n * shares[i] * (1 - shares[i])))
      return {fmt::format("{} came {} times in {}, instead of about {}", i, counts[i], n, n * shares[i])};
  return {};
}

Tensor every_random_op(int64_t n, Device where) {
  manual_seed(5);
  const TensorOptions there{.device = where};
  return cat({rand({n}, there), randn({n}, there), randint(0, 9, {n}, there), randperm(n, there),
              dropout(ones({n}, there)), rand({n}, {.dtype = DType::Float64, .device = where})});
}

/// Both signs of 2^-60 to 2^60, every stretch of [-110, 110] and of [-1, 1], and the values that are not numbers.
std::vector<double> sweep() {
  std::vector<double> values{0, inf, -inf, nan, 3e38, -3e38, 1 - 0x1p-24, 0x1p-24 - 1, 1 + 0x1p-23};
  for (int i = -220; i <= 220; ++i)
    for (const double value : {std::exp2(i * 0.273), -std::exp2(i * 0.273), i * 0.5, i * 0.0371, i / 220.0})
      values.push_back(float(value));
  return values;
}

}  // namespace

TEST_CASE("random numbers have their distributions", "[device]") {
  manual_seed(6);
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    CHECK(in_proportion(floor(4 * rand({draws}, on_device(dtype))), {0.25, 0.25, 0.25, 0.25}));
    const Tensor normal = randn({draws}, on_device(dtype));
    CHECK(in_proportion(clamp(floor(normal), -3, 2) + 3, {0.02275, 0.13591, 0.34134, 0.34134, 0.13591, 0.02275}));
    CHECK(close(mean(slice(normal, 0, 1) * slice(normal, 0, 0, -1)), {0}, {.atol = 0.035}));
  }
  for (const DType dtype : {DType::Float16, DType::BFloat16})
    CHECK(max(rand({draws}, on_device(dtype))).item<float>() < 1);
  CHECK(in_proportion(randint(-2, 3, {draws}, on_device()) + 2, {0.2, 0.2, 0.2, 0.2, 0.2}));
  CHECK(in_proportion(bernoulli(full({draws}, 0.3, on_device())), {0.7, 0.3}));
  CHECK(close(bernoulli(floats({0, 1})), {0, 1}));
  const Tensor dropped = dropout(full({draws}, 3.0, on_device()), 0.25);
  CHECK(in_proportion(round(dropped), {0.25, 0, 0, 0, 0.75}));
}

TEST_CASE("multinomial follows its weights", "[device]") {
  manual_seed(7);
  const Tensor weights = floats({0, 1, 0, 3, 6, 0});
  const std::vector<double> shares{0, 0.1, 0, 0.3, 0.6, 0};
  CHECK(in_proportion(multinomial(weights, 2000, {.replacement = true}), shares));
  const Tensor three = multinomial(expand(weights, {500, 6}), 3);
  CHECK(in_proportion(select(three, 1, 0), shares));
  CHECK(equal(sort(three).values, expand(integers({1, 3, 4}), {500, 3})));
  CHECK(close(multinomial(floats({1, 0, 0, 1}, {2, 2}), 2, {.replacement = true}), {0, 0, 1, 1}));
}

TEST_CASE("randperm gives every order alike") {
  manual_seed(8);
  CHECK(identical(sort(randperm(1000)).values, arange(1000)));
  std::vector<Tensor> orders(1200);
  for (Tensor& order : orders) order = randperm(3);
  const Tensor all = stack(orders);
  CHECK(
      in_proportion(2 * select(all, 1, 0) + (select(all, 1, 1) > select(all, 1, 2)), std::vector<double>(6, 1.0 / 6)));
}

TEST_CASE("random ops refuse what is not a distribution", "[device]") {
  CHECK(throws([] { bernoulli(floats({0.5, 1.5})); }, "bernoulli", "1.5"));
  CHECK(throws([] { multinomial(floats({1, -1}), 1); }, "multinomial", "negative"));
  CHECK(throws([] { multinomial(floats({1, nan}), 1); }, "multinomial", "NaN"));
  CHECK(throws([] { multinomial(floats({1, 0}), 2); }, "multinomial", "above 0"));
  CHECK(throws([] { randint(0, 257, {1}, on_device(DType::UInt8)); }, "randint", "uint8"));
  CHECK(throws([] { randint(INT64_MIN, INT64_MAX, {1}); }, "randint"));
}

TEST_CASE("one seed gives one stream, on every device and in every layout", "[device]") {
  CHECK(close(every_random_op(101, device()), every_random_op(101, Device::cpu()), {.atol = 1e-5}));
  CHECK(!equal(rand({8}, on_device()), rand({8}, on_device())));
  const auto masked = [](uint64_t seed, Layout layout) {
    manual_seed(seed);
    return dropout(ones({2, 3, 4, 4}, on_device()).contiguous(layout));
  };
  CHECK(identical(masked(1, Layout::ChannelsLast), masked(1, Layout::Contiguous)));
  CHECK(!equal(masked(1, Layout::Contiguous), masked(2, Layout::Contiguous)));
}

TEST_CASE("the stream is the same at any thread count") {
  const int before = num_threads();
  set_num_threads(1);
  const Tensor alone = every_random_op(100'003, Device::cpu());
  set_num_threads(3);
  const Tensor shared = every_random_op(100'003, Device::cpu());
  set_num_threads(before);
  CHECK(identical(shared, alone));
}

TEST_CASE("float32 maths is good to a few last bits, everywhere", "[device]") {
  struct Function {
    const char* name;
    Tensor (*ours)(Tensor);
    double (*exact)(double);
    double atol = 2e-38;  // results too small for a normal float may be 0
  };
  const Function functions[] = {
      {"exp", exp, std::exp},
      {"expm1", expm1, std::expm1},
      {"log", log, std::log},
      {"log1p", log1p, std::log1p},
      {"log2", log2, std::log2},
      {"log10", log10, std::log10},
      {"sin", sin, std::sin, 1e-7},
      {"cos", cos, std::cos, 1e-7},
      {"tan", tan, std::tan},
      {"asin", asin, std::asin},
      {"acos", acos, std::acos},
      {"atan", atan, std::atan},
      {"sinh", sinh, std::sinh},
      {"cosh", cosh, std::cosh},
      {"tanh", tanh, std::tanh},
      {"erf", erf, std::erf},
      {"sqrt", sqrt, std::sqrt},
      {"round", round, std::nearbyint},
      {"floor", floor, std::floor},
      {"ceil", ceil, std::ceil},
      {"trunc", trunc, std::trunc},
      {"sigmoid", sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }},
      {"softplus", [](Tensor x) { return softplus(std::move(x)); },
       [](double x) { return x > 40 ? x : std::log1p(std::exp(x)); }},
      {"pow", [](Tensor x) { return pow(std::move(x), 2.5); }, [](double x) { return std::pow(x, 2.5); }}};
  const std::vector<double> values = sweep();
  for (const Function& function : functions) {
    INFO(function.name);
    std::vector<double> expected = values;
    for (double& value : expected) value = float(function.exact(float(value)));
    CHECK(close(function.ours(floats(values)), expected, {.rtol = 1e-6, .atol = function.atol}));
  }
}

TEST_CASE("conversion to 16 bits rounds to the nearest even", "[device]") {
  const Tensor ties =
      floats({1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1p-11, 1 + 0x3p-11, 65519, 65520, 0x1p-24, 0x1p-25, nan, -inf});
  CHECK(close(ties.to(DType::BFloat16), {1, 1 + 0x1p-6, 1, 1, 65536, 65536, 0x1p-24, 0x1p-25, nan, -inf}, exact));
  CHECK(close(ties.to(DType::Float16), {1 + 0x1p-8, 1 + 0x3p-8, 1, 1 + 0x1p-9, 65504, inf, 0x1p-24, 0, nan, -inf},
              exact));
}

TEST_CASE("pooling and resizing keep all 64 bits of an integer", "[device]") {
  const int64_t base = GENERATE(int64_t(1) << 60, -(int64_t(1) << 60));
  const Tensor x = reshape(integers({1, 3, 2, 7, 0, 5, 6, 4}), {2, 1, 2, 2}) + base;
  CHECK(close(max_pool2d(x, {1, 2}) - base, {3, 7, 5, 6}));
  CHECK(close(max_pool2d(x, 2) - base, {7, 6}));
  CHECK(max_pool2d(narrow(x, 0, 0, 0), 2).shape() == Shape{0, 1, 1, 1});
  CHECK(close(interpolate(x, {.size = Pair(1, 4)}) - base, {1, 1, 3, 3, 0, 0, 5, 5}));
}

}  // namespace reel::test
