// A variational autoencoder for the bundled digits. usage: example_vae [STEPS]
#include <fmt/core.h>
#include <reel/reel.h>

using namespace reel;

constexpr int64_t pixels = 28 * 28, latent = 16;

struct Vae : nn::Module {
  nn::Sequential& encoder =
      add_module("encoder", nn::Sequential(nn::Linear(pixels, 256), nn::ReLU(), nn::Linear(256, 2 * latent)));
  nn::Sequential& decoder =
      add_module("decoder", nn::Sequential(nn::Linear(latent, 256), nn::ReLU(), nn::Linear(256, pixels)));

  /// The negative evidence lower bound, in nats an image.
  Tensor loss(const Tensor& x) {
    const std::vector<Tensor> code = chunk(encoder(x), 2, 1);
    const Tensor &centre = code[0], &log_variance = code[1];
    // The noise is an input like any other, so the gradient reaches the encoder.
    const Tensor z = centre + exp(log_variance / 2) * randn_like(centre);
    const Tensor mismatch = binary_cross_entropy_with_logits(decoder(z), x, {.reduction = Reduction::Sum});
    const Tensor divergence = sum(square(centre) + exp(log_variance) - log_variance - 1) / 2;
    return (mismatch + divergence) / x.size(0);
  }
};

/// Prints images [N, pixels] side by side.
void draw(const Tensor& images) {
  const Tensor strip = flatten(transpose(avg_pool2d(reshape(images, {-1, 28, 28}), {2, 1}), 0, 1), 1);
  for (const Tensor& row : unbind(strip)) {
    for (const float ink : row.to_vector<float>()) fmt::print("{}", " .:+#"[int(ink * 4.99f)]);
    fmt::print("\n");
  }
}

int main(int argc, char** argv) {
  const int steps = argc > 1 ? std::stoi(argv[1]) : 3000;
  const Device device = Device::best();
  data::Loader loader(data::open("sample").train, {.batch_size = 100, .shuffle = true, .device = device});
  Vae vae;
  vae.to(device);
  optim::Adam adam(vae.parameters(), {.lr = 2e-3});

  Tensor loss;
  for (int step = 1; step <= steps; ++step) {
    adam.zero_grad();
    loss = vae.loss(flatten(loader.next().inputs, 1));
    loss.backward();
    adam.step();
    if (step % 100 == 0) fmt::print("step {}: {:.1f} nats\n", step, loss.item<float>());
  }
  draw(sigmoid(vae.decoder(randn({4, latent}, {.device = device}))));
  return loss.item<float>() < 200 ? 0 : 1;  // the mean image alone costs about 206
}
