// The twin of reel_train.cpp.
#include <torch/torch.h>

#include <cstdio>

using namespace torch;

int main() {
  nn::Sequential network(nn::Conv2d(1, 8, 5), nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(), nn::Linear(8 * 144, 10));
  optim::Adam adam(network->parameters(), 1e-3);
  const Tensor images = torch::rand({50, 1, 28, 28}), labels = torch::randint(0, 10, {50});
  for (int step = 0; step < 100; ++step) {
    adam.zero_grad();
    const Tensor loss = nn::functional::cross_entropy(network->forward(images), labels);
    loss.backward();
    adam.step();
    std::printf("%f\n", loss.item<double>());
  }
}
