// The only file that knows oneDNN, and the differences between its versions 2 and 3.
#include "cpu/onednn.h"

#include <oneapi/dnnl/dnnl.hpp>

namespace reel::cpu::onednn {
namespace {

using dnnl::memory;

const dnnl::engine& engine() {
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *cpu;
}

template <class Primitive, class... Hint, class... Args>
auto describe(const std::tuple<Hint...>& hint, const Args&... args) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return std::apply(
      [&](const Hint&... forward) {
#if DNNL_VERSION_MAJOR >= 3
        return typename Primitive::primitive_desc(engine(), args..., forward..., attributes);
#else
        return typename Primitive::primitive_desc(typename Primitive::desc(args...), attributes, engine(), forward...);
#endif
      },
      hint);
}

struct Plan {
  dnnl::primitive convolution, reorder;  ///< empty if declined; empty if oneDNN takes the weights as they are
  memory::desc image, output, bias, weight, packed_weight, scratchpad;
};

Plan make_plan(Pass pass, const Shape& output, const Shape& image, const Shape& weight, bool has_bias,
               const ConvSpec& spec) {
  // oneDNN 2.6 writes past its scratchpad in a strided 1x1 convolution of less than a vector of channels.
  const bool strided_1x1 = weight[2] * weight[3] == 1 && spec.window.stride != Pair(1);
  if (strided_1x1 && weight[1] % 16 != 0) return {};

  using Tag = memory::format_tag;
  auto floats = [](const memory::dims& sizes, Tag tag) { return memory::desc(sizes, memory::data_type::f32, tag); };
  auto both = [](Pair pair, int64_t less = 0) { return memory::dims{pair.h - less, pair.w - less}; };
  memory::dims filters(weight.begin(), weight.end());
  if (spec.groups > 1) filters = {spec.groups, weight[0] / spec.groups, weight[1], weight[2], weight[3]};
  Plan plan;
  plan.image = floats({image.begin(), image.end()}, Tag::nhwc);
  plan.output = floats({output.begin(), output.end()}, Tag::nhwc);
  plan.weight = floats(filters, spec.groups > 1 ? Tag::gohwi : Tag::ohwi);
  if (has_bias) plan.bias = floats({weight[0]}, Tag::x);
  const memory::desc any = floats(filters, Tag::any);
  const Window& w = spec.window;
  const memory::dims stride = both(w.stride), gaps = both(w.dilation, 1), before = both(w.before),
                     after = both(w.after);
  constexpr auto direct = dnnl::algorithm::convolution_direct;

  const auto forward =
      describe<dnnl::convolution_forward>(std::tuple(), dnnl::prop_kind::forward_training, direct, plan.image, any,
                                          plan.bias, plan.output, stride, gaps, before, after);
  dnnl::primitive_desc chosen = forward;
  if (pass == Pass::InputGrad)
    chosen = describe<dnnl::convolution_backward_data>(std::tuple(forward), direct, plan.image, any, plan.output,
                                                       stride, gaps, before, after);
  if (pass == Pass::WeightGrad)
    chosen = describe<dnnl::convolution_backward_weights>(std::tuple(forward), direct, plan.image, any, plan.output,
                                                          stride, gaps, before, after);
  if (std::string_view(chosen.impl_info_str()).starts_with("ref")) return {};

  plan.convolution = dnnl::primitive(chosen);
  plan.scratchpad = chosen.scratchpad_desc();
  plan.packed_weight = pass == Pass::WeightGrad ? chosen.diff_weights_desc(0) : chosen.weights_desc(0);
  if (plan.packed_weight != plan.weight) {
    const bool unpacks = pass == Pass::WeightGrad;
    plan.reorder = dnnl::reorder(dnnl::reorder::primitive_desc(engine(), unpacks ? plan.packed_weight : plan.weight,
                                                               engine(), unpacks ? plan.weight : plan.packed_weight));
  }
  return plan;
}

const Plan* plan_for(Pass pass, const Shape& output, const Shape& image, const Shape& weight, bool has_bias,
                     const ConvSpec& spec) {
  constexpr size_t most_plans = 512;
  static thread_local std::map<std::vector<int64_t>, Plan> plans;
  const Window& w = spec.window;
  std::vector<int64_t> key{int64_t(pass), int64_t(has_bias), num_threads(), spec.groups, w.stride.h,
                           w.stride.w,    w.dilation.h,      w.dilation.w,  w.before.h,  w.before.w};
  for (const Shape& shape : {output, image, weight}) key.insert(key.end(), shape.begin(), shape.end());
  if (const auto found = plans.find(key); found != plans.end()) return &found->second;
  if (plans.size() == most_plans) plans.clear();
  Plan plan;
  try {
    plan = make_plan(pass, output, image, weight, has_bias, spec);
  } catch (const dnnl::error& error) {
    if (error.status != dnnl_unimplemented && error.status != dnnl_invalid_arguments)
      fail("conv2d: oneDNN: {}", error.what());
  }
  return &(plans[key] = plan);
}

}  // namespace

bool convolve(Pass pass, const Tensor& output, const Tensor& image, const Tensor& weight, const Tensor& bias,
              const ConvSpec& spec) {
  if (image.dtype() != DType::Float32 || std::max(output.numel(), image.numel()) > INT32_MAX / 4) return false;
  void *y = address(output), *x = address(image), *w = address(weight), *b = address(bias);
  const Plan& plan = *plan_for(pass, output.shape(), image.shape(), weight.shape(), b != nullptr, spec);
  if (!plan.convolution) return false;

  const Scratch<std::byte> scratchpad(plan.scratchpad.get_size()),
      repacked(plan.reorder ? plan.packed_weight.get_size() : 0);
  const memory given(plan.weight, engine(), w), packed(plan.packed_weight, engine(), plan.reorder ? repacked.get() : w);
  std::unordered_map<int, memory> arguments{
      {pass == Pass::InputGrad ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, {plan.image, engine(), x}},
      {pass == Pass::WeightGrad ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, packed},
      {pass == Pass::Forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, {plan.output, engine(), y}},
      {DNNL_ARG_SCRATCHPAD, {plan.scratchpad, engine(), scratchpad.get()}}};
  if (b) arguments[DNNL_ARG_BIAS] = {plan.bias, engine(), b};
  dnnl::stream stream(engine());
  if (plan.reorder && pass != Pass::WeightGrad)
    plan.reorder.execute(stream, {{DNNL_ARG_FROM, given}, {DNNL_ARG_TO, packed}});
  plan.convolution.execute(stream, arguments);
  if (plan.reorder && pass == Pass::WeightGrad)
    plan.reorder.execute(stream, {{DNNL_ARG_FROM, packed}, {DNNL_ARG_TO, given}});
  stream.wait();
  return true;
}

void multiply(float* out, const float* a, Matrix a_layout, const float* b, Matrix b_layout, int64_t m, int64_t n,
              int64_t k, bool accumulate) {
  const dnnl_status_t status = dnnl_sgemm(a_layout.column_major ? 'T' : 'N', b_layout.column_major ? 'T' : 'N', m, n, k,
                                          1, a, a_layout.leading, b, b_layout.leading, accumulate ? 1 : 0, out, n);
  require(status == dnnl_success, "matmul: oneDNN failed with status {}", int(status));
}

}  // namespace reel::cpu::onednn
