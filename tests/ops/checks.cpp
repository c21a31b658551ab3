// What is asked of every row of the op table. `test_ops -c conv2d` runs one row.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>
#include <sstream>

#include "ops/table.h"
#include "reel/core/autograd.h"
#include "reel/core/backend/launch.h"
#include "support/testing.h"

namespace reel::test {
namespace {

using Arrange = Tensor (*)(const Tensor&);

Tensor as_it_is(const Tensor& x) { return x; }

Tensor column_major(const Tensor& x) {
  Dims reversed;
  for (int64_t d = x.dim() - 1; d >= 0; --d) reversed.push_back(d);
  return permute(permute(x, reversed).contiguous(), reversed);
}

Tensor channels_last(const Tensor& x) { return x.dim() < 3 ? x : movedim(movedim(x, 1, -1).contiguous(), -1, 1); }

/// A view of `whole` with the values of x. What lies around it is NaN or large, so reading there shows.
template <class Part>
Tensor inside(const Shape& whole, const Tensor& x, const Part& part) {
  return part(full(whole, is_floating(x.dtype()) ? NAN : 99, x.options())).copy_(x);
}

Tensor offset(const Tensor& x) {
  return inside({x.numel() + 4}, x, [&](const Tensor& all) { return slice(all, 0, 3, -1).reshape(x.shape()); });
}

Tensor strided(const Tensor& x) {
  return inside(x.shape().inserted(x.dim(), 2), x, [](const Tensor& all) { return select(all, -1, 1); });
}

Tensor gapped_rows(const Tensor& x) {
  if (x.dim() == 0) return x;
  return inside(x.shape().with(x.dim() - 1, x.size(-1) + 3), x,
                [](const Tensor& all) { return slice(all, -1, 1, -2); });
}

template <int dim>
Tensor broadcast(const Tensor& x) {
  return x.dim() == 0 || x.numel() == 0 ? x : expand(narrow(x, dim, 0, 1), x.shape());
}

/// The tensors of a case, by argument. The floating-point ones require gradients if the case has any.
std::vector<Tensor> inputs_of(const Case& sample, const std::function<Tensor(const Tensor&)>& arrange = as_it_is) {
  std::vector<Tensor> inputs;
  for (const Field& field : sample.arguments) {
    Tensor x = field.dtype ? arrange(field.to_tensor()).detach() : Tensor();
    if (x.defined() && is_floating(x.dtype()) && !sample.gradients.empty()) x.requires_grad_();
    inputs.push_back(x);
  }
  return inputs;
}

Outputs call(const Row& row, const Case& sample, const std::vector<Tensor>& inputs) {
  manual_seed(1);
  Arguments arguments(sample.arguments, inputs);
  Outputs outputs = row.call(arguments);
  if (!arguments.exhausted()) throw std::invalid_argument("the case has more arguments than the op takes");
  return outputs;
}

/// The gradient that output k is given: that of upstream() in reference.py.
Tensor upstream(const Tensor& output, int64_t k) {
  const Tensor i = arange(output.numel(), {.device = output.device()});
  return (((7 * i + 3 * k) % 11 - 4) / 4).to(output.dtype()).reshape(output.shape());
}

struct Outcome {
  Outputs outputs;
  std::vector<Tensor> gradients;
};

Outcome run(const Row& row, const Case& sample, const std::vector<Tensor>& inputs,
            Arrange arrange_upstream = as_it_is) {
  Outcome outcome{.outputs = call(row, sample, inputs), .gradients = {}};
  for (size_t k = 0; k < outcome.outputs.size(); ++k) {
    const Tensor& output = outcome.outputs[k];
    if (output.requires_grad())
      output.backward(arrange_upstream(upstream(output, int64_t(k))), {.retain_graph = outcome.outputs.size() > 1});
  }
  for (const Tensor& x : inputs)
    if (x.defined() && x.requires_grad()) outcome.gradients.push_back(x.grad().defined() ? x.grad() : zeros_like(x));
  return outcome;
}

/// Set by the narrowest float type that the case involves, and by the size of the result.
Tolerance tolerance(const Case& sample, const std::vector<double>& expected) {
  double step = 1e-9, scale = 1;
  for (const auto* fields : {&sample.arguments, &sample.outputs})
    for (const Field& field : *fields)
      step = std::max(step, field.dtype == DType::Float32    ? 1e-5
                            : field.dtype == DType::Float16  ? 4e-3
                            : field.dtype == DType::BFloat16 ? 3e-2
                                                             : 0);
  for (const double value : expected)
    if (std::abs(value) < 100) scale = std::max(scale, std::abs(value));
  return {.rtol = step, .atol = step * scale};
}

Verdict matches(const Case& sample, const Tensor& actual, const Field& field, bool with_values) {
  if (actual.shape() != field.shape || actual.dtype() != field.dtype)
    return {fmt::format("{}{} instead of {}{}", actual.dtype(), actual.shape(), *field.dtype, field.shape)};
  if (!with_values) return {};
  if (!is_floating(actual.dtype())) return identical(actual, field.to_tensor());
  std::vector<double> expected = field.numbers();
  // Where PyTorch has no gradient to offer, any will do. An infinite one may have met a 0 on its way.
  if (field.name == "grad") {
    const std::vector<double> values = actual.to_vector<double>();
    for (size_t i = 0; i < values.size(); ++i)
      if (std::isnan(expected[i]) || (std::isinf(expected[i]) && std::isnan(values[i]))) expected[i] = values[i];
  }
  Tolerance allowed = tolerance(sample, expected);
  if (field.name == "grad" && field.dtype == DType::Float32) allowed.atol *= 5;  // terms cancel in a norm's gradient
  return close(actual, expected, allowed);
}

Verdict matches(const Row& row, const Case& sample, const Outcome& outcome) {
  for (const bool gradients : {false, true}) {
    const std::vector<Tensor>& actual = gradients ? outcome.gradients : outcome.outputs;
    const std::vector<Field>& expected = gradients ? sample.gradients : sample.outputs;
    if (actual.size() != expected.size())
      return {fmt::format("{} results instead of {}", actual.size(), expected.size())};
    for (size_t i = 0; i < actual.size(); ++i)
      if (const Verdict verdict = matches(sample, actual[i], expected[i], !(row.traits & Random)); !verdict)
        return {fmt::format("{} {}: {}", expected[i].name, i, verdict.fault)};
  }
  return {};
}

Verdict agree(const Case& sample, const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  for (size_t i = 0; i < expected.size(); ++i)
    if (Verdict verdict = close(actual.at(i), expected[i], tolerance(sample, expected[i].to_vector<double>()));
        !verdict)
      return verdict;
  return {};
}

Verdict untouched(const Case& sample, const std::vector<Tensor>& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i)
    if (inputs[i].defined() && !identical(inputs[i], sample.arguments[i].to_tensor()))
      return {sample.arguments[i].name + " was changed"};
  return {};
}

/// Runs `check` on the cases whose kind is among `kinds`.
void for_each_case(const std::string& kinds, const std::function<Verdict(const Row&, const Case&)>& check) {
  for (const Row& row : op_table()) {
    const auto found = all_cases().find(row.name);
    if (found == all_cases().end()) continue;
    DYNAMIC_SECTION(row.name) {
      for (const Case& sample : found->second) {
        if (kinds.find(sample.kind) == std::string::npos) continue;
        INFO(sample.text);
        Verdict verdict;
        try {
          verdict = check(row, sample);
        } catch (const Error& error) {
          verdict.fault = std::string("threw: ") + error.what();
        }
        CHECK(verdict);
      }
    }
  }
}

constexpr const char* valid = "smooth plain dtypes special empty large";

/// Lets a step run as capture() would, and throws at anything that a graph could not hold.
struct StrictRecorder : Recorder {
  void kernel(const char* /*name*/, Device /*device*/) override {}
  void tensor(const Tensor& /*argument*/) override {}
  void number(double /*argument*/) override {}
  void created(const detail::Storage& /*storage*/) override {}
  void effect(std::function<void()> /*action*/) override {}
  const void* slot(const void* /*value*/, size_t /*bytes*/, std::function<void(void*)> /*refill*/) override {
    return nullptr;
  }
  void refuse(const char* what, const char* /*advice*/) override { fail("cannot be captured: {}", what); }
};

/// The functions that a header declares at the start of a line.
std::vector<std::string> declared_in(const std::string& header) {
  std::vector<std::string> names;
  std::istringstream lines(read_file(header));
  for (std::string line; std::getline(lines, line);) {
    const size_t open = line.find('(');
    if (open == std::string::npos || !std::isalpha(line[0]) || line.starts_with("template")) continue;
    const size_t start = line.rfind(' ', open) + 1;
    names.push_back(line.substr(start, open - start));
  }
  return names;
}

}  // namespace

