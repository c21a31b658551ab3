#include <atomic>
#include <set>
#include <thread>

#include "reel/core/backend/backend.h"
#include "writers.h"

using namespace reel;
using namespace reel::test;

namespace {

using Numbers = std::vector<int64_t>;

/// Image i [2, 3, 4] counts up from i + 1, and has the label i.
Tensor images_of(int64_t count) {
  return (arange(count).reshape({-1, 1, 1, 1}) + arange(1, 25).reshape({2, 3, 4})).to(DType::UInt8);
}
data::Dataset numbered(int64_t count) { return data::Dataset(images_of(count), arange(count)); }

data::Dataset by_index(const data::Dataset& stored) {
  return {stored.size(), [stored](int64_t i) { return stored[i]; }};
}

data::Batch one_epoch(data::Loader& loader) {
  std::vector<Tensor> inputs, targets;
  for (auto [input, target] : loader) {
    inputs.push_back(input.to(Device::cpu()));
    targets.push_back(target.to(Device::cpu()));
  }
  return {cat(inputs), cat(targets)};
}
data::Batch one_epoch(data::Loader&& loader) { return one_epoch(loader); }

template <class Loader>
Numbers order_of(Loader&& loader) {
  return one_epoch(std::forward<Loader>(loader)).targets.template to_vector<int64_t>();
}

}  // namespace

TEST_CASE("batches hold every example once, scaled to [0, 1]", "[device]") {
  data::Loader loader(numbered(10), {.batch_size = 4, .shuffle = true, .device = device()});
  CHECK(loader.size() == 3);
  const auto [images, labels] = one_epoch(loader);
  const auto order = labels.to_vector<int64_t>();
  CHECK(std::set(order.begin(), order.end()).size() == 10);
  CHECK(close(images, index_select(images_of(10), 0, labels) / 255.0));
  CHECK(loader.epoch() == 1);
  CHECK(order_of(loader) != order);
  CHECK(loader.next().inputs.device() == device());
  CHECK(order_of(data::Loader(numbered(10), {.batch_size = 4, .drop_last = true})).size() == 8);
  CHECK(order_of(data::Loader(numbered(10).slice(2, 99).subset({7, 0, 0}), {.batch_size = 2})) == Numbers{9, 2, 2});
}

TEST_CASE("seeds fix the order, and every order is as likely") {
  const auto shuffled = [](std::optional<uint64_t> seed) {
    return order_of(data::Loader(numbered(20), {.batch_size = 20, .shuffle = true, .seed = seed}));
  };
  manual_seed(3);
  const Numbers first = shuffled({});
  CHECK(shuffled({}) != first);  // a new loader for each epoch must not repeat itself
  manual_seed(3);
  CHECK(shuffled({}) == first);
  const RandomState before = get_rng_state();
  CHECK(shuffled(1) == shuffled(1));
  one_epoch(data::Loader(numbered(3)));
  CHECK(get_rng_state() == before);

  data::Loader loader(numbered(3), {.batch_size = 3, .shuffle = true, .seed = 0});
  std::map<Numbers, int> counts;
  for (int epoch = 0; epoch < 6000; ++epoch) ++counts[loader.next().targets.to_vector<int64_t>()];
  CHECK(counts.size() == 6);
  for (const auto& entry : counts) CHECK(std::abs(entry.second - 1000) < 120);  // four standard deviations
}

TEST_CASE("a loop left early starts afresh, and a loaded one goes on") {
  const data::LoaderOptions options{.batch_size = 3, .shuffle = true, .num_workers = 2};
  data::Loader loader(by_index(numbered(10)), options), resumed(by_index(numbered(10)), options);
  loader.next();
  resumed.next();
  resumed.load_state_dict(loader.state_dict());
  const Numbers rest = order_of(resumed);
  CHECK(rest.size() == 7);
  CHECK(loader.next().targets.to_vector<int64_t>() == Numbers(rest.begin(), rest.begin() + 3));
  CHECK(order_of(loader) == order_of(resumed));
  CHECK(throws([&] { data::Loader(numbered(11), options).load_state_dict(loader.state_dict()); }, "10 examples", "11"));
}

TEST_CASE("resident, streamed and prefetched data give the same batches, shared among any ranks", "[device]") {
  data::LoaderOptions options{.batch_size = 5, .shuffle = true, .seed = 9, .augment = {.shift = 1, .flip = true}};
  const data::Batch expected = one_epoch(data::Loader(numbered(11), options));
  options.device = device();
  options.world_size = GENERATE(1, 3);
  options.num_workers = GENERATE(0, 2);
  options.max_resident_bytes = *options.num_workers == 0 ? 1000 : 0;
  for (const data::Dataset& dataset : {numbered(11), by_index(numbered(11))}) {
    std::vector<data::Loader> ranks;
    for (options.rank = 0; options.rank < options.world_size; ++options.rank) ranks.emplace_back(dataset, options);
    std::vector<Tensor> inputs, targets;
    for (const int64_t global : {5, 5, 1}) {
      for (data::Loader& rank : ranks) {
        const data::Batch share = rank.next();
        CHECK(rank.global_batch_size() == global);
        CHECK(std::abs(share.inputs.size(0) * options.world_size - global) < options.world_size);
        inputs.push_back(share.inputs.to(Device::cpu()));
        targets.push_back(share.targets.to(Device::cpu()));
      }
    }
    CHECK(close(cat(inputs), expected.inputs));
    CHECK(identical(cat(targets), expected.targets));
  }
}

