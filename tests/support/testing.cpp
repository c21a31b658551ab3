#include "support/testing.h"

#include <hwy/targets.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace reel::test {
namespace {

std::string device_name() {
  const char* name = std::getenv("REEL_TEST_DEVICE");
  return name ? name : "cpu";
}

Dims position(int64_t index, const Shape& shape) {
  Dims at = shape;
  for (int64_t d = shape.size() - 1; d >= 0; --d) {
    at[d] = index % shape[d];
    index /= shape[d];
  }
  return at;
}

}  // namespace

Device device() {
  static const Device chosen = Device::parse(device_name());
  return chosen;
}

/// Gives 0, or the status with which to skip the tests.
int prepare_device() {
  if (std::getenv("REEL_TEST_SCALAR")) hwy::DisableTargets(~(HWY_SCALAR | HWY_EMU128));  // like a CPU without AVX2
  constexpr int skipped = 77;
  if (!device_name().starts_with("cuda") || why_no_cuda().empty()) return 0;
  fmt::print("skipped: {}\n", why_no_cuda());
  return skipped;
}

Verdict close(const Tensor& actual, const std::vector<double>& expected, const Tolerance& tolerance) {
  if (!actual.defined()) return {"the tensor is undefined"};
  const std::vector<double> values = actual.to_vector<double>();
  if (values.size() != expected.size())
    return {fmt::format("shape {} does not hold the {} expected values", actual.shape(), expected.size())};
  size_t wrong = 0, worst = 0;
  double worst_error = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] == expected[i] || (std::isnan(values[i]) && std::isnan(expected[i]))) continue;
    const bool finite = std::isfinite(values[i]) && std::isfinite(expected[i]);
    const double error = finite ? std::abs(values[i] - expected[i]) : INFINITY;
    if (finite && error <= tolerance.atol + tolerance.rtol * std::abs(expected[i])) continue;
    ++wrong;
    if (error > worst_error) {
      worst = i;
      worst_error = error;
    }
  }
  if (wrong == 0) return {};
  return {fmt::format("{} of {} values differ (rtol {}, atol {}); the worst, at {}, is {} instead of {}", wrong,
                      values.size(), tolerance.rtol, tolerance.atol, position(int64_t(worst), actual.shape()),
                      values[worst], expected[worst])};
}

Verdict close(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  if (!actual.defined() || !expected.defined()) return {"a tensor is undefined"};
  if (actual.shape() != expected.shape())
    return {fmt::format("shape {} instead of {}", actual.shape(), expected.shape())};
  return close(actual, expected.to_vector<double>(), tolerance);
}

Verdict identical(const Tensor& actual, const Tensor& expected) {
  if (Verdict verdict = close(actual, expected, exact); !verdict) return verdict;
  if (actual.dtype() != expected.dtype()) return {fmt::format("{} instead of {}", actual.dtype(), expected.dtype())};
  if (actual.dtype() == DType::Int64 && actual.to_vector<int64_t>() != expected.to_vector<int64_t>())
    return {"the values differ in bits that a double cannot hold"};
  return {};
}

Verdict contains_all(const std::string& text, const std::vector<std::string>& parts) {
  for (const std::string& part : parts)
    if (text.find(part) == std::string::npos) return {fmt::format(R"(no "{}" in "{}")", part, text)};
  return {};
}

Verdict throws_all(const std::function<void()>& action, const std::vector<std::string>& parts) {
  try {
    action();
    synchronize(device());
  } catch (const Error& error) {
    return contains_all(error.what(), parts);
  }
  return {"nothing was thrown"};
}

TempDir::TempDir() : path_((std::filesystem::temp_directory_path() / "reel-test-XXXXXX").string()) {
  require(mkdtemp(path_.data()) != nullptr, "cannot make the folder {}", path_);
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string source_path(const std::string& relative) { return REEL_SOURCE_DIR "/" + relative; }

std::string read_file(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  require(file.is_open(), "cannot read {}", path);
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

void write_file(const std::string& path, const std::string& bytes) {
  std::filesystem::create_directories(std::filesystem::absolute(path).parent_path());
  std::ofstream file(path, std::ios::binary);
  require(bool(file << bytes << std::flush), "cannot write {}", path);
}

}  // namespace reel::test
