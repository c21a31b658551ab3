// The GPU's kernels against the CPU's, on the sizes at which they change their ways. The op table has the small cases.
#include <cmath>

#include "reel/core/autograd.h"
#include "reel/core/ops.h"
#include "support/testing.h"

using namespace reel;

namespace {

using Tensors = std::vector<Tensor>;

/// The result, then a gradient for each input that requires one.
Tensors run(Device device, const TensorFunction& function, const Tensors& on_cpu) {
  Tensors inputs, leaves;
  for (const Tensor& input : on_cpu) {
    inputs.push_back(input.detach().to(device));
    if (input.requires_grad()) leaves.push_back(inputs.back().requires_grad_());
  }
  manual_seed(7);
  const Tensor result = function(inputs);
  Tensors all;
  if (!leaves.empty()) all = grad(result, leaves, {.grad_output = randn(result.shape()).to(result.dtype()).to(device)});
  all.insert(all.begin(), result);
  return all;
}

test::Verdict agrees(const TensorFunction& function, const Tensors& inputs, test::Tolerance tolerance = {1e-4, 1e-4}) {
  const Tensors actual = run(test::device(), function, inputs), expected = run(Device::cpu(), function, inputs);
  for (size_t i = 0; i < actual.size(); ++i)
    if (const test::Verdict verdict = test::close(actual[i], expected[i], tolerance); !verdict)
      return {fmt::format("{}: {}", i == 0 ? "the result" : fmt::format("gradient {}", i - 1), verdict.fault)};
  return {};
}

Tensor leaf(const Shape& shape) { return randn(shape).requires_grad_(); }
/// Small integers, which every float type holds and adds exactly.
Tensor whole(const Shape& shape, DType dtype = DType::Float32) { return randint(-2, 3, shape).to(dtype); }

}  // namespace

TEST_CASE("maps take any alignment, stride and pair of types", "[device][kernels]") {
  const int64_t first = GENERATE(0, 1, 4), length = GENERATE(1000, 1001);
  const auto part = [=](const Tensor& x) { return narrow(x, 0, first, length); };
  CHECK(agrees([&](const Tensors& in) { return tanh(part(in[0])) * part(in[1]) + 2; }, {leaf({1010}), leaf({1010})}));
  for (const DType dtype : {DType::Bool, DType::UInt8, DType::Int32, DType::Int64, DType::Float16, DType::BFloat16})
    CHECK(agrees([&](const Tensors& in) { return part(in[0]).to(dtype) * part(in[1]); },
                 {randint(0, 5, {1010}).to(DType::Float64), whole({1010})}, test::exact));
}

TEST_CASE("copies between layouts keep every value", "[device][kernels]") {
  const DType dtype = GENERATE(DType::Float32, DType::BFloat16, DType::Int64);
  const Tensor x = randint(0, 200, {3, 40, 7, 5}).to(dtype);
  const auto there_and_back = [](const Tensors& in) { return in[0].contiguous(Layout::ChannelsLast).contiguous(); };
  CHECK(test::identical(run(test::device(), there_and_back, {x})[0], x));
}

TEST_CASE("reductions agree whether one thread, one block or several share an output", "[device][kernels]") {
  const Shape shape = GENERATE(Shape{1, 9000, 1}, Shape{3, 5000, 1}, Shape{700, 3, 1}, Shape{1, 700, 70},
                               Shape{2, 3000, 3}, Shape{30, 9, 33});
  CAPTURE(to_string(shape));
  const Tensor x = randint(-50, 50, shape).to(DType::Float32);
  CHECK(agrees([](const Tensors& in) { return sum(in[0], 1); }, {x}, test::exact));
  CHECK(agrees([](const Tensors& in) { return amin(in[0], 1); }, {x}, test::exact));
  CHECK(agrees([](const Tensors& in) { return argmax(in[0], 1); }, {x}, test::exact));
  CHECK(agrees([](const Tensors& in) { return cumsum(in[0], 1); }, {x}, test::exact));
  CHECK(agrees([](const Tensors& in) { return argmin(in[0], 1); }, {where(x > 45, NAN, x)}, test::exact));
}

