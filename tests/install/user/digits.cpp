// Uses each of Reel's libraries, and the sample that is installed with them.
#include <reel/reel.h>

using namespace reel;

int main() {
  const data::Splits digits = data::open("sample");
  nn::Sequential net(nn::Flatten(), nn::Linear(784, 10));
  optim::Adam adam(net.parameters(), {.lr = 0.01});
  double loss = 0;
  for (auto [images, labels] : data::Loader(digits.train, {.batch_size = 100, .shuffle = true})) {
    adam.zero_grad();
    const Tensor batch_loss = cross_entropy(net(images), labels);
    batch_loss.backward();
    adam.step();
    loss = batch_loss.item<double>();
  }
  fmt::print("loss {:.3f}\n", loss);
  return loss < 1 ? 0 : 1;  // a guess scores log(10) = 2.3
}
