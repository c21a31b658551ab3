// Max-pooling, and its fusion with the convolution and ReLU around it, both forward and backward.
#include "autograd/rewind.h"
#include "ops/conv.h"
#include "tensor/deferred.h"

namespace reel {
namespace detail {
namespace {

using backend::Backend;
using backend::launch;

Tensor allocate_image(const Shape& shape, DType dtype, Device device) {
  return backend::allocate(shape, dtype, device, Layout::ChannelsLast);
}

struct MaxPool {
  static constexpr char name[] = "max_pool2d";
  backend::Window window;
  Shape shape;

  Tensor forward(Context& context, const Tensor& x) const {
    const DType dtype = is_floating(x.dtype()) ? (lacks_half(x) ? DType::Float32 : x.dtype()) : DType::Float64;
    const Tensor out = allocate_image(shape, dtype, x.device());
    const Tensor switches = context.recording() ? allocate_image(shape, DType::Int32, x.device()) : Tensor();
    context.save(switches);
    if (auto work = deferred_work(x))
      pool_convolution(out, switches, *work);
    else if (out.numel() > 0)
      launch<&Backend::max_pool>(name, x.device(), out, switches, channels_last(x.to(dtype)), Tensor(), false, window);
    return out.to(x.dtype());
  }

  void pool_convolution(const Tensor& out, const Tensor& switches, const ConvWork& work) const {
    const Backend::ConvPool spec{work.spec, {work.shape[2], work.shape[3]}, work.relu, window};
    if (launch<&Backend::conv_pool>("conv2d + max_pool2d", out.device(), out, switches, work.x, work.weight, work.bias,
                                    spec))
      return;
    const Tensor raw = run_now({work.x, work.weight, {}, work.spec, work.shape});
    launch<&Backend::max_pool>(name, out.device(), out, switches, raw, work.bias, work.relu, window);
  }

  Tensor input_gradient(const Context& context, const Tensor& g, bool relu) const {
    const Tensor source = lacks_half(g) ? widen(g) : g;
    Tensor out = allocate_image(context.input_shape(0), source.dtype(), g.device());
    if (out.numel() > 0)
      launch<&Backend::max_pool_grad>("max_pool2d gradient", g.device(), out, source, context.saved(0), relu, window);
    return out;
  }

