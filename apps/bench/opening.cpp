// Opening data: the files that were named, and the same images as CSV, whole and a tenth of them.
#include <malloc.h>
#include <unistd.h>

#include <fstream>

#include "bench/bench.h"
#include "reel/data/files.h"

namespace reel::bench {
namespace {

/// The most that the process has had in memory, in MiB.
double resident_peak() {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word;)
    if (word == "VmHWM:") status >> kibibytes;
  return kibibytes / 1024;
}

/// A program opens its data once, so no repetition may find pages that the one before has touched.
void forget_memory() {
  empty_cache(Device::cpu());
  malloc_trim(0);
}

Work opening(const std::string& path) {
  Work work;
  work.run = [path] {
    data::open(path);
    forget_memory();
    return Tensor();
  };
  work.figures = [path] {
    forget_memory();
    std::ofstream("/proc/self/clear_refs") << 5;  // forgets the peak
    const double before = resident_peak();
    const data::Splits splits = data::open(path);
    const double grown = resident_peak() - before;
    const int64_t images = splits.train.size() + splits.validation.size() + splits.test.size();
    return std::map<std::string, double>{{"images", double(images)}, {"resident_mib", grown}};
  };
  return work;
}

/// One image in every `one_in`, in a temporary file that lives as long as the work.
Work opening_csv(const data::Splits& splits, int64_t one_in) {
  std::string text;
  for (const data::Dataset* part : {&splits.train, &splits.validation, &splits.test}) {
    for (int64_t i = 0; i < part->size(); i += one_in) {
      const data::Example example = (*part)[i];
      text += std::to_string(example.target.item<int64_t>());
      for (const uint8_t pixel : example.input.to_vector<uint8_t>()) (text += ',') += std::to_string(pixel);
      text += '\n';
    }
  }
  const char* folder = std::getenv("TMPDIR");
  std::string path = fmt::format("{}/reel-bench-XXXXXX.csv", folder && *folder ? folder : "/tmp");
  const int descriptor = mkstemps(path.data(), 4);
  require(descriptor >= 0, "cannot make the temporary file {}: set TMPDIR to a folder that can be written", path);
  close(descriptor);
  const std::shared_ptr<void> remover(nullptr, [path](void* /*nothing*/) { unlink(path.c_str()); });
  data::write_file(path, text, {.sync = false});
  Work work = opening(path);
  work.run = [remover, run = work.run] { return run(); };
  return work;
}

}  // namespace

std::vector<Row> opening_rows(Bench& bench) {
  if (!bench.device.is_cpu()) return {};
  Images& images = bench.images;
  std::vector<Row> rows = {{"open/files", [&images] { return opening(images.splits().path); }},
                           {"open/csv/whole", [&images] { return opening_csv(images.splits(), 1); }},
                           {"open/csv/tenth", [&images] { return opening_csv(images.splits(), 10); }}};
  for (Row& row : rows) row.has_twin = false;
  return rows;
}

}  // namespace reel::bench
