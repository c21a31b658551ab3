// NCCL with one rank, which is all that a single GPU can show. The library's own calls skip it then.
#include "reel/core/backend/channel.h"
#include "reel/core/capture.h"
#include "reel/core/ops.h"
#include "support/testing.h"

using namespace reel;

TEST_CASE("NCCL gives a lone rank its own values back, in a graph too", "[device]") {
  const DType dtype = GENERATE(DType::Int64, DType::Float32, DType::Float64);
  backend::Channel& channel = backend::channel_of(test::device());
  const auto step = capture([&](const Tensor& x) {
    const Tensor doubled = x * 2, tripled = x * 3;
    channel.all_reduce(doubled, distributed::ReduceOp::Sum, true);
    channel.broadcast(tripled, 0);
    channel.wait();
    return doubled + tripled;
  });
  for (int i = 0; i < 7; ++i) {
    const Tensor x = arange(1000).to(dtype) + i;
    CHECK(test::identical(step(x.to(test::device())), x * 5));
  }
  CHECK(step.replays() == 3);
}
