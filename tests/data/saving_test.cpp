// safetensors, NumPy files, checkpoints, and the atomic writes under them.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "reel/nn/nn.h"
#include "reel/optim/optim.h"
#include "writers.h"

using namespace reel;
using namespace reel::test;

namespace {

constexpr std::array all_dtypes = {DType::Bool,    DType::UInt8,    DType::Int32,   DType::Int64,
                                   DType::Float16, DType::BFloat16, DType::Float32, DType::Float64};

Tensor counting(DType dtype) { return arange(6).reshape({2, 3}).to(dtype); }

struct Part {
  StateDict state;
  StateDict state_dict() const { return state; }
  void load_state_dict(const StateDict& saved) { state = saved; }
};

std::string safetensors(const std::string& header, const std::string& values) {
  return bytes_of(tensor(int64_t(header.size()))) + header + values;
}

int64_t entries_in(const TempDir& folder) {
  return std::distance(std::filesystem::directory_iterator(folder.path()), {});
}

/// While it lives, a write past `bytes` fails as on a full disk.
class SmallDisk {
 public:
  explicit SmallDisk(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit small{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
  }
  ~SmallDisk() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  rlimit before_{};
  void (*handler_)(int);
};

}  // namespace

TEST_CASE("what Python wrote is read") {
  const StateDict safe = data::load(fixture("python.safetensors")), numpy = data::load_npz(fixture("numpy.npz"));
  for (const DType dtype : all_dtypes) {
    CHECK(identical(safe.at(to_string(dtype)), counting(dtype)));
    if (dtype != DType::BFloat16) CHECK(identical(numpy.at(to_string(dtype)), counting(dtype)));
  }
  for (const StateDict& file : {safe, numpy}) {
    for (const char* narrow : {"int8", "int16"}) CHECK(identical(file.at(narrow), counting(DType::Int32)));
    CHECK(identical(file.at("scalar"), tensor(2.5F)));
    CHECK(file.at("empty").shape() == Shape{0, 3});
  }
  for (const char* name : {"uint16", "uint32", "uint64", "big_endian", "größe"})
    CHECK(close(numpy.at(name), counting(DType::Int64)));
  CHECK(identical(numpy.at("negative"), -counting(DType::Int32)));
  CHECK(close(numpy.at("fortran"), arange(24).reshape({2, 3, 4})));
  CHECK(identical(data::load_npy(fixture("numpy.npy")), counting(DType::Float32)));
  CHECK(data::load_metadata(fixture("python.safetensors")) == data::Metadata{{"format", "pt"}});
}

TEST_CASE("tensors come back from every format", "[device]") {
  const TempDir folder;
  StateDict tensors = {{"scalar", tensor(1.5F, {.requires_grad = true})},
                       {"empty", zeros({2, 0})},
                       {"größe/\"x\"", randn({2, 3, 4, 5}).contiguous(Layout::ChannelsLast)}};
  for (const DType dtype : all_dtypes) tensors[to_string(dtype)] = transpose(counting(dtype).to(device()), 0, 1);
  const auto check_equal = [&](const StateDict& loaded) {
    REQUIRE(loaded.size() == tensors.size());
    for (const auto& [name, values] : tensors) CHECK(identical(loaded.at(name), values));
  };
  data::save(tensors, folder / "file", {{"note", "a \"b\"\n"}});
  check_equal(data::load(folder / "file"));
  CHECK(data::load_metadata(folder / "file").at("note") == "a \"b\"\n");

  CHECK(throws([&] { data::save_npz(tensors, folder / "file"); }, "bfloat16"));
  check_equal(data::load(folder / "file"));
  tensors.erase("bfloat16");
  for (const bool compress : {false, true}) {
    data::save_npz(tensors, folder / "file", {.compress = compress});
    check_equal(data::load_npz(folder / "file"));
  }
  for (const auto& [name, values] : tensors) {
    data::save_npy(values, folder / "file");
    CHECK(identical(data::load_npy(folder / "file"), values));
  }
  CHECK(entries_in(folder) == 1);
}

TEST_CASE("broken safetensors are refused") {
  const auto refused = [](const std::string& contents, const char* cause) {
    const Tree tree({{"weights", contents}});
    return throws([&] { data::load(tree / "weights"); }, "weights", cause);
  };
  const auto one = [](const std::string& dtype, const std::string& shape, const std::string& offsets) {
    return safetensors(
        fmt::format(R"({{"a":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}}}})", dtype, shape, offsets), "1234");
  };
  CHECK(refused(one("F32", "2", "0,8"), "cut off"));
  CHECK(refused(one("F32", "2", "0,4"), "offsets"));
  CHECK(refused(one("U8", "2", "2,4"), "starts at byte 2"));
  CHECK(refused(one("U8", "2", "0,2"), "more data"));
  CHECK(refused(one("U8", "-4", "0,4"), "counts"));
  CHECK(refused(one("F8_E4M3", "4", "0,4"), "F8_E4M3"));
  CHECK(refused(one("U8", "5000000000000", "0,5000000000000"), "limit"));
  CHECK(refused(one("U8", "1,1,1,1,1,1,1,1,4", "0,4"), "9 dimensions"));
  CHECK(refused(safetensors("{\"a\":" + std::string(100'000, '['), ""), "limit"));
  CHECK(refused(safetensors("{\"a\":", ""), "damaged"));
  CHECK(refused(std::string(8, 0x7F) + "{}", "limit"));
  CHECK(refused(archive_of({{"data.pkl", ""}}, ".zip"), "torch.save"));
}

TEST_CASE("a resumed run ends bit for bit like one that never stopped", "[device]") {
  const TempDir folder;
  const data::Dataset digits(unsqueeze(slice(train_digits().images, 0, 0, 14), 1),
                             slice(train_digits().labels, 0, 0, 14));
  const auto train = [&](uint64_t seed, int steps, bool resume) {
    manual_seed(seed);
    nn::Linear model(16, 10);
    model.to(device());
    optim::Adam adam(model.parameters(), {.lr = 0.01});
    optim::StepLR schedule(adam, 3);
    data::Loader loader(digits,
                        {.batch_size = 4, .shuffle = true, .device = device(), .augment = {.shift = 2, .crop = 4}});
    const std::vector<data::CheckpointPart> parts = {
        {"model", model}, {"adam", adam}, {"schedule", schedule}, {"data", loader}};
    for (int step = resume ? std::stoi(data::load_checkpoint(folder / "run", parts).at("step")) : 0; step < steps;
         ++step) {
      const auto [images, labels] = loader.next();
      adam.zero_grad();
      cross_entropy(model(dropout(flatten(images, 1), 0.5)), labels).backward();
      adam.step();
      schedule.step();
    }
    data::save_checkpoint(folder / "run", parts, {{"step", std::to_string(steps)}});
    return read_file(folder / "run");
  };
  const std::string unbroken = train(1, 10, false);
  for (const int stop : {0, 4, 6}) {
    train(1, stop, false);
    CHECK((train(2, 10, true) == unbroken));
  }
}

TEST_CASE("a checkpoint of version 1 opens") {
  Part model;
  data::Loader loader(data::Dataset(arange(10)), {.batch_size = 3});
  const data::Metadata metadata =
      data::load_checkpoint(fixture("version1.checkpoint"), {{"model", model}, {"loader", loader}});
  CHECK(metadata == data::Metadata{{"step", "6"}});
  CHECK(close(model.state.at("weight"), {1, 2}));
  CHECK(get_rng_state() == RandomState{7, 3});
  CHECK(loader.epoch() == 1);
  CHECK(close(loader.next().inputs, {6, 7, 8}));
  CHECK(throws([&] { data::load_checkpoint(fixture("version1.checkpoint"), {{"adam", model}}); }, "no part 'adam'"));
  CHECK(throws([] { data::checkpoint_metadata(fixture("python.safetensors")); }, "not a checkpoint"));

  std::string newer = read_file(fixture("version1.checkpoint"));
  newer[newer.find("\"reel.checkpoint\":\"1\"") + 19] = '2';
  CHECK(throws([&] { data::checkpoint_metadata(Tree({{"newer", newer}}) / "newer"); }, "version 2", "newer Reel"));
}

TEST_CASE("any changed byte and any cut of a checkpoint is found before anything is restored") {
  const TempDir folder;
  const std::string whole = read_file(fixture("version1.checkpoint")), path = folder / "checkpoint";
  Part model;
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] = char(changed[at] ^ (1 << at % 8));
    for (const std::string& damaged : {changed, whole.substr(0, at)}) {
      write_file(path, damaged);
      REQUIRE(throws([&] { data::load_checkpoint(path, {{"model", model}}); }, path));
    }
  }
  CHECK(model.state.empty());
}

TEST_CASE("a full disk leaves the previous file whole") {
  const TempDir folder;
  const std::string path = folder / "checkpoint";
  Part small{{{"w", ones({2})}}}, large{{{"w", ones({100'000})}}};
  data::save_checkpoint(path, {{"model", small}});
  const std::string before = read_file(path);
  for (const std::function<void()>& write : std::vector<std::function<void()>>{
           [&] { data::save_checkpoint(path, {{"model", large}}); }, [&] { data::save_npz(large.state, path); }}) {
    const Verdict verdict = (SmallDisk(10'000), throws(write, "cannot write", path, "free some space"));
    CHECK(verdict);
    CHECK(read_file(path) == before);
    CHECK(entries_in(folder) == 1);
  }
  CHECK(throws([&] { data::write_file(folder / "absent/file", "x"); }, "absent/file", "No such file"));
  CHECK(throws([&] { data::write_file(folder.path(), "x"); }, "not an ordinary file"));
}

TEST_CASE("writers that race or are killed leave one whole file") {
  const TempDir folder;
  const std::string path = folder / "file", first(1 << 20, 'a'), second(1 << 19, 'b');
  data::write_file(path, first);
  for (int round = 0; round < 20; ++round) {
    std::vector<pid_t> writers;
    for (const std::string* contents : {&first, &second}) {
      const pid_t child = fork();
      REQUIRE(child >= 0);
      try {
        if (child == 0)
          while (true) data::write_file(path, *contents, {.sync = false});
      } catch (...) {
        _exit(1);
      }
      writers.push_back(child);
    }
    std::this_thread::sleep_for(std::chrono::microseconds(700 * round));
    for (const pid_t writer : writers) {
      int status = 0;
      kill(writer, SIGKILL);
      waitpid(writer, &status, 0);
      CHECK(WIFSIGNALED(status));
    }
    const std::string left = read_file(path);
    CHECK((left == first || left == second));
  }
  data::write_file(path, "last");
  CHECK(data::read_file(path) == "last");
  CHECK(entries_in(folder) == 1);
}
