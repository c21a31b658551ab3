// GPT-2, with the keys of Hugging Face's weights:
//
//   examples::Gpt2 model({.layers = 6});
//   model.load_published(data::load("model.safetensors"));  // of distilbert/distilgpt2
#pragma once

#include <reel/core/ops.h>
#include <reel/nn/nn.h>

namespace reel::examples {

struct Gpt2Options {
  int64_t vocabulary = 50257, positions = 1024, width = 768, layers = 12, heads = 12;
  double dropout = 0.1;
};

/// A dense layer whose weight is [in, out], as GPT-2 stores it.
struct Projection : nn::Module {
  Tensor weight, bias;
  Projection(int64_t in, int64_t out)
      : weight(parameter("weight", 0.02 * randn({in, out}))), bias(parameter("bias", zeros({out}))) {}
  Tensor operator()(const Tensor& x) const { return linear(x, transpose(weight, 0, 1), bias); }
};

struct Gpt2Attention : nn::Module {
  Gpt2Options options;
  Projection& c_attn = add_module("c_attn", Projection(options.width, 3 * options.width));
  Projection& c_proj = add_module("c_proj", Projection(options.width, options.width));
  explicit Gpt2Attention(const Gpt2Options& sizes) : options(sizes) {}

  Tensor operator()(const Tensor& x) {
    const Tensor heads = permute(unflatten(c_attn(x), 2, {3, options.heads, -1}), {2, 0, 3, 1, 4});
    const Tensor mixed = scaled_dot_product_attention(
        heads[0], heads[1], heads[2], {.dropout_p = is_training() ? options.dropout : 0, .is_causal = true});
    return c_proj(flatten(transpose(mixed, 1, 2), 2));
  }
};

struct Gpt2Block : nn::Module {
  Gpt2Options options;
  nn::LayerNorm& ln_1 = add_module("ln_1", nn::LayerNorm(options.width));
  Gpt2Attention& attn = add_module("attn", Gpt2Attention(options));
  nn::LayerNorm& ln_2 = add_module("ln_2", nn::LayerNorm(options.width));
  nn::Sequential& mlp = add_module("mlp", nn::Sequential());
  nn::Dropout& drop = add_module("drop", nn::Dropout(options.dropout));

  explicit Gpt2Block(const Gpt2Options& sizes) : options(sizes) {
    mlp.add_module("c_fc", Projection(options.width, 4 * options.width));
    mlp.add_module("act", nn::GELU({.approximate = Approximate::Tanh}));
    mlp.add_module("c_proj", Projection(4 * options.width, options.width));
  }

  Tensor operator()(Tensor x) {
    x = x + drop(attn(ln_1(x)));
    return x + drop(mlp(ln_2(x)));
  }
};

struct Gpt2Body : nn::Module {
  Gpt2Options options;
  nn::Embedding& wte = add_module("wte", nn::Embedding(options.vocabulary, options.width));
  nn::Embedding& wpe = add_module("wpe", nn::Embedding(options.positions, options.width));
  nn::Dropout& drop = add_module("drop", nn::Dropout(options.dropout));
  nn::ModuleList<Gpt2Block>& h = add_module("h", nn::ModuleList<Gpt2Block>(options.layers, options));
  nn::LayerNorm& ln_f = add_module("ln_f", nn::LayerNorm(options.width));

  explicit Gpt2Body(const Gpt2Options& sizes) : options(sizes) {
    for (const Tensor& table : {wte.weight, wpe.weight}) nn::init::normal_(table, {.std = 0.02});
  }

  Tensor operator()(const Tensor& tokens) {
    Tensor x = drop(wte(tokens) + wpe(arange(tokens.size(1), {.device = tokens.device()})));
    for (Gpt2Block& block : h) x = block(x);
    return ln_f(x);
  }
};

struct Gpt2 : nn::Module {
  Gpt2Body& transformer;
  explicit Gpt2(const Gpt2Options& options = {}) : transformer(add_module("transformer", Gpt2Body(options))) {}

  /// From tokens [N, L] to the logits [N, L, vocabulary] of the token after each.
  Tensor operator()(const Tensor& tokens) { return linear(transformer(tokens), transformer.wte.weight); }

  /// Published files also hold each layer's causal mask, and some leave out the prefix "transformer".
  void load_published(StateDict state) {
    std::erase_if(state, [](const auto& entry) { return entry.first.ends_with(".attn.bias"); });
    state.contains("wte.weight") ? transformer.load_state_dict(state) : load_state_dict(state);
  }
};

}  // namespace reel::examples
