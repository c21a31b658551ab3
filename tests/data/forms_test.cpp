// The same digits in every form give the same batches, and so train to the same result.
#include <algorithm>
#include <filesystem>

#include "writers.h"

using namespace reel;
using namespace reel::test;

namespace {

void check_holds(const data::Dataset& dataset, const Digits& digits, int64_t start, int64_t end) {
  REQUIRE(dataset.size() == end - start);
  CHECK(dataset[0].input.dtype() == DType::UInt8);
  const auto [images, labels] = everything(dataset);
  CHECK(identical(round(images * 255).to(DType::UInt8), unsqueeze(slice(digits.images, 0, start, end), 1)));
  CHECK(identical(labels, slice(digits.labels, 0, start, end)));
}

void check_same(const data::Splits& splits) {
  check_holds(splits.validation, train_digits(), 0, 10);
  check_holds(splits.train, train_digits(), 10, 120);
  check_holds(splits.test, test_digits(), 0, 40);
}

void check_form(const std::string& form, const Files& files, const std::string& opened = "") {
  INFO(form);
  const Tree tree(files);
  const data::Splits splits = data::open(tree / opened);
  check_same(splits);
  CHECK(splits.classes.size() == 10);
}

Files operator+(Files a, const Files& b) {
  a.insert(b.begin(), b.end());
  return a;
}

/// The IDX files, with `from` in their names replaced.
Files renamed(const std::string& from, const std::string& to, bool packed = false) {
  Files files;
  for (const auto& [name, contents] : idx_files()) {
    std::string changed = name;
    if (const size_t at = name.find(from); at != std::string::npos) changed.replace(at, from.size(), to);
    files[changed] = packed ? gzip(contents) : contents;
  }
  return files;
}

Files csv_files(const CsvStyle& style) {
  return {{"mnist_train.csv", csv(train_digits(), style)}, {"mnist_test.csv", csv(test_digits(), style)}};
}

Files pictures(const std::string& folder, const Digits& digits, const std::string& class_format = "{}") {
  Files files;
  for (int64_t i = 0; i < digits.images.size(0); ++i) {
    const std::string name = fmt::format(fmt::runtime(class_format), digits.labels[i].item<int64_t>());
    files[fmt::format("{}{}/{}.png", folder, name, i)] = data::encode_png(digits.images[i]);
  }
  return files;
}

std::string notes_of(const data::Splits& splits) {
  std::string all;
  for (const std::string& note : splits.notes) all += note;
  return all;
}

std::vector<int64_t> class_counts(const data::Dataset& dataset) {
  return sum(one_hot(dataset.targets(), 10), 0).to_vector<int64_t>();
}

}  // namespace

TEST_CASE("the sample is 4,000 and 1,000 digits, a twelfth of which validate") {
  const data::Splits sample = data::open("sample");
  CHECK(sample.train.size() == 3667);
  CHECK(sample.validation.size() == 333);
  CHECK(class_counts(sample.test) == std::vector<int64_t>(10, 100));
  CHECK(sample.notes.empty());
  CHECK(data::looks_like_mnist(sample.train));
  CHECK(class_counts(data::open("sample", {.validation = 0}).train) == std::vector<int64_t>(10, 400));
  CHECK(data::open("sample", {.validation = 50}).validation.size() == 50);
  CHECK(throws([] { data::open("sample", {.validation = 4000}); }, "validate on 4000"));
}

