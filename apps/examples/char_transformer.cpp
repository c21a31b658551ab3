// A transformer that learns a text letter by letter, then writes on. usage: example_char_transformer [STEPS [FILE]]
#include <fmt/core.h>
#include <reel/reel.h>

#include <fstream>
#include <iterator>

using namespace reel;

constexpr int64_t letters = 256, context = 32, width = 64, batch_size = 16;

struct Block : nn::Module {
  nn::LayerNorm& norm = add_module("norm", nn::LayerNorm(width));
  nn::MultiheadAttention& attention = add_module("attention", nn::MultiheadAttention(width, 4, {.batch_first = true}));
  nn::Sequential& mlp = add_module("mlp", nn::Sequential(nn::LayerNorm(width), nn::Linear(width, 4 * width), nn::GELU(),
                                                         nn::Linear(4 * width, width)));

  Tensor operator()(Tensor x) {
    x = x + attention(norm(x), {.is_causal = true});
    return x + mlp(x);
  }
};

struct Transformer : nn::Module {
  nn::Embedding& embed = add_module("embed", nn::Embedding(letters, width));
  Tensor positions = parameter("positions", 0.1 * randn({context, width}));
  nn::ModuleList<Block>& blocks = add_module("blocks", nn::ModuleList<Block>(2));
  nn::LayerNorm& norm = add_module("norm", nn::LayerNorm(width));
  nn::Linear& head = add_module("head", nn::Linear(width, letters, {.bias = false}));

  Transformer() { head.weight = nn::init::normal_(embed.weight, {.std = 0.1}); }  // tied

  /// From letters [N, L] to the logits [N, L, letters] of the letter after each.
  Tensor operator()(const Tensor& text) {
    Tensor x = embed(text) + slice(positions, 0, 0, text.size(1));
    for (Block& block : blocks) x = block(x);
    return head(norm(x));
  }
};

std::string counting_rhyme() {
  const char* const numbers[] = {"ten", "nine", "eight", "seven", "six", "five", "four", "three", "two"};
  std::string text;
  for (const char* number : numbers) text += fmt::format("{0} reels on the shelf, {0} reels of tape.\n", number);
  return text;
}

int main(int argc, char** argv) {
  const int steps = argc > 1 ? std::stoi(argv[1]) : 500;
  std::ifstream file(argc > 2 ? argv[2] : "");
  const std::string text = argc > 2 ? std::string(std::istreambuf_iterator<char>(file), {}) : counting_rhyme();
  if (text.size() <= context) {
    fmt::print(stderr, "the text must be a readable file of more than {} letters\n", context);
    return 1;
  }
  const Device device = Device::best();
  const Tensor corpus = tensor(std::vector<uint8_t>(text.begin(), text.end())).to(DType::Int64).to(device);
  const Tensor windows = unfold(corpus, 0, context + 1, 1);

  Transformer model;
  model.to(device);
  std::vector<Tensor> matrices, others;
  for (const Tensor& p : model.parameters()) (p.dim() > 1 ? matrices : others).push_back(p);
  optim::AdamW adam(matrices, {.lr = 5e-3, .weight_decay = 0.1});
  adam.add_param_group(others, {.lr = 5e-3, .weight_decay = 0});
  optim::LinearLR warm_up(adam, {.start_factor = 0.1, .total_iters = steps / 10});
  optim::CosineAnnealingLR decay(adam, steps);

  const auto step = capture([&] {
    const Tensor batch = index_select(windows, 0, randint(0, windows.size(0), {batch_size}, {.device = device}));
    adam.zero_grad();
    Tensor loss = cross_entropy(flatten(model(slice(batch, 1, 0, -1)), 0, 1), flatten(slice(batch, 1, 1)));
    loss.backward();
    optim::clip_grad_norm_(adam.parameters(), 1.0);
    adam.step();
    warm_up.step();
    decay.step();
    return loss;
  });
  const auto first = step().item<float>();
  float last = first;
  for (int i = 2; i <= steps; ++i) {
    const Tensor loss = step();
    if (i % 50 == 0 || i == steps) fmt::print("step {}: {:.3f} nats a letter\n", i, last = loss.item<float>());
  }

  const NoGrad no_grad;
  Tensor written = slice(corpus, 0, 0, 8);
  while (written.size(0) < 160) {
    const Tensor logits = model(unsqueeze(slice(written, 0, -context), 0))[0][-1];
    written = cat({written, multinomial(softmax(logits / 0.7, 0), 1)});
  }
  for (const uint8_t letter : written.to_vector<uint8_t>()) fmt::print("{}", char(letter));
  fmt::print("\n");
  return last < first / 2 ? 0 : 1;
}
