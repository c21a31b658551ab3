// What every test includes.
//
//   TEST_CASE("relu clips", "[device]") {
//     const Tensor x = tensor({-1.0f, 2.0f}, test::on_device());
//     CHECK(test::close(relu(x), {0, 2}));
//     CHECK(test::throws([&] { x.reshape({3}); }, "reshape", "[2]"));
//   }
//
// Tag a case [device] if it uses test::device(), and [.] if it is too slow or large to run by default.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "reel/core/tensor.h"
#include "support/catch.h"

namespace reel::test {

/// What the environment variable REEL_TEST_DEVICE names; the CPU by default.
Device device();
inline TensorOptions on_device(std::optional<DType> dtype = {}) { return {.dtype = dtype, .device = device()}; }

/// The outcome of a check, which CHECK and REQUIRE print with its reason.
struct Verdict {
  std::string fault;  ///< empty if all is well
  explicit operator bool() const { return fault.empty(); }
};

struct Tolerance {
  double rtol = 1e-5;
  double atol = 1e-6;
};
constexpr Tolerance exact{.rtol = 0, .atol = 0};

/// Same shape, and |actual - expected| <= atol + rtol |expected| throughout. NaN matches NaN, and an infinity itself.
/// Devices and dtypes may differ.
Verdict close(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance = {});
/// Against values in row-major order, whatever the shape.
Verdict close(const Tensor& actual, const std::vector<double>& expected, const Tolerance& tolerance = {});
inline Verdict close(const Tensor& actual, std::initializer_list<double> expected, const Tolerance& tolerance = {}) {
  return close(actual, std::vector<double>(expected), tolerance);
}
/// Same shape, dtype and values.
Verdict identical(const Tensor& actual, const Tensor& expected);

Verdict contains_all(const std::string& text, const std::vector<std::string>& parts);
Verdict throws_all(const std::function<void()>& action, const std::vector<std::string>& parts);

/// Whether `text` holds each of `parts`.
template <class... Parts>
Verdict contains(const std::string& text, const Parts&... parts) {
  return contains_all(text, {std::string(parts)...});
}
/// Whether `action` throws a reel::Error whose message holds each of `parts`. It waits for test::device(), since a GPU
/// reports a bad index late.
template <class... Parts>
Verdict throws(const std::function<void()>& action, const Parts&... parts) {
  return throws_all(action, {std::string(parts)...});
}

/// A new, empty folder, removed with all that it holds at the end of the scope.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();
  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

/// The path of a file of the repository, such as "tests/ops/reference.txt".
std::string source_path(const std::string& relative);
std::string read_file(const std::string& path);
/// Makes the folders above it too.
void write_file(const std::string& path, const std::string& bytes);

}  // namespace reel::test

template <>
struct Catch::StringMaker<reel::test::Verdict> {
  static std::string convert(const reel::test::Verdict& verdict) { return verdict ? "true" : verdict.fault; }
};
template <>
struct Catch::StringMaker<reel::DType> {
  static std::string convert(reel::DType dtype) { return to_string(dtype); }
};
template <>
struct Catch::StringMaker<reel::Device> {
  static std::string convert(reel::Device device) { return to_string(device); }
};
