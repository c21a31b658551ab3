// The results as tables, as JSON and as a chart.
#include <algorithm>
#include <cmath>

#include "bench/bench.h"
#include "reel/data/viz/page.h"

namespace reel::bench {
namespace {

using Results = std::vector<Result>;

bool in_sweep(const Result& result) { return result.name.starts_with("op/"); }

std::string duration(double seconds) {
  if (seconds < 999.5e-9) return fmt::format("{:.3g} ns", seconds * 1e9);
  if (seconds < 999.5e-6) return fmt::format("{:.3g} us", seconds * 1e6);
  return seconds < 0.9995 ? fmt::format("{:.3g} ms", seconds * 1e3) : fmt::format("{:.3g} s", seconds);
}

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

const Result* find(const Results& results, const std::string& name, Device device) {
  const auto found = std::ranges::find_if(
      results, [&](const Result& result) { return result.name == name && result.device == device; });
  return found == results.end() || !found->missing.empty() ? nullptr : &*found;
}

std::vector<Device> devices_in(const Results& results) {
  std::vector<Device> list;
  for (const Result& result : results)
    if (list.empty() || list.back() != result.device) list.push_back(result.device);
  return list;
}

std::string remarks(const Result& result) {
  std::string text;
  if (result.flops > 0) text = fmt::format("  {:.1f} GFLOP/s", result.flops / result.timing.median / 1e9);
  if (result.bytes > 0) text = fmt::format("  {:.1f} GB/s", result.bytes / result.timing.median / 1e9);
  for (const auto& [name, value] : result.figures) text += fmt::format("  {} {:.5g}", name, value);
  return text;
}

void print_rows(const Results& results, Device device) {
  fmt::print("{} ({})\n\n{:36}{:>9}{:>8}{:>12}{:>9}\n", device, describe(device), "", "median", "spread", "memory",
             "of peak");
  for (const Result& result : results) {
    if (result.device != device || in_sweep(result)) continue;
    if (!result.missing.empty())
      fmt::print("{:36}{}\n", result.name, result.missing);
    else
      fmt::print("{:36}{:>9}{:>8}{:>8.1f} MiB{:>9}{}\n", result.name, duration(result.timing.median),
                 percent(result.timing.spread), double(result.peak_bytes) / (1 << 20),
                 result.share_of_peak > 0 ? percent(result.share_of_peak) : "", remarks(result));
  }
}

void print_sweep(const Results& results, Device device) {
  std::string last;
  for (const Result& result : results) {
    const std::string op = result.name.substr(0, result.name.rfind('/'));
    if (result.device != device || !in_sweep(result) || op == last) continue;
    if (last.empty()) fmt::print("\n{:24}{:>10}{:>10}{:>10}{:>10}\n", "", "small", "large", "strided", "backward");
    fmt::print("{:24}", last = op);
    for (const char* form : {"/small", "/large", "/strided", "/backward"}) {
      const Result* cell = find(results, op + form, device);
      fmt::print("{:>10}", cell ? duration(cell->timing.median) : "-");
    }
    fmt::print("\n");
  }
}

void print_against_cpu(const Results& results, Device gpu) {
  fmt::print("{:36}{:>10}{:>10}{:>10}{:>10}\n", "", "cpu", to_string(gpu), "captured", "speed-up");
  for (const Result& cpu : results) {
    const Result *eager = find(results, cpu.name, gpu), *captured = find(results, cpu.name + "/captured", gpu);
    if (!cpu.device.is_cpu() || in_sweep(cpu) || cpu.name.starts_with("peak/") || cpu.name.starts_with("stream/") ||
        !eager)
      continue;  // the peaks and the streams are of another size on a GPU
    fmt::print("{:36}{:>10}{:>10}{:>10}{:>9.1f}x\n", cpu.name, duration(cpu.timing.median),
               duration(eager->timing.median), captured ? duration(captured->timing.median) : "-",
               cpu.timing.median / (captured ? captured : eager)->timing.median);
  }
  fmt::print("\n");
}

}  // namespace

void print_tables(const Results& results) {
  const std::vector<Device> list = devices_in(results);
  for (const Device device : list) {
    print_rows(results, device);
    print_sweep(results, device);
    fmt::print("\n");
  }
  for (const Device device : list)
    if (list[0].is_cpu() && device.is_cuda()) print_against_cpu(results, device);
  fmt::print(
      "The spread is between the quartiles. The share of the peak counts dense, direct arithmetic, so a step that\n"
      "skips zeros or uses Winograd can pass 100%.\n");
}

void print_json(const Results& results, const std::string& data) {
  using cli::Json;
  std::vector<Json> machines, rows;
  for (const Device device : devices_in(results))
    machines.push_back(Json::object({{"name", to_string(device)}, {"description", describe(device)}}));
  for (const Result& result : results) {
    Json::Fields fields{{"name", result.name}, {"device", to_string(result.device)}};
    if (!result.missing.empty())
      fields.emplace_back("skipped", result.missing);
    else
      fields.insert(
          fields.end(),
          {{"seconds", result.timing.median}, {"spread", result.timing.spread}, {"peak_bytes", result.peak_bytes}});
    if (result.flops > 0) fields.emplace_back("flops", result.flops);
    if (result.bytes > 0) fields.emplace_back("bytes", result.bytes);
    if (result.share_of_peak > 0) fields.emplace_back("share_of_peak", result.share_of_peak);
    fields.insert(fields.end(), result.figures.begin(), result.figures.end());
    rows.push_back(Json::object(fields));
  }
  Json::object({{"devices", machines}, {"threads", num_threads()}, {"data", data}, {"results", rows}}).print();
}

void save_chart(const Results& results, const std::string& path) {
  Results shown;
  for (const Result& result : results)
    if (result.missing.empty() && !in_sweep(result) && !result.name.starts_with("peak/") &&
        !result.name.starts_with("stream/"))
      shown.push_back(result);
  require(!shown.empty(),
          "there is nothing to chart: choose some rows besides the ops, with --filter step for instance");
  std::ranges::sort(shown, {}, [](const Result& result) { return std::pair(result.name, result.device.index()); });

  const auto decades = [](const Result& result) { return std::log10(result.timing.median); };
  const double low = std::floor(decades(std::ranges::min(shown, {}, decades)) - 0.1);
  const double high = decades(std::ranges::max(shown, {}, decades));
  constexpr int left = 270, longest = 420, top = 36, pitch = 18;
  viz::Figure chart{.width = left + longest + 140, .height = double(top + pitch * shown.size() + 10), .body = ""};
  const auto text = [&](double x, int y, const char* anchor, const std::string& words) {
    chart.body += fmt::format(R"(<text x="{:.1f}" y="{}" font-size="12" text-anchor="{}">{}</text>)", x, y, anchor,
                              viz::escape_html(words));
  };
  text(left, 20, "start", "Median time, on a log scale: shorter is faster");
  for (int y = top; const Result& result : shown) {
    const double length = longest * (decades(result) - low) / (high - low);
    chart.body += fmt::format(R"(<rect x="{}" y="{}" width="{:.1f}" height="{}" fill="{}"/>)", left, y, length,
                              pitch - 4, result.device.is_cpu() ? "#3b75af" : "#ef8636");
    text(left - 8, y + 11, "end", result.name);
    text(left + length + 6, y + 11, "start", fmt::format("{}, {}", duration(result.timing.median), result.device));
    y += pitch;
  }
  chart.save(path);
}

}  // namespace reel::bench