TEST_CASE("every op has a row, and every row has cases") {
  std::set<std::string> ops, rows;
  for (const Row& row : op_table()) {
    INFO(row.name << " needs a row in table/, and a run of reference.py");
    CHECK(all_cases().contains(row.name));
    ops.insert(row.op());
    rows.insert(row.name);
  }
  for (const auto& [name, cases] : all_cases()) {
    INFO(name << " needs a row in table.cpp");
    CHECK(rows.contains(name));
  }
  size_t declared = 0;
  for (const auto& header : std::filesystem::directory_iterator(source_path("core/include/reel/core/ops")))
    for (const std::string& name : declared_in(header.path())) {
      INFO(name << " of " << header.path().filename() << " needs a row in table.cpp");
      CHECK(ops.contains(name));
      ++declared;
    }
  CHECK(declared > rows.size() / 2);
}

TEST_CASE("values, dtypes and gradients are PyTorch's", "[device]") {
  for_each_case(valid, [](const Row& row, const Case& sample) {
    const std::vector<Tensor> inputs = inputs_of(sample);
    const Verdict verdict = matches(row, sample, run(row, sample, inputs));
    return verdict ? untouched(sample, inputs) : verdict;
  });
}

TEST_CASE("they are the same without the fast paths, and without a tape", "[device]") {
  for_each_case("plain large", [](const Row& row, const Case& sample) {
    const Outputs untaped = [&] {
      const NoGrad no_grad;
      return call(row, sample, inputs_of(sample));
    }();
    const PlainPaths plain;
    const Outcome outcome = run(row, sample, inputs_of(sample));
    const Verdict verdict = matches(row, sample, outcome);
    return verdict && !row.name.starts_with("empty") ? agree(sample, untaped, outcome.outputs) : verdict;
  });
}

