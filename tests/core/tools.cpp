// Printing, gradcheck and the profiler.
#include <sstream>

#include "core/common.h"
#include "reel/core/profiler.h"

namespace reel::test {
namespace {

/// x^2, with a backward that is off by `factor`, and that may hide its own dependence on x.
struct Flawed {
  const char* name = "a \"flawed\" op";
  double factor = 1;
  bool detaches = false;
  Tensor forward(Context& context, const Tensor& x) const {
    context.save(x);
    return x * x;
  }
  Gradients backward(const Context& context, const Tensor& g) const {
    return {2 * factor * g * (detaches ? context.saved(0).detach() : context.saved(0))};
  }
};

TensorFunction applying(const Flawed& op) {
  return [op](const std::vector<Tensor>& in) { return apply(op, in[0]); };
}

}  // namespace

TEST_CASE("tensors print as they do in PyTorch") {
  CHECK(to_string(tensor({{1.0f, -2.5f}, {30.0f, 4.0f}})) ==
        "tensor([[ 1.0000, -2.5000],\n"
        "        [30.0000,  4.0000]])");
  CHECK(to_string(arange(4).reshape({2, 1, 2})) ==
        "tensor([[[0, 1]],\n\n"
        "        [[2, 3]]], dtype=int64)");
  CHECK(to_string(tensor({1.0, nan, -inf})) == "tensor([  1.,  nan, -inf], dtype=float64)");
  CHECK(to_string(tensor({1e-6f, 2.0f})) == "tensor([1.0000e-06, 2.0000e+00])");
  CHECK(to_string(tensor({true, false})) == "tensor([ true, false], dtype=bool)");
  CHECK(to_string(tensor(INT64_MAX)) == "tensor(9223372036854775807, dtype=int64)");
  CHECK(to_string(zeros({0, 3})) == "tensor([], shape=[0, 3])");
  CHECK(to_string(Tensor()) == "tensor(undefined)");

  const Tensor x = tensor(2.0f).requires_grad_();
  std::ostringstream stream;
  stream << x;
  CHECK(stream.str() == "tensor(2., requires_grad=true)");
  CHECK(fmt::format("{}", x * x) == "tensor(4., grad_fn=mul)");
}

TEST_CASE("long rows wrap, and large tensors lose their middle") {
  CHECK(to_string(arange(10, 30)) ==
        "tensor([10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27,\n"
        "        28, 29], dtype=int64)");
  CHECK(to_string(arange(2000.0).reshape({2, 1000})) ==
        "tensor([[   0.,    1.,    2., ...,  997.,  998.,  999.],\n"
        "        [1000., 1001., 1002., ..., 1997., 1998., 1999.]], shape=[2, 1000])");
  CHECK(contains(to_string(expand(ones({1}), {1LL << 40, 1})), "[1.],\n        ...,\n        [1.]"));
}

TEST_CASE("gradcheck finds wrong gradients", "[device]") {
  const Tensor x = tensor({1.0, 3.0}, on_device()).requires_grad_();
  CHECK_NOTHROW(gradcheck(applying({}), {x}));
  CHECK_NOTHROW(gradgradcheck(applying({}), {x * 2}));
  CHECK(throws([&] { gradcheck(applying({.factor = 1.5}), {x}); }, "output [1] by input 0 at [1] is 9"));
  CHECK(throws([&] { gradcheck(applying({.factor = nan}), {x}); }, "nan"));
  CHECK(throws([&] { gradcheck([](const std::vector<Tensor>& in) { return in[0].detach(); }, {x}); }, "gradcheck"));
  CHECK_NOTHROW(gradcheck(applying({.detaches = true}), {x}));
  CHECK(throws([&] { gradgradcheck(applying({.detaches = true}), {x}); }, "gradgradcheck"));
  CHECK(throws([&] { gradcheck(applying({}), {leaf({1})}); }, "float32", "float64"));
  CHECK(throws([&] { gradcheck(applying({}), {x.detach()}); }, "no input requires"));

  // The function may use its own handles, and random numbers.
  CHECK_NOTHROW(gradcheck([&](const std::vector<Tensor>& /*inputs*/) { return x * rand_like(x); }, {x}));
  CHECK(close(x, {1, 3}, exact));
  CHECK(!x.grad().defined());
}

TEST_CASE("the profiler counts each op once, forward and backward", "[device]") {
  const Tensor x = random_leaf({8, 8});
  Profiler profiler(device());
  CHECK(throws([] { const Profiler second; }, "Profiler"));
  sum(apply(Flawed{}, tanh(tanh(x)))).backward();
  CHECK(throws([&] { matmul(x, x[0][0]); }, "matmul"));
  profiler.stop();
  const int64_t launches = profiler.launches();
  tanh(x);

  std::map<std::string, Profiler::Row> by_op;
  int64_t inside = 0;
  double previous = inf;
  for (const Profiler::Row& row : profiler.rows()) {
    CHECK(row.seconds <= std::exchange(previous, row.seconds));
    inside += row.launches;
    by_op[row.op] = row;
  }
  CHECK(by_op["tanh"].calls == 2);
  CHECK(by_op["tanh backward"].calls == 2);
  CHECK(by_op["tanh"].seconds > 0);
  CHECK(by_op["a \"flawed\" op"].calls == 1);
  CHECK(!by_op.contains("mul"));
  if (device().is_cuda()) CHECK(by_op["tanh"].launches == 2);
  CHECK(inside <= launches);
  CHECK(profiler.launches() == launches);
  CHECK(contains(profiler.table(), "tanh backward", "launches", "total", "100.0%"));

  const TempDir folder;
  profiler.save_chrome_trace(folder / "trace.json");
  CHECK(contains(read_file(folder / "trace.json"), R"({"traceEvents":[)",
                 R"("name":"a \"flawed\" op backward","ph":"X")", "}}\n]}"));
  CHECK(throws([&] { profiler.save_chrome_trace(folder / "missing/trace.json"); }, "missing/trace.json"));
}

TEST_CASE("the profiler does not swallow a device's error", "[device]") {
  Profiler profiler(device());
  CHECK(throws(
      [&] {
        gather(floats({1}), 0, integers({5}));
        profiler.stop();
      },
      "gather", "5"));
}

TEST_CASE("the CPU says which kernels it runs") {
  const std::string description = describe(Device::cpu());
  CAPTURE(description);
  CHECK(description.find("EMU128") == std::string::npos);  // whose division is not IEEE's
  if (std::getenv("REEL_TEST_SCALAR")) CHECK(description.find("SCALAR") != std::string::npos);
}

}  // namespace reel::test
