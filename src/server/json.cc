#include "server/json.h"

#include <fmt/format.h>

#include <cmath>
#include <iterator>

#include "server/refusal.h"

namespace hunch::server {

Json read_json(std::string_view text, std::string_view what) {
  try {
    return parse_json<Json>(text, what, kRequestJsonRules);
  } catch (const Error& error) {
    throw Refusal(400, error.what());
  }
}

std::string write_json(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

void append_float(float value, std::string& text) {
  // The shortest digits of this float lie so near a tie that they round to its neighbour by way of a double.
  constexpr float kRoundsTwice = 7.038531e-26f;
  const size_t start = text.size();
  if (std::abs(value) == kRoundsTwice) {
    fmt::format_to(std::back_inserter(text), "{:.9g}", value);
  } else {
    fmt::format_to(std::back_inserter(text), "{}", value);
  }
  // Readers take "-0" for an integer, which has no sign.
  if (text.find_first_of(".e", start) == std::string::npos) text += ".0";
}

}  // namespace hunch::server
