// Folders, and what the names in them say.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace reel::data {

/// What a folder holds, without anything hidden, in natural order.
struct Folder {
  std::string path, name;
  std::vector<std::string> files{};
  std::vector<Folder> folders{};
};
Folder list_folder(const std::string& path, int depth);

/// Unpacks archives into a temporary folder, which is removed when the last pointer to its path goes.
std::shared_ptr<const std::string> unpack(const std::vector<std::string>& archives);

enum class Split : uint8_t { Train, Validation, Test, Unnamed };
enum class Role : uint8_t { Images, Labels, Unnamed };

/// "emnist-letters-train-images-idx3-ubyte (1).gz" is the training images of "emnist-letters".
struct Name {
  explicit Name(const std::string& text);
  bool has(std::string_view word) const;

  std::vector<std::string> words;  ///< all of them, in lower case
  Split split = Split::Unnamed;
  Role role = Role::Unnamed;
  std::string rest;  ///< the words that say nothing of split, role or format
};

/// "2" before "10".
bool natural_less(const std::string& a, const std::string& b);
/// In lower case, and without the dot or a final ".gz".
std::string extension_of(const std::string& name);
bool is_archive_name(const std::string& name);
std::string base_name(const std::string& path);
/// The first dozen, with commas.
std::string listed(const std::vector<std::string>& names);

}  // namespace reel::data
