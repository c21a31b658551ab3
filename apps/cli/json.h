// What --json prints.
#pragma once

#include <concepts>
#include <string>
#include <vector>

namespace reel::cli {

/// A finished JSON value. It keeps the JSON library, which is slow to compile, out of the commands' files.
class Json {
 public:
  using Fields = std::vector<std::pair<std::string, Json>>;

  Json() : text_("null") {}
  /// NaN and infinity become null.
  Json(double number);
  Json(std::integral auto number) : text_(std::to_string(number)) {}
  /// Bytes that are not UTF-8 become U+FFFD.
  Json(const std::string& text);
  template <class T>
  Json(const std::vector<T>& values) : text_("[") {
    for (const T& value : values) text_.append(text_.size() > 1 ? ", " : "").append(Json(value).text_);
    text_ += ']';
  }
  static Json object(const Fields& fields);

  /// As one line of standard output.
  void print() const;

 private:
  std::string text_;
};

}  // namespace reel::cli
