#include "reel/data/loader.h"

#include <algorithm>
#include <deque>
#include <future>
#include <numeric>

#include "reel/core/backend/launch.h"
#include "reel/core/backend/random_values.h"
#include "reel/core/ops/creation.h"
#include "reel/core/ops/rearrange.h"
#include "reel/core/ops/views.h"
#include "source.h"

namespace reel::data {
namespace {

// A loader's seed may equal manual_seed()'s, whose draws count up from 0.
constexpr uint64_t shuffle_draws = 1ULL << 63U, augment_draws = 1ULL << 62U;

bool is_random(const Augment& augment) { return augment.shift > 0 || augment.random_crop || augment.flip; }

bool does_anything(const Augment& augment) {
  return is_random(augment) || augment.crop || !augment.mean.empty() || !augment.std.empty();
}

uint64_t choose_seed(const LoaderOptions& options) {
  if (options.seed) return *options.seed;
  if (!options.shuffle && !is_random(options.augment)) return 0;  // so evaluating leaves training's numbers alone
  require(options.world_size == 1, "Loader: all {} ranks must shuffle alike, so give each the same .seed",
          options.world_size);
  return backend::random_block(backend::next_random_stream().value, 0).wide(0);
}

Tensor per_channel(std::vector<float> values, float absent, int64_t channels, Device device) {
  if (values.size() <= 1) values = std::vector<float>(channels, values.empty() ? absent : values[0]);
  require(std::ssize(values) == channels, "Loader: a mean or std of {} values does not fit images of {} channels",
          values.size(), channels);
  return tensor(values, {.device = device});
}

/// One rank's part of a batch.
struct Share {
  int64_t first;   ///< its place in the epoch's order
  int64_t count;   ///< of its examples
  int64_t before;  ///< examples that go to lower ranks
  int64_t global;  ///< examples of all ranks
};

}  // namespace

struct Loader::State {
  Dataset data;
  LoaderOptions options;
  int64_t batches = 0, workers = 0;
  uint64_t seed = 0;
  int64_t epoch = 0, position = 0, latest_global = 0;
  bool just_loaded = false;

  // Images go through Backend::assemble_batch.
  bool images = false;
  Shape image_shape;
  backend::BatchSpec spec;
  Tensor mean, deviation;

  // This epoch's.
  int64_t planned_epoch = -1;
  std::vector<int64_t> rows;
  Example resident;  ///< undefined if the data streams
  Tensor order;      ///< on the device: `rows`, or for streaming a batch's worth of zeros and then 0, 1, 2...
  std::deque<std::future<Example>> ahead;

  Layout layout() const { return images ? Layout::ChannelsLast : Layout::Contiguous; }
  int64_t full_batch() const { return std::min(options.batch_size, data.size()); }

  Share share(int64_t batch) const {
    const int64_t start = batch * full_batch(), global = std::min(full_batch(), data.size() - start);
    const int64_t each = global / options.world_size, extra = global % options.world_size;
    const int64_t before = options.rank * each + std::min<int64_t>(options.rank, extra);
    return {start + before, each + (options.rank < extra ? 1 : 0), before, global};
  }

  void set_up_images() {
    const Tensor& inputs = data.source().inputs;
    const Augment& augment = options.augment;
    const bool bytes = inputs.dtype() == DType::UInt8, augmented = does_anything(augment);
    images = inputs.dim() == 4 && (bytes || (augmented && inputs.dtype() == DType::Float32));
    require(images || !augmented, "Loader: augmentation needs uint8 or float32 images [C, H, W], not {} {}",
            inputs.dtype(), data.shape());
    if (!images) return;

    const Pair stored(inputs.size(2), inputs.size(3)), size = augment.crop.value_or(stored);
    require(inputs.size(1) > 0 && size.h > 0 && size.w > 0 && size.h <= stored.h && size.w <= stored.w,
            "Loader: cannot cut {} out of images {}; to pad and crop, use .shift", size, data.shape());
    require(augment.crop || !augment.random_crop, "Loader: .random_crop needs a size in .crop");
    require(augment.shift >= 0, "Loader: the shift is {}, but must be at least 0", augment.shift);
    require(std::ranges::count(augment.std, 0.0F) == 0, "Loader: cannot divide by a std of 0");
    image_shape = {0, inputs.size(1), size.h, size.w};
    spec = {bytes ? 1.0F / 255 : 1.0F, augment.shift, augment.random_crop, augment.flip};
    if (augment.mean.empty() && augment.std.empty()) return;
    mean = per_channel(augment.mean, 0, inputs.size(1), options.device);
    deviation = per_channel(augment.std, 1, inputs.size(1), options.device);
  }

