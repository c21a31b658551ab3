#pragma once

#include <tuple>

#include "ops/cases.h"

namespace reel::test {

using Outputs = std::vector<Tensor>;

enum Trait : unsigned {
  View = 1,       ///< its result shares the memory of its input
  MayAlias = 2,   ///< it may, or may not
  ReadsBack = 4,  ///< it cannot be captured
  Random = 8,     ///< the stored values say nothing of its own
};

/// One op. Its arguments come from the row of the same name in table/, in the order of its parameters.
struct Row {
  template <class Result, class... Parameters>
  Row(const char* row_name, Result (*function)(Parameters...), unsigned row_traits = 0)
      : name(row_name), traits(row_traits), call([function](Arguments& arguments) {
          // Braces read the arguments from left to right.
          return outputs(std::apply(
              function, std::tuple<std::decay_t<Parameters>...>{arguments.next<std::decay_t<Parameters>>()...}));
        }) {}

  /// The name without its ":variant".
  std::string op() const { return name.substr(0, name.find(':')); }

  std::string name;
  unsigned traits;
  std::function<Outputs(Arguments&)> call;

 private:
  static Outputs outputs(Outputs tensors) { return tensors; }
  static Outputs outputs(const Tensor& result) { return {result}; }
  static Outputs outputs(const Ranked& ranked) { return {ranked.values, ranked.indices}; }
  static Outputs outputs(bool answer) { return {tensor(answer)}; }
};

const std::vector<Row>& op_table();

}  // namespace reel::test
