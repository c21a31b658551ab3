#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

namespace reel::viz {

struct ProgressOptions {
  std::string label{};
  std::string unit = "steps";
  int64_t initial = 0;         ///< done before this bar began, and so left out of the rate
  std::FILE* stream = stderr;  ///< null shows nothing
};

/// On a terminal, one line that is redrawn ten times a second. Elsewhere, a plain line every five seconds.
class ProgressBar {
 public:
  explicit ProgressBar(int64_t total, ProgressOptions options = {});
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// Costs one reading of the clock unless it draws.
  void advance(int64_t count = 1);
  /// Text for the end of the line, such as "loss 0.031", shown from the next drawing on.
  void set_status(std::string status);
  /// Whether the next advance() draws: the moment to pay for a fresh status, which may wait for a GPU.
  bool due() const;
  /// Prints a line that stays, above the bar.
  void print(std::string_view line);
  /// Draws the bar a last time and ends its line. The destructor does so too.
  void finish();

 private:
  void draw();

  ProgressOptions options_;
  std::string status_;
  int64_t total_, done_;
  double started_;
  bool on_terminal_;
  double next_draw_;
};

}  // namespace reel::viz
