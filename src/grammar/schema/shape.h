#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "grammar/schema/document.h"
#include "grammar/schema/numbers.h"
#include "grammar/terms.h"

namespace hunch::grammar {

using TypeSet = unsigned;
inline constexpr TypeSet kNull = 1, kBoolean = 2, kNumber = 4, kString = 8, kArray = 16, kObject = 32, kAllTypes = 63;

// Schemas that a value must all satisfy. With none, any value does.
using Conjunction = std::vector<SchemaId>;

// What a schema without choices or references asks of a value. The schemas of its parts are looked into only later, so
// they may be recursive.
struct Shape {
  struct Property {
    Conjunction schemas;
    bool required = false;
    bool forbidden = false;
  };
  // For the undeclared properties with these names.
  struct NameRule {
    Term names;
    SchemaId schema;
  };

  TypeSet types = kAllTypes;
  bool names_types = false;
  TypeSet restricted = 0;  // the types of which some keyword speaks
  std::optional<std::vector<const Json*>> values;

  NumberRange numbers;

  Term pattern = kAnyText;
  Term format = kAnyText;  // narrower than the real format
  Count length;

  std::vector<Conjunction> first_items;
  Conjunction other_items;
  Count item_count;
  bool unique_items = false;

  std::map<std::string_view, Property> properties;
  std::vector<std::string_view> order;  // of the properties
  std::vector<NameRule> name_rules;
  Term patterned_names = kNoText;  // those that patternProperties speaks of
  Conjunction property_names;
  Count property_count;
  bool lists_properties = false;
  bool mentions_other_properties = false;

  bool is_trivial() const { return types == kAllTypes && !names_types && restricted == 0 && !values; }
  const Conjunction& item(size_t index) const { return index < first_items.size() ? first_items[index] : other_items; }
  Conjunction property(std::string_view name, Terms& terms) const;
};

// Those that both shapes list, or that one lists if the other has no list.
std::optional<std::vector<const Json*>> common_values(const Shape& a, const Shape& b, CompileBudget& budget);
// The values that have both shapes.
Shape intersect(const Shape& a, const Shape& b, Terms& terms);

}  // namespace hunch::grammar
