#include "grammar/schema/shape.h"

#include <algorithm>

namespace hunch::grammar {
namespace {

constexpr size_t kStepsPerShape = 32;
constexpr size_t kStepsPerPart = 12;

Conjunction joined(Conjunction first, const Conjunction& second, CompileBudget& budget) {
  budget.spend(kStepsPerPart + (first.size() + 1) * (second.size() + 1));
  for (const SchemaId id : second) {
    if (std::find(first.begin(), first.end(), id) == first.end()) first.push_back(id);
  }
  return first;
}

}  // namespace

std::optional<std::vector<const Json*>> common_values(const Shape& a, const Shape& b, CompileBudget& budget) {
  if (!a.values || !b.values) {
    const auto& only = a.values ? a.values : b.values;
    budget.spend(only ? only->size() : 0);
    return only;
  }
  std::vector<const Json*> common;
  for (const Json* value : *a.values) {
    const auto same = [&](const Json* other) { return same_value(*value, *other, budget); };
    if (std::any_of(b.values->begin(), b.values->end(), same)) common.push_back(value);
  }
  return common;
}

Conjunction Shape::property(std::string_view name, Terms& terms) const {
  if (const auto found = properties.find(name); found != properties.end()) return found->second.schemas;
  Conjunction schemas;
  terms.budget().spend(name_rules.size());
  for (const NameRule& rule : name_rules) {
    if (rule.names == kAnyText || terms.matches(rule.names, name)) schemas.push_back(rule.schema);
  }
  return schemas;
}

Shape intersect(const Shape& a, const Shape& b, Terms& terms) {
  CompileBudget& budget = terms.budget();
  budget.spend(kStepsPerShape);
  Shape both{
      .types = a.types & b.types,
      .names_types = a.names_types || b.names_types,
      .restricted = a.restricted | b.restricted,
      .values = common_values(a, b, budget),
      .numbers = a.numbers & b.numbers,
      .pattern = terms.all_of({a.pattern, b.pattern}),
      .format = terms.all_of({a.format, b.format}),
      .length = a.length & b.length,
      .item_count = a.item_count & b.item_count,
      .unique_items = a.unique_items || b.unique_items,
      .patterned_names = terms.any_of({a.patterned_names, b.patterned_names}),
      .property_count = a.property_count & b.property_count,
      .lists_properties = a.lists_properties || b.lists_properties,
      .mentions_other_properties = a.mentions_other_properties || b.mentions_other_properties,
  };
  if (both.restricted & kArray) {
    for (size_t i = 0; i < std::max(a.first_items.size(), b.first_items.size()); ++i)
      both.first_items.push_back(joined(a.item(i), b.item(i), budget));
    both.other_items = joined(a.other_items, b.other_items, budget);
  }
  if (both.restricted & kObject) {
    for (const Shape* side : {&a, &b}) {
      for (const std::string_view name : side->order) {
        budget.spend(name.size() / 16);
        const auto [found, is_new] = both.properties.try_emplace(name);
        found->second.required |= side->properties.at(name).required;
        found->second.forbidden |= side->properties.at(name).forbidden;
        if (!is_new) continue;
        found->second.schemas = joined(a.property(name, terms), b.property(name, terms), budget);
        both.order.push_back(name);
      }
      budget.spend(kStepsPerPart + 2 * side->name_rules.size());
      both.name_rules.insert(both.name_rules.end(), side->name_rules.begin(), side->name_rules.end());
    }
    both.property_names = joined(a.property_names, b.property_names, budget);
  }
  return both;
}

}  // namespace hunch::grammar
