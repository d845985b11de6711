#include "server/unsupported_fields.h"

#include <fmt/core.h>

namespace hunch::server {
namespace {

bool is_neutral(const Json& value, const Unsupported& field) {
  if (value.is_number()) return value.get<double>() >= field.lowest && value.get<double>() <= field.highest;
  if (value.is_boolean()) return !value.get<bool>();
  return value.is_string() ? value.get_ref<const std::string&>().empty() : value.empty();
}

}  // namespace

void refuse_unsupported(const Field& body, std::span<const Unsupported> fields) {
  for (const Unsupported& field : fields) {
    if (const Field given = body[field.name]; !is_neutral(given.json(), field))
      given.refuse(fmt::format("is not supported: {}", field.advice));
  }
}

}  // namespace hunch::server
