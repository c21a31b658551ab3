// The command line: its flags, its help and its exit status. The only file that includes CLI11.
#include <CLI/CLI.hpp>
#include <charconv>
#include <csignal>
#include <cstring>

#include "cli/setup.h"
#include "cli/text.h"
#include "reel/data/fetch.h"

namespace reel::cli {
namespace {

constexpr int64_t most = 1'000'000'000;

template <class T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

/// A check of a flag's value: `fault` says what is wrong with it, or nothing.
CLI::Validator rule(std::function<std::string(std::string&)> fault) { return {std::move(fault), ""}; }

CLI::Validator whole(uint64_t low, uint64_t high = most) {
  return rule([=](std::string& text) {
    const auto value = parse_number<uint64_t>(text);
    if (!value || *value < low || *value > high)
      return fmt::format("'{}' is not a whole number from {} to {}", text, low, high);
    text = std::to_string(*value);  // CLI11 would read 010 as octal
    return std::string();
  });
}

/// From 0 up to, but without, `limit`.
CLI::Validator real(double limit = HUGE_VAL) {
  return rule([=](const std::string& text) {
    const auto value = parse_number<double>(text);
    if (value && *value >= 0 && *value < limit) return std::string();
    return fmt::format("'{}' is not a number of 0 or more{}", text,
                       limit < HUGE_VAL ? fmt::format(", below {}", limit) : "");
  });
}

CLI::Validator one_of(const std::vector<std::string>& names) {
  return rule([=](const std::string& text) {
    if (std::ranges::count(names, text) > 0) return std::string();
    return fmt::format("'{}' is not one of {}{}", text, joined(names), suggestion(text, names));
  });
}

/// An empty path is most often an unset shell variable, and must not stand for the default.
CLI::Validator not_empty() {
  return rule([](const std::string& text) { return text.empty() ? "the name is empty" : ""; });
}

CLI::Validator device_name() {
  return rule([](std::string& text) {
    if (text.starts_with("cuda:") && parse_number<uint8_t>(text.substr(5))) return std::string();
    return text == "gpu" ? "'gpu' is not a device; did you mean 'cuda'?" : one_of({"auto", "cpu", "cuda"})(text);
  });
}

/// Prints footers as they are written. CLI11 2.5 would fill their tables and examples as paragraphs.
struct Help : CLI::Formatter {
  std::string make_footer(const CLI::App* /*app*/) const override { return ""; }
  std::string make_help(const CLI::App* app, std::string name, CLI::AppFormatMode mode) const override {
    std::string text = Formatter::make_help(app, std::move(name), mode);
    text.erase(text.find_last_not_of('\n') + 1);
    return text + (app->get_footer().empty() ? "" : "\n\n") + app->get_footer() + "\n";
  }
};

/// Declares one command's flags.
class Command {
 public:
  Command(CLI::App& parent, const std::string& name, const std::string& purpose, const std::string& footer)
      : app(*parent.add_subcommand(name, purpose)) {
    app.footer(footer);
  }

  template <class T>
  CLI::Option* value(const std::string& name, T& target, const std::string& kind, const CLI::Validator& check,
                     const std::string& help) {
    CLI::Option* option = app.add_option(name, target, help)->transform(check)->group(heading);
    if (option->get_positional()) return option->required()->option_text(kind);
    // The last one counts, so that a script's flags can be overridden from behind.
    return option->option_text(kind)->take_last();
  }
  template <class T>
  CLI::Option* choice(const std::string& name, T& target, const std::vector<std::string>& names,
                      const std::string& help) {
    return value(name, target, "NAME", one_of(names), help + ": " + joined(names));
  }
  CLI::Option* flag(const std::string& name, bool& target, const std::string& help) {
    return app.add_flag(name, target, help)->group(heading);
  }

