// Every layer against PyTorch's, through the values that reference.py stored.
#include <cmath>

#include "reel/core/modes.h"
#include "reel/core/ops.h"
#include "reel/data/arrays.h"
#include "reel/nn/nn.h"
#include "support/testing.h"

using namespace reel;

namespace {

using Tensors = std::vector<Tensor>;
constexpr test::Tolerance tolerance{.rtol = 1e-4, .atol = 2e-5};

StateDict stored(const std::string& name, const char* part) {
  static const StateDict all = data::load(test::source_path("tests/nn/reference.safetensors"));
  const std::string prefix = name + "/" + part + "/";
  StateDict found;
  for (const auto& [key, value] : all)
    if (key.starts_with(prefix)) found[key.substr(prefix.size())] = value.clone().to(test::device());
  return found;
}

void check_all(const std::string& name, const char* part, const StateDict& actual) {
  const StateDict expected = stored(name, part);
  REQUIRE(actual.size() == expected.size());
  for (const auto& [key, value] : actual) {
    INFO(part << " " << key);
    CHECK(test::close(value, expected.at(key), tolerance));
  }
}

StateDict numbered(const Tensors& tensors) {
  StateDict named;
  for (const Tensor& each : tensors) named.emplace(std::to_string(named.size()), each);
  return named;
}

void check_layer(const std::string& name, nn::Module& layer, const std::function<Tensors(const Tensors&)>& call) {
  INFO(name);
  layer.to(test::device());
  layer.load_state_dict(stored(name, "state"));
  Tensors inputs;
  for (const auto& [key, value] : stored(name, "input")) inputs.push_back(value);
  REQUIRE(!inputs.empty());
  if (is_floating(inputs[0].dtype())) inputs[0].requires_grad_();

  const Tensors outputs = call(inputs);
  check_all(name, "output", numbered(outputs));
  Tensor loss = zeros({}, test::on_device());
  for (const Tensor& y : outputs) loss = loss + sum(flatten(y) * cos(arange(y.numel(), y.options())));
  loss.backward();
  StateDict gradients;
  for (const auto& [key, parameter] : layer.named_parameters()) gradients[key] = parameter.grad();
  if (inputs[0].requires_grad()) gradients["input"] = inputs[0].grad();
  check_all(name, "grad", gradients);
  const nn::NamedTensors buffers = layer.named_buffers();
  check_all(name, "buffer", {buffers.begin(), buffers.end()});
  layer.eval();
  check_all(name, "eval", numbered(call(inputs)));
}

template <nn::Layer M>
void check_layer(const std::string& name, M layer) {
  check_layer(name, layer, [&](const Tensors& in) { return Tensors{layer(in[0])}; });
}

double largest(const Tensor& x) { return max(abs(x.detach())).item<double>(); }
double deviation(const Tensor& x) { return stddev(x.detach()).item<double>(); }

}  // namespace

TEST_CASE("dense layers and activations match PyTorch's", "[device]") {
  using namespace nn;
  check_layer("linear", Sequential(Linear(3, 4), Identity(), Linear(4, 2, {.bias = false})));
  check_layer("embedding", Embedding(5, 3, {.padding_idx = -2}));
  check_layer("reshape", Sequential(Flatten(), Unflatten(1, {3, 2})));
  check_layer("rectifiers", Sequential(LeakyReLU({.negative_slope = 0.3}), ELU({.alpha = 2}),
                                       GELU({.approximate = Approximate::Tanh}), SiLU(), Tanh()));
  check_layer("squashers", Sequential(ReLU(), Softplus({.beta = 2}), Sigmoid(), Softmax(0), LogSoftmax(1)));
}

TEST_CASE("convolutions and pools match PyTorch's", "[device]") {
  using namespace nn;
  check_layer("conv1d", Conv1d(4, 2, 3, {.stride = 2, .padding = 1, .dilation = 2, .groups = 2}));
  check_layer("conv2d", Conv2d(4, 6, {3, 2}, {.stride = {2, 1}, .padding = {1, 0}, .dilation = {1, 2}, .groups = 2}));
  check_layer("conv2d_same", Conv2d(4, 2, 3, {.padding = Padding::Same, .bias = false}));
  check_layer("conv_transpose2d",
              ConvTranspose2d(4, 2, {2, 3}, {.stride = 2, .padding = 1, .output_padding = 1, .groups = 2}));
  check_layer("pools1d", Sequential(MaxPool1d(3, {.stride = 1, .padding = 1}), AvgPool1d(2, {.ceil_mode = true})));
  check_layer("pools2d",
              Sequential(MaxPool2d(2, {.stride = 1}), AvgPool2d(2, {.padding = 1, .count_include_pad = false})));
  check_layer("adaptive", Sequential(AdaptiveMaxPool2d({3, 2}), AdaptiveAvgPool2d({2, 1})));
  check_layer("upsample", Upsample({.scale_factor = 2, .mode = Interpolation::Bilinear}));
}

