// Every rank runs these cases. Each works out on its own what a single process would get.
#include <csignal>
#include <cstdlib>

#include "reel/core/autograd.h"
#include "reel/core/capture.h"
#include "reel/core/ops.h"
#include "reel/core/profiler.h"
#include "reel/data/loader.h"
#include "reel/nn/nn.h"
#include "reel/optim/optim.h"
#include "support/testing.h"

using namespace reel;
using distributed::rank;
using distributed::ReduceOp;
using distributed::world_size;

namespace {

Device own_device() { return distributed::device(test::device().is_cpu() ? "cpu" : "cuda"); }

nn::Sequential network(uint64_t seed) {
  manual_seed(seed);
  nn::Sequential net(nn::Conv2d(2, 4, 3), nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(), nn::Linear(16, 8), nn::Tanh(),
                     nn::Linear(8, 3));
  net.to(own_device());
  return net;
}

bool same_on_all_ranks(const Tensor& x) {
  return equal(distributed::all_reduce(x, ReduceOp::Max), distributed::all_reduce(x, ReduceOp::Min));
}

}  // namespace

TEST_CASE("collectives combine the ranks' values", "[device]") {
  const char* const expected = std::getenv("REEL_TEST_RANKS");
  const double n = world_size();
  REQUIRE(world_size() == std::stoi(expected ? expected : "1"));
  for (const DType dtype : {DType::UInt8, DType::Int32, DType::BFloat16, DType::Float32, DType::Float64}) {
    const Tensor mine = tensor({rank(), 1}).to(dtype).to(own_device());
    CHECK(test::identical(distributed::all_reduce(mine), tensor({n * (n - 1) / 2, n}).to(dtype)));
    CHECK(test::close(distributed::all_reduce(mine, ReduceOp::Max), {n - 1, 1}));
    CHECK(test::close(distributed::all_reduce(mine, ReduceOp::Min), {0, 1}));
    CHECK(test::close(distributed::broadcast(mine, world_size() - 1), {n - 1, 1}));
  }
  const Tensor grid = reshape(arange(4), {2, 2}).to(own_device());
  const Tensor laid_out = rank() == 0 ? transpose(transpose(grid, 0, 1).contiguous(), 0, 1) : grid;
  CHECK(test::close(distributed::all_reduce(laid_out), {0, n, 2 * n, 3 * n}));
  CHECK(distributed::all_reduce(zeros({0})).numel() == 0);
  CHECK(distributed::broadcast(rank() == 0 ? "from the first" : "x") == "from the first");
  CHECK(distributed::broadcast(rank() == 0 ? "" : "x").empty());
  CHECK(test::throws([] { distributed::broadcast(ones({1}), world_size()); }, "no rank"));
  distributed::barrier();
}

TEST_CASE("the ranks follow a single process for 50 steps", "[device]") {
  // Of 43 examples, the last batch leaves some ranks' shares as they were, or leaves some empty.
  const int64_t batch_size = GENERATE(4, 7);
  const optim::DataParallelOptions options =
      GENERATE(optim::DataParallelOptions{}, optim::DataParallelOptions{.bucket_bytes = 64},
               optim::DataParallelOptions{.bucket_bytes = 64, .overlap = false});
  nn::Sequential alone = network(1);
  const data::Dataset examples(randn({43, 2, 6, 6}), randint(0, 3, {43}));
  nn::Sequential shared = network(1 + rank());
  optim::Adam alone_adam(alone.parameters(), {.lr = 0.01}), shared_adam(shared.parameters(), {.lr = 0.01});
  optim::DataParallel parallel(shared, options);

  data::LoaderOptions batches{.batch_size = batch_size, .shuffle = true, .seed = 5, .device = own_device()};
  data::Loader whole(examples, batches);
  batches.rank = rank();
  batches.world_size = world_size();
  data::Loader share(examples, batches);
  const auto step = capture([&](const Tensor& images, const Tensor& labels) {
    shared_adam.zero_grad();
    Tensor loss = parallel.backward(cross_entropy(shared(images), labels), labels.size(0));
    shared_adam.step();
    return loss;
  });
  for (int i = 0; i < 50; ++i) {
    const auto [images, labels] = whole.next();
    alone_adam.zero_grad();
    const Tensor expected = cross_entropy(alone(images), labels);
    expected.backward();
    alone_adam.step();
    const data::Batch mine = share.next();
    CHECK(test::close(step(mine.inputs, mine.targets), expected, {.rtol = 0, .atol = 1e-4}));
  }
  for (const Tensor& parameter : shared.parameters()) CHECK(same_on_all_ranks(parameter));
  if (own_device().is_cuda()) CHECK(step.replays() >= 30);
}