  void data(const std::string& name, Flags& flags) {
    value(name, flags.data, "PATH|NAME", not_empty(), "A file, a folder, or " + joined(data::known_names()));
    value("--set", flags.set, "NAME", not_empty(), "Which data set, where a folder holds several");
    flag("--download", flags.download, "Download a named data set if it is missing");
  }
  void validation(std::optional<int64_t>& count) {
    value("--validation", count, "N", whole(0), "Training images to validate on instead; default a twelfth");
  }
  void machine(Flags& flags, const char* usual = "auto") {
    value("--device", flags.device, "NAME", device_name(), fmt::format("auto, cpu, cuda or cuda:N; default {}", usual));
    value("--threads", flags.threads, "N", whole(1, 1024), "CPU threads; default one for each core");
  }
  void seed(uint64_t& target) {
    value("--seed", target, "N", whole(0, UINT64_MAX), "Fixes all that is random; default 0");
  }
  void json(Flags& flags) { flag("--json", flags.json, "Print the result as one JSON object"); }

  /// The first flag that was given under one of these headings, or nothing.
  std::string given_under(const std::vector<std::string>& headings) const {
    for (const CLI::Option* option : app.parse_order())
      if (std::ranges::count(headings, option->get_group()) > 0) return option->get_name();
    return "";
  }

