// The rules of Module.
#include <algorithm>

#include "reel/core/capture.h"
#include "reel/core/modes.h"
#include "reel/core/ops.h"
#include "reel/nn/nn.h"
#include "reel/optim/optim.h"
#include "support/testing.h"

using namespace reel;

namespace {

using Names = std::vector<std::string>;

struct Net : nn::Module {
  nn::Sequential& body =
      add_module("body", nn::Sequential(nn::Conv2d(2, 3, 2), nn::BatchNorm2d(3), nn::Flatten(), nn::Linear(3, 2)));
  Tensor gain = parameter("gain", ones({2}));
  Tensor operator()(const Tensor& x) { return body(x) * gain; }
};

struct Tied : nn::Module {
  nn::Embedding& embed = add_module("embed", nn::Embedding(3, 2));
  nn::Linear& head = add_module("head", nn::Linear(2, 3, {.bias = false}));
  Tied() { head.weight = embed.weight; }
};

struct Gain : nn::Module {
  Tensor gain = parameter("gain", ones({1}));
};

template <class Member>
struct Forgetful : nn::Module {
  nn::Linear& known = add_module("known", nn::Linear(2, 2));
  Member forgotten;
  explicit Forgetful(Member member) : forgotten(std::move(member)) {}
};

Names names_of(const auto& named) {
  Names names;
  for (const auto& [name, value] : named) names.push_back(name);
  return names;
}

void train_once(Net& net, optim::Optimizer& optimizer) {
  optimizer.zero_grad();
  sum(square(net(randn({4, 2, 2, 2}, net.gain.options())) - 1)).backward();
  optimizer.step();
}

bool same(const StateDict& a, const StateDict& b) {
  return std::ranges::all_of(a, [&](const auto& each) { return bool(test::identical(each.second, b.at(each.first))); });
}

}  // namespace

static_assert(std::is_move_constructible_v<Net> && !std::is_copy_constructible_v<Net>);
static_assert(!std::is_copy_constructible_v<nn::Linear> && !std::is_constructible_v<nn::Module, nn::Linear&&>);

TEST_CASE("a module names its state as PyTorch does") {
  Net net;
  CHECK(names_of(net.named_parameters()) ==
        Names{"gain", "body.0.weight", "body.0.bias", "body.1.weight", "body.1.bias", "body.3.weight", "body.3.bias"});
  CHECK(names_of(net.named_buffers()) ==
        Names{"body.1.running_mean", "body.1.running_var", "body.1.num_batches_tracked"});
  CHECK(names_of(net.named_modules()) == Names{"", "body", "body.0", "body.1", "body.2", "body.3"});
  CHECK(net.state_dict().size() == 10);
  CHECK(test::throws([&] { net.parameter("body", ones({1})); }, "Net", "\"body\"", "twice"));
  CHECK(test::throws([&] { net.buffer("a.b", ones({1})); }, "a.b", "dot"));
  CHECK(test::throws([&] { net.parameter("count", tensor(1)); }, "count", "int32"));
}

TEST_CASE("references to children survive a move") {
  std::vector<Net> nets(1);
  const nn::Sequential* const body = &nets[0].body;
  const Tensor x = randn({4, 2, 2, 2}), before = nets[0](x);
  nets.resize(20);
  CHECK(&nets[0].body == body);
  CHECK(test::identical(nets[0](x), before));

  nets[0].body.at<nn::Linear>(3) = nn::Linear(3, 7);
  CHECK(nets[0].state_dict().at("body.3.weight").shape() == Shape{7, 3});
}

