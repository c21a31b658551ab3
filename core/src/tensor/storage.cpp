// Making, viewing and freeing tensors' memory.
#include "tensor/storage.h"

#include <algorithm>

#include "reel/core/backend/launch.h"
#include "reel/core/detail/node.h"
#include "tensor/deferred.h"

namespace reel {
namespace detail {
namespace {

constexpr int64_t most_elements = int64_t(1) << 56;

int64_t count_elements(const Shape& shape) {
  int64_t count = 1, bound = 1;
  for (const int64_t size : shape) {
    require(size >= 0, "cannot make a tensor of shape {}: a size is negative", shape);
    const bool overflow = __builtin_mul_overflow(bound, std::max<int64_t>(size, 1), &bound);
    require(!overflow && bound <= most_elements, "cannot make a tensor of shape {}: it is too large", shape);
    count *= size;
  }
  return count;
}

bool is_row_major(const Shape& shape, const Dims& strides) {
  int64_t expected = 1;
  for (int64_t d = shape.size() - 1; d >= 0; --d) {
    if (shape[d] != 1 && strides[d] != expected) return false;
    expected *= shape[d];
  }
  return true;
}

/// The dimensions from the outermost in memory to the innermost.
Dims memory_order(const Dims& strides) {
  Dims order;
  for (int64_t d = 0; d < strides.size(); ++d) {
    order.push_back(d);
    for (int64_t i = d; i > 0 && strides[order[i - 1]] < strides[order[i]]; --i) std::swap(order[i - 1], order[i]);
  }
  return order;
}

/// A tensor without memory. It is row-major unless `order` is given.
Tensor describe_dense(const Shape& shape, const Dims* order, DType dtype, Device device) {
  Ref<TensorImpl> impl(new TensorImpl);
  impl->dtype = dtype;
  impl->device = device;
  impl->numel = count_elements(shape);
  impl->shape = shape;
  impl->strides = shape;
  int64_t stride = 1;
  for (int64_t i = shape.size() - 1; i >= 0; --i) {
    const int64_t d = order ? (*order)[i] : i;
    impl->strides[d] = stride;
    stride *= std::max<int64_t>(shape[d], 1);
  }
  impl->contiguous = !order || impl->numel == 0 || is_row_major(shape, impl->strides);
  impl->storage = Ref<Storage>(new Storage);
  impl->storage->device = device;
  impl->storage->bytes = impl->numel * item_size(dtype);
  if (thread_state.recorder) thread_state.recorder->created(*impl->storage);
  return Tensor(std::move(impl));
}

Tensor with_memory(Tensor tensor) {
  Storage& storage = *tensor.impl().storage;
  const bool tiny = storage.bytes <= (storage.device.is_cpu() ? Storage::tiny_bytes : 0);
  storage.data.store(tiny ? storage.tiny.data() : backend::backend_of(storage.device).allocate(storage.bytes),
                     std::memory_order_relaxed);
  return tensor;
}

const Dims& channels_last_order(const Shape& shape) {
  require(shape.size() == 4, "only [N, C, H, W] can be channels-last, not {}", shape);
  static const Dims order{0, 2, 3, 1};
  return order;
}

template <class T>
Tensor make_literal(T number) {
  Ref<TensorImpl> impl(new TensorImpl);
  impl->dtype = dtype_of<T>();
  impl->numel = 1;
  impl->literal = true;
  impl->storage = Ref<Storage>(new Storage);
  impl->storage->data.store(new (impl->storage->tiny.data()) T(number), std::memory_order_relaxed);
  return Tensor(std::move(impl));
}

}  // namespace

void destroy(Storage* storage) noexcept {
  if (storage->deferred.load(std::memory_order_acquire)) cancel_deferred(*storage);
  void* data = storage->data.load(std::memory_order_acquire);
  if (data && data != storage->tiny.data()) backend::backend_of(storage->device).release(data, storage->bytes);
  delete storage;
}

void destroy(TensorImpl* impl) noexcept {
  const Ref<Node> owned(impl->node);
  delete impl;
}

Tensor alias(const Tensor& tensor) {
  const TensorImpl& from = tensor.impl();
  return Tensor(Ref<TensorImpl>(new TensorImpl{{},
                                               from.dtype,
                                               from.device,
                                               from.shape,
                                               from.strides,
                                               from.offset,
                                               from.numel,
                                               from.contiguous,
                                               from.literal,
                                               from.storage}));
}

Tensor allocate_ordered(const Shape& shape, const Dims& like_strides, DType dtype, Device device) {
  const Dims order = memory_order(like_strides);
  return with_memory(describe_dense(shape, &order, dtype, device));
}

Tensor allocate_hollow(const Shape& shape, DType dtype, Device device) {
  return describe_dense(shape, &channels_last_order(shape), dtype, device);
}

}  // namespace detail

Tensor Operand::literal(bool number) { return detail::make_literal(number); }
Tensor Operand::literal(int64_t number) { return detail::make_literal(number); }
Tensor Operand::literal(double number) { return detail::make_literal(number); }

bool Tensor::is_contiguous(Layout layout) const {
  if (layout == Layout::Contiguous) return impl().contiguous;
  if (dim() != 4) return false;
  auto last = [](const Dims& d) { return Dims{d[0], d[2], d[3], d[1]}; };
  return numel() == 0 || detail::is_row_major(last(impl().shape), last(impl().strides));
}

namespace backend {

Tensor allocate(const Shape& shape, DType dtype, Device device, Layout layout) {
  const Dims* order = layout == Layout::ChannelsLast ? &detail::channels_last_order(shape) : nullptr;
  return detail::with_memory(detail::describe_dense(shape, order, dtype, device));
}

Tensor allocate_like(const Tensor& like, DType dtype) {
  const detail::TensorImpl& impl = like.impl();
  const bool broadcast = !impl.contiguous && !is_dense(like) && std::ranges::count(impl.strides, 0) > 0;
  if (impl.contiguous || broadcast) return allocate(impl.shape, dtype, impl.device);
  return detail::allocate_ordered(impl.shape, impl.strides, dtype, impl.device);
}

Tensor strided_view(const Tensor& tensor, const Shape& shape, const Dims& strides, int64_t offset) {
  Tensor view = detail::alias(tensor);
  detail::TensorImpl& impl = view.impl();
  impl.shape = shape;
  impl.strides = strides;
  impl.numel = detail::count_elements(shape);
  if (impl.numel > 0) impl.offset += offset;
  impl.contiguous = impl.numel == 0 || detail::is_row_major(shape, strides);
  return view;
}

bool is_dense(const Tensor& tensor) {
  const detail::TensorImpl& impl = tensor.impl();
  if (impl.contiguous) return true;
  Dims shape, strides;
  for (const int64_t d : detail::memory_order(impl.strides)) {
    shape.push_back(impl.shape[d]);
    strides.push_back(impl.strides[d]);
  }
  return detail::is_row_major(shape, strides);
}

bool same_strides(const Tensor& a, const Tensor& b) {
  if (a.impl().contiguous && b.impl().contiguous) return true;
  for (int64_t d = 0; d < a.dim(); ++d)
    if (a.size(d) != 1 && strides(a)[d] != strides(b)[d]) return false;
  return true;
}

namespace {

/// Whether two elements may share an address, as after expand() or unfold().
bool overlaps_itself(const detail::TensorImpl& impl) {
  if (impl.contiguous) return false;
  const Dims order = detail::memory_order(impl.strides);
  int64_t reach = 0;
  for (int64_t i = order.size() - 1; i >= 0; --i) {
    const int64_t size = impl.shape[order[i]], stride = impl.strides[order[i]];
    if (size > 1 && stride <= reach) return true;
    reach += (size - 1) * stride;
  }
  return false;
}

void mark_written(detail::Storage& storage) {
  if (storage.deferred_readers.load(std::memory_order_acquire) > 0) detail::run_readers_of(storage);
  storage.version.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace

void prepare_write(const char* op, const Tensor& tensor) {
  const detail::TensorImpl& impl = tensor.impl();
  require(!is_grad_enabled() || !impl.node,
          "{}: cannot write to a tensor that requires a gradient; do it under NoGrad, or use the op that returns a new "
          "tensor",
          op);
  require(!impl.storage->reshape_copy,
          "{}: this tensor is a copy that reshape had to make, so the write would not reach the original; write to the "
          "original, or to a clone()",
          op);
  require(!overlaps_itself(impl), "{}: cannot write to a view of shape {} whose elements overlap; clone() it first", op,
          impl.shape);
  if (detail::thread_state.recorder)
    host_effect([storage = impl.storage] { mark_written(*storage); });
  else
    mark_written(*impl.storage);
}

}  // namespace backend
}  // namespace reel
