// The TensorBoard writer, the tape as Graphviz text, and the progress bar.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <filesystem>
#include <protozero/pbf_reader.hpp>
#include <set>

#include "reel/core/modes.h"
#include "reel/core/ops.h"
#include "reel/data/image.h"
#include "reel/data/viz/viz.h"
#include "support/testing.h"

using namespace reel;
using namespace reel::viz;
using Strings = std::vector<std::string>;

namespace {

uint32_t crc32c(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= uint8_t(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc & 1U ? crc >> 1U ^ 0x82F63B78U : crc >> 1U;
  }
  return ~crc;
}

/// The records of all event files in a folder, in TensorBoard's order, with their checksums checked.
Strings events_in(const std::string& folder) {
  std::set<std::string> files;
  for (const auto& file : std::filesystem::directory_iterator(folder)) files.insert(file.path());
  Strings events;
  for (const std::string& file : files) {
    REQUIRE(test::contains(file, "events.out.tfevents."));
    const std::string bytes = test::read_file(file);
    size_t at = 0;
    const auto take = [&](size_t count) {
      std::string part = bytes.substr(at, count);
      REQUIRE(at + count + 4 <= bytes.size());
      uint32_t stored = 0;
      std::memcpy(&stored, &bytes[at + count], 4);
      const uint32_t crc = crc32c(part);
      REQUIRE(stored == (crc >> 15U | crc << 17U) + 0xA282EAD8U);
      at += count + 4;
      return part;
    };
    while (at < bytes.size()) {
      uint64_t length = 0;
      std::memcpy(&length, take(8).data(), 8);
      events.push_back(take(length));
    }
  }
  return events;
}

/// The strings or messages that a path of field numbers leads to.
Strings fields(Strings messages, std::initializer_list<uint32_t> path) {
  for (const uint32_t number : path) {
    Strings inner;
    for (const std::string& message : messages)
      for (protozero::pbf_reader reader(message); reader.next(number);) inner.push_back(reader.get_string());
    messages = inner;
  }
  return messages;
}

protozero::pbf_reader field(const std::string& message, uint32_t number) {
  protozero::pbf_reader reader(message);
  REQUIRE(reader.next(number));
  return reader;
}

Tensor scoped_sum(const std::string& name) {
  const Tensor w = ones({2, 3}).requires_grad_().named(name);
  const Scope outer("outer");
  const Tensor doubled = exp(exp(w));
  const Scope inner("inner");
  return sum(doubled).named("total");
}

/// What `use` prints through a bar.
std::string printed(int64_t total, ProgressOptions options, const std::function<void(ProgressBar&)>& use) {
  const test::TempDir folder;
  std::FILE* const stream = options.stream = std::fopen((folder / "out").c_str(), "w");
  {
    ProgressBar bar(total, std::move(options));
    use(bar);
  }
  std::fclose(stream);
  return test::read_file(folder / "out");
}

}  // namespace