TEST_CASE("a member that was never registered is an error") {
  const Tensor x = ones({1, 2});
  Forgetful layer(nn::Linear(2, 2));
  CHECK(test::throws([&] { layer.forgotten(x); }, "Linear", "member of Forgetful", "add_module"));
  CHECK(test::throws([&] { layer.parameters(); }, "Linear", "never registered"));

  Forgetful block(Net{});
  CHECK(test::throws([&] { block.forgotten(ones({2, 2, 2, 2})); }, "Net", "member of Forgetful"));
  CHECK(test::throws([] { Forgetful(Gain()).state_dict(); }, "Gain", "never registered"));
  CHECK(test::throws([] { Forgetful(nn::Dropout()).eval(); }, "Dropout", "never registered"));

  nn::ModuleList<Forgetful<nn::Linear>> list;
  CHECK(test::throws([&] { list.append(std::move(layer)).forgotten(x); }, "never registered"));
}

TEST_CASE("a layer that merely lies beside a module is free") {
  struct Neighbours {
    Net net;
    nn::Linear layer{2, 2};
    std::unique_ptr<nn::Module> boxed = std::make_unique<nn::Linear>(2, 2);
  } both;
  CHECK(both.layer(ones({1, 2})).shape() == Shape{1, 2});
  CHECK(both.net.parameters().size() == 7);
  CHECK(both.boxed->parameters().size() == 2);
  CHECK(test::throws([] { (void)std::make_unique<nn::Linear>(0, 2); }, "in_features"));
}

TEST_CASE("state_dict is a snapshot, and loading it keeps optimisers and layouts", "[device]") {
  Net net;
  optim::Adam adam(net.parameters(), {.lr = 0.1});
  net.to(test::device());
  const StateDict start = net.state_dict();
  train_once(net, adam);
  CHECK(test::close(start.at("gain"), {1, 1}));
  CHECK(start.at("body.1.num_batches_tracked").item<int64_t>() == 0);
  CHECK(!same(net.state_dict(), start));

  StateDict plain;
  for (const auto& [name, value] : start) plain[name] = value.to(Device::cpu()).to(DType::Float64).contiguous();
  net.load_state_dict(plain);
  CHECK(same(net.state_dict(), start));
  CHECK(net.body.at<nn::Conv2d>(0).weight.is_contiguous(Layout::ChannelsLast));
  train_once(net, adam);
  CHECK(!test::close(net.gain, {1, 1}));
}

TEST_CASE("to() converts in place", "[device]") {
  Net net;
  optim::SGD sgd(net.parameters(), {.lr = 0.01, .momentum = 0.9});
  train_once(net, sgd);
  const Tensor gain = net.gain;
  net.to(DType::Float64);
  net.to(test::device());
  CHECK(gain.dtype() == DType::Float64);
  CHECK(gain.grad().device() == test::device());
  CHECK(net.body.at<nn::Conv2d>(0).weight.is_contiguous(Layout::ChannelsLast));
  CHECK(net.body.at<nn::BatchNorm2d>(1).running_var.dtype() == DType::Float64);
  CHECK(net.body.at<nn::BatchNorm2d>(1).num_batches_tracked.dtype() == DType::Int64);
  const Tensor before = gain.detach().clone();
  train_once(net, sgd);
  CHECK(!equal(gain, before));
  CHECK(test::throws([&] { net.to(DType::Int32); }, "int32"));
}

TEST_CASE("load_state_dict lists every fault and changes nothing") {
  Net net;
  const StateDict before = net.state_dict();
  StateDict state = Net().state_dict();
  state.erase("gain");
  state.erase("body.0.bias");
  state["extra"] = ones({1});
  StateDict misshapen = state;
  misshapen["body.3.weight"] = ones({1, 3});
  CHECK(test::throws([&] { net.load_state_dict(misshapen); }, "missing: gain, body.0.bias", "unexpected: extra",
                     "body.3.weight is [1, 3] but the module's is [2, 3]"));
  CHECK(test::throws([&] { net.load_state_dict(misshapen, {.strict = false}); }, "misshapen"));
  CHECK(same(net.state_dict(), before));

  const nn::LoadResult result = net.load_state_dict(state, {.strict = false});
  CHECK(result.missing_keys == Names{"gain", "body.0.bias"});
  CHECK(result.unexpected_keys == Names{"extra"});
  CHECK(test::identical(net.state_dict().at("body.3.weight"), state.at("body.3.weight")));
}