TEST_CASE("norms match PyTorch's", "[device]") {
  using namespace nn;
  check_layer("batch_norm1d", BatchNorm1d(3, {.eps = 0.1, .momentum = 0.3}));
  check_layer("batch_norm2d", BatchNorm2d(4));
  check_layer("batch_norm_bare", BatchNorm1d(2, {.affine = false, .track_running_stats = false}));
  check_layer("layer_norm", Sequential(LayerNorm({2, 3}, {.eps = 0.1}), LayerNorm(3, {.bias = false})));
  check_layer("group_norm", GroupNorm(2, 4, {.eps = 0.1}));
  check_layer("rms_norm", RMSNorm(4, {.eps = 0.1}));
}

TEST_CASE("attention matches PyTorch's", "[device]") {
  for (const bool need_weights : {false, true}) {
    nn::MultiheadAttention own(4, 2, {.batch_first = true});
    check_layer("self_attention", own, [&](const Tensors& in) {
      return Tensors{own(in[0], {.need_weights = need_weights, .is_causal = true})};
    });
  }
  nn::MultiheadAttention cross(4, 2, {.kdim = 3, .vdim = 5});
  check_layer("cross_attention", cross, [&](const Tensors& in) {
    const auto [output, weights] =
        cross(in[0], in[1], in[2], {.key_padding_mask = in[3], .need_weights = true, .attn_mask = in[4]});
    return Tensors{output, weights, cross(in[0], in[1], in[2], {.key_padding_mask = in[3], .attn_mask = in[4]}).output};
  });
  nn::MultiheadAttention single(4, 2, {.bias = false});
  check_layer("unbatched_attention", single, [&](const Tensors& in) {
    const auto [output, weights] =
        single(in[0], in[1], in[1], {.need_weights = true, .attn_mask = in[2], .average_attn_weights = false});
    return Tensors{output, weights};
  });
}

TEST_CASE("a query that sees no key gets zeros, and no NaN in its gradient") {
  const nn::MultiheadAttention attention(4, 2);
  const Tensor x = randn({2, 4}, {.requires_grad = true});
  const auto [output, weights] =
      attention(x, x, x, {.key_padding_mask = tensor({true, false}), .need_weights = true, .is_causal = true});
  CHECK(test::close(weights, {0, 0, 0, 1}));
  sum(output).backward();
  CHECK(all(isfinite(x.grad())).item<bool>());
}

TEST_CASE("recurrent layers match PyTorch's", "[device]") {
  nn::LSTM lstm(3, 2, {.num_layers = 2, .batch_first = true, .bidirectional = true});
  check_layer("lstm", lstm, [&](const Tensors& in) {
    const auto [output, h, c] = lstm(in[0], in[1], in[2]);
    return Tensors{output, h, c};
  });
  nn::LSTM bare(3, 2, {.bias = false});
  check_layer("unbatched_lstm", bare, [&](const Tensors& in) {
    const auto [output, h, c] = bare(in[0]);
    return Tensors{output, h, c};
  });
  nn::GRU gru(3, 2, {.num_layers = 2, .bidirectional = true});
  check_layer("gru", gru, [&](const Tensors& in) {
    const auto [output, h] = gru(in[0], in[1]);
    return Tensors{output, h};
  });
}

TEST_CASE("dropout acts in training only, in every layer that has it") {
  const Tensor x = randn({6, 3, 8});
  const auto check = [&](nn::Module& layer, const std::function<Tensor()>& call) {
    CHECK(!equal(call(), call()));
    layer.eval();
    CHECK(equal(call(), call()));
  };
  nn::Dropout drop(0.5);
  check(drop, [&] { return drop(x); });
  nn::MultiheadAttention attention(8, 2, {.dropout = 0.5});
  check(attention, [&] { return attention(x); });
  nn::GRU gru(8, 4, {.num_layers = 2, .dropout = 0.5});
  check(gru, [&] { return gru(x).output; });
}

