// A short training program, for the time that it takes to compile.
#include <reel/reel.h>

#include <cstdio>

using namespace reel;

int main() {
  nn::Sequential network(nn::Conv2d(1, 8, 5), nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(), nn::Linear(8 * 144, 10));
  optim::Adam adam(network.parameters(), {.lr = 1e-3});
  const Tensor images = rand({50, 1, 28, 28}), labels = randint(0, 10, {50});
  for (int step = 0; step < 100; ++step) {
    adam.zero_grad();
    const Tensor loss = cross_entropy(network(images), labels);
    loss.backward();
    adam.step();
    std::printf("%f\n", loss.item<double>());
  }
}
