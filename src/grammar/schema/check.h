#pragma once

#include <string_view>

namespace hunch::grammar {

// Whether the JSON text is surely not a value of the schema. False for a schema that cannot be enforced.
bool violates(std::string_view schema, std::string_view json);

}  // namespace hunch::grammar
