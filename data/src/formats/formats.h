// The readers behind open(). Each gives the values as its file holds them.
#pragma once

#include "formats/input.h"

namespace reel::data {

bool is_idx(std::string_view head);
Tensor read_idx(Input& input);

bool is_npy(std::string_view head);
Tensor read_npy(Input& input);
/// Only the arrays whose names are `wanted`.
StateDict read_npz(const std::string& path, const std::function<bool(const std::string&)>& wanted);

/// Examples as a file holds them. `labels` may be undefined, and index `names` if there are any.
struct Table {
  Tensor images, labels;
  std::vector<std::string> names{};
};

/// Images [N, 3, 32, 32], channels-last, of all the files in turn.
Table read_cifar(const std::vector<std::string>& paths);

/// Images [N, pixels], uint8 if every value is a byte and else float32.
Table read_csv(const std::string& path);
/// Whether a row near the start is wide enough to be an image.
bool csv_holds_pixels(const std::string& path);
/// A finite number, with a decimal point or comma.
std::optional<double> parse_number(std::string_view text);

}  // namespace reel::data