  Example resident_if_it_fits() const {
    detail::Source& source = data.source();
    if (source.get) return {};
    if (options.device.is_cpu() || options.device == source.inputs.device())
      return source.resident(options.device, layout());
    if (source.inputs.numel() * item_size(source.inputs.dtype()) > options.max_resident_bytes) return {};
    try {
      return source.resident(options.device, layout());
    } catch (const Error&) {
      return {};  // the device is full; any other fault of it will show at the first upload
    }
  }

  void plan_epoch() {
    ahead.clear();
    resident = {};
    resident = resident_if_it_fits();
    if (options.shuffle) rows = detail::permutation(data.size(), {seed, shuffle_draws | uint64_t(epoch)});
    rows.resize(data.size());
    for (int64_t i = 0; i < data.size(); ++i) rows[i] = data.source_row(options.shuffle ? rows[i] : i);
    if (resident.input.defined()) {
      order = tensor(rows, {.device = options.device});
    } else {
      std::vector<int64_t> counting(2 * full_batch());
      std::iota(counting.begin() + full_batch(), counting.end(), 0);
      order = tensor(counting, {.device = options.device});
    }
    planned_epoch = epoch;
  }

  /// The examples at [first, first + part.count) of `order`.
  Batch assemble(const Example& from, int64_t first, const Share& part) const {
    const auto indices = [&](int64_t lead) {
      return backend::strided_view(order, {lead + part.count}, {1}, first - lead);
    };
    const auto rows_of = [&](const Tensor& all) { return all.defined() ? index_select(all, 0, indices(0)) : Tensor(); };
    if (!images) return {rows_of(from.input), rows_of(from.target)};

    // An example's random placement depends on its place in the kernel's batch. To be the same however many ranks
    // there are, a share is made together with what lies before it.
    const int64_t lead = is_random(options.augment) && part.count > 0 ? part.before : 0, count = lead + part.count;
    const bool labels =
        lead == 0 && from.target.defined() && from.target.dim() == 1 && from.target.dtype() == DType::Int64;
    Batch batch{backend::allocate(image_shape.with(0, count), DType::Float32, options.device, Layout::ChannelsLast),
                labels ? backend::allocate({count}, DType::Int64, options.device) : rows_of(from.target)};
    const Tensor none;
    if (count > 0)
      backend::launch<&backend::Backend::assemble_batch>(
          "assemble_batch", options.device, batch.inputs, labels ? batch.targets : none, from.input,
          labels ? from.target : none, indices(lead), mean, deviation, spec,
          RandomState{seed, augment_draws | uint64_t(epoch * batches + position)});
    if (lead > 0) batch.inputs = narrow(batch.inputs, 0, lead, part.count);
    return batch;
  }

  std::span<const int64_t> rows_in(int64_t batch) const {
    const Share part = share(batch);
    return std::span(rows).subspan(part.first, part.count);
  }

  void prefetch_from(int64_t batch) {
    for (batch += std::ssize(ahead); batch < batches && std::ssize(ahead) < workers; ++batch) {
      ahead.push_back(std::async(std::launch::async, [this, wanted = rows_in(batch)] {
        set_num_threads(1);  // no second pool of threads
        return data.source().gather(wanted, layout());
      }));
    }
  }

