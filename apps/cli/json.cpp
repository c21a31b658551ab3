#include "cli/json.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace reel::cli {

Json::Json(double number) : text_(nlohmann::json(number).dump()) {}

Json::Json(const std::string& text)
    : text_(nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)) {}

Json Json::object(const Fields& fields) {
  Json result;
  result.text_ = "{";
  for (const auto& [name, value] : fields)
    result.text_ += fmt::format("{}{}: {}", result.text_.size() > 1 ? ", " : "", Json(name).text_, value.text_);
  result.text_ += '}';
  return result;
}

void Json::print() const { fmt::print("{}\n", text_); }

}  // namespace reel::cli
