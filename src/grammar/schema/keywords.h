#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "grammar/schema/shape.h"

namespace hunch::grammar {

// What the keywords of one schema say.
struct Keywords {
  Shape shape;
  Conjunction all_of;  // with the target of $ref
  std::vector<SchemaId> any_of;
  std::vector<SchemaId> one_of;
  std::optional<std::string_view> discriminator;  // OpenAPI's: a property that every branch of `one_of` must have
};

// Throws for a keyword that is malformed or is not enforced.
Keywords read_keywords(Document& document, SchemaId id, Terms& terms);

}  // namespace hunch::grammar
