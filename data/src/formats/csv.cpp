// Tables with one image in each row, as spreadsheets, pandas, NumPy and R write them.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <set>

#include "formats/formats.h"
#include "formats/spool.h"
#include "reel/core/ops/creation.h"
#include "reel/core/ops/views.h"
#include "reel/data/limits.h"

namespace reel::data {
namespace {

using Fields = std::vector<std::string>;

constexpr int64_t fewest_pixels = 16;  ///< a narrower row is a title or a remark

class Lines {
 public:
  explicit Lines(const std::string& path) : input_(open_unpacked(path)) {
    const std::string_view head = input_->peek(256);
    if (!mishap(head).empty()) input_->reject_as_not("a CSV file");
    if (head.starts_with("\xEF\xBB\xBF")) input_->read_text(3);
  }

  /// The next line, which a NUL follows; nothing after the last.
  std::optional<std::string_view> next() {
    size_t end = start_ + std::strcspn(text_.c_str() + start_, "\r\n");
    while (end + 1 >= text_.size() && !ended_) {  // one more byte, to see the LF after a CR
      text_.erase(0, start_);
      end -= std::exchange(start_, 0);
      require(end <= limits::csv_line_bytes, "{}: line {} is longer than the limit of {} MiB", input_->name(),
              number_ + 1, limits::csv_line_bytes >> 20);
      const size_t have = text_.size();
      text_.resize(have + chunk);
      text_.resize(have + input_->read(text_.data() + have, chunk));
      ended_ = text_.size() == have;
      end += std::strcspn(text_.c_str() + end, "\r\n");
    }
    if (start_ == text_.size()) return {};
    ++number_;
    const std::string_view line(text_.data() + start_, end - start_);
    start_ = end;
    if (end == text_.size()) return line;
    if (text_[end] == '\0') reject("it is not UTF-8 text, but binary data or UTF-16; save it as CSV in UTF-8");
    start_ += text_[end] == '\r' && text_[end + 1] == '\n' ? 2 : 1;
    text_[end] = '\0';
    return line;
  }

  void count_as_blank() {
    if (++blank_ > limits::csv_blank_lines)
      reject(fmt::format("more than the limit of {} lines are blank", limits::csv_blank_lines));
  }

  [[noreturn]] void reject(const std::string& cause) const { fail("{}: line {}: {}", input_->name(), number_, cause); }

