// Files for the readers to read, written without the library's help where it has a reader of its own.
#pragma once

#include <map>
#include <string>

#include "reel/core/ops.h"
#include "reel/data/data.h"
#include "support/testing.h"

namespace reel::test {

/// Contents by path.
using Files = std::map<std::string, std::string>;

/// uint8 images [N, 28, 28] and int64 labels [N].
struct Digits {
  Tensor images, labels;
};
Digits first_digits(const data::Dataset& from, int64_t count);
/// 120 and 40 digits of the sample.
const Digits& train_digits();
const Digits& test_digits();

std::string fixture(const std::string& name);
std::string bytes_of(const Tensor& values);
std::string gzip(const std::string& bytes);
/// `extension` is ".zip" or ".tar.gz".
std::string archive_of(const Files& files, const std::string& extension);
std::string idx_header(char type, const std::vector<int64_t>& sizes);
/// As uint8.
std::string idx(const Tensor& values);
std::string npy(const std::string& type, const std::string& shape, const std::string& values, bool fortran = false);

struct CsvStyle {
  std::string before{};  ///< titles and the header
  std::string separator = ",";
  std::string newline = "\n";
  std::string label = "{}";  ///< a format; empty for none
  std::string pixel = "{:.0f}";
  double scale = 1;
  bool label_last = false;
  bool index = false;
};
std::string csv(const Digits& digits, const CsvStyle& style = {});
/// The names of 784 columns, from a format of the pixel's number, its row and its column.
std::string pixel_names(const std::string& format = "pixel{0}", const std::string& separator = ",");

/// A temporary folder with these files.
struct Tree : TempDir {
  explicit Tree(const Files& files) {
    for (const auto& [name, contents] : files) write_file(*this / name, contents);
  }
};

/// The four files of MNIST's layout.
Files idx_files(const std::string& prefix = "");

/// All of a data set as one batch.
data::Batch everything(const data::Dataset& dataset);

}  // namespace reel::test
