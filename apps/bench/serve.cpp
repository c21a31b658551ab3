// Reel as one of compare.py's contenders.
#include <algorithm>
#include <iostream>
#include <sstream>

#include "bench/bench.h"
#include "cli/run_folder.h"
#include "reel/core/ops/views.h"
#include "reel/data/arrays.h"

namespace reel::bench {
namespace {

using cli::Json;

/// The number of values, then some sixty of them.
std::vector<double> digest(const Tensor& result) {
  const int64_t size = result.numel();
  std::vector<double> values = slice(flatten(result.detach()), 0, 0, size, (size / 61) | 1).to_vector<double>();
  values.insert(values.begin(), double(size));
  return values;
}

Json load(const Row& row, const std::string& folder, Work& work) {
  work = {};
  require(row.missing.empty(), "{}", row.missing);
  work = row.prepare();
  for (const auto& [name, tensor] : work.given)
    if (const std::string path = fmt::format("{}/{}.npy", folder, name); !cli::exists(path))
      data::save_npy(tensor, path);
  return Json::object(work.twin);
}

}  // namespace

void serve(const std::vector<Row>& rows, const Bench& bench, const std::string& filter, const std::string& folder) {
  Work work;
  const auto obey = [&](std::istringstream words) {
    std::string order, name;
    words >> order;
    if (order == "list") {
      std::vector<std::string> names;
      for (const Row& row : rows)
        if (row.has_twin) names.push_back(row.name);
      while (words >> name) names.push_back(name);
      return Json::object(
          {{"names", choose(names, filter)}, {"machine", describe(bench.device)}, {"data", bench.images.source()}});
    }
    if (order == "load") {
      words >> name;
      const auto row = std::ranges::find(rows, name, &Row::name);
      require(row != rows.end(), "there is no row named '{}'", name);
      return load(*row, folder, work);
    }
    require(bool(work.run), "no row is loaded");
    if (order == "check") return Json::object({{"values", digest(work.run())}});
    int64_t count = 0;
    double seconds = 0;
    require(order == "time" && words >> count >> seconds && count > 0, "cannot follow the order '{}'", words.str());
    Json::Fields reply{{"seconds", time(work, bench.device, count, seconds).median}};
    if (work.figures)
      for (const auto& [figure, value] : work.figures()) reply.emplace_back(figure, value);
    return Json::object(reply);
  };

  for (std::string line; std::getline(std::cin, line); std::fflush(stdout)) {
    try {
      obey(std::istringstream(line)).print();
    } catch (const Error& error) {
      Json::object({{"error", std::string(error.what())}}).print();
    }
  }
}

}  // namespace reel::bench
