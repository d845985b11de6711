#pragma once

#include "grammar/schema/resolver.h"

namespace hunch::grammar {

// Answers questions about shapes that a grammar cannot: which listed values fit, and whether any value does.
class Validator {
 public:
  // Formats are narrower here than in their standards. So a value that is accepted with them is surely valid, and one
  // that is rejected without them is surely not.
  enum class Formats { checked, ignored };

  Validator(Resolver& resolver, Formats formats) : resolver_(resolver), formats_(formats) {}

  bool accepts(const Conjunction& schemas, const Json& value);
  // Does not look at the shape's own list of values.
  bool fits(const Shape& shape, const Json& value);
  // False where there is no proof.
  bool are_disjoint(const Shapes& first, const Shapes& second);

 private:
  bool fits_string(const Shape& shape, std::string_view text);
  bool fits_array(const Shape& shape, const Json& array);
  bool fits_object(const Shape& shape, const Json& object);
  bool is_empty(const Shape& shape, int depth);
  bool is_empty(const Conjunction& schemas, int depth);

  Resolver& resolver_;
  Formats formats_;
};

// Returns each oneOf that the resolver has met whose branches may overlap. Throws for one that was narrowed already.
std::set<SchemaId> check_exclusions(Resolver& resolver, const Document& document);

}  // namespace hunch::grammar
