// From flags and settings to a device, data and a trained model.
#pragma once

#include "cli/commands.h"
#include "cli/run_folder.h"
#include "cli/settings.h"
#include "reel/core/modes.h"
#include "reel/data/open.h"

namespace reel::cli {

inline const std::vector<std::string> precision_names = {"fp32", "tf32", "bf16"};
Precision parse_precision(const std::string& name);

/// Also sets the number of threads.
Device choose_device(const std::string& name, std::optional<int> threads);
/// The hardware and, if "auto" came to the CPU, why.
std::string describe_choice(Device device, const std::string& name);

/// Whether this stands for a known data set, and not for a file or folder.
bool is_data_name(const std::string& path_or_name);
/// With a progress bar. Gives the folder.
std::string fetch_data(const std::string& name);
data::Splits open_data(const std::string& path_or_name, const data::OpenOptions& options, bool download);
/// The options that open a run's data as the run saw it.
data::OpenOptions open_options(const Settings& settings);
/// Where a run's data is now: where --data says, or else where it was.
std::string data_of_run(const Settings& settings, const Flags& flags);
/// Tells training sets apart by their labels.
std::string fingerprint(const data::Splits& splits);
/// The counts, the images' size and the classes, in one line.
std::string describe(const data::Splits& splits);
/// Of one image, from whichever part has any.
Shape image_shape(const data::Splits& splits);
/// Up to `count` examples, evenly spread: data may be sorted by class.
data::Dataset spread(const data::Dataset& dataset, int64_t count);

/// A run's model, ready to use.
struct Trained {
  Trained(const std::string& run, const Flags& flags);
  /// Throws unless the model takes images of this shape.
  void check_fits(const Shape& shape, const std::string& source) const;

  Settings settings;
  Device device;
  nn::Sequential network;
};

}  // namespace reel::cli