TEST_CASE("scalars are logged with their tags and steps", "[device]") {
  REQUIRE(crc32c("123456789") == 0xE3069283U);
  const test::TempDir folder;
  SummaryWriter writer(folder / "new/logs");
  writer.add_scalar("loss/train", 0.25, 7);
  writer.add_scalar("accuracy", tensor(0.5F, test::on_device()), 5'000'000'000);
  writer.flush();

  const Strings events = events_in(folder / "new/logs"), values = fields(events, {5, 1});
  REQUIRE(events.size() == 3);
  CHECK(fields(events, {3}) == Strings{"brain.Event:2"});
  CHECK(fields(values, {1}) == Strings{"loss/train", "accuracy"});
  CHECK(field(events[1], 2).get_int64() == 7);
  CHECK(field(events[2], 2).get_int64() == 5'000'000'000);
  CHECK(field(values[0], 2).get_float() == 0.25F);
  CHECK(field(values[1], 2).get_float() == 0.5F);
}

TEST_CASE("a histogram counts each finite value in its bucket") {
  const test::TempDir folder;
  {
    SummaryWriter writer(folder.path());
    writer.add_histogram("spread", tensor<float>({-1, NAN, 0.01F, 0.02F, 3, INFINITY}), 0);
    writer.add_histogram("flat", zeros({5}), 0);
    writer.add_histogram("empty", zeros({0}), 0);
  }
  const Strings histograms = fields(events_in(folder.path()), {5, 1, 5});
  REQUIRE(histograms.size() == 2);
  const auto list = [](const std::string& histogram, uint32_t number) {
    const auto range = field(histogram, number).get_packed_double();
    return std::vector<double>(range.begin(), range.end());
  };
  CHECK(field(histograms[0], 1).get_double() == -1);
  CHECK(field(histograms[0], 2).get_double() == 3);
  CHECK(field(histograms[0], 3).get_double() == 4);
  CHECK(field(histograms[0], 4).get_double() == Approx(2.03));
  const std::vector<double> limits = list(histograms[0], 6), counts = list(histograms[0], 7);
  REQUIRE(limits.size() == counts.size());
  double so_far = 0;
  for (size_t i = 0; i < limits.size(); ++i) {
    so_far += counts[i];
    CHECK(so_far == (limits[i] >= 3 ? 4 : limits[i] > 0.02 ? 3 : 1));
  }
  CHECK(list(histograms[1], 7) == std::vector<double>{5});
}

TEST_CASE("images are logged as PNG", "[device]") {
  const test::TempDir folder;
  const Tensor images = (arange(9 * 3 * 2 * 4).to(DType::UInt8)).reshape({9, 3, 2, 4}).to(test::device());
  {
    SummaryWriter writer(folder.path());
    writer.add_image("one", images[1] / 255, 0);
    writer.add_images("all", images, 0);
  }
  const Strings files = fields(events_in(folder.path()), {5, 1, 4, 4});
  REQUIRE(files.size() == 2);
  CHECK(test::close(data::decode_image(files[0]), images[1], test::exact));
  const Tensor sheet = data::decode_image(files[1]);
  CHECK(test::close(slice(slice(sheet, 1, 0, 2), 2, -4), images[7], test::exact));
  CHECK(test::close(slice(slice(sheet, 1, -2), 2, 0, 4), images[8], test::exact));
}

TEST_CASE("the graph has names, scopes and edges") {
  const test::TempDir folder;
  SummaryWriter(folder.path()).add_graph(scoped_sum("w:0"));
  const Strings nodes = fields(events_in(folder.path()), {4, 1});
  CHECK(fields(nodes, {1}) == Strings{"w_0", "outer/exp", "outer/exp_1", "outer/inner/total"});
  CHECK(fields(nodes, {3}) == Strings{"w_0", "outer/exp", "outer/exp_1"});
}

TEST_CASE("a resumed writer comes after the first, and marks where it starts") {
  const test::TempDir folder;
  SummaryWriter(folder.path()).add_scalar("before", 1, 90);
  SummaryWriter(folder.path(), {.purge_step = 51}).add_scalar("after", 1, 51);
  const Strings events = events_in(folder.path());
  CHECK(fields(events, {5, 1, 1}) == Strings{"before", "after"});
  const std::string& start = events[events.size() - 2];
  CHECK(field(start, 2).get_int64() == 51);
  CHECK(field(fields({start}, {7}).at(0), 1).get_enum() == 1);
}

TEST_CASE("the writer names what is wrong") {
  const test::TempDir folder;
  test::write_file(folder / "file", "");
  CHECK(test::throws([&] { SummaryWriter(folder / "file/logs").flush(); }, "file/logs"));
  SummaryWriter writer(folder / "logs");
  CHECK(test::throws([&] { writer.add_scalar("loss", ones({2}), 0); }, "loss", "[2]"));
  CHECK(test::throws([&] { writer.add_image("hwc", ones({5, 5, 3}), 0); }, "[5, 5, 3]"));
  CHECK(test::throws([&] { writer.add_graph(ones({2})); }, "nothing was recorded"));
}

TEST_CASE("Graphviz text nests scopes and quotes names") {
  const std::string dot = to_dot(scoped_sum("a \"b\" \\"));
  CHECK(test::contains(dot, R"(n0 [label="a \"b\" \\\nfloat32 [2, 3]")", "total = sum", "n0 -> n1;", "n2 -> n3;",
                       "\n    label=\"outer\";", "\n      label=\"inner\";"));
}

TEST_CASE("away from a terminal, progress is plain lines") {
  const std::string text = printed(100, {.label = "train", .initial = 40}, [](ProgressBar& bar) {
    bar.print("a note");
    for (int i = 0; i < 60; ++i) bar.advance();
    bar.set_status("loss 0.5");
    bar.finish();
  });
  CHECK(text.starts_with("a note\n"));
  CHECK(test::contains(text, "train 100% 100/100", "steps/s", "took"));
  CHECK(text.find("loss 0.5\n") == text.size() - 9);
  CHECK(text.find_first_of("\r\033") == std::string::npos);

  CHECK(test::contains(printed(8, {}, [](ProgressBar& bar) { bar.advance(2); }), " 25% 2/8", "left"));
  CHECK(test::contains(printed(0, {}, [](ProgressBar&) {}), "100% 0/0"));
  CHECK_FALSE(ProgressBar(1, {.stream = nullptr}).due());
}

TEST_CASE("on a terminal, progress is a bar that fits the line") {
  const int screen = posix_openpt(O_RDWR | O_NOCTTY);
  REQUIRE((screen >= 0 && grantpt(screen) == 0 && unlockpt(screen) == 0));
  const winsize size{.ws_row = 24, .ws_col = 70, .ws_xpixel = 0, .ws_ypixel = 0};
  ioctl(screen, TIOCSWINSZ, &size);
  setenv("TERM", "xterm", 1);
  std::FILE* const stream = fdopen(open(ptsname(screen), O_WRONLY | O_NOCTTY), "w");
  const size_t status_length = GENERATE(0, 200);
  {
    ProgressBar bar(10, {.stream = stream});
    bar.advance(5);
    bar.set_status(std::string(status_length, 's'));
  }
  std::string text;
  for (char c = 0; read(screen, &c, 1) == 1 && c != '\n';) text += c;
  std::fclose(stream);
  close(screen);

  const std::string line = text.substr(text.rfind("\033[K") + 3);
  CHECK(line.size() <= 70);
  CHECK(test::contains(line, status_length == 0 ? "50% [=====" : "sss", "5/10"));
}