  CLI::App& app;
  std::string heading = "Options";  ///< of the flags declared next
};

/// The flags of a command, which live as long as the program.
template <class T>
T& flags_of() {
  static T flags;
  return flags;
}

std::string train_footer() {
  std::string text = "Models:\n";
  for (const models::Model& model : models::all()) {
    const models::Recipe& recipe = model.recipe;
    text += fmt::format("  {:9}{}\n  {:9}{} at {:g}, batch {}, {} {}\n", model.name, model.summary, "",
                        recipe.optimizer, recipe.lr, grouped(recipe.batch_size), grouped(recipe.steps + recipe.epochs),
                        recipe.epochs > 0 ? "epochs" : "steps");
  }
  return text + R"(
Without --data it uses MNIST if that has been downloaded, else the bundled sample, on which runs are shorter.
Ctrl-C saves the run. Its folder holds the weights, a checkpoint, metrics.csv, TensorBoard logs and report.html.

Examples:
  reel train --model fast --data mnist --download
  reel train --model cnn --init glorot --lr 1e-3 --steps 1100 --out runs/first
  reel train --model resnet --data photos/ --epochs 20 --shift 4 --flip
  reel train --resume runs/first --steps 2200)";
}

void add_train(CLI::App& app) {
  auto& flags = flags_of<TrainFlags>();
  Command command(app, "train", "Train a model on labelled images, and test it", train_footer());
  std::vector<std::string> model_names;
  for (const models::Model& model : models::all()) model_names.push_back(model.name);

  const std::string start = command.heading = "A new run";
  command.choice("--model", flags.model, model_names, "The network, cnn by default");
  command.value("--out", flags.out, "DIR", not_empty(), "The run's folder; default a new one under runs/");
  command.flag("--overwrite", flags.overwrite, "Replace a run that is already there");
  command.seed(flags.seed);
  command.validation(flags.validation);
  command.value("--image-size", flags.image_size, "N", whole(1, 4096), "Scale and crop a folder's pictures to N x N");

  const std::string recipe = command.heading = "Its recipe; the model decides what is not given";
  command.value("--batch-size", flags.batch_size, "N", whole(1), "Images in a step");
  command.choice("--optimizer", flags.optimizer, models::optimizer_names, "The update rule");
  command.value("--lr", flags.lr, "X", real(), "The learning rate, or its peak");
  command.choice("--schedule", flags.schedule, models::schedule_names, "How the rate changes");
  command.value("--momentum", flags.momentum, "X", real(1), "SGD's momentum, or Adam's first beta");
  command.value("--weight-decay", flags.weight_decay, "X", real(), "Pulls the weights toward zero");
  command.choice("--init", flags.init, models::init_names, "The first weights");
  command.value("--dropout", flags.dropout, "P", real(1), "The share of features dropped before the last layer");
  command.value("--label-smoothing", flags.label_smoothing, "X", real(1),
                "The share of a label spread over all classes");
  command.value("--shift", flags.shift, "N", whole(0), "Move each training image by up to N pixels");
  command.flag("--flip", flags.flip, "Mirror half of the training images");

  command.heading = "A new or resumed run";
  command.value("--resume", flags.resume, "DIR", not_empty(), "Go on from a run's checkpoint");
  command.data("--data", flags);
  command.value("--steps", flags.steps, "N", whole(0), "The length, counted from the run's start")
      ->excludes(command.value("--epochs", flags.epochs, "N", whole(0), "The length, in passes over the data"));
  command.machine(flags);
  command.choice("--precision", flags.precision, precision_names, "tf32 on a GPU and fp32 on the CPU, or");
  command.value("--validate-every", flags.validate_every, "STEPS", whole(0),
                "Default 5 to 50 times a run; 0 only at its end");
  command.value("--checkpoint-every", flags.checkpoint_every, "STEPS", whole(1), "Default once a minute");
  command.json(flags);

  command.app.callback([=, &flags] {
    const std::string fixed = flags.set ? "--set" : command.given_under({start, recipe});
    if (!flags.resume.empty() && !fixed.empty())
      throw UsageError(fixed +
                       " cannot go with --resume, since a run keeps its settings: leave it out, or start a new run");
    train(flags);
  });
}

void add_eval(CLI::App& app) {
  auto& flags = flags_of<EvalFlags>();
  Command command(app, "eval", "Score a trained model on test images, class by class",
                  R"(Without --data it uses the run's own test set. Other data that has no test part is scored whole.

Examples:
  reel eval runs/first
  reel eval runs/first --data my-digits/ --json)");
  command.value("RUN", flags.run, "DIR", not_empty(), "A folder that `reel train` wrote");
  command.data("--data", flags);
  command.machine(flags);
  command.json(flags);
  command.app.callback([&flags] { eval(flags); });
}

void add_predict(CLI::App& app) {
  auto& flags = flags_of<PredictFlags>();
  Command command(
      app, "predict", "Classify your own pictures",
      R"(For a model trained on MNIST, a photo or drawing of one digit is first made to look like MNIST: light on black,
cropped and centred. A file of many images, such as Kaggle's test.csv, gives the columns ImageId,Label.

Examples:
  reel predict runs/first seven.jpg drawings/
  reel predict runs/first test.csv --out submission.csv)");
  command.value("RUN", flags.run, "DIR", not_empty(), "A folder that `reel train` wrote");
  command.value("FILE", flags.files, "...", not_empty(),
                "PNG or JPEG files, folders of them, or CSV, IDX or NumPy files");
  command.flag("--raw", flags.raw, "Only resize pictures; do not make them look like MNIST");
  command.value("--out", flags.out, "FILE", not_empty(), "Write the predictions as CSV");
  command.flag("--overwrite", flags.overwrite, "Replace that file if it exists");
  command.machine(flags);
  command.json(flags);
  command.app.callback([&flags] { predict(flags); });
}

void add_data(CLI::App& app) {
  auto& flags = flags_of<DataFlags>();
  CLI::App& parent =
      Command(
          app, "data", "Look at, download or export a data set",
          R"(Data may be IDX (MNIST and its kin), NumPy, CSV, CIFAR-10, or folders of PNG and JPEG files, one for each class.

Examples:
  reel data fetch fashion-mnist
  reel data info ~/Downloads/mnist.npz
  reel data export sample --out digits --count 20)")
          .app;

  Command info(parent, "info", "Count a data set's images and classes", "Example:\n  reel data info sample");
  info.data("DATA", flags);
  info.validation(flags.validation);
  info.json(flags);
  info.app.callback([&flags] { data_info(flags); });

  Command fetch(parent, "fetch", "Download a data set, check it and keep it",
                "It is kept in $XDG_CACHE_HOME/reel, or ~/.cache/reel. $REEL_MIRROR replaces the usual servers.\n\n"
                "Example:\n  reel data fetch mnist");
  fetch.choice("DATA", flags.data, data::known_names(), "The data set");
  fetch.json(flags);
  fetch.app.callback([&flags] { data_fetch(flags); });

  Command write(parent, "export", "Save a data set's images as DIR/PART/CLASS/NUMBER.png",
                "Example:\n  reel data export sample --out digits --split test --count 20");
  write.data("DATA", flags);
  write.value("--out", flags.out, "DIR", not_empty(), "Where to write them")->required();
  write.value("--count", flags.count, "N", whole(1), "Only the first N images");
  write.choice("--split", flags.split, {"train", "validation", "test"}, "Only one part");
  write.choice("--format", flags.format, {"png", "jpg"}, "The files' type");
  write.validation(flags.validation);
  write.json(flags);
  write.app.callback([&flags] { data_export(flags); });
}

void add_demo(CLI::App& app) {
  auto& flags = flags_of<DemoFlags>();
  Command command(app, "demo", "Run a small lesson that draws what it does", R"(Demos:
  basics       constants, variables and gradients; the tape as a graph
  linear       fits a line by gradient descent
  curve        fits a parabola with ten ReLUs, animated
  activations  four activation functions and their derivatives
  playground   classifies points in the plane, with a slider over training time

Examples:
  reel demo curve --cubic
  reel demo playground --data spiral --layers 16,16 --activation relu --steps 2000)");
  command.choice("DEMO", flags.name, demo_names, "The lesson");
  command.value("--out", flags.out, "DIR", not_empty(), "The pictures' folder; default a new one under runs/");
  command.seed(flags.seed);
  command.machine(flags, "cpu");
  command.json(flags);

  command.heading = "curve";
  command.flag("--cubic", flags.curve.cubic, "Fit a cubic instead");

  command.heading = "playground";
  demos::PlaygroundOptions& task = flags.playground;
  const auto with_default = [](const char* help, const auto& value) {
    return fmt::format("{}; default {}", help, value);
  };
  command.choice("--data", task.data, demos::playground_data, "The points");
  command.value("--layers", task.layers, "N,N...", whole(1, 4096), "The hidden layers' widths; default 8,8")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->take_all();
  command.choice("--activation", task.activation, demos::playground_activations, "Between the layers");
  command.value("--lr", task.lr, "X", real(), with_default("The learning rate", task.lr));
  command.value("--noise", task.noise, "X", real(), with_default("How far the points are scattered", task.noise));
  command.value("--l2", task.l2, "X", real(), with_default("The penalty on large weights", task.l2));
  command.value("--steps", task.steps, "N", whole(1), with_default("The length", task.steps));

  command.app.callback([=, &flags] {
    for (const std::string& other : demo_names)
      if (const std::string name = command.given_under({other}); other != flags.name && !name.empty())
        throw UsageError(fmt::format("{} is for the {} demo, not for {}", name, other, flags.name));
    demo(flags);
  });
}

void add_bench(CLI::App& app) {
  auto& flags = flags_of<BenchFlags>();
  Command command(
      app, "bench", "Time training steps, inference and every op, on each device",
      R"(Rows have names such as step/cnn/50 and op/exp/large. The groups are step, infer, open, stream, overhead, op, and
train, which runs only if the filter names it. apps/bench/compare.py times the same rows in PyTorch, LibTorch and JAX.

Examples:
  reel bench --filter step --chart steps.svg
  reel bench --device cpu --filter cnn/50,mlp --json
  reel bench --filter train --data mnist)");
  command.value("--filter", flags.filter, "TEXT", not_empty(), "Only rows whose names hold this; commas part several");
  command.value("--data", flags.data, "PATH|NAME", not_empty(),
                "The images; default MNIST if it is here, else the sample");
  command.machine(flags, "every device");
  command.value("--chart", flags.chart, "FILE", not_empty(), "Also draw the times, as SVG");
  command.value("--serve", flags.serve, "DIR", not_empty(), "For compare.py: take its orders, and put inputs there");
  command.json(flags);
  command.app.callback([&flags] { benchmark(flags); });
}

void add_devices(CLI::App& app) {
  auto& flags = flags_of<Flags>();
  Command command(app, "devices", "List the CPU and the GPUs, or say why no GPU can be used",
                  "Example:\n  reel devices");
  command.json(flags);
  command.app.callback([&flags] { list_devices(flags); });
}

/// The innermost command that was named, and the words that name it.
std::pair<const CLI::App*, std::string> named_command(const CLI::App& app) {
  if (app.get_subcommands().empty()) return {&app, app.get_name()};
  const auto [command, words] = named_command(*app.get_subcommands().front());
  return {command, app.get_name() + " " + words};
}

/// What to say about the first word that no command took, if there is one.
std::optional<std::string> stray_word(const CLI::App& app, const CLI::App& command) {
  std::vector<std::string> words = app.remaining(true);
  std::erase(words, "--");
  if (words.empty()) return {};
  const std::string word = words.front().substr(0, words.front().find('='));
  std::vector<std::string> names;
  if (word.starts_with('-')) {
    for (const CLI::Option* option : command.get_options())
      if (option->nonpositional()) names.push_back(option->get_name());
    return fmt::format("there is no flag {}{}", word, suggestion(word, names));
  }
  for (const CLI::App* inner : command.get_subcommands({})) names.push_back(inner->get_name());
  if (names.empty()) return fmt::format("'{}' belongs to no flag", words.front());
  return fmt::format("there is no command '{}'{}", word, suggestion(word, names));
}

int run(int argc, char** argv) {
  CLI::App app("Reel trains neural networks, on the CPU or a GPU.", "reel");
  app.set_version_flag("--version", "reel " REEL_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);
  app.formatter(std::make_shared<Help>());
  app.get_formatter()->column_width(30);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.group("Commands");
  app.footer(R"(First steps:
  reel train --out runs/first               train a CNN on the bundled sample; then open runs/first/report.html
  reel predict runs/first digit.jpg         try it on a photo of your own
  reel train --model fast --data mnist --download
  reel COMMAND --help                       a command's flags, with examples)");
  add_train(app);
  add_eval(app);
  add_predict(app);
  add_data(app);
  add_demo(app);
  add_bench(app);
  add_devices(app);

  const auto misused = [&](const std::string& fault) {
    note("reel: {}{} See `{} --help`.", fault, fault.ends_with('?') ? "" : ".", named_command(app).second);
    return 2;
  };
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    return misused(stray_word(app, *named_command(app).first).value_or(error.what()));
  } catch (const UsageError& error) {
    return misused(error.what());
  }
  if (named_command(app).first->get_subcommands({}).empty()) return 0;
  std::fputs(app.help().c_str(), stderr);  // a command was needed
  return 2;
}

}  // namespace
}  // namespace reel::cli

int main(int argc, char** argv) {
  using reel::cli::note;
  std::signal(SIGXFSZ, SIG_IGN);  // so that a limit on file sizes gives an error, as a full disk does
  try {
    const int status = reel::cli::run(argc, argv);
    if (std::fflush(stdout) != 0) reel::fail("cannot write the result: {}", std::strerror(errno));
    return status;
  } catch (const reel::cli::Interrupted& stop) {
    // Only dying of the signal tells a shell to stop the script that we are in.
    std::signal(stop.signal, SIG_DFL);
    std::raise(stop.signal);
  } catch (const std::bad_alloc&) {
    reel::cli::notes_muted = false;
    note("reel: out of memory: try a smaller --batch-size or --image-size");
  } catch (const std::exception& error) {
    reel::cli::notes_muted = false;
    note("reel: {}", error.what());
  }
  return 1;
}
