#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ostream>

#include "reel/core/op.h"
#include "reel/core/ops.h"

namespace reel {
namespace {

constexpr int64_t most_in_full = 1000, edge = 3;
constexpr size_t line_width = 80;
constexpr std::string_view opening = "tensor(";

/// All in one notation, so that columns line up.
std::vector<std::string> float_cells(const std::vector<double>& values) {
  double smallest = INFINITY, largest = 0;
  bool whole = true;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    smallest = std::min(smallest, std::abs(value));
    largest = std::max(largest, std::abs(value));
    whole = whole && value == std::floor(value);
  }
  const bool scientific = largest > 1e8 || (!whole && (smallest < 1e-4 || largest / smallest > 1e3));
  std::vector<std::string> cells;
  for (const double value : values) {
    if (!std::isfinite(value))
      cells.emplace_back(std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
    else
      cells.push_back(fmt::format(fmt::runtime(scientific ? "{:.4e}" : whole ? "{:.0f}." : "{:.4f}"), value));
  }
  return cells;
}

std::vector<std::string> cells_of(const Tensor& x) {
  if (is_floating(x.dtype())) return float_cells(x.to_vector<double>());
  std::vector<std::string> cells;
  for (const int64_t value : x.to_vector<int64_t>())
    cells.push_back(x.dtype() == DType::Bool ? fmt::to_string(value != 0) : fmt::to_string(value));
  return cells;
}

class Printer {
 public:
  explicit Printer(Tensor x) : whole_(x.shape()) {
    if (x.numel() > most_in_full)
      for (int64_t d = 0; d < x.dim(); ++d)
        if (x.size(d) > 2 * edge) x = cat({slice(x, d, 0, edge), slice(x, d, -edge)}, d);
    shown_ = x.shape();
    cells_ = cells_of(x);
    for (const std::string& cell : cells_) width_ = std::max(width_, cell.size());
  }

  bool shortened() const { return shown_ != whole_; }

  void write(std::string& text, int64_t dim = 0) {
    if (dim == shown_.size()) {
      text += fmt::format("{:>{}}", cells_[next_++], width_);
      return;
    }
    const size_t indent = opening.size() + dim + 1, below = shown_.size() - 1 - dim;
    const size_t per_line = below > 0 ? 1 : std::max<size_t>((line_width - indent) / (width_ + 2), 1);
    size_t written = 0;
    const auto separate = [&] {
      if (written > 0)
        text +=
            written % per_line ? ", " : "," + std::string(std::max<size_t>(below, 1), '\n') + std::string(indent, ' ');
      ++written;
    };
    text += '[';
    for (int64_t i = 0; i < shown_[dim]; ++i) {
      separate();
      if (i == edge && shown_[dim] != whole_[dim]) {
        text += "...";
        separate();
      }
      write(text, dim + 1);
    }
    text += ']';
  }

 private:
  Shape whole_, shown_;
  std::vector<std::string> cells_;
  size_t width_ = 0, next_ = 0;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "tensor(undefined)";
  const detail::ForwardMode plain;
  std::string text(opening);
  Printer printer(tensor.detach());
  if (tensor.numel() == 0)
    text += "[]";
  else
    printer.write(text);
  if (printer.shortened() || (tensor.numel() == 0 && tensor.dim() > 1)) text += ", shape=" + to_string(tensor.shape());
  if (tensor.dtype() != DType::Float32) text += ", dtype=" + to_string(tensor.dtype());
  if (!tensor.device().is_cpu()) text += ", device=" + to_string(tensor.device());
  if (tensor.requires_grad())
    text += tensor.is_leaf() ? ", requires_grad=true" : fmt::format(", grad_fn={}", tensor.impl().node->name());
  return text + ")";
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) { return stream << to_string(tensor); }

}  // namespace reel
