// Each broken or oversized file gives a message with its name and the cause.
#include <filesystem>

#include "writers.h"

using namespace reel;
using namespace reel::test;

namespace {

template <class... Parts>
Verdict refused(const Files& files, const Parts&... parts) {
  const Tree tree(files);
  return throws([&] { data::open(tree.path()); }, parts...);
}

/// MNIST's files, with one replaced.
Verdict refused_idx(const std::string& name, const std::string& contents, const std::string& cause) {
  Files files = idx_files();
  files[name] = contents;
  return refused(files, name, cause);
}

std::string repeated(const std::string& text, int times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

constexpr const char* images = "train-images-idx3-ubyte";
constexpr const char* web_page = "\n<!DOCTYPE html>\n<html><body>Sign in</body></html>";
constexpr const char* lfs_pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9912422\n";

}  // namespace

TEST_CASE("what a failed download leaves, under any name") {
  for (const auto& [contents, cause] : {std::pair(web_page, "web page"), {lfs_pointer, "Git LFS"}, {"", "empty"}}) {
    CHECK(refused_idx(images, contents, cause));
    for (const char* name : {"mnist.npz", "x.npy", "train.csv", "data_batch_1.bin", "mnist.zip", "cifar.tar.gz"})
      CHECK(refused({{name, contents}}, name, cause));
    CHECK(refused({{"a/1.png", contents}, {"b/1.png", contents}}, "1.png", cause));
    const Tree tree(Files{{"unnamed", contents}});
    CHECK(throws([&] { data::open(tree / "unnamed"); }, "unnamed", cause));
    CHECK(throws([&] { data::load(tree / "unnamed"); }, "unnamed", cause));
  }
}

TEST_CASE("broken IDX") {
  const std::string whole = idx(train_digits().images), packed = gzip(whole);
  CHECK(refused_idx(images, whole.substr(0, 5000), "cut off"));
  CHECK(refused_idx(images, whole.substr(0, 10), "cut off"));
  CHECK(refused_idx(images, packed.substr(0, 5000), "cut off"));
  CHECK(refused_idx(images, packed.substr(0, packed.size() - 3), "cut off"));
  std::string flipped = packed;
  flipped[packed.size() - 6] ^= 1;
  CHECK(refused_idx(images, flipped, "damaged"));
  CHECK(refused_idx(images, whole + "more", "more data than"));
  CHECK(refused_idx(images, "not numbers", "not an IDX file"));
  CHECK(refused_idx(images, idx(train_digits().labels), "is not images"));
  CHECK(refused_idx(images, idx(slice(train_digits().images, 0, 0, 119)), "120 labels"));
  CHECK(refused_idx("t10k-images-idx3-ubyte", idx(zeros({40, 20, 20})), "[1, 20, 20]"));
  CHECK(refused_idx("train-images.idx3-ubyte", idx(test_digits().images), "differ"));
  for (const auto& [missing, cause] : {std::pair(images, "images for"), {"t10k-labels-idx1-ubyte", "labels for"}}) {
    Files files = idx_files();
    files.erase(missing);
    CHECK(refused(files, cause, "missing"));
  }
  Files test_only = idx_files();
  std::erase_if(test_only, [](const auto& file) { return file.first.starts_with("train"); });
  CHECK(refused(test_only, "training data is missing"));
}

TEST_CASE("broken tables") {
  const std::string table = csv(test_digits()), zeros = repeated(",0", 783);
  const auto with_row = [&](const std::string& row) { return Files{{"train.csv", table + row}}; };
  CHECK(refused(with_row("7,0,0"), "train.csv", "line 41", "3 values", "cut off"));
  CHECK(refused(with_row("7,0,0" + zeros), "line 41", "786 values"));
  CHECK(refused(with_row("7,n/a" + zeros), "line 41", "column 2", "'n/a'"));
  CHECK(refused(with_row("7," + zeros), "line 41", "column 2"));
  CHECK(refused(with_row(",0" + zeros), "line 41", "label is missing"));
  CHECK(refused(with_row("7,300" + zeros), "train.csv", "0 to 300"));
  CHECK(refused(with_row("2.5,0" + zeros), "train.csv", "2.5 is not a label"));
  CHECK(refused(with_row("sevn,0" + zeros), "train.csv", "'sevn'"));
  CHECK(refused({{"train.csv", "label," + pixel_names()}}, "no rows"));
  CHECK(refused({{"train.csv", "7" + repeated(",0", 700)}}, "701 columns"));
  CHECK(refused({{"train.csv", "name,age\nx,3\n"}}, "not a table of images"));
  CHECK(refused({{"train.csv", std::string("\xFF\xFE"
                                           "7\0,\0",
                                           6)}},
                "UTF-16"));
}

TEST_CASE("broken arrays, records and pictures") {
  const std::string x = npy("|u1", "2, 4, 4", std::string(32, 9));
  const auto with_labels = [&](const std::string& y) { return Files{{"x.npy", x}, {"y.npy", y}}; };
  CHECK(refused(with_labels(npy("|i1", "2,", "\1\xFF")), "y.npy", "-1 is not a label"));
  CHECK(refused(with_labels(npy("|u1", "2, 2", "\1\1\1\1")), "y.npy", "one-hot"));
  CHECK(refused(with_labels(npy("<U3", "2,", "")), "y.npy", "'<U3'"));
  CHECK(refused(with_labels(npy("|u1", "two", "")), "y.npy", "damaged"));
  CHECK(refused(with_labels(npy("|u1", "2,", "\3\3")), "x.npy", "one class"));
  CHECK(refused({{"x.npy", npy("<f4", "1, 1, 1", bytes_of(tensor(NAN)))}}, "x.npy", "nan"));
  CHECK(throws([] { data::open(fixture("pickled.npz")); }, "pickled.npz", "pickled Python objects"));
  CHECK(refused({{"mnist.pkl.gz", ""}}, "mnist.pkl.gz", "pickles"));
  CHECK(refused({{"cifar-10-batches-py/data_batch_1", ""}}, "Python version"));
  CHECK(refused({{"a.npz", archive_of(with_labels(x), ".zip").substr(0, 150)}}, "a.npz", "cut off"));
  CHECK(refused({{"data_batch_1.bin", std::string(5000, 1)}}, "data_batch_1.bin", "cut off"));

  const std::string png = data::encode_png(test_digits().images[0]), jpeg = data::encode_jpeg(test_digits().images[0]);
  CHECK(refused({{"a/1.png", png}, {"b/2.png", png.substr(0, 100)}}, "b/2.png", "cut off"));
  CHECK(refused({{"a/1.png", png}, {"b/2.jpg", jpeg.substr(0, jpeg.size() - 100)}}, "b/2.jpg", "cut off"));
  CHECK(
      refused({{"p.zip", archive_of({{"a/1.png", png}, {"b/2.png", "text"}}, ".zip")}}, "p.zip/b/2.png", "not a PNG"));
  CHECK(refused({{"1.png", png}, {"2.png", png}}, "a folder for each class"));
  CHECK(refused({{"train/1.png", png}, {"test/2.png", png}}, "one folder for each class"));
  CHECK(refused({{"train/a/1.png", png}, {"train/b/1.png", png}, {"test/B/1.png", png}}, "'B'", "a, b"));
}

TEST_CASE("a path or a name that is not there") {
  CHECK(throws([] { data::open("no/such/folder"); }, "no/such/folder", "no such file", "fashion-mnist"));
  CHECK(refused({{"notes.txt", ""}}, "no IDX", "notes.txt"));
}

TEST_CASE("an archive cannot write outside its temporary folder") {
  const TempDir outside;
  Files files = idx_files();
  files["../../../../../../../.." + outside / "climbed"] = files[outside / "absolute"] = "x";
  CHECK(data::open(Tree({{"a.tar.gz", archive_of(files, ".tar.gz")}}).path()).test.size() == 40);
  CHECK(std::filesystem::is_empty(outside.path()));
}

TEST_CASE("headers beyond the limits are refused") {
  CHECK(refused_idx(images, idx_header(8, {4'000'000'000, 28, 28}), "limit is 256 GiB"));
  CHECK(refused_idx(images, idx_header(8, {100'000'000, 28, 28}), "only 0 follow"));
  CHECK(refused_idx(images, gzip(idx_header(8, {100'000'000, 28, 28})), "limit for a packed file"));
  CHECK(refused_idx(images, idx_header(8, std::vector<int64_t>(9, 1)) + "x", "9 dimensions"));
  CHECK(refused_idx(images, idx_header(8, {0, 4'000'000'000, 4'000'000'000, 4'000'000'000}), "limit"));
  CHECK(refused({{"x.npy", npy("<f8", "9000000000000, 9000000000000", "")}}, "x.npy", "limit"));
  CHECK(refused({{"x.npy", std::string("\x93NUMPY\2") + '\0' + "\xFF\xFF\xFF\x7F"}}, "x.npy", "limit"));
  CHECK(refused({{"a.npz", archive_of({{"x.npy", npy("|u1", "90000000000,", "")}}, ".zip")}}, "a.npz", "limit"));
  CHECK(refused({{"a.csv", std::string(data::limits::csv_line_bytes + 100'000, '1')}}, "a.csv", "limit"));
  CHECK(refused({{"a.csv", csv(test_digits()) + "2000000000" + repeated(",0", 784)}}, "a.csv", "limit"));

  std::string jpeg = data::encode_jpeg(zeros({8, 8}));
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\xF0\xF0\xF0\xF0");  // the frame's height and width
  CHECK(throws([&] { data::decode_image(jpeg); }, "61680 x 61680", "limit"));
}

TEST_CASE("what unpacks without end is refused") {
  // Gzip files that are joined unpack as one.
  const std::string endless = repeated(gzip(std::string(4 << 20, '\0')), 1000);
  CHECK(refused({{"data_batch_1.bin.gz", endless}}, "data_batch_1.bin.gz", "unpacks to more than the limit"));
  CHECK(refused_idx(images, gzip(idx_header(8, {800'000, 28, 28})) + endless, "unpacks to more than the limit"));
}
