// The cases that reference.py writes, one a line: the op, the kind of case, its arguments in order, and what PyTorch
// made of them.
//
//   sum plain | x=float32[2] 1 2 | dim=0 | keepdim= | out=float32[] 3 | grad=float32[2] -1 -1
//
// An argument is a tensor, some words, or nothing (the default). The gradients are those of the floating-point tensors
// among the arguments, in order.
#pragma once

#include "reel/core/ops.h"

namespace reel::test {

struct Field {
  std::string name;
  std::optional<DType> dtype;  ///< set for a tensor
  Shape shape;
  std::vector<std::string> words;

  bool absent() const { return !dtype && words.empty(); }
  bool has_values() const { return std::ssize(words) == shape.product(); }
  std::vector<double> numbers() const;
  /// A new, contiguous tensor on the device under test.
  Tensor to_tensor() const;
};

struct Case {
  std::string kind;  ///< see KINDS in draw.py
  std::string text;  ///< where it is, and its start, for messages
  std::vector<Field> arguments, outputs, gradients;
};

/// Those of the file that REEL_OP_CASES names, or else the stored ones, by row.
const std::map<std::string, std::vector<Case>>& all_cases();

/// Hands a case's arguments to an op, as the types that its parameters ask for.
class Arguments {
 public:
  /// `tensors` has an entry for each field, undefined where that is not a tensor.
  Arguments(const std::vector<Field>& fields, const std::vector<Tensor>& tensors)
      : fields_(fields), tensors_(tensors) {}

  template <class T>
  T next() {
    T value{};
    read(value);
    return value;
  }
  bool exhausted() const { return next_ == fields_.size(); }

 private:
  /// An options struct takes an argument for each of its fields.
  template <class T>
  void read(T& value) {
    if constexpr (std::is_same_v<T, TensorOptions> || !std::is_aggregate_v<T>) {
      if constexpr (std::is_same_v<T, TensorOptions>) value.device = target_device();
      if (!fields_.at(next_).absent()) parse(value);
      ++next_;
    } else if constexpr (requires { T{{}, {}, {}, {}, {}}; }) {
      auto& [a, b, c, d, e] = value;
      read(a), read(b), read(c), read(d), read(e);
    } else if constexpr (requires { T{{}, {}, {}, {}}; }) {
      auto& [a, b, c, d] = value;
      read(a), read(b), read(c), read(d);
    } else if constexpr (requires { T{{}, {}, {}}; }) {
      auto& [a, b, c] = value;
      read(a), read(b), read(c);
    } else if constexpr (requires { T{{}, {}}; }) {
      auto& [a, b] = value;
      read(a), read(b);
    } else {
      auto& [a] = value;
      read(a);
    }
  }

  void parse(Tensor& value) const { value = tensors_[next_]; }
  void parse(Operand& value) const;
  void parse(std::vector<Tensor>& value);
  void parse(bool& value) const { value = word() == "True"; }
  void parse(int64_t& value) const { value = std::stoll(word()); }
  void parse(double& value) const { value = std::stod(word()); }
  void parse(std::vector<int64_t>& value) const;
  void parse(Dims& value) const;
  void parse(Pair& value) const;
  void parse(Padding& value) const;
  void parse(DType& value) const;
  void parse(TensorOptions& value) const { parse(value.dtype); }
  template <class T>
  void parse(std::optional<T>& value) const {
    parse(value.emplace());
  }
  template <class T>
    requires std::is_enum_v<T>
  void parse(T& value) const {
    value = T(enumerator());
  }

  static Device target_device();
  const std::string& word() const { return fields_[next_].words.at(0); }
  int enumerator() const;

  const std::vector<Field>& fields_;
  const std::vector<Tensor>& tensors_;
  size_t next_ = 0;
};

}  // namespace reel::test