TEST_CASE("Debian's Fashion-MNIST opens by name") {
  if (!data::locate("fashion-mnist")) {
    WARN("skipped: the package dataset-fashion-mnist is not installed");
    return;
  }
  const data::Splits fashion = data::open("fashion-mnist");
  CHECK(fashion.train.size() == 55'000);
  CHECK(class_counts(fashion.test) == std::vector<int64_t>(10, 1000));
  CHECK(fashion.classes[fashion.test[0].target.item<int64_t>()] == "Ankle boot");
  CHECK_FALSE(data::looks_like_mnist(fashion.train));
}

TEST_CASE("IDX in every form") {
  check_form("plain", idx_files());
  check_form("gzipped", renamed("ubyte", "ubyte.gz", true));
  check_form("unpacked, with .gz kept", renamed("ubyte", "ubyte.gz"));
  check_form("packed, without .gz", renamed("ubyte", "ubyte", true));
  check_form("a dot", renamed("-idx", ".idx"));
  check_form("both copies", idx_files() + renamed("ubyte", "ubyte.gz", true) + renamed("ubyte", "ubyte (1).gz", true));
  check_form("test for t10k", renamed("t10k", "test"));
  check_form("upper case", renamed("train-images-idx3-ubyte", "TRAIN-IMAGES-IDX3-UBYTE.GZ"));
  check_form("torchvision", idx_files("MNIST/raw/"));
  check_form("one of the files", idx_files(), "train-images-idx3-ubyte");
  check_form("strays", idx_files() + Files{{"._train-images-idx3-ubyte", "x"},
                                           {".cache/train-images-idx3-ubyte", "x"},
                                           {"train-images-idx3-ubyte.gz.part", "x"},
                                           {"runs/1/metrics.csv", "step,loss\n1,2\n"},
                                           {"plots/a/loss.png", "x"}});
  Files kaggle;
  for (const auto& [name, contents] : idx_files()) kaggle[fmt::format("{0}/{0}", name)] = contents;
  check_form("Kaggle", kaggle + renamed("-idx", ".idx"));
  check_form("a file of Kaggle's", kaggle, "t10k-images-idx3-ubyte/t10k-images-idx3-ubyte");
  check_form("a zip", {{"archive.zip", archive_of(kaggle, ".zip")}}, "archive.zip");
}

TEST_CASE("EMNIST is turned upright, and asks which set") {
  Files files;
  for (const std::string set : {"balanced", "byclass", "bymerge", "digits", "letters", "mnist"}) {
    for (const auto& [split, digits] : {std::pair("train", train_digits()), std::pair("test", test_digits())}) {
      const std::string start = fmt::format("gzip/emnist-{}-{}-", set, split);
      files[start + "images-idx3-ubyte.gz"] = idx(transpose(digits.images, 1, 2));
      files[start + "labels-idx1-ubyte.gz"] = idx(digits.labels + (set == "letters" ? 1 : 0));
    }
  }
  const Tree tree(files);
  CHECK(throws([&] { data::open(tree.path()); }, "several data sets", "emnist-balanced", "emnist-mnist"));
  CHECK(throws([&] { data::open(tree.path(), {.set = "leters"}); }, "'leters'", "emnist-letters"));
  for (const auto& [set, classes] :
       {std::pair("mnist", 10), {"letters", 26}, {"balanced", 47}, {"emnist-byclass", 62}}) {
    const data::Splits splits = data::open(tree.path(), {.set = set});
    check_same(splits);
    CHECK(std::ssize(splits.classes) == classes);
  }
  CHECK(data::open(tree / "gzip/emnist-letters-test-images-idx3-ubyte.gz").classes[25] == "Z");
}

TEST_CASE("QMNIST has its class in the first of eight big-endian columns") {
  Files files;
  for (const auto& [split, digits] : {std::pair("train", train_digits()), std::pair("test", test_digits())}) {
    std::string labels = idx_header(0x0C, {digits.labels.size(0), 8});
    for (const int64_t label : digits.labels.to_vector<int64_t>())
      labels += std::string(3, 0) + char(label) + std::string(28, 1);
    files[fmt::format("qmnist-{}-images-idx3-ubyte.gz", split)] = gzip(idx(digits.images));
    files[fmt::format("qmnist-{}-labels-idx2-int.gz", split)] = gzip(labels);
  }
  check_form("QMNIST", files);
}

TEST_CASE("NumPy in every form") {
  const Digits &train = train_digits(), &test = test_digits();
  const Files keras = {{"x_train.npy", npy("|u1", "120, 28, 28", bytes_of(train.images))},
                       {"y_train.npy", npy("<i8", "120,", bytes_of(train.labels))},
                       {"x_test.npy", npy("|u1", "40, 28, 28", bytes_of(test.images))},
                       {"y_test.npy", npy("<i8", "40,", bytes_of(test.labels))}};
  check_form("loose files", keras);
  check_form("one of the files", keras, "x_train.npy");
  check_form("deflated", {{"mnist.npz", archive_of(keras, ".zip")}}, "mnist.npz");
  const auto with = [&](const std::string& form, const std::string& name, const std::string& contents) {
    check_form(form, Files{{name, contents}} + keras);
  };
  const Tensor unit = train.images.to(DType::Float32) / 255;
  with("floats in [0, 1]", "x_train.npy", npy("<f4", "120, 784", bytes_of(unit)));
  with("float16", "x_train.npy", npy("<f2", "120, 28, 28, 1", bytes_of(unit.to(DType::Float16))));
  with("floats up to 255", "x_train.npy", npy("<f8", "120, 1, 28, 28", bytes_of(train.images.to(DType::Float64))));
  with("column-major", "x_train.npy", npy("|u1", "120, 28, 28", bytes_of(permute(train.images, {2, 1, 0})), true));
  with("big-endian", "y_train.npy", npy(">i4", "120, 1", bytes_of((train.labels * (1 << 24)).to(DType::Int32))));
  with("one-hot", "y_train.npy", npy("<f4", "120, 10", bytes_of(data::to_one_hot(train.labels, 10))));

  const TempDir folder;
  data::save_npz(
      {{"x_train", train.images}, {"y_train", train.labels}, {"x_test", test.images}, {"y_test", test.labels}},
      folder / "stored.npz");
  check_same(data::open(folder.path()));
}

TEST_CASE("pixels finer than bytes stay floats") {
  const TempDir folder;
  const Tensor images = rand({60, 5, 4, 3});
  data::save_npz({{"images", images}, {"labels", arange(60) % 2}}, folder / "fine.npz");
  const data::Splits splits = data::open(folder / "fine.npz", {.validation = 0, .test_fraction = 0});
  CHECK(identical(everything(splits.train).inputs, permute(images, {0, 3, 1, 2})));
}

TEST_CASE("CSV in every form") {
  const std::string header = "label," + pixel_names() + "\n";
  check_form("no header", csv_files({}));
  check_form("Kaggle's header", csv_files({.before = header}));
  check_form("1x1", csv_files({.before = "LABEL," + pixel_names("{1}x{2}") + "\n"}));
  check_form("OpenML",
             csv_files({.before = pixel_names("\"pixel{0}\"") + ",\"class\"\n", .label = "'{}'", .label_last = true}));
  check_form("label last, unnamed", csv_files({.label_last = true}));
  check_form("pandas", csv_files({.before = "," + header, .index = true}));
  check_form("pandas, numbered", csv_files({.before = "," + pixel_names("{0}") + ",784\n", .index = true}));
  check_form("pandas, no header", csv_files({.index = true}));
  check_form("Excel", csv_files({.before = "\xEF\xBB\xBFsep=;\r\nDigits, 2nd try;;;\r\n;;;\r\nLabel;" +
                                           pixel_names("p{0}", ";") + "\r\n",
                                 .separator = ";",
                                 .newline = "\r\n"}));
  check_form("blank rows", csv_files({.before = "\n# digits\n" + header + "\n", .newline = ",\r\r\n,,,\n"}));
  check_form("quotes", csv_files({.separator = ", ", .newline = "\r", .label = "\"{}\"", .pixel = "\"{:.0f}\""}));
  check_form("tabs", csv_files({.separator = "\t", .label = "{}.0", .pixel = "{:.1f}"}));
  check_form("np.savetxt", csv_files({.separator = " ", .pixel = "{:.18e}", .scale = 1.0 / 255}));
  check_form("four decimals", csv_files({.pixel = "{:.4f}", .scale = 1.0 / 255}));
  check_form("an extra column",
             csv_files({.before = "label,file name," + pixel_names() + "\n", .label = "{0},\"a, {0}.png\""}));
  const auto by_column = [](const Digits& digits) {
    return csv({transpose(digits.images, 1, 2), digits.labels}, {.before = "label," + pixel_names("{2}x{1}") + "\n"});
  };
  check_form("columns in another order",
             {{"train.csv", by_column(train_digits())}, {"test.csv", by_column(test_digits())}});
  check_form("named classes", csv_files({.label = "digit {}"}));
  check_form("packed", {{"train.csv.gz", gzip(csv(train_digits()))}, {"test.CSV", csv(test_digits())}});
  Files commas = csv_files({.separator = ";", .pixel = "{:.6f}", .scale = 1.0 / 255});
  for (auto& file : commas) std::ranges::replace(file.second, '.', ',');
  check_form("decimal commas", commas);
  Files zipped;
  for (const auto& file : csv_files({})) zipped[file.first + ".zip"] = archive_of({file}, ".zip");
  check_form("a zip for each", zipped);
}

TEST_CASE("one file is split by a seed, and a test file without labels is kept for predicting") {
  const Tree kaggle({{"train.csv", csv(train_digits(), {.before = "label," + pixel_names() + "\n"})},
                     {"test.csv", csv(test_digits(), {.before = pixel_names() + "\n", .label = ""})},
                     {"sample_submission.csv", "ImageId,Label\n1,0\n"}});
  const data::Splits splits = data::open(kaggle.path());
  CHECK(contains(notes_of(splits), "train.csv was split", "seed 0", "test.csv has no labels"));
  CHECK(splits.test.size() == 20);
  const auto total = [](const data::Dataset& part) { return sum(everything(part).inputs.to(DType::Float64)); };
  CHECK(close(255 * (total(splits.train) + total(splits.validation) + total(splits.test)), sum(train_digits().images)));
  CHECK(identical(total(data::open(kaggle / "train.csv").test), total(splits.test)));
  CHECK_FALSE(identical(total(data::open(kaggle / "train.csv", {.seed = 1}).test), total(splits.test)));
  check_holds(data::open(kaggle / "train.csv", {.test_fraction = 1}).test, train_digits(), 0, 120);

  for (const data::Dataset& inputs : {splits.unlabelled, data::open_unlabelled(kaggle / "test.csv")}) {
    CHECK_FALSE(everything(inputs).targets.defined());
    CHECK(close(everything(inputs).inputs * 255, unsqueeze(test_digits().images, 1)));
  }
  CHECK(throws([&] { data::open(kaggle / "test.csv"); }, "test.csv", "no labels"));
}

TEST_CASE("data sorted by class validates on the first of each class") {
  const Tensor labels = floor_divide(arange(240), 24);
  const Tensor images = expand(arange(240).to(DType::UInt8).reshape({240, 1, 1}), {240, 4, 4});
  const Tree tree({{"sorted.csv", csv({images, labels})}});
  const data::Splits splits = data::open(tree.path(), {.test_fraction = 0});
  CHECK(class_counts(splits.validation) == std::vector<int64_t>(10, 2));
  CHECK(splits.validation[3].input[0][0][0].item<int64_t>() == 25);
}

TEST_CASE("folders of pictures in every form") {
  const auto both = [](const std::string& train, const std::string& test, const std::string& names = "{}") {
    return pictures(train, train_digits(), names) + pictures(test, test_digits(), names);
  };
  check_form("train and test", both("train/", "test/"));
  check_form("wrapped", both("mnist_png/Training/", "mnist_png/testing/testing/"));
  check_form("val", both("train/", "val/", "chiffre nº {}"));
  check_form("strays", both("train/", "test/") + Files{{"train/3/Thumbs.db", "x"},
                                                       {"train/3/._1.png", "x"},
                                                       {"train/.ipynb_checkpoints/1.png", "x"},
                                                       {"__MACOSX/train/3/1.png", "x"},
                                                       {"labels.csv", "file,label\n1.png,3\n"}});
  check_form("an archive", {{"digits.tar.gz", archive_of(both("train/", "test/"), ".tar.gz")}});
  Files colour = both("train/", "test/");
  for (auto& file : colour) file.second = data::encode_png(data::decode_image(file.second, {.channels = 3}));
  check_form("grey saved as RGB", colour);

  const Tree tree(both("train/", "test/"));
  std::filesystem::create_directory_symlink(tree.path(), tree / "train/3/loop");
  const data::Splits streamed = data::open(tree.path(), {.stream_above = 1000});
  CHECK(contains(notes_of(streamed), "batch by batch"));
  check_same(streamed);
  CHECK(data::open(tree / "train").test.size() == 20);
}

TEST_CASE("pictures of mixed sizes and kinds, with a class called train") {
  Files files;
  for (int64_t i = 0; i < 12; ++i) {
    const Tensor red = expand(tensor({1.0F, 0.0F, 0.0F}).reshape({3, 1, 1}), {3, 150 + 10 * i, 200});
    files[fmt::format("bus/{}.JPG", i)] = data::encode_jpeg(red);
    files[fmt::format("train/{}.jpg", i)] = data::encode_png(ones({20 + i, 300}));
  }
  const Tree tree(files);
  const data::Splits splits = data::open(tree.path(), {.image_size = Pair(6, 8)});
  CHECK(splits.classes == std::vector<std::string>{"bus", "train"});
  const auto [images, labels] = everything(splits.train);
  CHECK(images.shape() == Shape{19, 3, 6, 8});
  CHECK(close(mean(select(images, 1, 1), {1, 2}), labels, {.atol = 0.02}));  // only white has green in it
  CHECK(data::open(tree.path()).train.shape() == Shape{3, 31, 31});

  const data::Splits known = data::open(tree.path(), {.test_fraction = 1, .classes = {"train", "car", "bus"}});
  CHECK(sum(known.test.targets() == 2).item<int64_t>() == 12);
  CHECK(throws([&] { data::open(tree.path(), {.classes = {"car", "bus"}}); }, "'train'", "car, bus"));
}

TEST_CASE("CIFAR-10's records are planes of red, green and blue") {
  const Tensor images = randint(0, 256, {30, 3, 32, 32}).to(DType::UInt8), labels = arange(30) % 10;
  const std::string records = bytes_of(cat({unsqueeze(labels, 1).to(DType::UInt8), flatten(images, 1)}, 1));
  Files files = {{"cifar-10-batches-bin/batches.meta.txt", "airplane\n"}};
  for (size_t i = 0; i < 6; ++i)
    files[i < 5 ? fmt::format("cifar-10-batches-bin/data_batch_{}.bin", i + 1)
                : "cifar-10-batches-bin/test_batch.bin"] = records.substr(i * 5 * 3073, size_t(5) * 3073);
  for (const Files& form : {files, Files{{"cifar-10-binary.tar.gz", archive_of(files, ".tar.gz")}}}) {
    const data::Splits splits = data::open(Tree(form).path(), {.validation = 0});
    CHECK(close(cat({everything(splits.train).inputs, everything(splits.test).inputs}) * 255, images));
    CHECK(identical(cat({splits.train.targets(), splits.test.targets()}), labels));
    CHECK(splits.classes[9] == "truck");
  }
  CHECK(throws([&] { data::open(Tree(files + idx_files("MNIST/raw/")).path()); }, "several", "MNIST/raw", "cifar-10"));
}