TEST_CASE("layout changes no result", "[device]") {
  static const std::pair<const char*, Arrange> layouts[] = {{"column-major", column_major},
                                                            {"channels-last", channels_last},
                                                            {"offset", offset},
                                                            {"strided", strided},
                                                            {"with gaps between rows", gapped_rows}};
  for_each_case("plain dtypes empty large", [](const Row& row, const Case& sample) -> Verdict {
    for (const auto& [name, arrange] : layouts) {
      if (sample.kind != "plain" && sample.kind != "large" && arrange != strided) continue;
      if (const Verdict verdict = matches(row, sample, run(row, sample, inputs_of(sample, arrange), arrange)); !verdict)
        return {fmt::format("{}: {}", name, verdict.fault)};
    }
    size_t turn = 0;
    const auto each_another = [&](const Tensor& x) { return layouts[turn++ % std::size(layouts)].second(x); };
    return matches(row, sample, run(row, sample, inputs_of(sample, each_another)));
  });
}

TEST_CASE("a broadcast input acts as its copy does", "[device]") {
  for_each_case("plain large", [](const Row& row, const Case& sample) -> Verdict {
    if (row.name.starts_with("empty") || row.name == "multinomial") return {};
    for (const Arrange spread : {broadcast<0>, broadcast<-1>}) {
      const Outcome actual = run(row, sample, inputs_of(sample, spread));
      const Outcome expected =
          run(row, sample, inputs_of(sample, [&](const Tensor& x) { return spread(x).contiguous(); }));
      if (Verdict verdict = agree(sample, actual.outputs, expected.outputs); !verdict) return verdict;
      if (Verdict verdict = agree(sample, actual.gradients, expected.gradients); !verdict) return verdict;
    }
    return {};
  });
}

