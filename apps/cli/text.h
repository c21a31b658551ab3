// Text for terminals and spreadsheets. Names that come from users' files stay text in both.
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

namespace reel::cli {

/// With control characters spelled out, so that a name cannot move the cursor or forge a line.
std::string printable(std::string_view text);
/// Quoted if need be, and behind an apostrophe if a spreadsheet would take it for a formula.
std::string csv_cell(const std::string& text);
/// As one word of a shell command.
std::string shell_word(const std::string& text);

/// 55000 as "55,000".
std::string grouped(int64_t number);
std::string joined(const std::vector<std::string>& words, std::string_view between = ", ");
/// "; did you mean 'NAME'?" for the nearest of `names`, or nothing if none is near.
std::string suggestion(const std::string& typed, const std::vector<std::string>& names);

/// Set on the ranks of a job that leave the talking to the first.
inline bool notes_muted = false;

/// A line on standard error, which is for progress and remarks. It never throws.
template <class... Args>
void note(fmt::format_string<const Args&...> message, const Args&... args) {
  if (!notes_muted) std::fputs((printable(fmt::format(message, args...)) + "\n").c_str(), stderr);
}

}  // namespace reel::cli
