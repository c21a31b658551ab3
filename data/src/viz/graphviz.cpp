#include "reel/data/viz/graphviz.h"

#include "reel/core/autograd.h"
#include "viz/drawing.h"

namespace reel::viz {
namespace {

std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const char c : printable(text)) {
    if (c == '"' || c == '\\' || c == '\n') result += '\\';
    if (c == '&')
      result += "&amp;";  // dot reads HTML's entities in any label
    else
      result += c == '\n' ? 'n' : c;
  }
  return result + '"';
}

/// The nodes of one scope, and the scopes inside it.
struct Cluster {
  std::vector<std::string> nodes;
  std::map<std::string, std::unique_ptr<Cluster>> inner;

  Cluster& at(std::string_view path) {
    if (path.empty()) return *this;
    const size_t slash = path.find('/');
    std::unique_ptr<Cluster>& child = inner[std::string(path.substr(0, slash))];
    if (!child) child = std::make_unique<Cluster>();
    return slash == std::string_view::npos ? *child : child->at(path.substr(slash + 1));
  }

  std::string text(const std::string& indent, int& clusters) const {
    std::string result;
    for (const std::string& node : nodes) result += indent + node;
    for (const auto& [name, child] : inner) {
      result += fmt::format("{0}subgraph cluster_{1} {{\n{0}  label={2};\n", indent, clusters++, quoted(name));
      result += child->text(indent + "  ", clusters);
      result += indent + "}\n";
    }
    return result;
  }
};

}  // namespace

std::string to_dot(const Tensor& output) {
  const std::vector<TapeEntry> tape = tape_of(output);
  Cluster top;
  std::string edges;
  for (size_t i = 0; i < tape.size(); ++i) {
    const TapeEntry& entry = tape[i];
    const bool leaf = entry.op == "leaf";
    const std::string what = entry.name.empty() ? entry.op : leaf ? entry.name : entry.name + " = " + entry.op;
    const std::string label = quoted(fmt::format("{}\n{} {}", what, entry.dtype, entry.shape));
    top.at(entry.scope).nodes.push_back(fmt::format("n{} [label={}{}];\n", i, label, leaf ? ", shape=ellipse" : ""));
    for (const size_t input : entry.inputs) edges += fmt::format("  n{} -> n{};\n", input, i);
  }
  int clusters = 0;
  return "digraph tape {\n  node [shape=box];\n" + top.text("  ", clusters) + edges + "}\n";
}

}  // namespace reel::viz
