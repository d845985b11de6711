#include "grammar/schema/resolver.h"

namespace hunch::grammar {
namespace {

constexpr size_t kStepsPerSchema = 48;

Shapes only(Shape shape) {
  if (shape.types == 0) return {};
  return {std::make_shared<const Shape>(std::move(shape))};
}

// The types whose every value has one of the shapes.
TypeSet unrestricted_types(const Shapes& shapes) {
  TypeSet types = 0;
  for (const auto& shape : shapes) types |= shape->values ? 0 : shape->types & ~shape->restricted;
  return types;
}

// One that `rival` requires and `shape` can do without, and if possible does not declare.
std::optional<std::string_view> telling_property(const Shape& shape, const Shape& rival) {
  std::optional<std::string_view> optional;
  for (const std::string_view name : rival.order) {
    if (!rival.properties.at(name).required) continue;
    const auto own = shape.properties.find(name);
    if (own == shape.properties.end()) return name;
    if (!own->second.required) optional = name;
  }
  return optional;
}

}  // namespace

const Shapes& Resolver::shapes(const Conjunction& schemas) {
  terms_.budget().spend(1 + schemas.size());
  if (schemas.size() == 1) return shapes_of(schemas[0]);
  if (const auto known = known_.find(schemas); known != known_.end()) return known->second;
  Shapes all = only({});
  for (const SchemaId id : schemas) all = product(all, shapes_of(id));
  return known_[schemas] = std::move(all);
}

const Shapes& Resolver::shapes_of(SchemaId id) {
  if (const auto known = known_.find({id}); known != known_.end()) return known->second;
  if (!open_.insert(id).second)
    fail(ErrorKind::invalid_argument, "the schema at {} is defined by itself, through '$ref'", document_.place(id));
  if (open_.size() > kMaxNesting)
    fail(ErrorKind::invalid_argument, "the schema's references are nested more than {} deep, at {}", kMaxNesting,
         document_.place(id));
  terms_.budget().spend(kStepsPerSchema);

  Keywords keywords = read_keywords(document_, id, terms_);
  Shapes all = only(std::move(keywords.shape));
  for (const SchemaId part : keywords.all_of) all = product(all, shapes_of(part));
  if (!keywords.any_of.empty()) {
    Shapes choices;
    for (const SchemaId branch : keywords.any_of) append(choices, shapes_of(branch));
    all = product(all, choices);
  }
  if (!keywords.one_of.empty()) all = exclusive_shapes(id, keywords, all);
  open_.erase(id);
  return known_[{id}] = std::move(all);
}

Shapes Resolver::exclusive_shapes(SchemaId id, const Keywords& keywords, const Shapes& common) {
  // A type that two branches allow without restriction is ruled out. That is usual where they leave out `type`.
  TypeSet once = 0, twice = 0;
  for (const SchemaId branch : keywords.one_of) {
    terms_.budget().spend(shapes_of(branch).size());
    const TypeSet types = unrestricted_types(shapes_of(branch));
    twice |= once & types;
    once |= types;
  }
  Shape filter{.types = kAllTypes & ~twice};
  if (keywords.discriminator) {
    filter.restricted = kObject;
    filter.properties[*keywords.discriminator].required = true;
    filter.order.push_back(*keywords.discriminator);
  }
  const Shapes filters = only(std::move(filter));

  Shapes all;
  Exclusion exclusion{id};
  for (const SchemaId branch : keywords.one_of)
    exclusion.branches.push_back(product(product(common, shapes_of(branch)), filters));
  for (size_t i = 0; i < exclusion.branches.size(); ++i) {
    if (to_narrow_.contains(id)) exclusion.narrowed.push_back(narrowed(exclusion.branches, i));
    append(all, exclusion.narrowed.empty() ? exclusion.branches[i] : exclusion.narrowed[i]);
  }
  exclusions_.push_back(std::move(exclusion));
  return all;
}

Shapes Resolver::narrowed(const std::vector<Shapes>& branches, size_t index) {
  Shapes result;
  for (const auto& shape : branches[index]) {
    Shape filter{.restricted = kObject};
    for (size_t other = 0; other < branches.size(); ++other) {
      for (const auto& rival : branches[other]) {
        terms_.budget().spend(1 + rival->order.size());
        const std::optional<std::string_view> name = other == index ? std::nullopt : telling_property(*shape, *rival);
        if (name && filter.properties.try_emplace(*name, Shape::Property{.forbidden = true}).second)
          filter.order.push_back(*name);
      }
    }
    append(result, filter.order.empty() ? Shapes{shape} : product({shape}, only(std::move(filter))));
  }
  return result;
}

Shapes Resolver::product(const Shapes& first, const Shapes& second) {
  terms_.budget().spend(2 * first.size() * second.size());
  Shapes all;
  for (const auto& a : first) {
    for (const auto& b : second) {
      // A shape that passes through unchanged is compiled once, however often it is referred to.
      if (a->is_trivial() || b->is_trivial() || a == b) {
        all.push_back(a->is_trivial() ? b : a);
      } else if (a->types & b->types) {
        all.push_back(std::make_shared<const Shape>(intersect(*a, *b, terms_)));
      }
    }
  }
  return all;
}

void Resolver::append(Shapes& shapes, const Shapes& more) {
  terms_.budget().spend(2 * more.size());
  shapes.insert(shapes.end(), more.begin(), more.end());
}

}  // namespace hunch::grammar
