// The machine's peaks, the cost of an op as such, and the sweep. peers/torch_ops.py has the same ops by name.
#include "reel/core/ops.h"

#include "bench/bench.h"
#include "reel/core/autograd.h"

namespace reel::bench {
namespace {

/// For a side of n. In the strided form, x, p and ints are transposed and image is channels-last.
struct Inputs {
  Tensor x, y;   ///< [n, n], normal
  Tensor p;      ///< [n, n], in (0.1, 0.9)
  Tensor row;    ///< [n]
  Tensor mask;   ///< [n, n], bool
  Tensor ints;   ///< [n, n], below n
  Tensor index;  ///< [n], below n
  Tensor image, filter, channel;

  StateDict named(const std::string& size) const {
    return {{size + ".x", x},           {size + ".y", y},
            {size + ".p", p},           {size + ".row", row},
            {size + ".mask", mask},     {size + ".ints", ints},
            {size + ".index", index},   {size + ".image", image},
            {size + ".filter", filter}, {size + ".channel", channel}};
  }
};

Inputs make_inputs(bool small, Device device) {
  const int64_t n = small ? 16 : 1024;
  const Shape image = small ? Shape{1, 4, 8, 8} : Shape{16, 64, 32, 32};
  const TensorOptions on{.device = device};
  manual_seed(0);
  return {.x = randn({n, n}, on),
          .y = randn({n, n}, on),
          .p = 0.1 + 0.8 * rand({n, n}, on),
          .row = randn(n, on),
          .mask = rand({n, n}, on) < 0.5,
          .ints = randint(0, n, {n, n}, on),
          .index = randint(0, n, n, on),
          .image = randn(image, on),
          .filter = randn({image[1], image[1], 3, 3}, on),
          .channel = randn(image[1], on)};
}

/// A convolution runs only when its values are needed.
Tensor finished(Tensor result) {
  synchronize(result.device());
  return result;
}

/// Its rows besides "small" and "large".
enum Forms : uint8_t { Dense = 0, Strided = 1, Backward = 2, All = 3, Random = 4 };

struct Op {
  const char* name;
  Tensor (*run)(const Inputs& in);
  int forms = All;
  int passes = 0;  ///< over n * n floats, where memory is all that it waits for
};

using In = const Inputs&;
constexpr Op sweep[] = {
    {"add", [](In in) { return in.x + in.y; }, All, 3},
    {"mul", [](In in) { return in.x * in.y; }, All, 3},
    {"div", [](In in) { return in.y / in.p; }, All, 3},
    {"add_number", [](In in) { return in.x + 2; }, Strided, 2},
    {"add_row", [](In in) { return in.x + in.row; }, All, 2},
    {"mul_column", [](In in) { return in.x * unsqueeze(in.row, 1); }, All, 2},
    {"add_ints", [](In in) { return in.ints + in.ints; }, Strided, 4},
    {"maximum", [](In in) { return maximum(in.x, in.y); }, All, 3},
    {"pow", [](In in) { return pow(in.p, in.y); }},
    {"pow_number", [](In in) { return pow(in.x, 3); }},
    {"remainder", [](In in) { return in.y % in.p; }, Strided},
    {"atan2", [](In in) { return atan2(in.x, in.y); }},
    {"lerp", [](In in) { return lerp(in.x, in.y, 0.3); }, All, 3},
    {"clamp", [](In in) { return clamp(in.x, -1, 1); }, All, 2},
    {"where", [](In in) { return where(in.mask, in.x, in.y); }},
    {"masked_fill", [](In in) { return masked_fill(in.x, in.mask, 0); }},
    {"less", [](In in) { return in.x < in.y; }, Strided},
    {"logical_and", [](In in) { return in.mask & in.mask; }, Dense},
    {"isnan", [](In in) { return isnan(in.x); }, Strided},
    {"abs", [](In in) { return abs(in.x); }, All, 2},
    {"floor", [](In in) { return floor(in.x); }, Strided, 2},
    {"sqrt", [](In in) { return sqrt(in.p); }},
    {"rsqrt", [](In in) { return rsqrt(in.p); }},
    {"exp", [](In in) { return exp(in.x); }},
    {"log", [](In in) { return log(in.p); }},
    {"log1p", [](In in) { return log1p(in.p); }},
    {"sin", [](In in) { return sin(in.x); }},
    {"tan", [](In in) { return tan(in.p); }},
    {"asin", [](In in) { return asin(in.p); }},
    {"cosh", [](In in) { return cosh(in.x); }},
    {"erf", [](In in) { return erf(in.x); }},
    {"relu", [](In in) { return relu(in.x); }, All, 2},
    {"leaky_relu", [](In in) { return leaky_relu(in.x); }, All, 2},
    {"elu", [](In in) { return elu(in.x); }},
    {"sigmoid", [](In in) { return sigmoid(in.x); }},
    {"tanh", [](In in) { return tanh(in.x); }},
    {"silu", [](In in) { return silu(in.x); }},
    {"gelu", [](In in) { return gelu(in.x); }},
    {"softplus", [](In in) { return softplus(in.x); }},

    {"sum", [](In in) { return sum(in.p); }, All, 1},
    {"sum_rows", [](In in) { return sum(in.x, 1); }, All, 1},
    {"sum_columns", [](In in) { return sum(in.x, 0); }, All, 1},
    {"mean_channels", [](In in) { return mean(in.image, {0, 2, 3}); }, All, 1},
    {"prod", [](In in) { return prod(in.p + 0.53, 1); }, Strided},
    {"amax", [](In in) { return amax(in.x, 1); }, All, 1},
    {"argmax", [](In in) { return argmax(in.x, 1); }, Strided},
    {"any", [](In in) { return any(in.mask, 1); }, Dense},
    {"var", [](In in) { return var(in.x, 1); }},
    {"norm", [](In in) { return norm(in.x); }},
    {"logsumexp", [](In in) { return logsumexp(in.x, 1); }},
    {"cumsum", [](In in) { return cumsum(in.x, 1); }},
    {"sort", [](In in) { return sort(in.x).values; }, Strided},
    {"topk", [](In in) { return topk(in.x, 5).values; }},

    {"softmax", [](In in) { return softmax(in.x, 1); }},
    {"log_softmax", [](In in) { return log_softmax(in.x, 1); }},
    {"layer_norm", [](In in) { return layer_norm(in.x, in.x.size(1), {.weight = in.row, .bias = in.row}); }},
    {"rms_norm", [](In in) { return rms_norm(in.x, in.x.size(1), {.weight = in.row}); }},
    {"batch_norm",
     [](In in) { return batch_norm(in.image, {}, {}, {.weight = in.channel, .bias = in.channel, .training = true}); }},
    {"group_norm", [](In in) { return group_norm(in.image, 4, {.weight = in.channel, .bias = in.channel}); }},
    {"cross_entropy", [](In in) { return cross_entropy(in.x, in.index); }},
    {"nll_loss", [](In in) { return nll_loss(in.x, in.index); }},
    {"mse_loss", [](In in) { return mse_loss(in.x, in.y); }},
    {"huber_loss", [](In in) { return huber_loss(in.x, in.y); }},
    {"bce_with_logits", [](In in) { return binary_cross_entropy_with_logits(in.y, in.p); }},

    {"matmul", [](In in) { return matmul(in.x, in.y); }},
    {"matvec", [](In in) { return matmul(in.x, in.row); }},
    {"batched_matmul", [](In in) { return matmul(in.image, in.image); }},
    {"attention", [](In in) { return scaled_dot_product_attention(in.image, in.image, in.image); }},
    {"conv2d", [](In in) { return finished(conv2d(in.image, in.filter, in.channel, {.padding = 1})); }},
    {"conv_transpose2d", [](In in) { return finished(conv_transpose2d(in.image, in.filter, {}, {.stride = 2})); }},
    {"max_pool2d", [](In in) { return max_pool2d(in.image, 2); }},
    {"avg_pool2d", [](In in) { return avg_pool2d(in.image, 2); }},
    {"adaptive_avg_pool2d", [](In in) { return adaptive_avg_pool2d(in.image, 1); }},
    {"nearest", [](In in) { return interpolate(in.image, {.scale_factor = 2}); }},
    {"bilinear", [](In in) { return interpolate(in.image, {.scale_factor = 2, .mode = Interpolation::Bilinear}); }},

    {"clone", [](In in) { return in.x.clone(); }, Strided, 2},
    {"transposed_copy", [](In in) { return transpose(in.y, 0, 1).contiguous(); }, Dense, 2},
    {"every_other", [](In in) { return slice(in.x, 1, 0, in.x.size(1), 2).contiguous(); }},
    {"to_bfloat16", [](In in) { return in.x.to(DType::BFloat16); }, Strided},
    {"to_float64", [](In in) { return in.x.to(DType::Float64); }, Strided, 3},
    {"ints_to_float", [](In in) { return in.ints.to(DType::Float32); }, Strided, 3},
    {"cat", [](In in) { return cat({in.x, in.y}, 1); }, All, 4},
    {"stack", [](In in) { return stack({in.x, in.y}); }, All, 4},
    {"pad", [](In in) { return pad(in.image, {1, 1, 1, 1}); }},
    {"pad_reflect", [](In in) { return pad(in.image, {1, 1, 1, 1}, {.mode = PadMode::Reflect}); }},
    {"flip", [](In in) { return flip(in.x, 1); }, All, 2},
    {"roll", [](In in) { return roll(in.x, 3, 1); }, All, 2},
    {"repeat", [](In in) { return repeat(in.x, {2, 1}); }, All, 3},
    {"tril", [](In in) { return tril(in.x); }},
    {"index_select", [](In in) { return index_select(in.x, 1, in.index); }},
    {"embedding", [](In in) { return embedding(in.index, in.x); }, All, 2},
    {"gather", [](In in) { return gather(in.x, 1, in.ints); }},
    {"scatter_add", [](In in) { return scatter_add(in.x, 1, in.ints, in.y); }},
    {"one_hot", [](In in) { return one_hot(in.index, in.index.numel()); }, Dense},

    {"zeros", [](In in) { return zeros_like(in.x); }, Dense, 1},
    {"arange", [](In in) { return arange(in.x.numel(), {.device = in.x.device()}); }, Dense, 2},
    {"rand", [](In in) { return rand_like(in.x); }, Random},
    {"randn", [](In in) { return randn_like(in.x); }, Random},
    {"randint", [](In in) { return randint_like(in.ints, 0, 100); }, Random},
    {"randperm", [](In in) { return randperm(in.x.numel(), {.device = in.x.device()}); }, Random},
    {"bernoulli", [](In in) { return bernoulli(in.p); }, Random},
    {"multinomial", [](In in) { return multinomial(in.p, 1); }, Random},
    {"dropout", [](In in) { return dropout(in.x); }, All | Random},
};

/// "backward" is the large form, forward and then backward to every float input.
Work op_work(const Op& op, const std::string& form, Inputs in) {
  const std::string size = form == "small" ? "small" : "large";
  Work work;
  work.twin = {{"kind", std::string("op")},
               {"op", std::string(op.name)},
               {"data", size},
               {"form", form},
               {"random", int((op.forms & Random) != 0)}};
  work.given = in.named(size);
  if (form == "large") work.bytes = 4 * double(op.passes * in.x.numel());
  if (form == "strided") {
    for (Tensor* matrix : {&in.x, &in.p, &in.ints}) *matrix = transpose(*matrix, 0, 1);
    in.image = in.image.contiguous(Layout::ChannelsLast);
  }
  work.run = [in, run = op.run] { return run(in); };
  if (form != "backward") return work;

  std::vector<Tensor> leaves;
  for (Tensor* input : {&in.x, &in.y, &in.p, &in.image, &in.row, &in.filter, &in.channel})
    leaves.push_back(*input = input->detach().requires_grad_());
  const Tensor result = op.run(in).detach();
  const Tensor upstream = linspace(1, 2, result.numel(), result.options()).reshape(result.shape());
  work.run = [in, leaves, upstream, run = op.run] {
    for (const Tensor& gradient : grad(run(in), leaves, {.grad_output = upstream, .allow_unused = true}))
      if (gradient.defined()) return finished(gradient);
    fail("no gradient came back");
  };
  return work;
}

/// Multiplies 4 floats `length` times, then goes backward.
Work chain(int length, Device device) {
  const Tensor x = linspace(1, 2, 4, {.device = device}).requires_grad_();
  const Tensor factor = linspace(0.99, 1.01, 4, {.device = device});
  Work work;
  work.twin = {{"kind", std::string("chain")}, {"length", length}};
  work.run = [=] {
    x.set_grad({});
    Tensor y = x;
    for (int i = 0; i < length; ++i) y = y * factor;
    y.backward(factor);
    return x.grad();
  };
  return work;
}

Work peak_matmul(Device device) {
  const int64_t n = device.is_cpu() ? 1536 : 8192;
  const Tensor a = randn({n, n}, {.device = device});
  const Precision precision = device.is_cpu() ? Precision::Float32 : Precision::TF32;
  const auto run = [a, precision] {
    const Autocast autocast(precision);
    return matmul(a, a);
  };
  return {.run = run, .flops = 2 * double(n * n * n)};
}

/// A copy, or an op that is bound by memory as a copy is, over far more than any cache holds.
Work streaming(Device device, int passes, Tensor (*run)(const Tensor& a, const Tensor& b)) {
  const Tensor a = ones(int64_t(1) << (device.is_cpu() ? 25 : 27), {.device = device}), b = a.clone();
  return {.run = [=] { return run(a, b); }, .bytes = 4 * double(passes * a.numel())};
}

}  // namespace

std::vector<Row> op_rows(Device device) {
  using T = const Tensor&;
  std::vector<Row> rows = {
      {"peak/matmul", [=] { return peak_matmul(device); }},
      {"peak/copy", [=] { return streaming(device, 2, [](T a, T b) { return b.copy_(a); }); }},
      {"stream/add", [=] { return streaming(device, 3, [](T a, T b) { return a + b; }); }},
      {"stream/relu", [=] { return streaming(device, 2, [](T a, T /*b*/) { return relu(a); }); }},
      {"stream/sum", [=] { return streaming(device, 1, [](T a, T /*b*/) { return sum(a); }); }},
  };
  for (Row& row : rows) row.has_twin = false;
  for (const int length : {1, 100})
    rows.push_back({fmt::format("overhead/{}", length), [=] { return chain(length, device); }});
  const auto made = std::make_shared<std::map<bool, Inputs>>();
  const auto add = [&](const Op& op, const std::string& form) {
    rows.push_back({fmt::format("op/{}/{}", op.name, form), [=] {
                      const bool small = form == "small";
                      if (!made->contains(small)) (*made)[small] = make_inputs(small, device);
                      return op_work(op, form, made->at(small));
                    }});
  };
  for (const Op& op : sweep) {
    add(op, "small");
    add(op, "large");
    if (op.forms & Strided) add(op, "strided");
    if (op.forms & Backward) add(op, "backward");
  }
  return rows;
}

}  // namespace reel::bench
