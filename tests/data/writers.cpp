#include "writers.h"

#include <archive.h>
#include <archive_entry.h>
#include <zlib.h>

namespace reel::test {

Digits first_digits(const data::Dataset& from, int64_t count) {
  std::vector<Tensor> images;
  images.reserve(count);
  for (int64_t i = 0; i < count; ++i) images.push_back(from[i].input);
  return {cat(images), from.slice(0, count).targets()};
}

const Digits& train_digits() {
  static const Digits digits = first_digits(data::open("sample").train, 120);
  return digits;
}

const Digits& test_digits() {
  static const Digits digits = first_digits(data::open("sample").test, 40);
  return digits;
}

std::string fixture(const std::string& name) { return source_path("tests/data/fixtures/" + name); }

std::string bytes_of(const Tensor& values) {
  const Tensor packed = values.contiguous();
  return {reinterpret_cast<const char*>(packed.bytes().data()), packed.bytes().size()};
}

std::string gzip(const std::string& bytes) {
  const TempDir folder;
  gzFile file = gzopen((folder / "packed").c_str(), "wb");
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  return read_file(folder / "packed");
}

std::string archive_of(const Files& files, const std::string& extension) {
  const TempDir folder;
  const std::string path = folder / ("archive" + extension);
  archive* writer = archive_write_new();
  archive_write_set_format_filter_by_ext(writer, path.c_str());
  archive_write_open_filename(writer, path.c_str());
  for (const auto& [name, contents] : files) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, name.c_str());
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, std::ssize(contents));
    archive_write_header(writer, entry);
    archive_write_data(writer, contents.data(), contents.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  return read_file(path);
}

std::string idx_header(char type, const std::vector<int64_t>& sizes) {
  std::string header = {0, 0, type, char(sizes.size())};
  for (const int64_t size : sizes)
    for (const int shift : {24, 16, 8, 0}) header += char(size >> shift);
  return header;
}

std::string idx(const Tensor& values) {
  const Shape shape = values.shape();
  return idx_header(8, {shape.begin(), shape.end()}) + bytes_of(values.to(DType::UInt8));
}

std::string npy(const std::string& type, const std::string& shape, const std::string& values, bool fortran) {
  const std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}\n", type, fortran ? "True" : "False", shape);
  return std::string("\x93NUMPY\1") + '\0' + char(header.size()) + '\0' + header + values;
}

std::string csv(const Digits& digits, const CsvStyle& style) {
  std::vector<std::string> texts(256);
  for (int value = 0; value < 256; ++value) texts[value] = fmt::format(fmt::runtime(style.pixel), value * style.scale);
  const auto pixels = digits.images.to_vector<uint8_t>();
  const auto labels = digits.labels.to_vector<int64_t>();
  const size_t width = pixels.size() / labels.size();
  std::string text = style.before;
  for (size_t row = 0; row < labels.size(); ++row) {
    const std::string label = fmt::format(fmt::runtime(style.label), labels[row]);
    if (style.index) text += std::to_string(row) + style.separator;
    if (!label.empty() && !style.label_last) text += label + style.separator;
    for (size_t i = 0; i < width; ++i) text.append(i > 0 ? style.separator : "").append(texts[pixels[row * width + i]]);
    if (style.label_last) text += style.separator + label;
    text += style.newline;
  }
  return text;
}

std::string pixel_names(const std::string& format, const std::string& separator) {
  std::string names;
  for (int i = 0; i < 784; ++i)
    names += (i > 0 ? separator : "") + fmt::format(fmt::runtime(format), i, i / 28 + 1, i % 28 + 1);
  return names;
}

Files idx_files(const std::string& prefix) {
  return {{prefix + "train-images-idx3-ubyte", idx(train_digits().images)},
          {prefix + "train-labels-idx1-ubyte", idx(train_digits().labels)},
          {prefix + "t10k-images-idx3-ubyte", idx(test_digits().images)},
          {prefix + "t10k-labels-idx1-ubyte", idx(test_digits().labels)}};
}

data::Batch everything(const data::Dataset& dataset) {
  return data::Loader(dataset, {.batch_size = dataset.size()}).next();
}

}  // namespace reel::test
