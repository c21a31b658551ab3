#include "cli/text.h"

#include <algorithm>
#include <cctype>

namespace reel::cli {
namespace {

std::string replaced(const std::string& text, char old, std::string_view fresh) {
  std::string result;
  for (const char& c : text) result += c == old ? fresh : std::string_view(&c, 1);
  return result;
}

/// How many letters must be added, dropped, changed or swapped with a neighbour. Case is free.
size_t edit_distance(const std::string& a, const std::string& b) {
  const auto same = [&](size_t i, size_t j) {
    return std::tolower(uint8_t(a[i - 1])) == std::tolower(uint8_t(b[j - 1]));
  };
  std::vector cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& least = cost[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      least = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + size_t(!same(i, j))});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) least = std::min(least, cost[i - 2][j - 2] + 1);
    }
  }
  return cost.back().back();
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  for (const char c : text) result += std::iscntrl(uint8_t(c)) ? fmt::format("\\x{:02x}", int(c)) : std::string(1, c);
  return result;
}

std::string csv_cell(const std::string& text) {
  const bool negative_number =
      text.size() > 1 && text[0] == '-' && text.find_first_not_of("0123456789.", 1) == text.npos;
  const size_t first = text.find_first_not_of(" \t\r\n");
  const bool formula = first != text.npos && text.find_first_of("=+-@") == first && !negative_number;
  const std::string cell = formula ? "'" + text : text;
  return cell.find_first_of("\",;\t\r\n") == cell.npos ? cell : '"' + replaced(cell, '"', "\"\"") + '"';
}

std::string shell_word(const std::string& text) {
  const auto plain = [](char c) { return std::isalnum(uint8_t(c)) || c == '/' || c == '.' || c == '-' || c == '_'; };
  return !text.empty() && std::ranges::all_of(text, plain) ? text : "'" + replaced(text, '\'', "'\\''") + "'";
}

std::string grouped(int64_t number) {
  return number < 1000 ? std::to_string(number) : fmt::format("{},{:03}", grouped(number / 1000), number % 1000);
}

std::string joined(const std::vector<std::string>& words, std::string_view between) {
  std::string text;
  for (size_t i = 0; i < words.size(); ++i) text.append(i == 0 ? "" : between).append(words[i]);
  return text;
}

std::string suggestion(const std::string& typed, const std::vector<std::string>& names) {
  const auto distance = [&](const std::string& name) {
    const bool cut_short = typed.size() > 3 && name.starts_with(typed);
    const bool drawn_out = name.size() > 3 && typed.starts_with(name);
    return cut_short || drawn_out ? 1 : edit_distance(typed, name);
  };
  const auto nearest = std::ranges::min_element(names, {}, distance);
  if (nearest == names.end() || distance(*nearest) > (typed.size() < 6 ? 1U : 2U)) return "";
  return fmt::format("; did you mean '{}'?", *nearest);
}

}  // namespace reel::cli
