#include <curl/curl.h>
#include <dlfcn.h>
#include <md5.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>

#include "atomic_file.h"
#include "catalog.h"
#include "formats/input.h"
#include "reel/data/limits.h"

namespace reel::data {
namespace {

/// libcurl and the 30 libraries that it needs are slow to load, so only a download loads them.
struct Curl {
  static void* load() {
    for (const char* flavour : {"libcurl.so.4", "libcurl-gnutls.so.4"})
      if (void* library = dlopen(flavour, RTLD_NOW)) return library;
    fail("downloading needs libcurl, which is not installed (on Debian and Ubuntu: the package libcurl4)");
  }
  template <class Function>
  Function* find(const char* name) const {
    void* function = dlsym(library, name);
    require(function != nullptr, "this libcurl lacks {}", name);
    return reinterpret_cast<Function*>(function);
  }

  void* library = load();
  decltype(&curl_easy_init) init = find<decltype(curl_easy_init)>("curl_easy_init");
  decltype(&curl_easy_setopt) set = find<decltype(curl_easy_setopt)>("curl_easy_setopt");
  decltype(&curl_easy_perform) perform = find<decltype(curl_easy_perform)>("curl_easy_perform");
  decltype(&curl_easy_cleanup) cleanup = find<decltype(curl_easy_cleanup)>("curl_easy_cleanup");
};

using Digest = std::array<char, MD5_DIGEST_STRING_LENGTH>;

/// One try at one URL.
class Download {
 public:
  Download(const std::string& path, const RemoteFile& wanted, const FetchOptions& options)
      : file_(path), wanted_(wanted), options_(options) {
    MD5Init(&md5_);
  }

  /// Empty if the file is now in place, else what was wrong with this mirror. Faults on our side are thrown.
  std::string from(const std::string& url) {
    static const Curl curl;
    const std::unique_ptr<CURL, decltype(curl.cleanup)> handle(curl.init(), curl.cleanup);
    require(handle != nullptr, "libcurl cannot start");
    std::array<char, CURL_ERROR_SIZE> cause{};
    curl.set(handle.get(), CURLOPT_URL, url.c_str());
    curl.set(handle.get(), CURLOPT_USERAGENT, "reel");
    curl.set(handle.get(), CURLOPT_FOLLOWLOCATION, 1L);
    curl.set(handle.get(), CURLOPT_MAXREDIRS, 10L);
    curl.set(handle.get(), CURLOPT_FAILONERROR, 1L);
    curl.set(handle.get(), CURLOPT_ERRORBUFFER, cause.data());
    curl.set(handle.get(), CURLOPT_WRITEFUNCTION, &on_bytes);
    curl.set(handle.get(), CURLOPT_WRITEDATA, this);
    curl.set(handle.get(), CURLOPT_XFERINFOFUNCTION, &on_tick);
    curl.set(handle.get(), CURLOPT_XFERINFODATA, this);
    curl.set(handle.get(), CURLOPT_NOPROGRESS, 0L);
    const CURLcode result = curl.perform(handle.get());

    if (thrown_) std::rethrow_exception(thrown_);
    if (!given_up_.empty()) return given_up_;
    if (result == CURLE_PARTIAL_FILE) return fmt::format("the download was cut off after {} bytes", received_);
    if (result != CURLE_OK) return fmt::format("{} (curl error {})", cause.data(), int(result));
    if (Digest digest{}; MD5End(&md5_, digest.data()) != wanted_.md5) {
      const std::string problem = mishap(head_);
      return problem.empty() ? fmt::format("its MD5 checksum is {}, not {}", digest.data(), wanted_.md5)
                             : problem.substr(0, problem.find_first_of(":;"));
    }
    file_.commit();
    return {};
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// Whether to go on. Nothing may be thrown through libcurl.
  template <class Action>
  bool guarded(Action action) {
    try {
      action();
    } catch (...) {
      thrown_ = std::current_exception();
    }
    return !thrown_ && given_up_.empty();
  }

  static size_t on_bytes(char* data, size_t /*one*/, size_t count, void* download) {
    auto& self = *static_cast<Download*>(download);
    return self.guarded([&] { self.receive({data, count}); }) ? count : 0;
  }

  /// Comes about once a second even when nothing arrives.
  static int on_tick(void* download, curl_off_t total, curl_off_t /*received*/, curl_off_t /*to_send*/,
                     curl_off_t /*sent*/) {
    auto& self = *static_cast<Download*>(download);
    return self.guarded([&] { self.tick(total); }) ? 0 : 1;
  }

  void receive(std::string_view bytes) {
    heard_ = Clock::now();
    received_ += std::ssize(bytes);
    if (head_.size() < 256) head_ += bytes.substr(0, 256);
    MD5Update(&md5_, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    file_.write(bytes);
  }

  void tick(int64_t total) {
    if (std::max(total, received_) > limits::download_bytes)
      given_up_ = fmt::format("it is larger than the limit of {} GiB", limits::download_bytes >> 30);
    if (Clock::now() - heard_ > std::chrono::seconds(options_.stall_seconds))
      given_up_ = fmt::format("it stalled: nothing came for {} s", options_.stall_seconds);
    if (options_.progress) options_.progress({wanted_.name, received_, total});
  }

  AtomicFile file_;
  const RemoteFile& wanted_;
  const FetchOptions& options_;
  MD5_CTX md5_{};
  int64_t received_ = 0;
  std::string head_, given_up_;
  Clock::time_point heard_ = Clock::now();
  std::exception_ptr thrown_;
};

void fetch_file(const std::string& folder, const RemoteFile& file, const std::vector<std::string>& mirrors,
                const FetchOptions& options) {
  const std::string path = folder + "/" + file.name;
  if (Digest digest{}; MD5File(path.c_str(), digest.data()) && digest.data() == file.md5) return;
  std::string failures;
  for (const std::string& mirror : mirrors) {
    const std::string url = mirror + (mirror.ends_with('/') ? "" : "/") + file.name;
    const std::string failure = Download(path, file, options).from(url);
    if (failure.empty()) return;
    failures += fmt::format("{}: {}; ", url, failure);
  }
  fail("cannot download {}: {}set REEL_MIRROR to another mirror, or put the file in {} yourself", file.name, failures,
       folder);
}

}  // namespace

std::string fetch(const Remote& remote, const FetchOptions& options) {
  const char* own = std::getenv("REEL_MIRROR");
  const std::vector<std::string> mirrors = own && *own ? std::vector<std::string>{own} : remote.mirrors;
  std::string folder = cache_folder() + "/" + remote.name;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  require(!error, "cannot make the folder {}: {}", folder, error.message());
  for (const RemoteFile& file : remote.files) fetch_file(folder, file, mirrors, options);
  return folder;
}

std::string fetch(const std::string& name, const FetchOptions& options) {
  const Remote& remote = remote_named(name);
  if (!remote.mirrors.empty()) return fetch(remote, options);
  const auto bundled = locate(name);
  require(bundled.has_value(), "the bundled sample is missing from beside Reel's libraries; install Reel again");
  return *bundled;
}

}  // namespace reel::data
