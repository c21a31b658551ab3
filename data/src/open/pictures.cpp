// Folders of pictures, with one folder for each class.
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <future>

#include "image/pixels.h"
#include "open/found.h"
#include "reel/core/backend/memory.h"
#include "reel/core/ops/views.h"

namespace reel::data {
namespace {

constexpr int64_t largest_kept_side = 128, largest_chosen_side = 64;

bool has_extension(const std::string& file, std::initializer_list<std::string_view> extensions) {
  return std::ranges::find(extensions, extension_of(file)) != extensions.end();
}

bool is_picture(const std::string& file) { return has_extension(file, {"png", "jpg", "jpeg", "jpe", "jfif"}); }

bool holds_pictures(const Folder& folder) {
  return std::ranges::any_of(folder.files, is_picture) || holds_class_folders(folder);
}

std::vector<const Folder*> picture_folders(const Folder& folder) {
  std::vector<const Folder*> inner;
  for (const Folder& candidate : folder.folders)
    if (holds_pictures(candidate)) inner.push_back(&candidate);
  return inner;
}

/// Steps through folders that only wrap another, as unpacking leaves them.
const Folder& unwrapped(const Folder& folder) {
  const auto inner = picture_folders(folder);
  return inner.size() == 1 && holds_class_folders(*inner[0]) ? unwrapped(*inner[0]) : folder;
}

/// A class may be called "train" too, but then it holds no classes.
bool is_divided_into_splits(const Folder& folder) {
  return std::ranges::any_of(folder.folders, [](const Folder& inner) {
    return Name(inner.name).split != Split::Unnamed && picture_folders(unwrapped(inner)).size() > 1;
  });
}

struct Picture {
  std::string path;
  int64_t label = 0;
  size_t name_at = 0;  ///< in the path
};

/// Which pictures make up each part.
class Survey {
 public:
  Survey(const Folder& top, const std::string& set, Found& found) : found_(found) {
    const Folder& root = *choose_set(unwrapped(top), set);
    if (is_divided_into_splits(root))
      add_splits(root);
    else
      add_classes(root, Split::Unnamed);
    for (std::vector<Picture>& part : parts) {
      // By name first, so that pictures numbered across the classes come back in their order.
      std::ranges::sort(part, [](const Picture& a, const Picture& b) {
        const int by_name = strverscmp(&a.path[a.name_at], &b.path[b.name_at]);
        return by_name != 0 ? by_name < 0 : a.path < b.path;
      });
    }
    if (!skipped_.empty())
      found.notes.push_back(
          fmt::format("Left out, as not PNG or JPEG or not in a class's folder: {}.", listed(skipped_)));
  }

  std::array<std::vector<Picture>, 4> parts;

 private:
  static const Folder* choose_set(const Folder& folder, const std::string& set) {
    const auto inner = picture_folders(folder);
    const auto is_set = [](const Folder* one) { return is_divided_into_splits(unwrapped(*one)); };
    if (is_divided_into_splits(folder) || (set.empty() && std::ranges::none_of(inner, is_set))) return &folder;
    std::vector<std::string> names;
    for (const Folder* one : inner) {
      if (one->name == set) return &unwrapped(*one);
      names.push_back(one->name);
    }
    ask_which_set(folder.path, set, names);
  }

  void add_splits(const Folder& root) {
    for (const Folder* inner : picture_folders(root)) {
      const Split split = Name(inner->name).split;
      if (split == Split::Unnamed) {
        skipped_.push_back(inner->name + "/");
        continue;
      }
      require(found_[split].file.empty(), "{} and {} could both be the same split; move one away", found_[split].file,
              inner->path);
      const Folder& folder = unwrapped(*inner);
      const auto classes = picture_folders(folder);
      const bool only_wraps = classes.size() == 1 && classes[0]->name == inner->name;
      if (classes.empty() || only_wraps) {
        found_[split].file = folder.path;
        add_pictures(folder, split, -1);
      } else {
        add_classes(folder, split);
      }
    }
  }

  void add_classes(const Folder& folder, Split split) {
    Part& part = found_[split];
    part.file = folder.path;
    const auto classes = picture_folders(folder);
    require(!std::ranges::all_of(classes, [](const Folder* one) { return Name(one->name).split != Split::Unnamed; }),
            "{}: the pictures of each split must lie in one folder for each class, such as train/cat/1.jpg",
            folder.path);
    for (const Folder* one : classes) {
      add_pictures(*one, split, std::ssize(part.names));
      part.names.push_back(one->name);
    }
    std::ranges::copy_if(folder.files, std::back_inserter(skipped_), is_picture);
  }

  void add_pictures(const Folder& folder, Split split, int64_t label) {
    for (const std::string& file : folder.files) {
      if (is_picture(file)) parts[size_t(split)].push_back({folder.path + "/" + file, label, folder.path.size() + 1});
      if (has_extension(file, {"bmp", "gif", "webp", "tif", "tiff", "heic", "avif", "ppm", "pgm"}))
        skipped_.push_back(folder.name + "/" + file);
    }
    for (const Folder& inner : folder.folders) add_pictures(inner, split, label);
  }

