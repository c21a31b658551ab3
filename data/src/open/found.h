// The stages of open(): choose files, read them into parts, number the classes, and split.
#pragma once

#include "open/folder.h"
#include "reel/data/open.h"
#include "source.h"

namespace reel::data {

/// In order of preference, where one folder holds several.
enum class Format : uint8_t { Idx, Cifar, Npz, Npy, Csv };

struct DataFile {
  std::string path;
  Format format;
  Name name;
};

/// The images of one split.
struct Part {
  std::string file;                        ///< for messages
  std::shared_ptr<detail::Source> images;  ///< null if there is no such part
  std::vector<int64_t> labels;             ///< empty if there are none
  std::vector<std::string> names;          ///< what the labels index; empty if they are the classes' numbers
};

struct Found {
  std::array<Part, 4> parts;
  std::vector<std::string> classes;  ///< names for numbered classes, if the data set is a known one
  std::vector<std::string> notes;
  Part& operator[](Split split) { return parts[size_t(split)]; }
};

/// By its name if that tells, else by its contents.
DataFile identify(const std::string& path);
/// The file, and those beside it that it makes no sense without.
std::vector<DataFile> with_partners(const DataFile& file);
/// The files of the one data set in a folder, or of the one named by `set`. Empty if there is none. With `sure_only`,
/// tables that may be anything else do not count.
std::vector<DataFile> choose_files(const Folder& folder, const std::string& set, bool sure_only);
[[noreturn]] void ask_which_set(const std::string& path, const std::string& asked,
                                const std::vector<std::string>& sets);

Found read_files(const std::vector<DataFile>& files, bool with_labels = true);

/// Whether there are pictures in folders below this one.
bool holds_class_folders(const Folder& folder);
/// `keep` lives as long as pictures may still be read.
Found read_pictures(const Folder& folder, const OpenOptions& options, const std::shared_ptr<const void>& keep);

/// [N, C, H, W], channels-last, from however an array holds images: as bytes if that loses nothing, else as float32.
Tensor as_images(const Tensor& array, const std::string& file, std::vector<std::string>& notes);
/// From numbers [N] or [N, 1], or one-hot rows.
std::vector<int64_t> as_labels(const Tensor& array, const std::string& file);
/// Throws unless `value` can number a class.
int64_t as_label(double value, const std::string& file);

}  // namespace reel::data
