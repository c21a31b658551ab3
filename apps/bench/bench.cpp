// reel bench: choosing the rows and timing them.
#include "bench/bench.h"

#include <algorithm>
#include <chrono>
#include <sstream>

#include "cli/setup.h"
#include "cli/text.h"
#include "reel/data/fetch.h"

namespace reel::bench {
namespace {

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

std::vector<Row> all_rows(Bench& bench) {
  std::vector<Row> rows;
  for (const std::vector<Row>& group : {training_rows(bench), opening_rows(bench), op_rows(bench.device)})
    rows.insert(rows.end(), group.begin(), group.end());
  return rows;
}

Result measure(const Row& row, Bench& bench) {
  Result result{.name = row.name, .device = bench.device, .missing = row.missing};
  if (!row.missing.empty()) return result;
  const Work work = row.prepare();
  const double seconds = row.name.starts_with("op/") ? 0.02 : 0.5;
  const int64_t held = memory_stats(bench.device).in_use - work.parameter_bytes;
  reset_peak_memory(bench.device);
  // A captured step is a graph only from its third call on.
  const double rough = time(work, bench.device, 1, seconds / 3, row.name.ends_with("/captured") ? 5 : 1).median;
  const auto count = std::max<int64_t>(1, int64_t(seconds / 100 / rough));
  result.timing = time(work, bench.device, count, seconds, 3);
  result.peak_bytes = memory_stats(bench.device).peak - held;
  result.flops = work.flops;
  result.bytes = work.bytes;
  if (work.figures) result.figures = work.figures();
  return result;
}

/// The chosen rows, after the two that measure the machine's peaks.
std::vector<Result> measure_all(Bench& bench, const std::string& filter) {
  const std::vector<Row> rows = all_rows(bench);
  std::vector<std::string> names;
  for (const Row& row : rows)
    if (!filter.empty() || !row.name.starts_with("train/")) names.push_back(row.name);
  names = choose(names, filter);
  if (names.empty()) return {};
  std::erase_if(names, [](const std::string& name) { return name.starts_with("peak/"); });
  names.insert(names.begin(), {"peak/matmul", "peak/copy"});

  std::vector<Result> results;
  for (const std::string& name : names) {
    if (results.empty() || !name.starts_with("op/") || !results.back().name.starts_with("op/"))
      cli::note("timing {} on {}", name.starts_with("op/") ? "the ops" : name, bench.device);
    results.push_back(measure(*std::ranges::find(rows, name, &Row::name), bench));
  }
  const double peak_flops = results[0].flops / results[0].timing.median;
  const double peak_bytes = results[1].bytes / results[1].timing.median;
  for (Result& result : results)
    if (result.missing.empty())
      result.share_of_peak = (result.flops / peak_flops + result.bytes / peak_bytes) / result.timing.median;
  return results;
}

}  // namespace

Timing time(const Work& work, Device device, int64_t count, double seconds, size_t samples) {
  std::vector<double> times;
  synchronize(device);
  for (const double end = now() + seconds; times.size() < samples || now() < end;) {
    const double start = now();
    for (int64_t i = 0; i < count; ++i) work.run();
    synchronize(device);
    times.push_back((now() - start) / double(count));
  }
  std::ranges::sort(times);
  const size_t last = times.size() - 1;
  const double median = (times[last / 2] + times[(last + 1) / 2]) / 2;
  return {.median = median, .spread = (times[last - last / 4] - times[last / 4]) / median};
}

std::vector<std::string> choose(const std::vector<std::string>& names, const std::string& filter) {
  if (filter.empty()) return names;
  const auto holding = [](const std::string& text) {
    return [text](const std::string& name) { return fmt::format("/{}/", name).find(text) != std::string::npos; };
  };
  std::vector<std::string> texts, chosen;
  std::istringstream words(filter);
  for (std::string word; std::getline(words, word, ',');) {
    const std::string whole = fmt::format("/{}/", word);
    if (!word.empty()) texts.push_back(std::ranges::any_of(names, holding(whole)) ? whole : word);
  }
  for (const std::string& name : names)
    if (std::ranges::any_of(texts, [&](const std::string& text) { return holding(text)(name); }))
      chosen.push_back(name);
  return chosen;
}

}  // namespace reel::bench

void reel::cli::benchmark(const BenchFlags& flags) {
  using namespace reel::bench;
  const Device named = choose_device(flags.device.value_or("cpu"), flags.threads);
  const std::string data = flags.data.value_or(data::locate("mnist") ? "mnist" : "sample");
  if (!flags.data && data == "sample")
    note("using the bundled sample; for all of MNIST, first run: reel data fetch mnist");

  std::vector<Result> results;
  for (const Device device : flags.device ? std::vector{named} : devices()) {
    Bench bench{.device = device, .images = {data, device}, .fashion = {"fashion-mnist", device}};
    if (!flags.serve.empty()) return serve(all_rows(bench), bench, flags.filter, flags.serve);
    for (Result& result : measure_all(bench, flags.filter)) results.push_back(std::move(result));
  }
  if (results.empty())
    throw UsageError(
        fmt::format("no benchmark's name holds '{}': try step, infer, overhead, open or op", flags.filter));
  flags.json ? print_json(results, data) : print_tables(results);
  if (!flags.chart.empty()) save_chart(results, flags.chart);
}
