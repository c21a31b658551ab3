// LibTorch as a contender on the CPU, with channels-last images. worker.py describes the orders and the layers.
// usage: libtorch_peer FOLDER THREADS
#include <ATen/Parallel.h>
#include <torch/optim.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <sstream>

namespace {

using torch::Tensor;
using Work = std::function<Tensor()>;

/// The text between `before` and the next of `ends`.
std::string between(const std::string& text, const std::string& before, const char* ends) {
  const size_t found = text.find(before);
  TORCH_CHECK(found != std::string::npos, "there is no ", before, " in ", text);
  const size_t start = found + before.size();
  return text.substr(start, text.find_first_of(ends, start) - start);
}

/// The flat JSON object that compare.py writes.
struct Row {
  std::string json;
  std::string text(const std::string& key) const { return between(json, '"' + key + "\": \"", "\""); }
  double number(const std::string& key) const { return std::stod(between(json, '"' + key + "\": ", ",}")); }
};

/// Undefined if there is no such file. Reel writes float32 or int64 here, after a header of one line.
Tensor load_npy(const std::string& path) {
  std::ifstream file(path + ".npy", std::ios::binary);
  std::string header;
  if (!std::getline(file.ignore(10), header)) return {};
  std::vector<int64_t> shape;
  std::istringstream sizes(between(header, "(", ")"));
  for (int64_t size = 0; sizes >> size; sizes.ignore()) shape.push_back(size);
  const Tensor tensor = torch::empty(shape, header.find("<f4") == std::string::npos ? torch::kLong : torch::kFloat);
  file.read(static_cast<char*>(tensor.data_ptr()), std::streamsize(tensor.nbytes()));
  return tensor.dim() == 4 ? tensor.to(torch::kFloat, false, true, torch::MemoryFormat::ChannelsLast) : tensor;
}

struct Network {
  std::vector<std::string> layers;
  std::vector<Tensor> parameters, means, variances;  ///< the statistics stand beside batch norm's weight
  double dropout = 0;
  size_t taken = 0;

  const Tensor& take() { return parameters.at(taken++); }
  Tensor linear(const Tensor& x) {
    const Tensor& weight = take();
    return torch::linear(x, weight, take());
  }
  Tensor conv(const Tensor& x, bool padded, bool bias, int64_t stride = 1) {
    const Tensor& weight = take();
    return torch::conv2d(x, weight, bias ? take() : Tensor(), stride, padded ? weight.size(-1) / 2 : 0);
  }
  Tensor conv_norm(const Tensor& x, int64_t stride = 1) {
    const Tensor y = conv(x, true, false, stride);
    const size_t at = std::exchange(taken, taken + 2);
    return torch::batch_norm(y, parameters[at], parameters[at + 1], means[at], variances[at], true, 0.1, 1e-5, false);
  }
  Tensor layer_norm(const Tensor& x) {
    const Tensor& weight = take();
    return torch::layer_norm(x, x.size(-1), weight, take());
  }

  Tensor layer(const std::string& name, const Tensor& x) {
    if (name == "linear") return linear(x);
    if (name == "relu") return x.relu();
    if (name == "sigmoid") return x.sigmoid();
    if (name == "flatten") return x.flatten(1);
    if (name == "same" || name == "valid") return conv(x, name == "same", true);
    if (name == "pool") return torch::max_pool2d(x, 2);
    if (name == "dropout") return torch::dropout(x, dropout, true);
    if (name == "stem") return conv_norm(x).relu();
    if (name == "block") return (conv_norm(conv_norm(x).relu()) + x).relu();
    if (name == "halving_block") {
      const Tensor correction = conv_norm(conv_norm(x, 2).relu());
      return (correction + conv_norm(x, 2)).relu();
    }
    if (name == "mean_pixel") return x.mean({2, 3});
    if (name == "mean_token") return x.mean(1);
    if (name == "tokens") {
      const Tensor& position = take();
      return linear(x.flatten(1, 2)) + position;
    }
    TORCH_CHECK(name == "encoder", "there is no layer named ", name);
    const auto qkv = linear(layer_norm(x)).unflatten(2, {3, 4, -1}).permute({2, 0, 3, 1, 4}).unbind();
    const Tensor y = x + linear(torch::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2]).transpose(1, 2).flatten(2));
    return y + linear(torch::gelu(linear(layer_norm(y))));
  }

  Tensor operator()(Tensor x) {
    taken = 0;
    for (const std::string& name : layers) x = layer(name, x);
    return x;
  }
};

