#pragma once

#include <vector>

#include "reel/core/backend/descriptors.h"

namespace reel::detail {

/// The streams that some code drew, so that running it again gives the same random numbers: even if other threads
/// draw meanwhile, and in every replay of a captured step.
class StreamLog {
 public:
  /// While it lives, this thread's random ops take the log's streams in order, and add new ones at its end.
  class Playing {
   public:
    explicit Playing(StreamLog& log);
    Playing(const Playing&) = delete;
    Playing& operator=(const Playing&) = delete;
    ~Playing();
    backend::Live<RandomState> next();

   private:
    StreamLog& log_;
    Playing* outer_;
    size_t position_ = 0;
  };

 private:
  std::vector<backend::Live<RandomState>> streams_;
};

}  // namespace reel::detail
