#pragma once

#include "reel/data/dataset.h"

namespace reel::data {

/// `targets` is undefined where there are no labels.
struct Batch {
  Tensor inputs, targets;
};

/// For images. It runs on the loader's device, in the one kernel that makes the batch.
struct Augment {
  int64_t shift = 0;           ///< a random move of up to this many pixels each way; zeros come in
  std::optional<Pair> crop{};  ///< the size to cut out of the centre
  bool random_crop = false;    ///< cut it out anywhere instead
  bool flip = false;           ///< left to right, half of the time
  /// (pixel - mean) / std, with pixels in [0, 1]: one value, or one for each channel.
  std::vector<float> mean{}, std{};
};

struct LoaderOptions {
  int64_t batch_size = 1;  ///< of all ranks together
  bool shuffle = false;
  /// Batches of a by-index data set to prepare ahead, each on a thread of its own. Unset: none for a function of
  /// yours, which then need not be thread-safe, and num_threads() for a folder of images.
  std::optional<int> num_workers{};
  bool drop_last = false;
  /// Fixes the order and the augmentation of every epoch. Unset: drawn from the stream of manual_seed().
  std::optional<uint64_t> seed{};
  Device device{};
  Augment augment{};
  /// This process's share of every batch. Shares differ by one example at most, and may be empty. All ranks must be
  /// given the same `seed`.
  int rank = 0, world_size = 1;
  /// Data up to this size is uploaded to a GPU once and stays there while its Dataset lives. More is sent batch by
  /// batch.
  int64_t max_resident_bytes = int64_t(2) << 30;
};

/// Batches of a data set, whose ownership it shares. A range-for runs one epoch; next() goes on for ever.
class Loader {
 public:
  explicit Loader(Dataset dataset, const LoaderOptions& options = {});
  Loader(Loader&&) noexcept;
  Loader& operator=(Loader&&) noexcept;
  ~Loader();

  /// Batches in an epoch.
  int64_t size() const;
  /// Epochs whose last batch has been handed out.
  int64_t epoch() const;
  /// Batches handed out since then.
  int64_t position() const;
  /// Examples in the latest batch, on all ranks together.
  int64_t global_batch_size() const;
  Batch next();

  /// The seed and the position. After loading them, next() or a range-for goes on from there.
  StateDict state_dict() const;
  void load_state_dict(const StateDict& state);

  struct End {};
  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;
    Batch operator*() const { return batch_; }
    Iterator& operator++() {
      batch_ = {};
      if (left_-- > 0) batch_ = loader_->next();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(End /*end*/) const { return left_ < 0; }

   private:
    friend Loader;
    Iterator(Loader* loader, int64_t left) : loader_(loader), left_(left) { ++*this; }
    Loader* loader_;
    int64_t left_;
    Batch batch_;
  };
  /// After a loop that was left early, this starts the next epoch.
  Iterator begin();
  static End end() { return {}; }

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace reel::data
