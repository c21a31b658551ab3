#pragma once

#include <fmt/core.h>

#include <stdexcept>

namespace reel {

/// Every misuse and every failure of the library is an Error.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {
[[noreturn]] void throw_error(fmt::string_view message, fmt::format_args args);
}

/// Throws an Error. A message names the op, the values at fault and the rule they break.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> message, const Args&... args) {
  detail::throw_error(message, fmt::make_format_args(args...));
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
    return fmt::format_to(context.out(), "{}", to_string(value));
  }
};
}  // namespace detail

}  // namespace reel
