#pragma once

#include "reel/core/modes.h"
#include "reel/core/tensor.h"

namespace reel {

struct GradOptions {
  Tensor grad_output{};  ///< needed unless the output is a single value
  bool retain_graph = false;
  bool create_graph = false;  ///< implies retain_graph
  bool allow_unused = false;  ///< an input that the output does not depend on gets an undefined gradient
};

/// The gradients of `output` with respect to `inputs`. No tensor's grad() changes.
std::vector<Tensor> grad(const Tensor& output, const std::vector<Tensor>& inputs, const GradOptions& options = {});

using TensorFunction = std::function<Tensor(const std::vector<Tensor>&)>;

/// function(inputs), keeping none of its intermediates: backward runs it again, with the same random numbers.
/// Parameters that it uses without being passed them get their gradients too. What it refers to must outlive backward.
Tensor checkpoint(TensorFunction function, const std::vector<Tensor>& inputs);

struct GradcheckOptions {
  double eps = 1e-6;
  double atol = 1e-5;
  double rtol = 1e-3;
};

/// Compares the gradients for those `inputs` that require one, which must be float64, with central differences.
/// Throws, naming the worst entry, where they differ.
void gradcheck(const TensorFunction& function, const std::vector<Tensor>& inputs, const GradcheckOptions& options = {});
/// The same for second derivatives.
void gradgradcheck(const TensorFunction& function, const std::vector<Tensor>& inputs,
                   const GradcheckOptions& options = {});

struct TapeEntry {
  std::string op;     ///< "leaf" for a tensor that no op made
  std::string name;   ///< from Tensor::named, or empty
  std::string scope;  ///< such as "encoder/layer1", or empty
  Shape shape;
  DType dtype = DType::Float32;
  std::vector<size_t> inputs;  ///< positions of earlier entries
};

/// The recorded ops that `output` depends on, in the order they ran.
std::vector<TapeEntry> tape_of(const Tensor& output);

}  // namespace reel