 private:
  static constexpr int64_t chunk = 64 << 10;
  std::unique_ptr<Input> input_;
  std::string text_;
  size_t start_ = 0;
  int64_t number_ = 0, blank_ = 0;
  bool ended_ = false;
};

/// The field at `at`, without quotes and spaces. Moves `at` past the separator, or to null after the last field.
std::string take_field(const char*& at, char separator) {
  while (*at == ' ') ++at;
  std::string field;
  if (*at == '"') {
    for (++at; *at && (*at != '"' || at[1] == '"'); ++at) field += *at == '"' ? *++at : *at;
    if (*at) ++at;
  }
  const char* rest = at;
  while (*at && *at != separator) ++at;
  field.append(rest, at);
  at = *at ? at + 1 : nullptr;
  field.erase(field.find_last_not_of(" \t") + 1);
  field.erase(0, field.find_first_not_of(" \t"));
  if (field.size() >= 2 && field.front() == '\'' && field.back() == '\'') return field.substr(1, field.size() - 2);
  return field;
}

Fields split_fields(std::string_view line, char separator) {
  Fields fields;
  for (const char* at = line.data(); at;) fields.push_back(take_field(at, separator));
  while (!fields.empty() && fields.back().empty()) fields.pop_back();
  return fields;
}

bool has_digit(const std::string& text) { return text.find_first_of("0123456789") != std::string::npos; }

bool is_one_of(const std::string& text, std::initializer_list<const char*> words) {
  return std::ranges::any_of(words, [&](const char* word) { return strcasecmp(text.c_str(), word) == 0; });
}

bool names_label(const std::string& name) {
  return is_one_of(name, {"label", "labels", "class", "target", "y", "digit", "category"});
}

bool names_index(const std::string& name) {
  return is_one_of(name, {"", "id", "index", "imageid", "image_id"}) || name.starts_with("Unnamed: ");
}

bool is_square(int64_t count) {
  const auto side = int64_t(std::sqrt(double(count)));
  return count >= fewest_pixels && side * side == count;
}

/// The separator that splits a line into a row of the table; 0 if none does.
char separator_of(std::string_view line) {
  for (const char separator : {'\t', ';', '|', ',', ' '}) {  // a comma may be decimal, and spaces may pad
    int64_t filled = 0, seen = 0;
    for (const char* at = line.data(); at && ++seen < 100 * fewest_pixels;) {
      const std::string field = take_field(at, separator);
      if ((separator == ' ' ? has_digit(field) : !field.empty()) && ++filled == fewest_pixels) return separator;
    }
  }
  return 0;
}

/// The first line that is wide enough to belong to the table.
std::optional<std::string_view> skip_titles(Lines& lines) {
  for (int64_t i = 0; i < limits::csv_lines_before_data; ++i)
    if (const auto line = lines.next(); !line || separator_of(*line)) return line;
  return {};
}

/// The next line that is not blank or a remark.
std::optional<std::string_view> next_row(Lines& lines) {
  while (const auto line = lines.next()) {
    const bool blank = line->find_first_not_of(" \t,;|\"\x1a") == std::string_view::npos;
    if (!blank && (!line->starts_with('#') || separator_of(*line))) return line;
    lines.count_as_blank();
  }
  return {};
}

bool is_header(const Fields& fields) {
  int64_t numbers = 0, counting = 0;  // pandas names columns 0, 1, 2...
  std::optional<double> previous;
  for (const std::string& field : fields) {
    const auto number = parse_number(field);
    numbers += number || field.empty() ? 1 : 0;
    counting += number && previous && *number == *previous + 1 ? 1 : 0;
    previous = number;
  }
  return 2 * numbers < std::ssize(fields) || counting >= std::ssize(fields) - 3 ||
         std::ranges::any_of(fields, [](const std::string& field) { return field.size() > 1 && names_label(field); });
}

enum class Column : uint8_t { Pixel, Label, Ignored };

struct Columns {
  std::vector<Column> kinds;
  int64_t pixels = 0;
  std::vector<int64_t> order{};  ///< which of the pixel columns holds each pixel; empty if they are in order
  bool label_guessed = false;    ///< nothing names the label's column, so it is the first or the last
};

/// Columns named alike but for their numbers (pixel7, 2x14) are placed by those: sorting by name shuffles them.
std::vector<int64_t> pixel_order(const Fields& header, const std::vector<Column>& kinds) {
  std::vector<std::pair<std::string, int64_t>> names;
  std::set<std::string> patterns;
  for (size_t i = 0; i < header.size(); ++i) {
    if (kinds[i] != Column::Pixel) continue;
    std::string pattern = names.emplace_back(header[i], names.size()).first;
    std::erase_if(pattern, [](char letter) { return letter >= '0' && letter <= '9'; });
    patterns.insert(pattern);
  }
  const auto before = [](const auto& a, const auto& b) { return strverscmp(a.first.c_str(), b.first.c_str()) < 0; };
  if (patterns.size() > 1 || std::ranges::is_sorted(names, before)) return {};
  std::ranges::sort(names, before);
  std::vector<int64_t> order(names.size());
  std::ranges::transform(names, order.begin(), [](const auto& name) { return name.second; });
  return order;
}

Columns plan_columns(const Lines& lines, const Fields& first, bool header, bool label_last) {
  Columns columns{std::vector(first.size(), Column::Pixel)};
  std::vector<size_t> rest;
  bool labelled = false;
  for (size_t i = 0; i < first.size(); ++i) {
    if (header && names_label(first[i])) {
      if (std::exchange(labelled, true)) lines.reject("two columns are named like the label; remove one");
      columns.kinds[i] = Column::Label;
    } else if (header ? names_index(first[i]) : first[i].empty() && rest.empty()) {
      columns.kinds[i] = Column::Ignored;
    } else {
      rest.push_back(i);
    }
  }
  if (!header && is_square(std::ssize(rest) - 2) && is_one_of(first[rest[0]], {"0", "1"})) {  // numbered rows
    columns.kinds[rest[0]] = Column::Ignored;
    rest.erase(rest.begin());
  }
  const auto numbered = [&](size_t i) { return has_digit(first[i]); };
  if (labelled && is_square(std::ranges::count_if(rest, numbered))) {  // the others hold file names or remarks
    for (const size_t i : rest) columns.kinds[i] = numbered(i) ? Column::Pixel : Column::Ignored;
    std::erase_if(rest, std::not_fn(numbered));
  }
  columns.pixels = std::ssize(rest);
  if (!labelled && is_square(columns.pixels - 1)) {
    const auto stands_out = [&](size_t i) { return header ? !has_digit(first[i]) : !parse_number(first[i]); };
    columns.label_guessed = stands_out(rest.front()) == stands_out(rest.back());
    const bool last = columns.label_guessed ? label_last : stands_out(rest.back());
    columns.kinds[last ? rest.back() : rest.front()] = Column::Label;
    --columns.pixels;
  }
  if (!is_square(columns.pixels))
    lines.reject(
        fmt::format("its {} columns are not a label and the pixels of a square grey image, such as 784", first.size()));
  if (header) columns.order = pixel_order(first, columns.kinds);
  return columns;
}

/// Collects the rows: as bytes, until a value is not one.
class Rows {
 public:
  Rows(const Lines& lines, char separator, Columns columns)
      : lines_(lines),
        separator_(separator),
        columns_(std::move(columns)),
        row_(columns_.pixels),
        bytes_(row_.size()) {}

