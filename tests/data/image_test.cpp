#include <filesystem>

#include "writers.h"

using namespace reel;
using namespace reel::test;

namespace {

Tensor ramp() { return (20 * arange(8).reshape({1, 8, 1}) + 8 * arange(12)).to(DType::UInt8); }

/// The label of the most similar training digit, by cosine.
Tensor nearest_labels(const Tensor& images) {
  static const data::Batch known = everything(data::open("sample").train);
  const Tensor flat = flatten(known.inputs, 1), unit = flat / unsqueeze(sqrt(sum(flat * flat, 1)), 1);
  const Tensor similarity = matmul(flatten(images, 1).to(DType::Float32), transpose(unit, 0, 1));
  return index_select(known.targets, 0, argmax(similarity, 1));
}

}  // namespace

TEST_CASE("every kind of PNG and JPEG shows the same ramp") {
  int seen = 0;
  for (const auto& entry : std::filesystem::directory_iterator(fixture(""))) {
    const std::string name = entry.path().filename();
    if (!name.starts_with("ramp_")) continue;
    INFO(name);
    CHECK(data::is_image_file(entry.path()));
    CHECK(close(data::load_image(entry.path(), {.channels = 1}), ramp(), {.atol = name.ends_with("png") ? 0.0 : 2.0}));
    ++seen;
  }
  CHECK(seen == 18);
  CHECK(data::load_image(fixture("ramp_RGBA.png")).shape() == Shape{3, 8, 12});
  CHECK_FALSE(data::is_image_file(fixture("numpy.npy")));
}

TEST_CASE("images are saved and resized") {
  const TempDir folder;
  const Tensor colour = cat({ramp(), 255 - ramp(), ramp()}).to(DType::UInt8);
  data::save_image(colour / 255.0, folder / "a.PNG");
  data::save_image(colour, folder / "a.jpg", {.quality = 100});
  CHECK(identical(data::load_image(folder / "a.PNG"), colour));
  CHECK(close(data::load_image(folder / "a.jpg"), colour, {.atol = 24}));  // colour has half the resolution
  CHECK(close(data::decode_image(data::encode_png(tensor({{-1.0F, NAN, 2.0F}}))), {0, 0, 255}));
  CHECK(throws([&] { data::save_image(colour, folder / "a.gif"); }, "a.gif", ".png"));
  CHECK(throws([] { data::encode_png(zeros({8, 8, 3})); }, "[8, 8, 3]"));

  for (const Pair size : {Pair(3, 5), Pair(11, 20)})  // Pillow rounds between its two passes
    CHECK(close(data::resize_image(ramp(), size),
                data::load_image(fixture(fmt::format("resized_{}x{}.png", size.h, size.w))), {.atol = 1}));
  CHECK(identical(data::load_image(fixture("ramp_L.png"), {.size = 8}), slice(ramp(), 2, 2, 10)));
}

TEST_CASE("photos of digits are recognised as well as the digits themselves") {
  manual_seed(4);
  const Digits digits = first_digits(data::open("sample").test, 100);
  std::vector<Tensor> prepared;
  for (int64_t i = 0; i < 100; ++i) {
    const int64_t side = 60 + i, top = 7 * i % (181 - side), left = 13 * i % (241 - side);
    const Tensor ink =
        pad(data::resize_image(digits.images[i], side) / 255.0, {left, 240 - side - left, top, 180 - side - top});
    const Tensor light = linspace(0.45, 0.8, 240) + unsqueeze(linspace(0.2, 0, 180), 1);
    const Tensor pen = tensor({0.9F, 0.8F, 0.3F}).reshape({3, 1, 1});
    const Tensor photo =
        (i % 4 == 0 ? 0.3 * light + 0.7 * ink * pen : light * (1 - ink * pen)) + 0.02 * randn({180, 240});
    prepared.push_back(data::digit_from_photo(data::decode_image(data::encode_jpeg(photo, {.quality = 70}))));
  }
  const auto hits = [&](const Tensor& images) { return sum(nearest_labels(images) == digits.labels).item<int64_t>(); };
  CHECK(hits(digits.images) >= 90);
  CHECK(hits(stack(prepared)) >= hits(digits.images) - 3);
  CHECK(data::looks_like_mnist(data::Dataset(stack(prepared))));
}

TEST_CASE("a fine pen is made broad, a speck is dropped, and a blank page is refused") {
  const Tensor page = ones({600, 800});
  CHECK(throws([&] { data::digit_from_photo(page - 0.03 * rand({600, 800})); }, "blank"));
  slice(slice(page, 0, 100, 400), 1, 200, 203).zero_();
  slice(slice(page, 0, 500, 505), 1, 700, 705).zero_();
  const Tensor one = data::digit_from_photo(page)[0] > 127;
  CHECK(sum(any(one, 1)).item<int64_t>() == 20);
  CHECK(sum(any(slice(one, 1, 13, 16), 0)).item<int64_t>() == 2);
  CHECK(sum(one).item<int64_t>() == 40);
}
