// What `reel bench` times. Every row is plain user code, and describes itself well enough for compare.py to give the
// same work to other frameworks.
#pragma once

#include "cli/commands.h"
#include "cli/json.h"
#include "reel/data/open.h"

namespace reel::bench {

/// A row, ready to run.
struct Work {
  /// One repetition. Its result is what the peers' results are checked against.
  std::function<Tensor()> run;
  double flops = 0;  ///< of one repetition, done densely and directly
  double bytes = 0;  ///< read and written in one repetition, where that is all the work there is
  int64_t parameter_bytes = 0;
  /// What the repetitions so far have shown besides their time.
  std::function<std::map<std::string, double>()> figures{};

  cli::Json::Fields twin{};  ///< what a peer needs to know
  StateDict given{};         ///< the tensors that it starts from; a name always stands for the same values
};

struct Row {
  std::string name;  ///< parts joined by '/', the first of them its group
  std::function<Work()> prepare;
  std::string missing{};  ///< why it cannot run on this machine
  bool has_twin = true;   ///< whether compare.py times it
};

/// A data set, opened when it is first needed.
class Images {
 public:
  Images(std::string path_or_name, Device device) : source_(std::move(path_or_name)), device_(device) {}
  const std::string& source() const { return source_; }
  const data::Splits& splits();
  /// Shuffled training images and their labels, on the device: more of them than a cache holds.
  /// It closes the data set, so that the process holds no more data than a peer does.
  const data::Example& pool();
  int64_t classes() const { return classes_; }  ///< once it has been opened

 private:
  std::string source_;
  Device device_;
  std::optional<data::Splits> splits_;
  data::Example pool_;
  int64_t classes_ = 0;
};

/// One device, and the data for it. Rows refer to it, so it outlives them.
struct Bench {
  Device device;
  Images images, fashion;
};

std::vector<Row> training_rows(Bench& bench);
std::vector<Row> opening_rows(Bench& bench);
/// The machine's peaks, the cost of an op as such, and the sweep of all kinds of op.
std::vector<Row> op_rows(Device device);

/// Seconds for one repetition.
struct Timing {
  double median = 0;
  double spread = 0;  ///< the distance between the quartiles, as a share of the median
};
/// Takes samples of `count` repetitions until `seconds` have passed, and at least `samples` of them.
Timing time(const Work& work, Device device, int64_t count, double seconds, size_t samples = 1);

struct Result {
  std::string name;
  Device device;
  std::string missing{};
  Timing timing{};
  double flops = 0, bytes = 0;
  int64_t peak_bytes = 0;    ///< of the tensors that the row makes or keeps, its data aside
  double share_of_peak = 0;  ///< 0 where it has no meaning
  std::map<std::string, double> figures{};
};

void print_tables(const std::vector<Result>& results);
void print_json(const std::vector<Result>& results, const std::string& data);
/// Bars of all but the sweep's times, a colour for each device.
void save_chart(const std::vector<Result>& results, const std::string& path);

/// The names that any of the filter's comma-separated words picks. A word picks the names that hold it as whole parts
/// ("cnn/50" leaves out "step/cnn/500") or, if there are none, anywhere.
std::vector<std::string> choose(const std::vector<std::string>& names, const std::string& filter);

/// Takes compare.py's orders from standard input; peers/worker.py describes them.
void serve(const std::vector<Row>& rows, const Bench& bench, const std::string& filter, const std::string& folder);

}  // namespace reel::bench
