#include "ops/cases.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "support/testing.h"

namespace reel::test {
namespace {

std::vector<std::string> words_of(const std::string& text, char separator) {
  std::vector<std::string> words;
  std::istringstream stream(text);
  for (std::string word; std::getline(stream, word, separator);)
    if (!word.empty()) words.push_back(word);
  return words;
}

DType dtype_named(const std::string& name) {
  for (int i = 0; i <= int(DType::Float64); ++i)
    if (to_string(DType(i)) == name) return DType(i);
  throw std::invalid_argument("no dtype is called " + name);
}

Field parse_field(const std::string& text) {
  Field field;
  size_t start = text.find('=') + 1;
  field.name = text.substr(1, start - 2);
  if (const size_t open = text.find('['); open != std::string::npos) {
    field.dtype = dtype_named(text.substr(start, open - start));
    start = text.find(']') + 1;
    for (const std::string& size : words_of(text.substr(open + 1, start - open - 2), ','))
      field.shape.push_back(std::stoll(size));
  }
  field.words = words_of(text.substr(start), ' ');
  return field;
}

std::map<std::string, std::vector<Case>> load(const std::string& path) {
  std::map<std::string, std::vector<Case>> cases;
  int number = 0;
  for (const std::string& line : words_of(read_file(path), '\n')) {
    ++number;
    if (line.starts_with('#')) continue;
    const size_t title_end = line.find(" |");
    const std::vector<std::string> title = words_of(line.substr(0, title_end), ' ');
    Case& added = cases[title.at(0)].emplace_back();
    added.kind = title.at(1);
    added.text = fmt::format("{}:{}: {:.700}", path, number, line);
    for (const std::string& part : words_of(line.substr(title_end + 1), '|')) {
      Field field = parse_field(part);
      auto& list = field.name == "out" ? added.outputs : field.name == "grad" ? added.gradients : added.arguments;
      list.push_back(std::move(field));
    }
  }
  return cases;
}

}  // namespace

std::vector<double> Field::numbers() const {
  std::vector<double> values(words.size());
  for (size_t i = 0; i < words.size(); ++i) values[i] = std::strtod(words[i].c_str(), nullptr);
  return values;
}

Tensor Field::to_tensor() const {
  std::vector<int64_t> integers;
  if (!is_floating(*dtype))
    for (const std::string& word : words) integers.push_back(std::stoll(word));
  return (is_floating(*dtype) ? tensor(numbers()) : tensor(integers)).reshape(shape).to(*dtype).to(device());
}

const std::map<std::string, std::vector<Case>>& all_cases() {
  const char* path = std::getenv("REEL_OP_CASES");
  static const auto cases = load(path ? path : source_path("tests/ops/reference.txt"));
  return cases;
}

Device Arguments::target_device() { return device(); }

void Arguments::parse(Operand& value) const {
  if (fields_[next_].dtype)
    value = tensors_[next_];
  else if (word() == "True" || word() == "False")
    value = word() == "True";
  else if (word().find_first_of(".en") == std::string::npos)
    value = std::stoll(word());
  else
    value = std::stod(word());
}

void Arguments::parse(std::vector<Tensor>& value) {
  value.push_back(tensors_[next_]);
  while (next_ + 1 < fields_.size() && fields_[next_ + 1].name == fields_[next_].name)
    value.push_back(tensors_[++next_]);
}

void Arguments::parse(std::vector<int64_t>& value) const {
  for (const std::string& each : fields_[next_].words) value.push_back(std::stoll(each));
}

void Arguments::parse(Dims& value) const {
  for (const std::string& each : fields_[next_].words) value.push_back(std::stoll(each));
}

void Arguments::parse(Pair& value) const { value = {std::stoll(word()), std::stoll(fields_[next_].words.back())}; }

void Arguments::parse(Padding& value) const {
  if (word() == "same")
    value = Padding::Same;
  else
    parse(value.amount);
}

void Arguments::parse(DType& value) const { value = dtype_named(word()); }

int Arguments::enumerator() const {
  for (const char* names : {"none mean sum", "none tanh", "constant reflect replicate circular", "nearest bilinear"}) {
    const std::vector<std::string> list = words_of(names, ' ');
    if (const auto found = std::ranges::find(list, word()); found != list.end()) return int(found - list.begin());
  }
  throw std::invalid_argument("no enumerator is called " + word());
}

}  // namespace reel::test