TEST_CASE("long rows sort stably, with NaN last", "[device][kernels]") {
  const int64_t width = GENERATE(128, 129, 700);
  const bool descending = GENERATE(false, true);
  const Tensor x = randint(0, 40, {2, width}).to(DType::Float32), with_nan = where(x == 7, NAN, x);
  CHECK(agrees([=](const Tensors& in) { return argsort(in[0], {.descending = descending}); }, {with_nan}, test::exact));
  CHECK(agrees([=](const Tensors& in) { return topk(in[0], 9, {.largest = descending}).indices; }, {x}, test::exact));
}

TEST_CASE("long scatters keep their order", "[device][kernels]") {
  const int64_t dim = GENERATE(0, 1);
  const Tensors inputs = {randn({150, 150}), randint(0, 20, {150, 140}), randn({150, 140})};
  CHECK(agrees([=](const Tensors& in) { return scatter(in[0], dim, in[1], in[2]); }, inputs, test::exact));
  CHECK(agrees([=](const Tensors& in) { return scatter_add(in[0], dim, in[1], in[2]); }, inputs));
  CHECK(agrees([](const Tensors& in) { return embedding(in[0], in[1]); }, {randint(0, 11, {4, 50}), leaf({12, 6})}));
}

TEST_CASE("rows agree whether a few lanes, a warp or a block share one", "[device][kernels]") {
  const Shape shape = GENERATE(Shape{70, 1}, Shape{70, 10}, Shape{19, 100}, Shape{3, 1100}, Shape{4200, 3});
  CAPTURE(to_string(shape));
  const Tensors affine = {leaf(shape), leaf({shape[1]}), leaf({shape[1]})};
  CHECK(agrees([](const Tensors& in) { return softmax(in[0], 1); }, {leaf(shape)}));
  CHECK(agrees([](const Tensors& in) { return log_softmax(in[0], 1); }, {leaf(shape)}));
  CHECK(agrees([](const Tensors& in) { return cross_entropy(in[0], in[1], {.ignore_index = 2}); },
               {leaf(shape), randint(0, shape[1], {shape[0]})}, {1e-4, 1e-7}));
  CHECK(agrees([&](const Tensors& in) { return layer_norm(in[0], {shape[1]}, {in[1], in[2], 1e-2}); }, affine));
  CHECK(agrees([&](const Tensors& in) { return rms_norm(in[0], {shape[1]}, {in[1], 1e-2}); }, {affine[0], affine[1]}));
  CHECK(agrees([](const Tensors& in) { return batch_norm(in[0], {}, {}, {in[1], in[2], true, 0.1, 1e-2}); }, affine));
}

TEST_CASE("convolutions agree, fused or not", "[device][kernels]") {
  struct Case {
    Shape image, filter;
    ConvOptions conv;
    Pair pool;
    MaxPoolOptions pooling;
  };
  const Case c = GENERATE(Case{{5, 1, 12, 12}, {32, 1, 5, 5}, {.padding = 2}, 2, {}},
                          Case{{20, 3, 9, 11}, {35, 3, 4, 3}, {.padding = Padding::Same}, 3, {.stride = 2}},
                          Case{{2, 2, 17, 15}, {3, 2, 3, 2}, {{2, 1}, {1, 0}, {1, 2}}, {2, 3}, {.dilation = {2, 1}}},
                          Case{{2, 4, 7, 7}, {6, 4, 3, 3}, {}, 2, {.padding = 1, .ceil_mode = true}},
                          Case{{2, 8, 8, 8}, {12, 8, 3, 3}, {.stride = 2, .padding = 1}, 2, {}},
                          Case{{2, 6, 6, 5}, {4, 3, 2, 2}, {.padding = Padding::Same, .groups = 2}, 2, {}});
  const bool image_grad = GENERATE(false, true);
  CAPTURE(to_string(c.filter), image_grad);
  // Whole numbers, so that the devices find the same ties.
  const Tensors inputs = {whole(c.image).requires_grad_(image_grad), whole(c.filter).requires_grad_(),
                          whole({c.filter[0]}).requires_grad_()};
  const auto conv = [&](const Tensors& in) { return conv2d(in[0], in[1], in[2], c.conv); };
  const auto pooled = [&](const Tensors& in) { return max_pool2d(conv(in), c.pool, c.pooling); };
  const auto block = [&](const Tensors& in) { return max_pool2d(relu(conv(in)), c.pool, c.pooling); };
  const PlainPaths exact_on_the_cpu;
  const Tensors plain[] = {run({}, conv, inputs), run({}, pooled, inputs), run({}, block, inputs)};
  const detail::ModeGuard<&detail::ThreadState::fast_paths> fused(true);
  const TensorFunction functions[] = {conv, pooled, block};
  for (int f = 0; f < 3; ++f) {
    const Tensors actual = run(test::device(), functions[f], inputs);
    for (size_t i = 0; i < actual.size(); ++i) {
      CAPTURE(f, i);
      // A real cuDNN may use Winograd or an FFT, which breaks ties its own way.
      if (f == 0 || i != 1 || !image_grad) CHECK(test::close(actual[i], plain[f][i], {1e-4, 1e-3}));
    }
  }
}

