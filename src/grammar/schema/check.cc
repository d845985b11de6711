#include "grammar/schema/check.h"

#include <nlohmann/json.hpp>

#include "base/json_reader.h"
#include "grammar/limits.h"
#include "grammar/schema/validator.h"

namespace hunch::grammar {

bool violates(std::string_view schema, std::string_view json) try {
  check_json_limits(json, "the reply", {.max_depth = kMaxNesting});
  const Json value = Json::parse(json, nullptr, false);
  if (value.is_discarded()) return true;
  CompileBudget budget;
  Document document(schema, budget);
  Terms terms(budget);
  Resolver resolver(document, terms);
  return !Validator(resolver, Validator::Formats::ignored).accepts({document.at_pointer("")}, value);
} catch (const Error&) {
  return false;
}

}  // namespace hunch::grammar
