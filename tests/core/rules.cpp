// The rules of the interface: mutation, raw memory, dtypes, and what is refused where PyTorch would guess.
#include "core/common.h"

namespace reel::test {

TEST_CASE("a tensor takes its dtype from the C++ type") {
  CHECK(tensor({true, false}).dtype() == DType::Bool);
  CHECK(tensor(std::vector<bool>{true, false}).to_vector<bool>() == std::vector<bool>{true, false});
  CHECK(tensor(std::vector<uint8_t>{1}).dtype() == DType::UInt8);
  CHECK(tensor({1, 2}).dtype() == DType::Int32);
  CHECK(tensor(int64_t(1)).dtype() == DType::Int64);
  CHECK(tensor(1.0f).dtype() == DType::Float32);
  CHECK(tensor({{1.0, 2.0}, {3.0, 4.0}}).dtype() == DType::Float64);
  CHECK(throws([] { tensor({{1, 2}, {3}}); }, "tensor", "rows"));
  CHECK(throws([] { tensor({1, 2}).item<int>(); }, "item", "[2]"));
  CHECK(throws([] { tensor({1, 2}).requires_grad_(); }, "int32"));
}

TEST_CASE("int64 keeps the bits that a double would lose", "[device]") {
  const int64_t big = (int64_t(1) << 60) + 1;
  const Tensor x = integers({big, big + 1});
  for (const Tensor& y :
       {(x + 1)[0], max(x), sum(x) - big, cumsum(x, 0)[1] - big, flip(x, 0)[0], sort(x).values[1],
        matmul(x, integers({0, 1})), full({}, big + 1, on_device()), arange(big, big + 2, 1, on_device())[1]})
    CHECK(y.item<int64_t>() == big + 1);
  CHECK(argmax(x).item<int>() == 1);
  CHECK(close(x == big, {1, 0}));
}

TEST_CASE("integer division never traps", "[device]") {
  CHECK(close(floor_divide(integers({7, -7, 7}), integers({0, 2, -2})), {0, -4, -4}));
  CHECK(close(integers({7, INT64_MIN}) % integers({0, -1}), {0, 0}));
  CHECK(floor_divide(integers({INT64_MIN}), -1).item<int64_t>() == INT64_MIN);
}

TEST_CASE("+= in a graph rebinds only where nobody could tell", "[device]") {
  const Tensor w = leaf({1, 2});
  Tensor x = w * 2;
  SECTION("the only handle") {
    x += w;
    x *= x;
    CHECK(close(x, {9, 36}));
    sum(x).backward();
    CHECK(close(w.grad(), {18, 36}));
  }
  SECTION("the tape's own copy does not count, and keeps its values") {
    x = exp(w);
    x += 1;
    sum(x).backward();
    CHECK(close(w.grad(), {std::exp(1.0), std::exp(2.0)}));
  }
  SECTION("a total that joins the graph") {
    Tensor total = zeros({}, on_device());
    for (int i = 0; i < 3; ++i) total += sum(w);
    total.backward();
    CHECK(close(w.grad(), {3, 3}));
  }
  SECTION("another handle, view or alias") {
    const int kind = GENERATE(0, 1, 2);
    const Tensor witness = kind == 0 ? x : kind == 1 ? slice(x, 0, 0) : x.detach();
    CHECK(throws([&] { x += 1; }, "+="));
    CHECK(close(witness, {2, 4}));
  }
  SECTION("a view of something else") {
    Tensor part = x[0];
    CHECK(throws([&] { part += 1; }, "+="));
  }
  SECTION("a leaf") {
    Tensor parameter = leaf({1});
    CHECK(throws([&] { parameter -= 1; }, "NoGrad"));
  }
}

TEST_CASE("writes happen in place where nothing is recorded, and nowhere else", "[device]") {
  Tensor w = leaf({1, 2}), plain = floats({1, 2});
  const Tensor same_w = w, view = plain[1];
  plain += 1;
  CHECK(close(view, {3}));
  CHECK(throws([&] { w.add_(1); }, "add_"));
  CHECK(throws([&] { w[0].zero_(); }));
  CHECK(throws([&] { plain.copy_(w); }, "copy_"));
  CHECK(throws([&] { integers({1}).mul_(0.5); }, "mul_", "int64"));
  const NoGrad no_grad;
  w -= plain;
  CHECK(close(same_w, {-1, -1}));
  CHECK((w.requires_grad() && w.is_leaf() && !(w * 2).requires_grad()));
}

TEST_CASE("a temporary's memory is reused only if nothing else holds it", "[device]") {
  const Tensor x = arange(100.0, on_device()), before = x.clone();
  for (const Tensor& y : {neg(x.detach()), neg(x.reshape({10, 10})), neg(slice(x, 0, 0)), neg(x.contiguous())})
    CHECK(identical(flatten(y), -before));
  CHECK(identical(x, before));
}

TEST_CASE("a write through a reshape that had to copy throws", "[device]") {
  const Tensor x = floats({1, 2, 3, 4}, {2, 2}), copy = transpose(x, 0, 1).reshape({4});
  CHECK(close(copy, {1, 3, 2, 4}));
  CHECK(throws([&] { copy.zero_(); }, "reshape"));
  CHECK(throws([&] { copy[0].zero_(); }, "reshape"));
  CHECK(close((transpose(x, 0, 1).reshape({4}) + 1).zero_(), {0, 0, 0, 0}));
  x.reshape({4})[1].zero_();
  CHECK(close(x, {1, 0, 3, 4}));
}

TEST_CASE("raw memory is reached only by stating its layout and type") {
  const Tensor x = arange(8.0).reshape({1, 2, 2, 2}), last = x.contiguous(Layout::ChannelsLast);
  CHECK(last.to_vector<float>() == x.to_vector<float>());
  CHECK(x.data<float>()[1] == 1);
  CHECK(last.data<float>(Layout::ChannelsLast)[1] == 4);
  CHECK(throws([&] { last.data<float>(); }, "contiguous"));
  CHECK(throws([&] { x.data<double>(); }, "float32", "float64"));

  const Tensor w = tensor({1.0f}).requires_grad_(), factor = tensor({2.0f}), y = w * factor;
  factor.mutable_data<float>()[0] = 3;
  CHECK(throws([&] { sum(y).backward(); }, "mul"));
}

TEST_CASE("images stay channels-last through the ops of a convolutional net", "[device]") {
  const Tensor x = conv2d(randn({2, 3, 6, 6}, on_device()), randn({4, 3, 1, 1}, on_device()));
  int position = 0;
  for (const Tensor& y :
       {x, relu(x) + 1, max_pool2d(x, 2), batch_norm(x, {}, {}, {.training = true}), cat({x, x}, 1), zeros_like(x),
        pad(x, {1, 1, 1, 1}), pad(x, {1, 1, 1, 1}, {.mode = PadMode::Reflect}), avg_pool2d(x, 2),
        avg_pool2d(x, 3, {.stride = 1, .padding = 1}), adaptive_avg_pool2d(x, 4), flip(x, 3),
        interpolate(x, {.scale_factor = 2}), interpolate(x, {.size = 5, .mode = Interpolation::Bilinear})}) {
    INFO("result " << position++);
    CHECK(y.is_contiguous(Layout::ChannelsLast));
  }
}

TEST_CASE("work that was put off sees its inputs as they were", "[device]") {
  const Tensor x = ones({1, 1, 4, 4}, on_device()), weight = ones({1, 1, 3, 3}, on_device()), bias = floats({1});
  const Tensor y = relu(conv2d(x, weight, bias));
  std::array{x, weight, bias}[GENERATE(0, 1, 2)].zero_();
  CHECK(close(max_pool2d(y, 2), {10}));
  CHECK(close(y, {10, 10, 10, 10}));
  y.fill_(3);
  CHECK(close(max_pool2d(y, 2), {3}));
}

TEST_CASE("what would be a guess is refused", "[device]") {
  const Tensor x = ones({4, 1}, on_device()), wide = ones({1, 1}, on_device(DType::Float64));
  const Tensor image = ones({1, 1, 2, 2}, on_device());
  CHECK(throws([&] { matmul(x, wide); }, "matmul", "float32", "float64"));
  CHECK(throws([&] { linear(x, wide); }, "linear", "float32", "float64"));
  CHECK(throws([&] { conv2d(image, image.to(DType::Float64)); }, "conv2d", "float32", "float64"));
  CHECK(throws([&] { matmul(x, x); }, "matmul: cannot multiply [4, 1] by [4, 1]: inner sizes 1 and 4 differ"));
  CHECK(throws([&] { mse_loss(x, flatten(x)); }, "mse_loss", "[4, 1]", "[4]"));
  CHECK(throws([&] { l1_loss(x, flatten(x)); }, "l1_loss"));
  CHECK(throws([&] { huber_loss(x, flatten(x)); }, "huber_loss"));
  CHECK(throws([&] { kl_div(x, flatten(x)); }, "kl_div"));
  CHECK(throws([&] { binary_cross_entropy_with_logits(x, flatten(x)); }, "binary_cross_entropy_with_logits"));
  CHECK(throws([&] { cross_entropy(x, flatten(x)); }, "cross_entropy", "integers"));
  CHECK(throws([&] { cross_entropy(x, x.to(DType::Int64)); }, "cross_entropy", "one-hot"));
  CHECK(throws([&] { interpolate(image[0], {.scale_factor = 2}); }, "interpolate"));
  CHECK(throws([&] { conv1d(image[0], ones({1, 1, 1}, on_device()), {}, {.stride = {1, 2}}); }, "conv1d"));
  CHECK(throws([&] { integers({1}) & integers({3}); }, "bool"));
  CHECK(throws([&] { gather(x, 0, x); }, "gather", "float32"));
  CHECK(throws([&] { dropout(x, 1.5); }, "dropout", "1.5"));
}

TEST_CASE("sizes past the limits are refused") {
  CHECK(throws([] { unsqueeze(zeros(Shape::filled(max_rank, 1)), 0); }, "8 dimensions"));
  CHECK(throws([] { zeros({1LL << 40, 1LL << 40}); }));
  CHECK(throws([] { expand(zeros({1}), {1LL << 40, 1LL << 40}); }));
  CHECK(throws([] { zeros({0}).reshape({1LL << 32, 1LL << 32}); }));
  CHECK(throws([] { arange(0, 1, 0); }, "arange"));
  CHECK(throws([] { arange(inf); }, "arange"));
}

TEST_CASE("bfloat16 autocast keeps parameters, their gradients and losses in float32", "[device]") {
  manual_seed(1);
  const Tensor x = randn({4, 8}, on_device()), w = random_leaf({3, 8}), labels = integers({0, 1, 2, 1});
  const Tensor full_precision = grad(cross_entropy(linear(x, w), labels), {w})[0];
  const Autocast fast(Precision::BFloat16);
  const Tensor logits = linear(x, w), loss = cross_entropy(logits, labels);
  CHECK(logits.dtype() == DType::BFloat16);
  for (const Tensor& y : {loss, softmax(logits, 1), layer_norm(logits, {3}), mse_loss(logits, logits)})
    CHECK(y.dtype() == DType::Float32);
  CHECK(scaled_dot_product_attention(x, x, logits).dtype() == DType::BFloat16);
  loss.backward();
  CHECK(w.grad().dtype() == DType::Float32);
  CHECK(close(w.grad(), full_precision, {.rtol = 0.03, .atol = 0.03}));
}

TEST_CASE("ops leave the caller's floating-point state alone") {
  const Tensor x = random_leaf({2, 8, 12, 12}), weight = random_leaf({8, 8, 3, 3});
  sum(softmax(matmul(conv2d(x, weight), randn({10, 10}, on_device())), -1)).backward();
  const volatile float tiny = 1e-38f;
  CHECK(tiny / 100 > 0);
}

}  // namespace reel::test
