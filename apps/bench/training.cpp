// Training steps, inference, and a whole training run.
#include <algorithm>

#include "bench/bench.h"
#include "bench/networks.h"
#include "cli/setup.h"
#include "reel/core/autograd.h"
#include "reel/core/capture.h"
#include "reel/core/ops.h"
#include "reel/data/fetch.h"
#include "reel/data/loader.h"

namespace reel::bench {
namespace {

struct Job {
  std::string network;
  int64_t batch_size = 0;
  bool training = true, captured = false, bf16 = false;
};

/// What `reel train` uses on the device, unless told otherwise.
std::string precision_name(Device device, bool bf16 = false) {
  return bf16 ? "bf16" : device.is_cpu() ? "fp32" : "tf32";
}

/// Of the convolutions and dense layers: forward and, in training, each gradient that is needed.
double count_flops(const nn::Sequential& network, const Tensor& inputs, bool training) {
  const PlainPaths plain;
  const std::vector<TapeEntry> tape = tape_of(network(inputs));
  double flops = 0;
  for (const TapeEntry& entry : tape) {
    if (entry.op != "linear" && !entry.op.starts_with("conv2d")) continue;
    std::vector<Shape> factors;  // those that need a gradient; the weight is the last
    for (const size_t input : entry.inputs)
      if (tape[input].shape.size() > 1) factors.push_back(tape[input].shape);
    const int64_t products = entry.shape.product() * factors.back().product() / factors.back()[0];
    flops += 2 * double(products) * double(training ? 1 + factors.size() : 1);
  }
  return flops;
}

/// A network at its recipe's start, and the batches that it goes round.
struct Learner {
  Learner(const models::Model& model, const models::Task& task, const data::Example& pool, int64_t batch_size)
      : recipe(model.recipe), network(models::make_network(model, task, recipe)) {
    network.to(pool.input.device());
    for (int64_t start = 0; start + batch_size <= pool.input.size(0); start += batch_size)
      batches.push_back({narrow(pool.input, 0, start, batch_size), narrow(pool.target, 0, start, batch_size)});
    require(!batches.empty(), "these images are too large for a benchmark at batch {}", batch_size);
  }
  const data::Batch& next() { return batches[served++ % batches.size()]; }

  Tensor step(const Tensor& inputs, const Tensor& targets) {
    if (!is_floating(targets.dtype())) return models::train_step(network, optimizer, recipe, inputs, targets);
    optimizer.zero_grad();
    Tensor loss = mse_loss(network(inputs), targets);
    loss.backward();
    optimizer.step();
    return loss;
  }

