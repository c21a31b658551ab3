// Average pooling and resizing.
#include "ops/conv.h"

namespace reel {
namespace {

using backend::Resampling;

/// A linear map, so its gradient is the same op, transposed.
struct Resample {
  const char* name;
  Resampling down, across;

  Tensor forward(Context& /*context*/, const Tensor& x) const {
    auto size = [](const Resampling& spec) { return spec.transposed ? spec.inputs : spec.results; };
    const Tensor images = detail::channels_last(detail::widen(x));
    const Tensor out = backend::allocate({x.size(0), x.size(1), size(down), size(across)}, images.dtype(), x.device(),
                                         Layout::ChannelsLast);
    if (out.numel() > 0) backend::launch<&backend::Backend::resample>(name, x.device(), out, images, down, across);
    return out.to(x.dtype());
  }
  Gradients backward(const Context& /*context*/, const Tensor& g) const {
    Resample back = *this;
    back.down.transposed = back.across.transposed = !down.transposed;
    return {apply(back, g)};
  }
};

Tensor resample(const Resample& op, const Tensor& x) {
  return x.dim() == 3 ? squeeze(apply(op, unsqueeze(x, 0)), 0) : apply(op, x);
}

}  // namespace

void detail::require_pooling(const char* op, const Tensor& x, Pair output_size) {
  require_floating(op, x);
  require((x.dim() == 3 || x.dim() == 4) && x.size(-2) > 0 && x.size(-1) > 0,
          "{}: the input must be [N, C, H, W] or [C, H, W], with pixels, not {}", op, x.shape());
  require(output_size.h > 0 && output_size.w > 0, "{}: the output size must be positive, not {}", op, output_size);
}

Tensor avg_pool2d(const Tensor& x, Pair kernel_size, const AvgPoolOptions& options) {
  detail::require_pooling("avg_pool2d", x, 1);
  const Pair strides = options.stride.value_or(kernel_size);
  auto sliding = [&](int64_t size, int64_t kernel, int64_t stride, int64_t padding) {
    require(kernel > 0 && stride > 0, "avg_pool2d: kernel {} and stride {} must be positive", kernel_size, strides);
    require(padding >= 0 && padding <= kernel / 2, "avg_pool2d: padding {} must be from 0 to half of kernel {}",
            options.padding, kernel_size);
    const int64_t count = detail::pooled_size(size, kernel, stride, padding, options.ceil_mode);
    require(count > 0, "avg_pool2d: kernel {} does not fit in {} with padding {}", kernel_size, x.shape(),
            options.padding);
    return Resampling{Resampling::Kind::Sliding, size, count, kernel, stride, padding, options.count_include_pad};
  };
  return resample({"avg_pool2d", sliding(x.size(-2), kernel_size.h, strides.h, options.padding.h),
                   sliding(x.size(-1), kernel_size.w, strides.w, options.padding.w)},
                  x);
}

Tensor adaptive_avg_pool2d(const Tensor& x, Pair output_size) {
  detail::require_pooling("adaptive_avg_pool2d", x, output_size);
  if (output_size == Pair(1)) return mean(x, {-2, -1}, {.keepdim = true});
  return resample({"adaptive_avg_pool2d",
                   {Resampling::Kind::Adaptive, x.size(-2), output_size.h},
                   {Resampling::Kind::Adaptive, x.size(-1), output_size.w}},
                  x);
}

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  // To PyTorch three dimensions are a batch of sequences, so they are not taken for one image.
  require(x.dim() == 4 && x.size(2) > 0 && x.size(3) > 0,
          "interpolate: the input must be [N, C, H, W], with pixels, not {}", x.shape());
  require(options.size.has_value() != options.scale_factor.has_value(),
          "interpolate: give either size or scale_factor");
  const bool blends = options.mode == Interpolation::Bilinear;
  require(blends || !options.align_corners, "interpolate: align_corners needs the bilinear mode");
  if (blends) detail::require_floating("interpolate", x, "the input of the bilinear mode");
  const double factor = options.scale_factor.value_or(1);
  require(factor > 0 && factor < 1e9, "interpolate: scale_factor {} is out of range", factor);
  const Pair size =
      options.size.value_or(Pair(int64_t(double(x.size(2)) * factor), int64_t(double(x.size(3)) * factor)));
  require(size.h > 0 && size.w > 0, "interpolate: the output size must be positive, not {}", size);
  if (size == detail::image_size(x)) return x.clone();
  if (!is_floating(x.dtype())) {  // not every integer is a float, so it is their positions that are resized
    const Tensor positions = arange(x.size(2) * x.size(3), {.dtype = DType::Float64, .device = x.device()});
    const Tensor chosen = interpolate(reshape(positions, {1, 1, x.size(2), x.size(3)}), options).to(DType::Int64);
    return unflatten(index_select(flatten(x, 2), 2, flatten(chosen)), 2, {size.h, size.w});
  }

  auto resizing = [&](int64_t from, int64_t to) {
    Resampling spec{blends ? Resampling::Kind::Linear : Resampling::Kind::Nearest, from, to};
    if (options.align_corners) {
      spec.step = to > 1 ? double(from - 1) / double(to - 1) : 0;
    } else {
      spec.step = options.scale_factor ? 1 / factor : double(from) / double(to);
      spec.offset = 0.5;
    }
    return spec;
  };
  return resample({"interpolate", resizing(x.size(2), size.h), resizing(x.size(3), size.w)}, x);
}

}  // namespace reel