  void add(std::string_view line) {
    const char* at = line.data();
    float* pixel = row_.data();
    bool all_bytes = true;
    for (const Column& kind : columns_.kinds) {
      if (!at) reject_width(&kind - columns_.kinds.data());
      if (kind == Column::Pixel && take_byte(at, *pixel)) {
        ++pixel;
        continue;
      }
      const char* slow = at;  // so that `at` can stay in a register
      const std::string field = take_field(slow, separator_);
      at = slow;
      if (kind == Column::Label) add_label(field);
      if (kind != Column::Pixel) continue;
      const float value = *pixel++ = pixel_value(field, &kind - columns_.kinds.data());
      all_bytes = all_bytes && value >= 0 && value <= 255 && value == float(int(value));
    }
    if (at && !split_fields(at, separator_).empty()) reject_width(std::ssize(split_fields(line, separator_)));
    store(all_bytes);
  }

  Table finish() {
    return {spool_.drain({count_, columns_.pixels}, floats_ ? DType::Float32 : DType::UInt8),
            labels_.empty() ? Tensor() : tensor(labels_), std::move(names_)};
  }

 private:
  /// What nearly every field is: up to three digits, then a separator.
  bool take_byte(const char*& at, float& pixel) const {
    const auto digit = [&](int i) { return unsigned(at[i] - '0'); };
    unsigned value = digit(0);
    if (value > 9) return false;
    int length = 1;
    for (; length < 3 && digit(length) <= 9; ++length) value = 10 * value + digit(length);
    if (at[length] != separator_ || value > 255) return false;
    at += length + 1;
    pixel = float(int(value));
    return true;
  }

  float pixel_value(const std::string& field, int64_t column) const {
    const auto value = parse_number(field);
    if (!value || std::abs(*value) > 1e30)
      lines_.reject(fmt::format("column {} holds '{}', which is not a pixel's value", column + 1, excerpt(field)));
    return float(*value);
  }

  void add_label(const std::string& name) {
    const auto [known, is_new] = numbers_.try_emplace(name, std::ssize(names_));
    if (is_new && is_one_of(name, {"", "?", "NaN", "NA", "N/A", "#N/A", "null"})) lines_.reject("the label is missing");
    if (is_new) names_.push_back(name);
    labels_.push_back(known->second);
  }

