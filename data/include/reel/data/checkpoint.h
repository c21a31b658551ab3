// All that a run needs to go on, in one file.
//
//   data::save_checkpoint(path, {{"model", net}, {"optimizer", adam}, {"loader", loader}}, {{"step", "100"}});
//   data::Metadata saved = data::load_checkpoint(path, {{"model", net}, {"optimizer", adam}, {"loader", loader}});
#pragma once

#include "reel/data/arrays.h"

namespace reel::data {

constexpr int checkpoint_version = 1;

/// Refers to a module, optimiser, schedule, loader or anything else with state_dict() and load_state_dict().
struct CheckpointPart {
  template <class T>
  CheckpointPart(std::string part_name, T& part)
      : name(std::move(part_name)),
        save([&part] { return StateDict(part.state_dict()); }),
        load([&part](const StateDict& state) { part.load_state_dict(state); }) {}

  std::string name;
  std::function<StateDict()> save;
  std::function<void(const StateDict&)> load;
};

/// Also saves the state of the random numbers. If it fails, the previous checkpoint stays whole.
void save_checkpoint(const std::string& path, const std::vector<CheckpointPart>& parts, const Metadata& metadata = {});

/// Checks the whole file, then restores `parts`, which may be fewer than were saved, and the random numbers. Gives the
/// metadata.
Metadata load_checkpoint(const std::string& path, const std::vector<CheckpointPart>& parts);

/// Checks the whole file, and restores nothing.
Metadata checkpoint_metadata(const std::string& path);

}  // namespace reel::data