std::shared_ptr<torch::optim::Optimizer> make_optimizer(const Row& row, const std::vector<Tensor>& parameters) {
  using namespace torch::optim;
  const double lr = row.number("lr"), decay = row.number("weight_decay");
  if (row.text("optimizer") == "sgd") return std::make_shared<SGD>(parameters, SGDOptions(lr).weight_decay(decay));
  if (row.text("optimizer") == "adam") return std::make_shared<Adam>(parameters, AdamOptions(lr).weight_decay(decay));
  return std::make_shared<AdamW>(parameters, AdamWOptions(lr).weight_decay(decay));
}

Work network_work(const Row& row, const std::string& folder) {
  const bool training = row.text("kind") == "step";
  Network network;
  network.dropout = row.number("dropout");
  std::istringstream words(row.text("layers"));
  for (std::string word; words >> word;) network.layers.push_back(word);
  for (int i = 0;; ++i) {
    Tensor parameter = load_npy(folder + row.text("network") + "." + std::to_string(i));
    if (!parameter.defined()) break;
    network.parameters.push_back(parameter.requires_grad_(training));
    network.means.push_back(torch::zeros(parameter.size(0)));
    network.variances.push_back(torch::ones(parameter.size(0)));
  }
  const auto size = int64_t(row.number("batch_size"));
  const auto batches = [&](const char* part) {
    const Tensor all = load_npy(folder + row.text("data") + part);
    return all.narrow(0, 0, all.size(0) / size * size).split(size);
  };
  const auto optimizer = training ? make_optimizer(row, network.parameters) : nullptr;
  return [=, inputs = batches(".inputs"), targets = batches(".targets"), served = size_t(0)]() mutable {
    const size_t at = served++ % inputs.size();
    if (!training) {
      const c10::InferenceMode inference;
      return network(inputs[at]);
    }
    optimizer->zero_grad();
    const Tensor out = network(inputs[at]);
    const Tensor& y = targets[at];
    Tensor loss = y.is_floating_point() ? torch::mse_loss(out, y) : torch::cross_entropy_loss(out, y);
    loss.backward();
    optimizer->step();
    return loss;
  };
}

Work chain(int length) {
  return [length, x = torch::linspace(1, 2, 4).requires_grad_(), factor = torch::linspace(0.99, 1.01, 4)] {
    x.mutable_grad().reset();
    Tensor y = x;
    for (int i = 0; i < length; ++i) y = y * factor;
    y.backward(factor);
    return x.grad();
  };
}

double median_seconds(const Work& work, int64_t count, double seconds) {
  const auto now = [] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  };
  std::vector<double> times;
  for (const double end = now() + seconds; times.empty() || now() < end;) {
    const double start = now();
    for (int64_t i = 0; i < count; ++i) work();
    times.push_back((now() - start) / double(count));
  }
  std::sort(times.begin(), times.end());
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

std::string obey(const std::string& line, const std::string& folder, Work& work) {
  std::istringstream words(line);
  std::ostringstream reply;
  std::string order;
  words >> order;
  if (order == "load") {
    const Row row{line};
    work = {};
    work = row.text("kind") == "chain" ? chain(int(row.number("length"))) : network_work(row, folder);
  } else if (order == "check") {
    const Tensor values = work().detach().flatten();
    reply << R"("values": [)" << values.numel();
    for (int64_t i = 0; i < values.numel(); i += (values.numel() / 61) | 1) reply << ", " << values[i].item<double>();
    reply << ']';
  } else {
    int64_t count = 0;
    double seconds = 0;
    words >> count >> seconds;
    reply << R"("seconds": )" << median_seconds(work, count, seconds);
  }
  return reply.str();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  at::set_num_threads(std::stoi(argv[2]));
  Work work;
  for (std::string line; std::getline(std::cin, line); std::cout.flush()) {
    try {
      const std::string reply = obey(line, std::string(argv[1]) + "/", work);
      std::cout << '{' << reply << "}\n";
    } catch (const std::exception& error) {
      const std::string text = error.what();
      std::cout << R"({"error": )" << std::quoted(text.substr(0, text.find('\n'))) << "}\n";
    }
  }
}