  void store(bool all_bytes) {
    if (!columns_.order.empty())
      std::ranges::transform(columns_.order, row_.begin(), [written = row_](int64_t i) { return written[i]; });
    if (!all_bytes && !floats_) {
      const Tensor earlier = spool_.drain({count_, columns_.pixels}, DType::UInt8).to(DType::Float32);
      spool_.append(earlier.bytes());
      floats_ = true;
    }
    if (floats_) {
      spool_.append(std::as_bytes(std::span(row_)));
    } else {
      std::ranges::transform(row_, bytes_.begin(), [](float value) { return uint8_t(value); });
      spool_.append(std::as_bytes(std::span(bytes_)));
    }
    ++count_;
  }

  [[noreturn]] void reject_width(int64_t found) const {
    const int64_t wanted = std::ssize(columns_.kinds);
    lines_.reject(fmt::format("it has {} values, but the table has {} columns{}", found, wanted,
                              found < wanted ? "; if it is the last line, the file was probably cut off" : ""));
  }

  const Lines& lines_;
  char separator_;
  Columns columns_;
  std::vector<float> row_;
  std::vector<uint8_t> bytes_;
  Spool spool_;
  bool floats_ = false;
  int64_t count_ = 0;
  std::vector<int64_t> labels_;
  std::vector<std::string> names_;
  std::map<std::string, int64_t> numbers_;
};

struct Reading {
  Table table;
  bool label_guessed;
};

Reading read_rows(const std::string& path, bool label_last) {
  Lines lines(path);
  auto line = skip_titles(lines);
  require(line.has_value(), "{}: it is not a table of images: no row near its start holds {} or more values", path,
          fewest_pixels);
  const char separator = separator_of(*line);
  std::string header;
  Fields first = split_fields(*line, separator);
  if (is_header(first)) {
    header = *line;
    first = split_fields(line->substr(line->find_first_not_of('#')), separator);  // np.savetxt starts it with one
    line = next_row(lines);
    require(line.has_value(), "{}: it has a header, but no rows", path);
    if (split_fields(*line, separator).size() == first.size() + 1 && line->starts_with("\"1\""))
      first.emplace(first.begin());  // R gives its column of row names no heading
  }
  const Columns columns = plan_columns(lines, first, !header.empty(), label_last);
  Rows rows(lines, separator, columns);
  for (; line; line = next_row(lines))
    if (*line != header) rows.add(*line);  // joined files repeat their header
  return {rows.finish(), columns.label_guessed};
}

/// Labels are small whole numbers and none is nearly all. A corner pixel is nearly constant, or takes any value.
bool could_be_labels(const std::vector<double>& column) {
  std::array<size_t, 200> counts{};
  for (const double value : column) {
    if (value < 0 || value >= counts.size() || value != std::floor(value)) return false;
    ++counts[size_t(value)];
  }
  return 10 * std::ranges::max(counts) <= 9 * column.size();
}

bool label_is_really_last(const Table& table) {
  std::vector<double> first;
  for (const int64_t label : table.labels.data<int64_t>())
    first.push_back(parse_number(table.names[label]).value_or(-1));
  return !could_be_labels(first) && could_be_labels(select(table.images, 1, -1).to_vector<double>());
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  std::string pointed;
  if (const size_t comma = text.find(','); comma != std::string_view::npos) {
    pointed = text;
    pointed[comma] = '.';
    text = pointed;
  }
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) return {};
  return value;
}

bool csv_holds_pixels(const std::string& path) {
  try {
    Lines lines(path);
    return skip_titles(lines).has_value();
  } catch (const Error&) {
    return false;  // if nothing better is found, reading it will say why
  }
}

Table read_csv(const std::string& path) {
  Reading reading = read_rows(path, false);
  if (reading.label_guessed && label_is_really_last(reading.table)) {
    reading = {};
    reading = read_rows(path, true);
  }
  return std::move(reading.table);
}

}  // namespace reel::data
