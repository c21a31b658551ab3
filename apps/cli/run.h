// A run that is about to be trained: all that its flags came to.
#pragma once

#include "cli/setup.h"
#include "reel/core/distributed.h"

namespace reel::cli {

struct Run {
  Settings settings;
  data::Splits data;
  Device device;
  RunFolder folder;  ///< locked, on the rank that leads
};

/// Under mpirun the first rank alone prints, scores and writes. The others only take their share of each step.
inline bool leads() { return distributed::rank() == 0; }

/// Checks the flags and opens the data before it touches any folder.
Run start_run(const TrainFlags& flags);
Run resume_run(const TrainFlags& flags);

/// Such as "adam at 0.001, batch 50, 1,100 steps".
std::string describe_recipe(const Settings& settings);

}  // namespace reel::cli