  Found& found_;
  std::vector<std::string> skipped_;
};

template <class Work>
void in_parallel(int64_t count, Work work) {
  std::atomic<int64_t> next = 0;
  std::vector<std::future<void>> workers(num_threads());
  for (auto& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      set_num_threads(1);
      try {
        for (int64_t i = next++; i < count; i = next++) work(i);
      } catch (...) {
        next = count;
        throw;
      }
    });
  }
  for (auto& worker : workers) worker.get();
}

struct Header {
  std::string_view path;
  Pair size;
  bool colour = false;
  int64_t file_bytes = 0;
};

/// Reading all of them also finds most broken files now, and not in the middle of an epoch.
std::vector<Header> read_headers(const Survey& survey) {
  std::vector<Header> headers;
  for (const auto& part : survey.parts)
    for (const Picture& picture : part) headers.push_back({picture.path, {}});
  in_parallel(std::ssize(headers), [&](int64_t i) {
    const std::string path(headers[i].path);
    const Pixels header = image_header(path);
    struct stat status{};
    stat(path.c_str(), &status);
    headers[i] = {headers[i].path, {header.height, header.width}, header.channels == 3, status.st_size};
  });
  return headers;
}

/// Grey pictures are often saved with a palette or as RGB, so a sample of those is looked at.
bool has_colour(std::vector<Header> headers) {
  std::erase_if(headers, [](const Header& header) { return !header.colour; });
  const size_t looked_at = std::min<size_t>(headers.size(), 500);
  for (size_t i = 0; i < looked_at; ++i) {
    const Pixels pixels = to_pixels("open", load_image(std::string(headers[i * headers.size() / looked_at].path)));
    for (size_t at = 0; at + 2 < pixels.values.size(); at += 3)
      if (pixels.values[at] != pixels.values[at + 1] || pixels.values[at] != pixels.values[at + 2]) return true;
  }
  return false;
}

Pair choose_size(std::vector<Header> headers) {
  const auto sides = [](const Header& header) {
    return std::tuple(std::min(header.size.h, header.size.w), header.size.h, header.size.w);
  };
  const auto middle = headers.begin() + (std::ssize(headers) - 1) / 2;
  std::ranges::nth_element(headers, middle, {}, sides);
  const Pair median = middle->size;
  const bool usual = 2 * std::ranges::count(headers, median, &Header::size) >= std::ssize(headers);
  if (usual && std::max(median.h, median.w) <= largest_kept_side) return median;
  return std::min({median.h, median.w, largest_chosen_side});
}

std::shared_ptr<detail::Source> source_of(std::vector<Picture> pictures, const ImageOptions& form, bool stream,
                                          const std::shared_ptr<const void>& keep) {
  const int64_t count = std::ssize(pictures);
  auto source = detail::make_source(backend::allocate({stream ? 0 : count, form.channels, form.size->h, form.size->w},
                                                      DType::UInt8, Device::cpu(), Layout::ChannelsLast));
  if (stream) {
    source->size = count;
    source->thread_safe = true;
    source->get = [all = std::move(pictures), form, keep](int64_t i) {
      return Example{load_image(all[i].path, form), {}};
    };
    return source;
  }
  uint8_t* memory = source->inputs.mutable_data<uint8_t>(Layout::ChannelsLast).data();
  in_parallel(count, [&](int64_t i) {
    const Tensor image = unsqueeze(load_image(pictures[i].path, form), 0);
    std::ranges::copy(image.data<uint8_t>(Layout::ChannelsLast), memory + i * image.numel());
  });
  return source;
}

}  // namespace

bool holds_class_folders(const Folder& folder) { return std::ranges::any_of(folder.folders, holds_pictures); }

Found read_pictures(const Folder& folder, const OpenOptions& options, const std::shared_ptr<const void>& keep) {
  require(options.channels == 0 || options.channels == 1 || options.channels == 3,
          "open: images have 1 or 3 channels, not {}", options.channels);
  if (options.image_size) require_image_size("open", *options.image_size);
  Found found;
  Survey survey(folder, options.set, found);
  const std::vector<Header> headers = read_headers(survey);
  const Pair size = options.image_size.value_or(choose_size(headers));
  const ImageOptions form{options.channels > 0 ? options.channels : has_colour(headers) ? 3 : 1, size};

  const int64_t count = std::ssize(headers), resized = count - std::ranges::count(headers, size, &Header::size);
  if (resized > 0)
    found.notes.push_back(
        fmt::format("{} of {} pictures are scaled and cropped to {} x {}.", resized, count, size.w, size.h));
  int64_t file_bytes = 0;
  for (const Header& header : headers) file_bytes += header.file_bytes;
  const bool stream = std::max(file_bytes, count * form.channels * size.h * size.w) > options.stream_above;
  if (stream) found.notes.emplace_back("The folder is large, so its pictures are decoded batch by batch.");

  for (size_t split = 0; split < found.parts.size(); ++split) {
    if (survey.parts[split].empty()) continue;
    Part& part = found.parts[split];
    for (const Picture& picture : survey.parts[split])
      if (picture.label >= 0) part.labels.push_back(picture.label);
    part.images = source_of(std::move(survey.parts[split]), form, stream, keep);
  }
  return found;
}

}  // namespace reel::data
