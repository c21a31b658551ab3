// One network trained by several processes. usage: mpirun -n 2 example_data_parallel [STEPS]
#include <fmt/core.h>
#include <reel/reel.h>

using namespace reel;

int main(int argc, char** argv) {
  const int steps = argc > 1 ? std::stoi(argv[1]) : 500;
  const int rank = distributed::rank(), ranks = distributed::world_size();
  const Device device = distributed::device();
  const data::Splits digits = data::open("sample");

  nn::Sequential net(nn::Conv2d(1, 16, 5), nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(), nn::Linear(16 * 12 * 12, 10));
  net.to(device);
  optim::Adam adam(net.parameters(), {.lr = 3e-3});
  optim::DataParallel parallel(net);

  data::Loader loader(
      digits.train,
      {.batch_size = 50, .shuffle = true, .seed = 1, .device = device, .rank = rank, .world_size = ranks});
  for (int step = 1; step <= steps; ++step) {
    const auto [images, labels] = loader.next();
    adam.zero_grad();
    const Tensor loss = parallel.backward(cross_entropy(net(images), labels), labels.size(0));
    adam.step();
    if (rank == 0 && step % 50 == 0) fmt::print("step {}: loss {:.5f}\n", step, loss.item<float>());
  }

  const NoGrad no_grad;
  Tensor hits = tensor(0, {.device = device});
  for (const auto& [images, labels] :
       data::Loader(digits.test, {.batch_size = 500, .seed = 1, .device = device, .rank = rank, .world_size = ranks}))
    hits += sum(argmax(net(images), 1) == labels);
  const double accuracy = distributed::all_reduce(hits).item<double>() / double(digits.test.size());
  if (rank == 0) fmt::print("accuracy {:.3f}, with {} ranks of {} threads\n", accuracy, ranks, num_threads());
  return accuracy > 0.85 ? 0 : 1;
}
