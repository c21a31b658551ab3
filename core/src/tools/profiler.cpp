#include "reel/core/profiler.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <fstream>
#include <nlohmann/json.hpp>

#include "reel/core/backend/backend.h"

namespace reel {

struct Profiler::State {
  using Clock = std::chrono::steady_clock;
  struct Event {
    size_t row;
    double start, seconds;
    int64_t launches;
  };

  backend::Backend& backend;
  Clock::time_point origin{};
  int64_t first_launch = 0;
  std::optional<int64_t> last_launch{};  ///< set once stopped
  std::vector<Row> rows{};
  std::vector<Event> events{};
  int depth = 0;
  std::exception_ptr error{};  ///< what the device reported while an op was ending, which cannot throw

  double now() const { return std::chrono::duration<double>(Clock::now() - origin).count(); }
  void wait() {
    if (!detail::thread_state.recorder) backend.synchronize();
  }
  void throw_any_error() {
    if (error) std::rethrow_exception(std::exchange(error, nullptr));
  }
};

Profiler::Profiler(Device device) : state_(std::make_unique<State>(State{backend::backend_of(device)})) {
  require(!detail::thread_state.profiler, "Profiler: another one is still running on this thread");
  state_->wait();
  state_->origin = State::Clock::now();
  state_->first_launch = state_->backend.launch_count();
  detail::thread_state.profiler = this;
}

Profiler::~Profiler() {
  if (detail::thread_state.profiler == this) detail::thread_state.profiler = nullptr;
}

void Profiler::stop() {
  if (state_->last_launch) return;
  require(detail::thread_state.profiler == this, "Profiler: only the thread that started it can stop it");
  detail::thread_state.profiler = nullptr;
  state_->last_launch = state_->backend.launch_count();
  state_->throw_any_error();
}

void Profiler::enter(const char* op, bool backward) {
  State& s = *state_;
  if (s.depth == 0) {
    s.throw_any_error();
    s.wait();
    const std::string name = backward ? std::string(op) + " backward" : op;
    const size_t row = std::ranges::find(s.rows, name, &Row::op) - s.rows.begin();
    if (row == s.rows.size()) s.rows.push_back({.op = name});
    // Until leave(), `launches` holds the count at the start.
    s.events.push_back({.row = row, .start = s.now(), .seconds = 0, .launches = s.backend.launch_count()});
  }
  ++s.depth;
}

void Profiler::leave() noexcept {
  State& s = *state_;
  if (--s.depth > 0) return;
  try {
    s.wait();
  } catch (...) {
    s.error = std::current_exception();
  }
  State::Event& event = s.events.back();
  event.seconds = s.now() - event.start;
  event.launches = s.backend.launch_count() - event.launches;
  Row& row = s.rows[event.row];
  ++row.calls;
  row.launches += event.launches;
  row.seconds += event.seconds;
}

std::vector<Profiler::Row> Profiler::rows() const {
  std::vector<Row> sorted = state_->rows;
  std::ranges::sort(sorted, std::greater(), &Row::seconds);
  return sorted;
}

int64_t Profiler::launches() const {
  return state_->last_launch.value_or(state_->backend.launch_count()) - state_->first_launch;
}

std::string Profiler::table() const {
  Row total{.op = "total", .launches = launches()};
  Row outside{.op = "(outside ops)", .launches = total.launches};
  std::vector<Row> lines = rows();
  size_t width = outside.op.size();
  for (const Row& row : lines) {
    total.calls += row.calls;
    total.seconds += row.seconds;
    outside.launches -= row.launches;
    width = std::max(width, row.op.size());
  }
  if (outside.launches > 0) lines.push_back(outside);
  lines.push_back(total);
  std::string text = fmt::format("{:<{}} {:>8} {:>9} {:>11} {:>10} {:>6}\n", "op", width, "calls", "launches",
                                 "total ms", "us a call", "share");
  for (const Row& row : lines)
    text += fmt::format("{:<{}} {:>8} {:>9} {:>11.3f} {:>10.1f} {:>5.1f}%\n", row.op, width, row.calls, row.launches,
                        1e3 * row.seconds, 1e6 * row.seconds / double(std::max<int64_t>(row.calls, 1)),
                        total.seconds > 0 ? 100 * row.seconds / total.seconds : 0);
  return text;
}

void Profiler::save_chrome_trace(const std::string& path) const {
  std::vector<std::string> names;
  names.reserve(state_->rows.size());
  for (const Row& row : state_->rows)
    names.push_back(nlohmann::json(row.op).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  std::ofstream file(path);
  file << R"({"traceEvents":[)";
  const char* separator = "\n";
  for (const State::Event& event : state_->events)
    file << std::exchange(separator, ",\n")
         << fmt::format(R"({{"name":{},"ph":"X","pid":0,"tid":0,"ts":{:.3f},"dur":{:.3f},"args":{{"launches":{}}}}})",
                        names[event.row], 1e6 * event.start, 1e6 * event.seconds, event.launches);
  require(bool(file << "\n]}\n" << std::flush), "Profiler: cannot write {}", path);
}

}  // namespace reel
