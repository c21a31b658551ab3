// The networks that are timed.
#pragma once

#include "models/models.h"

namespace reel::bench {

struct Network {
  models::Model model;
  /// Its layers, as the peers build them: words that take the parameters in order. peers/worker.py lists them.
  std::string twin;
};

/// "softmax", "mlp", "cnn", "resnet", "transformer", "curve", or one of untuned_names.
Network network_named(const std::string& name);

/// Small CNNs of shapes that no kernel was tuned on.
inline const std::vector<std::string> untuned_names = {"plain3", "narrow5", "mixed"};

}  // namespace reel::bench