TEST_CASE("data that fits is uploaded once, and a batch is one launch", "[device]") {
  const Tensor images = ones({40, 1, 16, 16}, {.dtype = DType::UInt8});
  const data::Dataset dataset(images, arange(40));
  const data::LoaderOptions options{.batch_size = 2, .shuffle = true, .device = device()};
  const int64_t before = memory_stats(device()).in_use;
  data::Loader(dataset, options).next();
  const int64_t kept = memory_stats(device()).in_use - before;
  CHECK((device().is_cpu() ? kept == 0 : kept >= images.numel() && kept < 2 * images.numel()));

  const auto launches = [] { return backend::backend_of(device()).launch_count(); };
  data::Loader loader(dataset.slice(0, 20), options);
  const int64_t start = launches();
  for (int i = 0; i < 5; ++i) loader.next();
  if (device().is_cuda()) CHECK(launches() - start == 6);  // and one for the epoch's order
  images.fill_(255);
  CHECK(min(data::Loader(dataset, options).next().inputs).item<float>() == 1);
}

TEST_CASE("augmentation crops, normalises, shifts and flips", "[device]") {
  const Tensor image = images_of(1) / 255.0;
  const auto augmented = [&](const data::Augment& augment, int64_t copies) {
    const data::Dataset same = numbered(1).subset(Numbers(copies));
    return data::Loader(same, {.batch_size = copies, .seed = 1, .device = device(), .augment = augment})
        .next()
        .inputs.to(Device::cpu());
  };
  const auto window = [](const Tensor& x, int64_t top, int64_t left, Pair size) {
    return narrow(narrow(x, 2, top, size.h), 3, left, size.w);
  };
  const Tensor mean = tensor({0.1F, 0.2F}).reshape({2, 1, 1});
  CHECK(close(augmented({.crop = Pair(1, 2), .mean = {0.1F, 0.2F}, .std = {0.5F}}, 1),
              (window(image, 1, 1, {1, 2}) - mean) / 0.5));

  // Each example is one of the possible results, and each of those turns up.
  const auto check_among = [](const Tensor& batch, const std::vector<Tensor>& possible) {
    const Tensor matches = amax(abs(unsqueeze(batch, 1) - cat(possible)), {2, 3, 4}) < 1e-6;
    CHECK(all(any(matches, 0)).item<bool>());
    CHECK(all(any(matches, 1)).item<bool>());
  };
  std::vector<Tensor> shifted, cropped;
  for (int i = 0; i < 9; ++i) shifted.push_back(window(pad(image, {1, 1, 1, 1}), i / 3, i % 3, {3, 4}));
  for (int i = 0; i < 6; ++i) cropped.push_back(window(image, i / 3, i % 3, 2));
  check_among(augmented({.shift = 1}, 80), shifted);
  check_among(augmented({.crop = 2, .random_crop = true}, 60), cropped);
  check_among(augmented({.flip = true}, 20), {image, flip(image, 3)});
}

TEST_CASE("tensors of any shape and dtype are served as they are", "[device]") {
  const Tensor tokens = randint(0, 200, {7, 5}).to(DType::UInt8), values = randn({7, 2}, on_device());
  for (const data::Dataset& dataset : {data::Dataset(tokens, values), by_index(data::Dataset(tokens, values))}) {
    const data::Batch all = one_epoch(data::Loader(dataset, {.batch_size = 3, .device = device()}));
    CHECK(identical(all.inputs, tokens));
    CHECK(identical(all.targets, values));
    CHECK(identical(dataset.slice(1, 3).targets(), slice(values, 0, 1, 3)));
  }
  const Tensor rows = data::to_one_hot(tensor({2, 0}), 3);
  CHECK(close(rows, {0, 0, 1, 1, 0, 0}));
  CHECK(close(data::from_one_hot(rows), {2, 0}));
  CHECK(identical(one_epoch(data::Loader(data::Dataset(images_of(2), rows), {.device = device()})).targets, rows));
  CHECK(throws([&] { data::from_one_hot(rows / 2); }, "row 0"));
}

TEST_CASE("workers fetch in the background, and their errors reach the loop") {
  std::atomic<int> on_this_thread = 0;
  std::atomic<bool> broken = true;
  const data::Dataset dataset(6, [&, self = std::this_thread::get_id()](int64_t i) {
    on_this_thread += std::this_thread::get_id() == self ? 1 : 0;
    return data::Example{zeros({i == 3 && broken ? 2 : 1}), tensor(i)};
  });
  data::Loader loader(dataset, {.batch_size = 2, .num_workers = 2});
  loader.next();
  CHECK(throws([&] { loader.next(); }, "example 3", "[2]", "[1]"));
  broken = false;
  CHECK(close(loader.next().targets, {2, 3}));
  CHECK(on_this_thread == 1);  // the constructor looks at example 0
}

TEST_CASE("a misused loader says so") {
  const auto refused = [](const data::LoaderOptions& options, const char* cause) {
    return throws([&] { data::Loader(numbered(4), options).next(); }, "Loader", cause);
  };
  CHECK(refused({.batch_size = 0}, "batch size"));
  CHECK(refused({.batch_size = 5, .drop_last = true}, "no batch of 5"));
  CHECK(refused({.rank = 2, .world_size = 2}, "rank 2"));
  CHECK(refused({.shuffle = true, .world_size = 2}, "seed"));
  CHECK(refused({.augment = {.crop = 9}}, "cannot cut"));
  CHECK(refused({.augment = {.mean = {1, 2, 3}}}, "2 channels"));
  CHECK(throws([] { data::Loader(data::Dataset(zeros({4, 2})), {.augment = {.flip = true}}); },
               "needs uint8 or float32 images"));
  CHECK(throws([] { data::Dataset(zeros({4, 2}), zeros({3})); }, "[4, 2]", "[3]"));
  CHECK(throws([] { numbered(4)[4]; }, "no example 4"));
  data::Loader nothing{data::Dataset()};
  CHECK((nothing.begin() == nothing.end()));
}