  Gradients backward(const Context& context, const Tensor& g) const {
    if (!is_grad_enabled()) return {input_gradient(context, g, false)};
    const Shape image = context.input_shape(0);
    const Tensor switches = flatten(context.saved(0), 2);
    const Tensor planes = zeros({image[0], image[1], image[2] * image[3]}, g.options());
    return {reshape(scatter_add(planes, 2, where(switches < 0, -1 - switches, switches), flatten(g, 2)), image)};
  }
};

template <class Op>
const Op& op_of(const Node& node) {
  return static_cast<const OpNode<Op>&>(node).op;
}

/// The gradients of a convolution's three inputs straight from the pool's, if the device has such a kernel.
std::optional<Gradients> through_convolution(const Context& conv, const Backend::ConvPool& spec, const Tensor& g,
                                             const Tensor& switches) {
  const Tensor x = conv.saved(0), weight = conv.saved(1);
  if (lacks_half(g) || g.numel() == 0 || x.numel() == 0) return {};
  Gradients out{conv.needs(0) ? allocate_image(x.shape(), g.dtype(), g.device()) : Tensor(),
                conv.needs(1) ? allocate_image(weight.shape(), g.dtype(), g.device()) : Tensor(),
                conv.needs(2) ? backend::allocate({weight.size(0)}, g.dtype(), g.device()) : Tensor()};
  if (!launch<&Backend::conv_pool_grad>("conv2d + max_pool2d gradient", g.device(), out[0], out[1], out[2], g, switches,
                                        channels_last(x), channels_last(weight), spec))
    return {};
  return out;
}

/// A dilation wider than the image can step right over it.
bool every_window_has_a_pixel(int64_t size, int64_t count, int64_t stride, int64_t padding, int64_t dilation) {
  for (int64_t i = 0; dilation > size && i < count && i * stride < padding; ++i)
    if (dilation - 1 - (padding - i * stride - 1) % dilation >= size) return false;
  return true;
}

/// The kernels work on floats, which do not hold every int64. They do hold each value's rank within its plane.
Tensor pool_by_rank(const MaxPool& op, const Tensor& x) {
  const auto [values, order] = sort(flatten(x, 2));
  const Tensor winners = apply(op, reshape(argsort(order), x.shape()));
  return reshape(gather(values, 2, flatten(winners, 2)), op.shape);
}

}  // namespace

int64_t pooled_size(int64_t size, int64_t span, int64_t stride, int64_t padding, bool ceil_mode) {
  const int64_t room = size + 2 * padding - span + (ceil_mode ? stride - 1 : 0);
  const int64_t count = room < 0 ? 0 : room / stride + 1;
  return ceil_mode && (count - 1) * stride >= size + padding ? count - 1 : count;  // none may start in the padding
}

Fused fuse_pool_gradient(const Rewind& pass, Node& node, const Tensor& gradient) {
  auto next_if = [&](const Node& from, const char* name) {
    Node* input = pass.private_input(from);
    return input && input->name() == name ? input : nullptr;
  };
  const char* name = node.name();
  Node* pool = name == MaxPool::name ? &node : name == relu_name ? next_if(node, MaxPool::name) : nullptr;
  if (!pool) return {};
  Node* inner_relu = next_if(*pool, relu_name);
  Node* last = inner_relu ? inner_relu : pool;
  const bool relu = inner_relu || pool != &node;
  const auto& op = op_of<MaxPool>(*pool);
  const Context pool_context(pool, pass.wanted);

  if (Node* conv = next_if(*last, Conv::forward_name)) {
    const Backend::ConvPool spec{op_of<Conv>(*conv).spec, {conv->shape[2], conv->shape[3]}, relu, op.window};
    if (auto gradients = through_convolution(Context(conv, pass.wanted), spec, gradient, pool_context.saved(0)))
      return {conv, std::move(*gradients)};
  }
  return {last, {op.input_gradient(pool_context, gradient, relu)}};
}

}  // namespace detail

Tensor max_pool2d(const Tensor& x, Pair kernel_size, const MaxPoolOptions& options) {
  if (x.dim() == 3) return squeeze(max_pool2d(unsqueeze(x, 0), kernel_size, options), 0);
  const backend::Window w{kernel_size, options.stride.value_or(kernel_size), options.dilation, options.padding};
  detail::require_window("max_pool2d", x, w);
  require(w.before.h <= w.kernel.h / 2 && w.before.w <= w.kernel.w / 2,
          "max_pool2d: padding {} must be at most half of the kernel {}", w.before, w.kernel);
  const Pair size = detail::image_size(x), span = detail::reach(w);
  require(size.h * size.w <= INT32_MAX, "max_pool2d: an image of {} has more than 2^31 pixels", size);
  const Pair out{detail::pooled_size(size.h, span.h, w.stride.h, w.before.h, options.ceil_mode),
                 detail::pooled_size(size.w, span.w, w.stride.w, w.before.w, options.ceil_mode)};
  require(out.h > 0 && out.w > 0, "max_pool2d: a kernel that spans {} is larger than the image {}", span, size);
  require(detail::every_window_has_a_pixel(size.h, out.h, w.stride.h, w.before.h, w.dilation.h) &&
              detail::every_window_has_a_pixel(size.w, out.w, w.stride.w, w.before.w, w.dilation.w),
          "max_pool2d: with dilation {}, a window misses the image {} and holds only padding", w.dilation, size);
  const detail::MaxPool op{detail::with_after(w, size, out), {x.size(0), x.size(1), out.h, out.w}};
  return x.dtype() == DType::Int64 ? detail::pool_by_rank(op, x) : apply(op, x);
}

}  // namespace reel
