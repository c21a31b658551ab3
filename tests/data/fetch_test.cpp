// Downloads, only ever from a server of the test's own on loopback.
#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "writers.h"

using namespace reel;
using namespace reel::test;

namespace {

// A test vector of RFC 1321.
constexpr const char* body = "message digest";
constexpr const char* body_md5 = "f96b697d7cb7938d525a2f31aaf161d0";

/// The first step of a URL's path says how it behaves.
class Server {
 public:
  Server() {
    sockaddr_in address{.sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
    socklen_t length = sizeof address;
    REQUIRE(bind(socket_, reinterpret_cast<sockaddr*>(&address), length) == 0);
    REQUIRE(listen(socket_, 4) == 0);
    getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &length);
    port_ = ntohs(address.sin_port);
    thread_ = std::thread([this] {
      for (int client = 0; (client = accept(socket_, nullptr, nullptr)) >= 0; close(client)) answer(client);
    });
  }
  ~Server() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }
  std::string url(const std::string& behaviour) const {
    return fmt::format("http://127.0.0.1:{}/{}", port_, behaviour);
  }
  std::atomic<int> requests = 0;

 private:
  void answer(int client) {
    std::string request;
    for (char byte = 0; !request.ends_with("\r\n\r\n") && read(client, &byte, 1) == 1;) request += byte;
    ++requests;
    const auto asks = [&](const std::string& behaviour) { return request.starts_with("GET /" + behaviour + "/"); };
    const auto reply = [](const std::string& status, const std::string& text) {
      return fmt::format("HTTP/1.1 {}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{}", status, text.size(), text);
    };
    std::string response = reply("200 OK", body);
    if (asks("redirect")) response = reply("302 Found\r\nLocation: /good/elsewhere", "moved");
    if (asks("loop")) response = reply("302 Found\r\nLocation: /loop/again", "");
    if (asks("missing")) response = reply("404 Not Found", "");
    if (asks("page")) response = reply("200 OK", "<!doctype html><title>Sign in</title>");
    if (asks("other")) response = reply("200 OK", "other contents");
    if (asks("cut") || asks("stall")) response.resize(response.size() - 4);
    send(client, response.data(), response.size(), MSG_NOSIGNAL);
    for (char byte = 0; asks("stall") && read(client, &byte, 1) > 0;) {
    }
  }

  int socket_ = socket(AF_INET, SOCK_STREAM, 0);
  int port_ = 0;
  std::thread thread_;
};

class Variable {
 public:
  Variable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) before_ = old;
    setenv(name, value.c_str(), 1);
  }
  ~Variable() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

struct Downloads {
  TempDir cache;
  Variable cache_home{"XDG_CACHE_HOME", cache.path()}, no_mirror{"REEL_MIRROR", ""}, no_proxy{"no_proxy", "*"};
  Server server;
  std::string folder = cache / "reel/tiny";

  data::Remote from(const std::vector<std::string>& behaviours) const {
    data::Remote remote{"tiny", {}, {{"file.gz", body_md5}}};
    for (const std::string& behaviour : behaviours) remote.mirrors.push_back(server.url(behaviour));
    return remote;
  }
};

}  // namespace

TEST_CASE_METHOD(Downloads, "a download follows redirects, reports progress, and happens once") {
  data::FetchProgress last;
  CHECK(data::fetch(from({"redirect"}), {.progress = [&](const data::FetchProgress& now) { last = now; }}) == folder);
  CHECK(read_file(folder + "/file.gz") == body);
  CHECK((last.file == "file.gz" && last.received == 14 && last.total == 14));
  data::fetch(from({"good"}));
  CHECK(server.requests == 2);
  write_file(folder + "/file.gz", "damaged since");
  data::fetch(from({"missing", "page", "cut", "good/"}));
  CHECK(read_file(folder + "/file.gz") == body);
}

TEST_CASE_METHOD(Downloads, "a bad mirror leaves nothing, and the message says why") {
  for (const auto& fault : {std::pair("missing", "404"),
                            {"stall", "stalled"},
                            {"cut", "cut off"},
                            {"page", "web page"},
                            {"other", "checksum"},
                            {"loop", "redirects"}}) {
    const data::FetchOptions options{.stall_seconds = fault.first == std::string("stall") ? 1 : 30};
    CHECK(throws([&] { data::fetch(from({fault.first}), options); }, server.url(fault.first), fault.second,
                 "REEL_MIRROR"));
    CHECK(std::filesystem::is_empty(folder));
  }
  CHECK(throws([&] { data::fetch(from({"good"}), {.progress = [](const auto&) { fail("stopped"); }}); }, "stopped"));
  CHECK(std::filesystem::is_empty(folder));
}

TEST_CASE_METHOD(Downloads, "REEL_MIRROR replaces the mirrors") {
  const Variable mirror("REEL_MIRROR", server.url("good"));
  data::fetch(from({"missing"}));
  CHECK(server.requests == 1);
}

TEST_CASE_METHOD(Downloads, "a name opens what the cache holds") {
  CHECK(throws([] { data::open("kmnist"); }, "reel data fetch kmnist"));
  CHECK(throws([] { data::locate("mnsit"); }, "'mnsit'", "mnist, fashion-mnist"));
  for (const auto& [name, contents] : idx_files()) write_file(cache / ("reel/kmnist/" + name + ".gz"), contents);
  CHECK(data::locate("kmnist") == cache / "reel/kmnist");
  CHECK(data::open("kmnist").classes[1] == "ki");
}
