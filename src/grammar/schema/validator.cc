#include "grammar/schema/validator.h"

#include <nlohmann/json.hpp>

namespace hunch::grammar {
namespace {

constexpr int kMaxProofDepth = 3;

}  // namespace

bool Validator::accepts(const Conjunction& schemas, const Json& value) {
  const auto same = [&](const Json* listed) { return same_value(value, *listed, resolver_.terms().budget()); };
  for (const auto& shape : resolver_.shapes(schemas)) {
    const bool listed = !shape->values || std::any_of(shape->values->begin(), shape->values->end(), same);
    if (fits(*shape, value) && listed) return true;
  }
  return false;
}

bool Validator::fits(const Shape& shape, const Json& value) {
  resolver_.terms().budget().spend(1);
  if (value.is_number()) return (shape.types & kNumber) && shape.numbers.contains(number_of(value));
  if (value.is_string()) return (shape.types & kString) && fits_string(shape, value.get_ref<const std::string&>());
  if (value.is_array()) return (shape.types & kArray) && fits_array(shape, value);
  if (value.is_object()) return (shape.types & kObject) && fits_object(shape, value);
  return shape.types & (value.is_null() ? kNull : kBoolean);
}

bool Validator::fits_string(const Shape& shape, std::string_view text) {
  Terms& terms = resolver_.terms();
  const auto starts_character = [](char byte) { return (byte & 0xc0) != 0x80; };
  return terms.matches(shape.pattern, text) &&
         shape.length.contains(std::count_if(text.begin(), text.end(), starts_character)) &&
         (formats_ == Formats::ignored || terms.matches(shape.format, text));
}

bool Validator::fits_array(const Shape& shape, const Json& array) {
  for (size_t i = 0; i < array.size(); ++i) {
    if (!accepts(shape.item(i), array[i])) return false;
    for (size_t earlier = 0; shape.unique_items && earlier < i; ++earlier) {
      if (same_value(array[earlier], array[i], resolver_.terms().budget())) return false;
    }
  }
  return shape.item_count.contains(array.size());
}

bool Validator::fits_object(const Shape& shape, const Json& object) {
  resolver_.terms().budget().spend(shape.properties.size());
  size_t missing = 0;
  for (const auto& [name, property] : shape.properties) missing += property.required;
  for (auto member = object.begin(); member != object.end(); ++member) {
    if (!accepts(shape.property_names, member.key())) return false;
    if (!accepts(shape.property(member.key(), resolver_.terms()), *member)) return false;
    const auto declared = shape.properties.find(member.key());
    if (declared != shape.properties.end() && declared->second.forbidden) return false;
    missing -= declared != shape.properties.end() && declared->second.required;
  }
  return missing == 0 && shape.property_count.contains(object.size());
}

bool Validator::is_empty(const Conjunction& schemas, int depth) {
  if (depth > kMaxProofDepth) return false;
  const Shapes& shapes = resolver_.shapes(schemas);
  return std::all_of(shapes.begin(), shapes.end(), [&](const auto& shape) { return is_empty(*shape, depth); });
}

bool Validator::is_empty(const Shape& shape, int depth) {
  resolver_.terms().budget().spend(1 + shape.properties.size());
  if (shape.values)
    return std::none_of(shape.values->begin(), shape.values->end(), [&](const Json* v) { return fits(shape, *v); });

  const auto no_array = [&] {
    for (size_t i = 0; i < shape.item_count.min && i <= shape.first_items.size(); ++i) {
      if (is_empty(shape.item(i), depth + 1)) return true;
    }
    return shape.item_count.empty();
  };
  const auto no_object = [&] {
    // A shallow proof, such as a tag's, is the usual one and the cheapest.
    for (const int from : {std::max(depth + 1, kMaxProofDepth), depth + 1}) {
      for (const auto& [name, property] : shape.properties) {
        if (property.required && (property.forbidden || is_empty(property.schemas, from))) return true;
      }
    }
    return shape.property_count.empty();
  };
  return !(shape.types & (kNull | kBoolean)) && (!(shape.types & kNumber) || shape.numbers.empty()) &&
         (!(shape.types & kString) || shape.length.empty()) && (!(shape.types & kArray) || no_array()) &&
         (!(shape.types & kObject) || no_object());
}

bool Validator::are_disjoint(const Shapes& first, const Shapes& second) {
  resolver_.terms().budget().spend(1 + first.size() * (1 + second.size()));
  for (const auto& a : first) {
    for (const auto& b : second) {
      if (!(a->types & b->types)) continue;
      // A oneOf of constants, each with a title, can be long, so it skips the general proof.
      if (const auto common = common_values(*a, *b, resolver_.terms().budget()); common && common->empty()) continue;
      if (!is_empty(intersect(*a, *b, resolver_.terms()), 0)) return false;
    }
  }
  return true;
}

std::set<SchemaId> check_exclusions(Resolver& resolver, const Document& document) {
  Validator validator(resolver, Validator::Formats::ignored);
  std::set<SchemaId> overlapping;
  // A proof may meet more of them.
  for (auto found = resolver.take_exclusions(); !found.empty(); found = resolver.take_exclusions()) {
    for (const auto& [schema, branches, narrowed] : found) {
      for (size_t second = 1; second < branches.size() && !overlapping.contains(schema); ++second) {
        for (size_t first = 0; first < second; ++first) {
          if (narrowed.empty()) {
            if (!validator.are_disjoint(branches[first], branches[second])) overlapping.insert(schema);
          } else if (!validator.are_disjoint(narrowed[first], branches[second]) ||
                     !validator.are_disjoint(branches[first], narrowed[second])) {
            document.refuse(schema, "oneOf",
                            fmt::format("is not enforced: a value may fit both branch {} and branch {}; use 'anyOf', "
                                        "or tell them apart by type or by a required property",
                                        first, second));
          }
        }
      }
    }
  }
  return overlapping;
}

}  // namespace hunch::grammar
