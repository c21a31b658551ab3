#include "reel/data/viz/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>

#include "reel/core/error.h"

namespace reel::viz {
namespace {

constexpr double never = HUGE_VAL;
constexpr const char* erase_line = "\r\033[K";

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

double redraw_interval(bool on_terminal) { return on_terminal ? 0.1 : 5; }

bool is_terminal(std::FILE* stream) {
  const char* kind = std::getenv("TERM");
  return stream && isatty(fileno(stream)) && !(kind && std::string_view(kind) == "dumb");
}

int64_t terminal_columns(std::FILE* stream) {
  winsize size{};
  return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string clock_time(double seconds) {
  const int64_t whole = std::llround(std::min(seconds, 1e9));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

void write(std::FILE* stream, const std::string& text) {
  std::fputs(text.c_str(), stream);
  std::fflush(stream);
}

}  // namespace

ProgressBar::ProgressBar(int64_t total, ProgressOptions options)
    : options_(std::move(options)),
      total_(total),
      done_(options_.initial),
      started_(now()),
      on_terminal_(is_terminal(options_.stream)),
      next_draw_(options_.stream ? started_ + redraw_interval(on_terminal_) : never) {
  require(total >= 0, "ProgressBar: the total cannot be negative, as {} is", total);
}

ProgressBar::~ProgressBar() { finish(); }

void ProgressBar::advance(int64_t count) {
  done_ += count;
  if (due()) draw();
}

void ProgressBar::set_status(std::string status) { status_ = std::move(status); }

bool ProgressBar::due() const { return now() >= next_draw_; }

void ProgressBar::print(std::string_view line) {
  if (!options_.stream) return;
  write(options_.stream, fmt::format("{}{}\n", on_terminal_ ? erase_line : "", line));
  if (on_terminal_ && next_draw_ != never) draw();
}

void ProgressBar::finish() {
  if (next_draw_ == never) return;
  draw();
  if (on_terminal_) write(options_.stream, "\n");
  next_draw_ = never;
}

void ProgressBar::draw() {
  const double elapsed = now() - started_;
  next_draw_ = started_ + elapsed + redraw_interval(on_terminal_);
  const double fraction = total_ > 0 ? std::clamp(double(done_) / double(total_), 0.0, 1.0) : 1;
  const double rate = elapsed > 0 ? double(done_ - options_.initial) / elapsed : 0;

  const std::string before =
      fmt::format("{}{}{:3}%", options_.label, options_.label.empty() ? "" : " ", int(100 * fraction));
  std::string after = fmt::format(" {:{}}/{}  {:.{}f} {}/s", done_, std::to_string(total_).size(), total_, rate,
                                  rate < 10    ? 2
                                  : rate < 100 ? 1
                                               : 0,
                                  options_.unit);
  if (done_ >= total_)
    after += "  took " + clock_time(elapsed);
  else if (rate > 0)
    after += "  " + clock_time(double(total_ - done_) / rate) + " left";
  if (!status_.empty()) after += "  " + status_;
  if (!on_terminal_) return write(options_.stream, before + after + "\n");

  // A line that wrapped could not be erased, so the bar gives way first, and then the text is cut.
  const int64_t columns = terminal_columns(options_.stream) - 1;
  const int64_t cells = std::min<int64_t>(24, columns - std::ssize(before) - std::ssize(after) - 3);
  const auto filled = int64_t(fraction * double(cells));
  const std::string bar = cells < 5 ? "" : " [" + std::string(filled, '=') + std::string(cells - filled, ' ') + "]";
  write(options_.stream, erase_line + (before + bar + after).substr(0, columns));
}

}  // namespace reel::viz