TEST_CASE("layers start as PyTorch's do") {
  manual_seed(1);
  const auto within = [](double bound) { return Approx(bound * 0.99).margin(bound * 0.0101); };
  CHECK(largest(nn::Linear(100, 50).weight) == within(0.1));
  CHECK(largest(nn::Linear(100, 2000).bias) == within(0.1));
  CHECK(largest(nn::Conv2d(8, 64, 5, {.groups = 2}).weight) == within(0.1));
  CHECK(largest(nn::ConvTranspose2d(64, 4, 5).weight) == within(0.1));
  CHECK(largest(nn::LSTM(20, 25).parameters()[0]) == within(0.2));
  const nn::MultiheadAttention attention(24, 2);
  CHECK(largest(attention.in_proj_weight) == within(0.25));
  CHECK(largest(attention.in_proj_bias) + largest(attention.out_proj.bias) == 0);
  const nn::Embedding table(100, 100, {.padding_idx = 7});
  CHECK(deviation(table.weight) == Approx(1).margin(0.03));
  CHECK(largest(table.weight[7]) == 0);
  const nn::BatchNorm2d norm(1);
  CHECK(test::close(cat({norm.weight, norm.bias, norm.running_mean, norm.running_var}), {1, 0, 0, 1}));
}

TEST_CASE("initialisers give the distributions they name") {
  using namespace nn::init;
  manual_seed(2);
  const Tensor w = nn::Conv2d(25, 200, 2).weight;  // fan in 100, fan out 800
  const auto near = [](double value) { return Approx(value).epsilon(0.02); };
  CHECK(largest(constant_(w, 3) - 3) == 0);
  CHECK(largest(uniform_(w, {.a = 2, .b = 4}) - 3) == near(1));
  CHECK(deviation(normal_(w, {.mean = 5, .std = 2})) == near(2));
  CHECK(mean(w).item<double>() == near(5));
  CHECK(largest(xavier_uniform_(w, {.gain = 2})) == near(2 * std::sqrt(6.0 / 900)));
  CHECK(deviation(xavier_normal_(w)) == near(std::sqrt(2.0 / 900)));
  CHECK(largest(kaiming_uniform_(w, {.a = std::sqrt(5)})) == near(0.1));
  CHECK(deviation(kaiming_normal_(w, {.mode = Fan::Out, .nonlinearity = Nonlinearity::ReLU})) == near(0.05));

  CHECK(largest(trunc_normal_(w, {.std = 0.1, .a = -0.2, .b = 0.2})) == near(0.2));
  CHECK(deviation(w) == near(0.08796));
  // The mean of a normal beyond 5 is its density there over its tail's mass.
  CHECK(mean(trunc_normal_(w, {.a = 5, .b = INFINITY})).item<double>() == Approx(5.1865).margin(0.005));
  CHECK(min(w).item<double>() >= 5);
  CHECK(w.is_leaf());
  CHECK(w.is_contiguous(Layout::ChannelsLast));

  const Tensor tall = flatten(orthogonal_(w, {.gain = 2}), 1), wide = orthogonal_(empty({3, 7}));
  CHECK(test::close(matmul(transpose(tall, 0, 1), tall), 4 * eye(100), {.atol = 1e-5}));
  CHECK(test::close(linear(wide, wide), eye(3)));
}

TEST_CASE("layers and initialisers refuse what makes no sense") {
  CHECK(test::throws([] { nn::Linear(0, 3); }, "Linear", "in_features", "0"));
  CHECK(test::throws([] { nn::Conv2d(3, 4, 3, {.groups = 2}); }, "Conv2d", "2 groups"));
  CHECK(test::throws([] { nn::Dropout(1.5); }, "Dropout", "1.5"));
  CHECK(test::throws([] { nn::Embedding(3, 2, {.padding_idx = 3}); }, "padding_idx 3"));
  CHECK(test::throws([] { nn::MultiheadAttention(6, 4); }, "4 heads", "6"));
  CHECK(test::throws([] { nn::MultiheadAttention(4, 2)(ones({3, 2, 4}), {.attn_mask = ones({2, 3})}); }, "[3, 3]"));
  CHECK(test::throws([] { nn::BatchNorm2d(3)(ones({2, 3})); }, "BatchNorm2d", "[2, 3]"));
  CHECK(test::throws([] { nn::LSTM(3, 2)(ones({4, 5, 2})); }, "LSTM", "[4, 5, 2]", "3 features"));
  CHECK(test::throws([] { nn::GRU(3, 2)(ones({4, 5, 3}), ones({5, 2})); }, "GRU", "[5, 2]", "[1, 5, 2]"));
  CHECK(test::throws([] { nn::init::xavier_uniform_(ones({3})); }, "xavier_uniform_", "[3]"));
  CHECK(test::throws([] { nn::init::trunc_normal_(ones({3}), {.a = 1, .b = 0}); }, "trunc_normal_"));
}
