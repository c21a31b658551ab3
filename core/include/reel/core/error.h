#pragma once

#include <fmt/core.h>
#if FMT_VERSION >= 110000
#include <fmt/format.h>  // where fmt::format has moved
#endif

#include <stdexcept>

namespace reel {

/// Every misuse and every failure of the library is an Error.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws an Error. A message names the op, the values at fault and the rule they break.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(fmt::format_string<const Args&...> message, const Args&... args) {
  throw Error(fmt::format(message, args...));
}

template <class... Args>
void require(bool holds, fmt::format_string<const Args&...> message, const Args&... args) {
  if (!holds) fail<Args...>(message, args...);
}

namespace detail {
/// Prints a type through its to_string().
struct TextFormatter {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    auto out = context.out();
    for (const char letter : to_string(value)) *out++ = letter;  // Clang cannot link format_to against Debian's fmt
    return out;
  }
};
}  // namespace detail

}  // namespace reel
