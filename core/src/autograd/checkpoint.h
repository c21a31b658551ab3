#pragma once

namespace reel::detail {

/// Whether this thread is running a checkpoint's function for the second time. Side effects should not repeat then.
bool is_recomputing();

}  // namespace reel::detail