  Example next_from_host() {
    if (workers == 0) return data.source().gather(rows_in(position), layout());
    prefetch_from(position);
    Example batch = ahead.front().get();
    ahead.pop_front();
    prefetch_from(position + 1);
    return batch;
  }

  Batch stream(const Share& part) {
    try {
      const Example host = next_from_host();
      const Example sent{host.input.to(options.device).contiguous(layout()),
                         host.target.defined() ? host.target.to(options.device) : Tensor()};
      return images ? assemble(sent, full_batch(), part) : Batch{sent.input, sent.target};
    } catch (...) {
      ahead.clear();  // the position stays, so what was fetched ahead no longer lines up
      throw;
    }
  }
};

Loader::Loader(Dataset dataset, const LoaderOptions& options) : state_(std::make_unique<State>()) {
  require(options.batch_size > 0, "Loader: the batch size is {}, but must be at least 1", options.batch_size);
  require(options.rank >= 0 && options.rank < options.world_size, "Loader: there is no rank {} in a world of size {}",
          options.rank, options.world_size);
  require(options.num_workers.value_or(0) >= 0, "Loader: num_workers must be at least 0");
  State& state = *state_;
  state.data = std::move(dataset);
  state.options = options;
  state.seed = choose_seed(options);
  const int64_t examples = state.data.size();
  if (examples == 0) return;
  state.batches = options.drop_last ? examples / options.batch_size : (examples - 1) / options.batch_size + 1;
  state.workers = options.num_workers.value_or(state.data.source().thread_safe ? num_threads() : 0);
  state.set_up_images();
}

Loader::Loader(Loader&&) noexcept = default;
Loader& Loader::operator=(Loader&&) noexcept = default;
Loader::~Loader() = default;

int64_t Loader::size() const { return state_->batches; }
int64_t Loader::epoch() const { return state_->epoch; }
int64_t Loader::position() const { return state_->position; }
int64_t Loader::global_batch_size() const { return state_->latest_global; }

Batch Loader::next() {
  backend::refuse_in_capture("Loader::next", "take the batch outside the step, and pass it in");
  State& state = *state_;
  require(state.batches > 0, "Loader: {} examples make no batch of {}", state.data.size(), state.options.batch_size);
  if (state.planned_epoch != state.epoch) state.plan_epoch();
  const Share part = state.share(state.position);
  Batch batch = state.resident.input.defined() ? state.assemble(state.resident, part.first, part) : state.stream(part);
  state.latest_global = part.global;
  state.just_loaded = false;
  if (++state.position == state.batches) {
    state.position = 0;
    ++state.epoch;
  }
  return batch;
}

Loader::Iterator Loader::begin() {
  State& state = *state_;
  if (state.batches == 0 || (state.position > 0 && !state.just_loaded)) {
    state.position = 0;
    ++state.epoch;
  }
  return {this, state.batches - state.position};
}

StateDict Loader::state_dict() const {
  return {{"seed", tensor(int64_t(state_->seed))},
          {"epoch", tensor(state_->epoch)},
          {"position", tensor(state_->position)},
          {"examples", tensor(state_->data.size())},
          {"batch_size", tensor(state_->options.batch_size)}};
}

void Loader::load_state_dict(const StateDict& saved) {
  const auto value = [&](const char* key) {
    require(saved.contains(key), "Loader: the saved state lacks '{}'", key);
    return saved.at(key).item<int64_t>();
  };
  State& state = *state_;
  require(value("examples") == state.data.size() && value("batch_size") == state.options.batch_size,
          "Loader: the saved state is for {} examples in batches of {}, not {} in batches of {}", value("examples"),
          value("batch_size"), state.data.size(), state.options.batch_size);
  const int64_t epoch = value("epoch"), position = value("position");
  require(epoch >= 0 && position >= 0 && position < std::max<int64_t>(state.batches, 1),
          "Loader: the saved state is at batch {} of epoch {}, but an epoch has {}", position, epoch, state.batches);
  state.seed = value("seed");
  state.epoch = epoch;
  state.position = position;
  state.just_loaded = true;
  state.planned_epoch = -1;
}

}  // namespace reel::data
