// Which files of a folder make up the data set.
#include <algorithm>
#include <map>

#include "formats/formats.h"
#include "image/pixels.h"
#include "open/found.h"

namespace reel::data {
namespace {

std::optional<Format> format_by_name(const std::string& file, const Name& name) {
  const std::string extension = extension_of(file);
  if (extension == "npz") return Format::Npz;
  if (extension == "npy") return Format::Npy;
  if (extension == "csv" || extension == "tsv") return Format::Csv;
  if (extension == "bin" && name.has("batch")) return Format::Cifar;
  // Not "...-ubyte.gz.part" or "...-ubyte.md5".
  const auto last = std::find_if(name.words.rbegin(), name.words.rend(),
                                 [](const std::string& word) { return word != "gz" && word != "copy"; });
  const bool ends_as_idx =
      last != name.words.rend() && (*last == "ubyte" || *last == "int" || last->starts_with("idx"));
  return ends_as_idx && name.role != Role::Unnamed ? std::optional(Format::Idx) : std::nullopt;
}

/// Files of one format that belong together.
struct Set {
  std::string place;  ///< their folder, without the steps that only name a split or repeat a file's name
  std::string name;
  Format format;
  std::vector<DataFile> files{};

  std::string title() const { return place.empty() || name.empty() ? place + name : place + "/" + name; }
  bool names_a_split() const {
    return std::ranges::any_of(files, [](const DataFile& file) { return file.name.split != Split::Unnamed; });
  }
  bool is_surely_data() const {
    const auto any = [&](auto holds) { return std::ranges::any_of(files, holds); };
    if (format == Format::Csv) return any([](const DataFile& file) { return csv_holds_pixels(file.path); });
    if (format != Format::Npy) return true;
    return any([](const DataFile& file) { return file.name.role == Role::Labels; }) &&
           any([](const DataFile& file) { return file.name.role != Role::Labels; });
  }
};

using Sets = std::map<std::tuple<std::string, std::string, Format>, Set>;

void collect(const Folder& folder, const std::string& place, Split split, Sets& sets) {
  for (const std::string& file : folder.files) {
    Name name(file);
    const auto format = format_by_name(file, name);
    if (!format) continue;
    if (name.split == Split::Unnamed) name.split = split;
    std::string set = name.rest;
    if (format == Format::Cifar) {
      set = "cifar-10";
      if (name.split == Split::Unnamed) name.split = Split::Train;
    }
    if (format == Format::Csv && name.role == Role::Labels && !csv_holds_pixels(folder.path + "/" + file)) continue;
    sets.try_emplace({place, set, *format}, Set{place, set, *format})
        .first->second.files.push_back({folder.path + "/" + file, *format, std::move(name)});
  }
  for (const Folder& inner : folder.folders) {
    const Name name(inner.name);
    const bool adds_nothing = name.split != Split::Unnamed || format_by_name(inner.name, name);
    collect(inner, adds_nothing ? place : (place.empty() ? "" : place + "/") + inner.name,
            name.split == Split::Unnamed ? split : name.split, sets);
  }
}

std::vector<Set> sets_in(const Folder& folder) {
  Sets sets;
  collect(folder, "", Split::Unnamed, sets);
  std::vector<Set> all;
  for (auto& entry : sets) all.push_back(std::move(entry.second));
  return all;
}

std::vector<std::string> titles_of(const std::vector<Set>& sets) {
  std::vector<std::string> titles(sets.size());
  std::ranges::transform(sets, titles.begin(), [](const Set& set) { return set.title().empty() ? "." : set.title(); });
  return titles;
}

/// Those that `asked` names best: by their whole title, else by its last words, else by any of its words. Of copies
/// at several depths, the uppermost.
std::vector<Set> named(std::vector<Set> sets, const std::string& asked) {
  const std::vector<std::string> words = Name(asked).words;
  constexpr int no_match = 3;
  const auto distance = [&](const Set& set) {
    const std::vector<std::string> own = Name(set.title()).words;
    const auto match = std::ranges::find_end(own, words);
    const int kind = own == words ? 0 : match.empty() ? no_match : match.end() == own.end() ? 1 : 2;
    return std::pair(kind, set.place.size());
  };
  std::pair<int, size_t> best(no_match, 0);
  for (const Set& set : sets) best = std::min(best, distance(set));
  std::erase_if(sets, [&](const Set& set) { return best.first == no_match || distance(set) != best; });
  return sets;
}

/// In one folder, sets in a slower format are copies, and tables that name no split are extras.
void drop_lesser(std::vector<Set>& sets) {
  const auto rank = [](const Set& set) {
    return std::pair(set.format, set.format != Format::Npz && !set.names_a_split());
  };
  std::map<std::string, std::pair<Format, bool>> best;
  for (const Set& set : sets) {
    auto& known = best.try_emplace(set.place, rank(set)).first->second;
    known = std::min(known, rank(set));
  }
  std::erase_if(sets, [&](const Set& set) { return rank(set) != best[set.place]; });
}

}  // namespace

void ask_which_set(const std::string& path, const std::string& asked, const std::vector<std::string>& sets) {
  fail("{}: {}; say which with the option `set`: {}", path,
       asked.empty() ? "it holds several data sets" : fmt::format("'{}' does not name one data set in it", asked),
       listed(sets));
}

DataFile identify(const std::string& path) {
  Name name(base_name(path));
  if (const auto format = format_by_name(base_name(path), name)) return {path, *format, name};
  const auto input = open_unpacked(path);
  const std::string_view head = input->peek(256);
  require(!starts_as_image(head), "{}: it is one image; give the folder that holds a folder for each class", path);
  if (is_idx(head)) return {path, Format::Idx, name};
  if (is_npy(head)) return {path, Format::Npy, name};
  if (head.starts_with("PK")) return {path, Format::Npz, name};
  if (!mishap(head).empty() || head.find('\0') != std::string_view::npos)
    input->reject_as_not("an IDX, NumPy, CSV or CIFAR-10 file");
  return {path, Format::Csv, name};
}

std::vector<DataFile> with_partners(const DataFile& file) {
  if (file.format == Format::Csv || (file.format == Format::Npz && file.name.role == Role::Unnamed)) return {file};
  std::string folder = file.path.substr(0, file.path.rfind('/'));
  const bool wrapped = format_by_name(base_name(folder), Name(base_name(folder))).has_value();  // as Kaggle has it
  if (wrapped) folder.resize(folder.rfind('/'));
  for (const Set& set : sets_in(list_folder(folder.empty() ? "/" : folder, wrapped ? 1 : 0)))
    if (std::ranges::count(set.files, file.path, &DataFile::path) > 0) return set.files;
  return {file};
}

std::vector<DataFile> choose_files(const Folder& folder, const std::string& set, bool sure_only) {
  std::vector<Set> sets = sets_in(folder);
  if (sure_only || std::ranges::any_of(sets, &Set::is_surely_data))
    std::erase_if(sets, std::not_fn(&Set::is_surely_data));
  if (sets.empty()) return {};
  const std::vector<std::string> titles = titles_of(sets);
  if (!set.empty()) sets = named(std::move(sets), set);
  drop_lesser(sets);
  if (sets.size() != 1) ask_which_set(folder.path, set, sets.empty() ? titles : titles_of(sets));
  return sets[0].files;
}

}  // namespace reel::data
