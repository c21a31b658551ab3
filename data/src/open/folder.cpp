#include "open/folder.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "formats/archive.h"
#include "reel/data/limits.h"

namespace reel::data {
namespace {

namespace fs = std::filesystem;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool is_hidden(const std::string& name) {
  return name.starts_with('.') || name.starts_with("~$") ||
         is_one_of(name, {"__MACOSX", "__pycache__", "@eaDir", "lost+found"});
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
char to_lower(char c) { return is_upper(c) ? char(c - 'A' + 'a') : c; }

class Walk {
 public:
  Folder list(const fs::path& path, int depth) {
    Folder folder{path, path.filename()};
    std::error_code error, ignored;
    ancestors_.push_back(fs::canonical(path, ignored));
    for (fs::directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
      std::string name = entry->path().filename();
      if (is_hidden(name)) continue;
      require(++entries_ <= limits::files, "{}: it holds more than the limit of {} files", ancestors_[0].string(),
              limits::files);
      if (!entry->is_directory(ignored))
        folder.files.push_back(std::move(name));
      else if (depth > 0 && !(entry->is_symlink(ignored) && leads_back(fs::canonical(*entry, ignored))))
        folder.folders.push_back(list(*entry, depth - 1));
    }
    require(!error, "cannot read the folder {}: {}", folder.path, error.message());
    ancestors_.pop_back();
    std::ranges::sort(folder.files, natural_less);
    std::ranges::sort(folder.folders, natural_less, &Folder::name);
    return folder;
  }

 private:
  /// Whether a link's target holds a folder that is being listed.
  bool leads_back(const fs::path& target) const {
    return std::ranges::any_of(ancestors_, [&](const fs::path& listing) {
      return std::mismatch(target.begin(), target.end(), listing.begin(), listing.end()).first == target.end();
    });
  }

  std::vector<fs::path> ancestors_;
  int64_t entries_ = 0;
};

void unpack_into(const std::string& path, const fs::path& folder) {
  ArchiveReader archive(path);
  std::vector<char> buffer(1 << 20);
  while (const auto member = archive.next()) {
    // ".." counts as hidden, and links are never made, so nothing lands outside the folder.
    const fs::path relative = fs::path(*member).lexically_normal().relative_path();
    if (std::any_of(relative.begin(), relative.end(), [](const fs::path& part) { return is_hidden(part); })) continue;
    std::error_code ignored;  // writing will say what is wrong
    fs::create_directories((folder / relative).parent_path(), ignored);
    AtomicFile file(folder / relative);
    while (const int64_t got = archive.read(buffer.data(), std::ssize(buffer)))
      file.write({buffer.data(), size_t(got)});
    file.commit({.sync = false});
  }
}

std::vector<std::string> words_of(const std::string& text) {
  std::vector<std::string> words(1);
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '(') {  // browsers number a second download
      const size_t end = text.find_first_not_of("0123456789", i + 1);
      if (end != std::string::npos && text[end] == ')') i = end;
    }
    const bool letter = is_digit(c) || is_upper(c) || is_lower(c) || (c & 0x80) != 0;
    if (!letter || (is_upper(c) && i > 0 && is_lower(text[i - 1]))) words.emplace_back();
    if (letter) words.back() += to_lower(c);
  }
  std::erase(words, "");
  return words;
}

}  // namespace

Folder list_folder(const std::string& path, int depth) { return Walk().list(path, depth); }

std::shared_ptr<const std::string> unpack(const std::vector<std::string>& archives) {
  const char* temporary = std::getenv("TMPDIR");
  std::string path = std::string(temporary && *temporary ? temporary : "/tmp") + "/reel-XXXXXX";
  if (!mkdtemp(path.data())) fail("cannot unpack {} into {}: {}", archives[0], path, std::strerror(errno));
  std::shared_ptr<const std::string> folder(new std::string(path), [](const std::string* owned) {
    std::error_code ignored;
    fs::remove_all(*owned, ignored);
    delete owned;
  });
  for (const std::string& archive : archives) {
    // train.zip and test.zip become train/ and test/.
    const Split split = Name(base_name(archive)).split;
    constexpr std::array<const char*, 4> names = {"train", "val", "test", ""};
    unpack_into(archive, fs::path(path) / (archives.size() > 1 ? names[size_t(split)] : ""));
  }
  return folder;
}

Name::Name(const std::string& text) : words(words_of(text)) {
  for (const std::string& word : words) {
    if (is_one_of(word, {"train", "training"}))
      split = Split::Train;
    else if (is_one_of(word, {"val", "valid", "validation"}))
      split = Split::Validation;
    else if (is_one_of(word, {"test", "testing", "t10k"}))
      split = Split::Test;
    else if (is_one_of(word, {"images", "image", "imgs", "img", "x", "inputs", "features"}))
      role = role == Role::Unnamed ? Role::Images : role;  // "image_labels" are labels
    else if (is_one_of(word, {"labels", "label", "y", "targets", "target"}))
      role = Role::Labels;
    else if (!is_one_of(word, {"idx", "idx1", "idx2", "idx3", "idx4", "ubyte", "int", "gz", "npy", "npz", "csv", "tsv",
                               "txt", "bin", "data", "set", "copy"}))
      rest += (rest.empty() ? "" : "-") + word;
  }
}

bool Name::has(std::string_view word) const { return std::ranges::find(words, word) != words.end(); }

bool natural_less(const std::string& a, const std::string& b) { return strverscmp(a.c_str(), b.c_str()) < 0; }

std::string extension_of(const std::string& name) {
  std::string text = name;
  std::ranges::transform(text, text.begin(), to_lower);
  if (text.ends_with(".gz")) text.resize(text.size() - 3);
  const size_t dot = text.rfind('.');
  return dot == std::string::npos ? "" : text.substr(dot + 1);
}

bool is_archive_name(const std::string& name) {
  return is_one_of(extension_of(name), {"zip", "tar", "tgz"}) || name.ends_with(".tar.xz") ||
         name.ends_with(".tar.bz2");
}

std::string base_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

std::string listed(const std::vector<std::string>& names) {
  constexpr size_t most = 12;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), most); ++i) text += (i > 0 ? ", " : "") + names[i];
  return names.size() > most ? fmt::format("{} and {} more", text, names.size() - most) : text;
}

}  // namespace reel::data