TEST_CASE("a captured step goes on when one rank alone cannot replay it", "[device]") {
  const auto doubled = capture([](const Tensor& x) { return distributed::all_reduce(x * 2); });
  const auto step = capture([&](const Tensor& x) { return doubled(x) + 1; });
  for (int i = 0; i < 30; ++i) {
    std::optional<Profiler> profiler;
    if (rank() == 0 && (i == 0 || i == 10)) profiler.emplace(own_device());
    if (rank() == 1 && i == 20) step.reset();
    CHECK(test::close(step(full({1}, i, {.device = own_device()})), {2.0 * i * world_size() + 1}));
  }
  if (own_device().is_cuda()) CHECK(step.replays() >= 8);
}

TEST_CASE("gradients add up, whichever ranks use a parameter") {
  const auto make = [](DType dtype) { return ones({1}, {.dtype = dtype, .requires_grad = true}); };
  const Tensor all = make(DType::Float64), first = make(DType::Float32), half = make(DType::BFloat16);
  const Tensor frozen = ones({1});
  optim::DataParallel parallel({all, first, frozen, half, all}, {}, {.bucket_bytes = 1});
  const double n = world_size();
  for (int pass = 0; pass < 2; ++pass) {
    const Tensor loss = all * all + half * frozen * n;
    CHECK(test::close(parallel.backward(rank() == 0 ? loss + first * n : loss, 1), {2 + n}));
  }
  CHECK(test::close(cat({all.grad(), first.grad(), half.grad()}), {4, 2, 2 * n}));
  CHECK(!frozen.requires_grad());
}

TEST_CASE("a parameter in two checkpoints is averaged without overlap") {
  const Tensor p = full({}, 2.0).requires_grad_();
  const auto scale = [&](const std::vector<Tensor>& in) { return in[0] * p; };
  optim::DataParallel parallel({p}, {}, {.overlap = false});
  parallel.backward(checkpoint(scale, {checkpoint(scale, {tensor(2.0f * rank() + 1).requires_grad_()})}), 1);
  CHECK(test::close(p.grad(), {4.0 * world_size()}));
}

TEST_CASE("ranks draw their own dropout, and share the first one's buffers") {
  manual_seed(3);
  nn::BatchNorm1d norm(64);
  optim::DataParallel parallel(norm);
  for (int round = 0; round < 2; ++round) {
    const Tensor kept = dropout(ones({2, 64}));
    CHECK(same_on_all_ranks(kept) == (world_size() == 1));
    manual_seed(4);
    parallel.backward(mean(norm(kept)), 2);
  }
  CHECK(same_on_all_ranks(norm.running_mean) == (world_size() == 1));
  parallel.broadcast_buffers();
  CHECK(same_on_all_ranks(norm.running_mean));
}

TEST_CASE("every rank learns that their models differ") {
  const nn::Linear layer(2, rank() == 1 ? 4 : 3);
  CHECK(bool(test::throws([&] { optim::DataParallel{layer}; }, "rank 1 differs")) == (world_size() > 1));
}

// CMakeLists.txt checks what becomes of these jobs.
TEST_CASE("a rank dies", "[.]") {
  if (rank() == 1) std::raise(SIGKILL);
  distributed::barrier();
}

TEST_CASE("a rank fails", "[.]") {
  REQUIRE(rank() != 1);
  distributed::barrier();
}
