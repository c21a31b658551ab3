// A Wasserstein GAN with a gradient penalty, which learns to put points on a ring. usage: example_wgan_gp [STEPS]
#include <fmt/core.h>
#include <reel/reel.h>

#include <numbers>

using namespace reel;

constexpr int64_t batch_size = 128, noise_size = 8;
constexpr double radius = 2;

nn::Sequential mlp(int64_t inputs, int64_t outputs) {
  return nn::Sequential(nn::Linear(inputs, 64), nn::LeakyReLU(), nn::Linear(64, 64), nn::LeakyReLU(),
                        nn::Linear(64, outputs));
}

Tensor ring(Device device) {
  const Tensor angle = 2 * std::numbers::pi * rand({batch_size}, {.device = device});
  return radius * stack({cos(angle), sin(angle)}, 1);
}

/// Holds the critic's slope to 1 between real and made points. It is a function of a gradient, so training on it takes
/// second derivatives.
Tensor gradient_penalty(const nn::Sequential& critic, const Tensor& real, const Tensor& made) {
  const Tensor between = lerp(real, made, rand({batch_size, 1}, real.options())).requires_grad_();
  const Tensor slope = grad(sum(critic(between)), {between}, {.create_graph = true})[0];
  return mean(square(norm(slope, {.dim = 1}) - 1));
}

int main(int argc, char** argv) {
  const int steps = argc > 1 ? std::stoi(argv[1]) : 2000;
  const Device device = Device::best();
  nn::Sequential generator = mlp(noise_size, 2), critic = mlp(2, 1);
  generator.to(device);
  critic.to(device);
  nn::Ema averaged(generator, mlp(noise_size, 2), {.decay = 0.9});
  optim::Adam generator_adam(generator.parameters(), {.lr = 1e-3, .betas = {0.5, 0.9}});
  optim::Adam critic_adam(critic.parameters(), {.lr = 2e-3, .betas = {0.5, 0.9}});

  const auto noise = [&] { return randn({batch_size, noise_size}, {.device = device}); };
  const auto miss = [&] { return mean(abs(norm(averaged(noise()), {.dim = 1}) - radius)).item<double>(); };
  const double miss_at_start = miss();
  for (int step = 1; step <= steps; ++step) {
    for (int round = 0; round < 5; ++round) {
      const Tensor real = ring(device), made = generator(noise()).detach();
      critic_adam.zero_grad();
      (mean(critic(made)) - mean(critic(real)) + 0.5 * gradient_penalty(critic, real, made)).backward();
      critic_adam.step();
    }
    generator_adam.zero_grad();
    (-mean(critic(generator(noise())))).backward();
    generator_adam.step();
    averaged.update();
    if (step % 100 == 0) fmt::print("step {}: points miss the ring by {:.3f}\n", step, miss());
  }
  return miss() < miss_at_start / 2 ? 0 : 1;
}
