#include "reel/data/dataset.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "reel/core/backend/memory.h"
#include "reel/core/backend/random_values.h"
#include "reel/core/modes.h"
#include "reel/core/ops/creation.h"
#include "reel/core/ops/rearrange.h"
#include "reel/core/ops/views.h"
#include "source.h"

namespace reel::data {
namespace {

/// No rows, of that example's shape and dtype.
Tensor prototype(const Tensor& example) {
  return example.defined() ? empty(example.shape().inserted(0, 0), {.dtype = example.dtype()}) : Tensor();
}

std::string shape_and_type(const Tensor& example) {
  return example.defined() ? fmt::format("{} {}", example.dtype(), example.shape()) : "undefined";
}

void copy_row(const Tensor& batch, int64_t at, const Tensor& example, int64_t row, Layout layout) {
  if (!batch.defined() && !example.defined()) return;
  if (!batch.defined() || !example.defined() || example.dtype() != batch.dtype() ||
      example.shape() != batch.shape().erased(0))
    fail("Dataset: example {} is {}, but example 0 is {}; all must be alike", row, shape_and_type(example),
         shape_and_type(batch.defined() ? batch[at] : Tensor()));
  const Tensor packed = unsqueeze(example.to(Device::cpu()), 0).contiguous(layout);
  const auto bytes = packed.bytes(layout);
  std::ranges::copy(bytes, backend::address<std::byte>(batch) + at * std::ssize(bytes));
}

uint32_t version_of(const Tensor& tensor) { return tensor.defined() ? tensor.impl().storage->version.load() : 0; }

}  // namespace

namespace detail {

Example Source::example(int64_t row) const {
  const NoGrad no_grad;
  Example result = get ? get(row) : Example{inputs[row], {}};
  if (stores_targets()) result.target = targets[row];
  return result;
}

Example Source::gather(std::span<const int64_t> rows, Layout layout) const {
  const NoGrad no_grad;
  const auto room = [&](const Tensor& like, Layout order) {
    if (!like.defined()) return Tensor();
    return backend::allocate(like.shape().with(0, std::ssize(rows)), like.dtype(), Device::cpu(), order);
  };
  Example batch{room(inputs, layout), room(targets, Layout::Contiguous)};
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    const Example one = example(rows[i]);
    copy_row(batch.input, i, one.input, rows[i], layout);
    copy_row(batch.target, i, one.target, rows[i], Layout::Contiguous);
  }
  return batch;
}

Example Source::resident(Device device, Layout layout) {
  const std::scoped_lock lock(mutex_);
  const std::pair versions(version_of(inputs), version_of(targets));
  Copy& copy = copies_[device.index()];
  if (!copy.rows.input.defined() || copy.layout != layout || copy.versions != versions) {
    copy.rows = {};
    copy = {layout,
            versions,
            {inputs.to(device).contiguous(layout), targets.defined() ? targets.to(device).contiguous() : Tensor()}};
  }
  return copy.rows;
}

std::shared_ptr<Source> make_source(const Tensor& inputs, const Tensor& targets) {
  require(inputs.dim() > 0, "Dataset: the inputs are a scalar, but need a first dimension that counts the examples");
  if (targets.defined())
    require(targets.dim() > 0 && targets.size(0) == inputs.size(0),
            "Dataset: inputs {} and targets {} differ in their number of examples", inputs.shape(), targets.shape());
  auto source = std::make_shared<Source>();
  source->size = inputs.size(0);
  source->inputs = inputs.detach();
  if (targets.defined()) source->targets = targets.detach();
  return source;
}

std::vector<int64_t> permutation(int64_t count, const RandomState& stream) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  backend::RandomBlock block{};
  for (int64_t i = 0; i < count; ++i) {  // Fisher and Yates
    if (i % 2 == 0) block = backend::random_block(stream, i / 2);
    std::swap(order[i], order[block.wide(int(i % 2)) % (i + 1)]);
  }
  return order;
}

}  // namespace detail

Dataset::Dataset(std::shared_ptr<detail::Source> source) : source_(std::move(source)), size_(source_->size) {}

Dataset::Dataset(const Tensor& inputs, const Tensor& targets) : Dataset(detail::make_source(inputs, targets)) {}

Dataset::Dataset(int64_t size, std::function<Example(int64_t)> get) {
  require(size >= 0 && get != nullptr, "Dataset: needs a function, and a size of at least 0, not {}", size);
  if (size == 0) return;
  const NoGrad no_grad;
  const Example first = get(0);
  require(first.input.defined(), "Dataset: the input of example 0 is undefined");
  source_ = detail::make_source(prototype(first.input), prototype(first.target));
  source_->size = size_ = size;
  source_->get = std::move(get);
}

detail::Source& Dataset::source() const {
  require(source_ != nullptr, "Dataset: it is empty, so its examples have no shape");
  return *source_;
}

Example Dataset::operator[](int64_t index) const {
  require(index >= 0 && index < size_, "Dataset: there is no example {} among {}", index, size_);
  return source_->example(source_row(index));
}

Shape Dataset::shape() const { return source().inputs.shape().erased(0); }

bool Dataset::has_targets() const { return source_ && source_->targets.defined(); }

Tensor Dataset::targets() const {
  require(has_targets(), "Dataset: it has no targets");
  const Tensor& stored = source_->targets;
  if (source_->stores_targets())
    return rows_ ? index_select(stored, 0, tensor(*rows_, {.device = stored.device()})) : stored.clone();
  Tensor all = reel::empty(stored.shape().with(0, size_), {.dtype = stored.dtype()});
  for (int64_t i = 0; i < size_; ++i) copy_row(all, i, (*this)[i].target, source_row(i), Layout::Contiguous);
  return all;
}

Dataset Dataset::subset(const std::vector<int64_t>& indices) const {
  std::vector<int64_t> rows = indices;
  for (int64_t& row : rows) {
    require(row >= 0 && row < size_, "Dataset: there is no example {} among {}", row, size_);
    row = source_row(row);
  }
  Dataset part = *this;
  part.size_ = std::ssize(rows);
  part.rows_ = std::make_shared<std::vector<int64_t>>(std::move(rows));
  return part;
}

Dataset Dataset::slice(int64_t start, int64_t end) const {
  require(start >= 0 && end >= 0, "Dataset: cannot slice from {} to {}: neither may be negative", start, end);
  std::vector<int64_t> indices(std::max<int64_t>(std::min(end, size_) - start, 0));
  std::iota(indices.begin(), indices.end(), start);
  return subset(indices);
}

Tensor to_one_hot(const Tensor& labels, int64_t classes) { return one_hot(labels, classes).to(DType::Float32); }

Tensor from_one_hot(const Tensor& rows) {
  require(rows.dim() == 2, "from_one_hot: needs rows [N, classes], not {}", rows.shape());
  const std::vector<float> values = rows.to_vector<float>();
  const int64_t classes = rows.size(1);
  std::vector<int64_t> labels;
  for (int64_t i = 0; i < rows.size(0); ++i) {
    const auto row = std::span(values).subspan(i * classes, classes);
    labels.push_back(std::ranges::find(row, 1.0F) - row.begin());
    require(labels.back() < classes && std::ranges::count(row, 0.0F) == classes - 1,
            "from_one_hot: row {} is not one 1 among 0s", i);
  }
  return tensor(labels, {.device = rows.device()});
}

}  // namespace reel::data
