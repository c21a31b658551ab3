// A run's report.html.
#pragma once

#include "cli/history.h"
#include "cli/run.h"
#include "cli/score.h"

namespace reel::cli {

void write_report(const Run& run, const nn::Module& network, const History& history, const Score& test);

/// Images [N, C, H, W] that are neither grey nor RGB become grey.
Tensor viewable(const Tensor& images);

}  // namespace reel::cli