TEST_CASE("tied weights are one parameter") {
  Tied model;
  model.to(DType::Float64);
  CHECK(model.parameters().size() == 1);
  CHECK(names_of(model.state_dict()) == Names{"embed.weight", "head.weight"});
  model.load_state_dict({{"head.weight", ones({3, 2})}});
  sum(model.head(model.embed(tensor({0})))).backward();
  CHECK(test::close(model.embed.weight.grad(), {4, 4, 1, 1, 1, 1}));
  CHECK(test::throws([&] { model.load_state_dict({{"embed.weight", zeros({3, 2})}, {"head.weight", ones({3, 2})}}); },
                     "tied", "embed.weight and head.weight"));
}

TEST_CASE("frozen parameters stay as they are until they thaw") {
  Net net;
  optim::AdamW adam(net.parameters(), {.lr = 0.1});
  train_once(net, adam);
  const nn::Module& last = net.body[3];
  const StateDict before = last.state_dict();
  net.body[3].requires_grad_(false);
  train_once(net, adam);
  CHECK(same(last.state_dict(), before));
  CHECK(test::contains(summary(net), "body.0  Conv2d", "27  weight [3, 2, 2, 2], bias [3]",
                       "43 parameters: 35 trainable, 8 frozen"));
  net.requires_grad_();
  train_once(net, adam);
  CHECK(!same(last.state_dict(), before));
  net.zero_grad();
  CHECK(!net.gain.grad().defined());
}

TEST_CASE("a captured step follows train() and eval(), also after a move", "[device]") {
  nn::Sequential first{nn::Dropout(0.5)};
  first.eval();
  nn::Sequential net = std::move(first);
  CHECK(!net.is_training());
  const Tensor x = ones({64}, test::on_device());
  const auto step = capture([&](const Tensor& input) { return net(input) + 0; });
  for (const bool training : {false, true, false}) {
    net.train(training);
    for (int call = 0; call < 6; ++call) CHECK(equal(step(x), x) != training);
  }
}

TEST_CASE("containers hold and run their modules") {
  nn::Sequential net;
  net.append(nn::Lambda([](Tensor x) { return std::move(x) + 1; }));
  net.add_module("out", nn::Linear(1, 1)).load_state_dict({{"weight", full({1, 1}, 2)}, {"bias", zeros({1})}});
  CHECK(test::close(net(ones({1})), {4}));
  CHECK(names_of(net.state_dict()) == Names{"out.bias", "out.weight"});
  CHECK(test::throws([&] { net.at<nn::Linear>(0); }, "layer 0"));
  CHECK(test::throws([&] { net[2]; }, "no module 2"));

  const Tensor x = tensor({-1.0f, 1.0f});
  CHECK(test::close(nn::Sequential(nn::ReLU(), nn::ReLU())(x), {0, 1}));
  CHECK(test::close(x, {-1, 1}));

  const nn::ModuleList<nn::Linear> list(2, 3, 3);
  CHECK(names_of(list.named_parameters()) == Names{"0.weight", "0.bias", "1.weight", "1.bias"});
  size_t i = 0;
  for (const nn::Linear& layer : list) CHECK(&layer == &list[i++]);
  CHECK(i == 2);
}

TEST_CASE("an Ema averages parameters and copies buffers", "[device]") {
  Net net;
  nn::Ema ema(net, Net(), {.decay = 0.75});
  CHECK(same(ema.state_dict(), net.state_dict()));
  net.to(test::device());
  const Tensor x = randn({4, 2, 2, 2}, test::on_device());
  net(x);
  nn::init::constant_(net.gain, 5);
  ema.update();
  ema.update();
  CHECK(test::close(ema.module().gain, {2.75, 2.75}));
  net.eval();
  CHECK(test::close(ema(x), net(x) * 0.55));
  CHECK(!ema(x).requires_grad());
  CHECK(test::throws([] { nn::Ema(nn::Linear(2, 3), nn::Linear(2, 4)); }, "weight [3, 2]", "weight [4, 2]"));
}