TEST_CASE("first and second derivatives agree with finite differences", "[device]") {
  for_each_case("smooth", [](const Row& row, const Case& sample) -> Verdict {
    if (sample.gradients.empty()) return {};
    const auto function = [&](const std::vector<Tensor>& inputs) {
      std::vector<Tensor> parts;
      for (const Tensor& output : call(row, sample, inputs))
        if (output.requires_grad()) parts.push_back(output.reshape({output.numel()}));
      require(!parts.empty(), "no result requires a gradient");
      return cat(parts);
    };
    gradcheck(function, inputs_of(sample), {.atol = 1e-6, .rtol = 1e-5});
    gradgradcheck(function, inputs_of(sample), {.atol = 1e-6, .rtol = 1e-5});
    return {};
  });
}

TEST_CASE("views share memory, and other results are new and can be written to", "[device]") {
  for_each_case("plain", [](const Row& row, const Case& sample) -> Verdict {
    if (row.traits & MayAlias) return {};
    const NoGrad no_grad;
    for (const Arrange arrange : {as_it_is, channels_last}) {
      const std::vector<Tensor> inputs = inputs_of(sample, arrange);
      for (const Tensor& output : call(row, sample, inputs)) {
        if (!(row.traits & View))
          output.fill_(1);
        else if (output.impl().storage.get() != inputs[0].impl().storage.get())
          return {"the view is a copy"};
      }
      if (Verdict verdict = untouched(sample, inputs); !verdict) return verdict;
    }
    return {};
  });
}

TEST_CASE("no op reads back, uploads, or makes a NaN on its way", "[device]") {
  for_each_case("smooth", [](const Row& row, const Case& sample) -> Verdict {
    if (!(row.traits & ReadsBack)) {
      const std::vector<Tensor> inputs = inputs_of(sample);
      StrictRecorder strict;
      const detail::ModeGuard<&detail::ThreadState::recorder> recording(&strict);
      run(row, sample, inputs);
    }
    for (const auto* fields : {&sample.outputs, &sample.gradients})
      for (const Field& field : *fields)
        if (std::ranges::count(field.words, "nan") > 0) return {};
    const DetectAnomaly watching;
    return matches(row, sample, run(row, sample, inputs_of(sample)));
  });
}

TEST_CASE("misuse is an error that names the op", "[device]") {
  for_each_case("misuse", [](const Row& row, const Case& sample) {
    // Operators and writes report as the function that they stand for.
    const bool alias = row.name.starts_with("operator") || row.name.ends_with('_') || row.name.ends_with("_like");
    const auto attempt = [&] { call(row, sample, inputs_of(sample)); };
    if (throws(attempt, "cannot make a tensor of shape")) return Verdict();
    return throws(attempt, alias ? "" : row.op());
  });
}

TEST_CASE("an undefined tensor, or one on another device, is an error", "[device]") {
  for_each_case("smooth", [](const Row& row, const Case& sample) -> Verdict {
    std::vector<Tensor> inputs = inputs_of(sample);
    const auto first = std::ranges::find_if(inputs, &Tensor::defined);
    if (first == inputs.end()) return {};
    const auto attempt = [&] { call(row, sample, inputs).at(0).shape(); };
    const auto sized = std::ranges::count_if(inputs, [](const Tensor& x) { return x.defined() && x.dim() > 0; });
    if (device().is_cuda() && first->dim() > 0 && sized > 1 && row.name != "copy_") {
      *first = first->to(Device::cpu());
      if (Verdict verdict = throws(attempt, "cpu", "cuda"); !verdict) return verdict;
    }
    *first = Tensor();
    return throws(attempt);
  });
}

}  // namespace reel::test