TEST_CASE("matrix products take any layout, offset and batch stride", "[device][kernels]") {
  const DType dtype = GENERATE(DType::Float32, DType::Float64, DType::Float16, DType::BFloat16, DType::Int64);
  const bool flip_a = GENERATE(false, true), flip_b = GENERATE(false, true);
  const auto part = [](const Tensor& x, bool flip, int64_t rows, int64_t columns) {
    return narrow(narrow(flip ? transpose(x, -1, -2) : x, -2, 1, rows), -1, 1, columns);
  };
  const auto product = [&](const Tensors& in) { return matmul(part(in[0], flip_a, 5, 7), part(in[1], flip_b, 7, 3)); };
  CHECK(agrees(product, {whole({9, 11}, dtype), whole({10, 9}, dtype)}, test::exact));
  CHECK(agrees(product, {whole({4, 9, 11}, dtype), whole({4, 10, 9}, dtype)}, test::exact));
  CHECK(agrees(product, {whole({9, 11}, dtype), whole({4, 10, 9}, dtype)}, test::exact));
  CHECK(agrees([](const Tensors& in) { return linear(in[0], in[1], narrow(in[2], 0, 1, 6)); },
               {whole({5, 8}, dtype), whole({6, 8}, dtype), whole({7}, dtype)}, test::exact));
}

TEST_CASE("float32 is float32 unless less is asked for", "[device][kernels]") {
  const Tensors inputs = {leaf({2, 8, 6, 6}), leaf({8, 8, 3, 3}), leaf({8}), leaf({16, 32})};
  const auto net = [](const Tensors& in) {
    return linear(flatten(avg_pool2d(conv2d(in[0], in[1], in[2]), 2), 1), in[3]);
  };
  const Tensors reference = run(Device::cpu(), net, inputs);
  const auto error_at = [&](Precision precision) {
    const Autocast mode(precision);
    const Tensors results = run(test::device(), net, inputs);
    double worst = 0;
    for (size_t i = 0; i < results.size(); ++i)
      worst = std::max(worst, (norm(results[i].to(Device::cpu()) - reference[i]) / norm(reference[i])).item<double>());
    return worst;
  };
  CHECK(error_at(Precision::Float32) < 2e-5);
  CHECK(error_at(Precision::TF32) < 5e-3);
  CHECK(error_at(Precision::BFloat16) < 3e-2);
  CHECK(error_at(Precision::BFloat16) > 1e-4);
  const Autotune timed;
  CHECK(error_at(Precision::Float32) < 2e-5);
  CHECK(error_at(Precision::TF32) < 5e-3);
}

TEST_CASE("the fused first layer takes 16-bit floats", "[device][kernels]") {
  const DType dtype = GENERATE(DType::Float16, DType::BFloat16);
  const auto block = [](const Tensors& in) { return max_pool2d(relu(conv2d(in[0], in[1], in[2])), 2); };
  CHECK(agrees(
      block,
      {whole({2, 1, 6, 6}, dtype), whole({5, 1, 3, 3}, dtype).requires_grad_(), whole({5}, dtype).requires_grad_()},
      {2e-2, 5e-2}));
}

TEST_CASE("a seed gives the CPU's random numbers", "[device][kernels]") {
  const Tensors like = {leaf({1003})};
  CHECK(agrees([](const Tensors& in) { return dropout(in[0], 0.3); }, like, {1e-6, 0}));
  CHECK(agrees([](const Tensors& in) { return rand_like(in[0]); }, {like[0].detach()}, test::exact));
  CHECK(agrees([](const Tensors& in) { return randn_like(in[0]); }, {like[0].detach()}));
}
