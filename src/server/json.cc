#include "server/json.h"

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

}  // namespace hunch::server