  models::Recipe recipe;
  nn::Sequential network;
  optim::Optimizer optimizer = models::make_optimizer(network, recipe);
  std::vector<data::Batch> batches;
  size_t served = 0;
};

Work network_work(const Job& job, const models::Task& task, const data::Example& pool, const std::string& pool_name) {
  const Network network = network_named(job.network);
  const std::string precision = precision_name(pool.input.device(), job.bf16);
  manual_seed(0);
  const auto learner = std::make_shared<Learner>(network.model, task, pool, job.batch_size);
  const models::Recipe& recipe = learner->recipe;

  Work work;
  work.twin = {{"kind", std::string(job.training ? "step" : "infer")},
               {"network", job.network},
               {"layers", network.twin},
               {"data", pool_name},
               {"batch_size", job.batch_size},
               {"optimizer", recipe.optimizer},
               {"lr", recipe.lr},
               {"weight_decay", recipe.weight_decay},
               {"dropout", job.training ? recipe.dropout : 0},
               {"precision", precision},
               {"captured", int(job.captured)}};
  work.given = {{pool_name + ".inputs", pool.input}, {pool_name + ".targets", pool.target}};
  for (int i = 0; const Tensor& parameter : learner->network.parameters()) {
    work.given[fmt::format("{}.{}", job.network, i++)] = parameter.detach();
    work.parameter_bytes += parameter.numel() * item_size(parameter.dtype());
  }
  learner->network.eval();
  work.flops = count_flops(learner->network, learner->batches[0].inputs, job.training);
  learner->network.train(job.training);

  std::function<Tensor(const Tensor&, const Tensor&)> step = [learner](const Tensor& inputs, const Tensor& targets) {
    if (learner->network.is_training()) return learner->step(inputs, targets);
    const NoGrad no_grad;
    return learner->network(inputs);
  };
  if (job.captured) step = capture(step);
  work.run = [learner, step, mode = cli::parse_precision(precision)] {
    const Autocast autocast(mode);
    const Autotune autotune;
    const auto& [inputs, targets] = learner->next();
    return step(inputs, targets);
  };
  return work;
}

models::Task task_of(const Shape& shape, int64_t classes) {
  return {.channels = shape[0], .height = shape[1], .width = shape[2], .classes = classes};
}

Work curve_work(const Job& job, Device device) {
  manual_seed(0);
  const Tensor x = linspace(-1, 1, job.batch_size, {.device = device}).reshape({-1, 1});
  return network_work(job, {}, {x, x * x - 0.5 + 0.05 * randn_like(x)}, "points");
}

/// What `reel train --model fast` does, from making the network to scoring the test set. Gives the accuracy.
double train_fast(const data::Splits& splits, Device device, uint64_t seed) {
  const Autocast autocast(cli::parse_precision(precision_name(device)));
  const models::Model model = models::fast();
  const models::Recipe& recipe = model.recipe;
  const int64_t steps = recipe.total_steps(splits.train.size());
  manual_seed(seed);
  nn::Sequential network =
      models::make_network(model, task_of(splits.train.shape(), int64_t(splits.classes.size())), recipe);
  network.to(device);
  optim::Optimizer optimizer = models::make_optimizer(network, recipe);
  optim::Schedule schedule = models::make_schedule(optimizer, recipe, steps);
  std::function<Tensor(const Tensor&, const Tensor&)> step = [&](const Tensor& images, const Tensor& labels) {
    Tensor loss = models::train_step(network, optimizer, recipe, images, labels);
    schedule.step();
    return loss;
  };
  if (device.is_cuda()) step = capture(step);
  data::Loader loader(splits.train, {.batch_size = recipe.batch_size, .shuffle = true, .device = device});
  for (int64_t i = 0; i < steps; ++i) {
    const auto [images, labels] = loader.next();
    step(images, labels);
  }

  network.eval();
  const NoGrad no_grad;
  Tensor hits = zeros({}, {.dtype = DType::Int64, .device = device});
  for (const auto& [images, labels] : data::Loader(splits.test, {.batch_size = 500, .device = device}))
    hits += sum(argmax(network(images), 1) == labels);
  return hits.item<double>() / double(splits.test.size());
}

data::Batch whole(const data::Dataset& dataset) { return data::Loader(dataset, {.batch_size = dataset.size()}).next(); }

/// Each repetition has the next seed. The peers follow the record recipe, which learns from the validation images too.
Work fast_work(const data::Splits& splits, Device device) {
  const auto accuracies = std::make_shared<std::vector<double>>();
  Work work;
  work.run = [&splits, device, accuracies] {
    return tensor(accuracies->emplace_back(train_fast(splits, device, accuracies->size())));
  };
  work.figures = [accuracies] {
    return std::map<std::string, double>{{"accuracy", mean(tensor(*accuracies)).item<double>()}};
  };
  work.twin = {{"kind", std::string("train")}, {"precision", precision_name(device)}};
  for (const auto& [name, part] :
       {std::pair("train", splits.train), {"validation", splits.validation}, {"test", splits.test}}) {
    if (part.empty()) continue;
    const data::Batch all = whole(part);
    work.given[fmt::format("{}.inputs", name)] = all.inputs;
    work.given[fmt::format("{}.targets", name)] = all.targets;
  }
  return work;
}

}  // namespace

const data::Splits& Images::splits() {
  if (!splits_) splits_ = cli::open_data(source_, {}, false);
  require(!splits_->train.empty(), "{} has no training images to time", source_);
  classes_ = int64_t(splits_->classes.size());
  return *splits_;
}

const data::Example& Images::pool() {
  if (pool_.input.defined()) return pool_;
  const data::Dataset& train = splits().train;
  const int64_t size = std::clamp<int64_t>((int64_t(1) << 26) / train.shape().product(), 1, 12'288);
  manual_seed(0);
  const auto order = (randperm(std::max(size, train.size())) % train.size()).to_vector<int64_t>();
  const data::Batch batch = whole(train.subset({order.begin(), order.begin() + size}));
  pool_ = {batch.inputs.to(device_), batch.targets.to(device_)};
  splits_.reset();
  empty_cache(Device::cpu());
  return pool_;
}

std::vector<Row> training_rows(Bench& bench) {
  std::vector<Job> jobs = {{"cnn", 50},      {"cnn", 500},   {"cnn", 512},   {"mlp", 1000},      {"mlp", 100},
                           {"softmax", 100}, {"curve", 300}, {"resnet", 64}, {"transformer", 64}};
  for (const std::string& name : untuned_names) jobs.push_back({name, 100});
  if (bench.device.is_cuda()) {
    for (Job job : std::vector(jobs)) job.captured = true, jobs.push_back(job);
    jobs.push_back({.network = "cnn", .batch_size = 4096, .captured = true, .bf16 = true});
  }
  for (const int64_t batch_size : {1, 1000})
    jobs.push_back({.network = "cnn", .batch_size = batch_size, .training = false});

  std::vector<Row> rows;
  for (const Job& job : jobs) {
    const bool untuned = std::ranges::count(untuned_names, job.network) > 0;
    Images& images = untuned ? bench.fashion : bench.images;
    const auto prepare = [job, &images, untuned, device = bench.device] {
      if (job.network == "curve") return curve_work(job, device);
      const data::Example& pool = images.pool();
      return network_work(job, task_of(pool.input.shape().erased(0), images.classes()), pool,
                          untuned ? "fashion" : "images");
    };
    rows.push_back({fmt::format("{}/{}{}/{}{}{}", job.training ? "step" : "infer", untuned ? "untuned/" : "",
                                job.network, job.batch_size, job.bf16 ? "/bf16" : "", job.captured ? "/captured" : ""),
                    prepare});
    if (untuned && !data::locate(images.source())) rows.back().missing = "needs: reel data fetch fashion-mnist";
  }
  rows.push_back({"train/fast", [&bench] { return fast_work(bench.images.splits(), bench.device); }});
  return rows;
}

}  // namespace reel::bench
