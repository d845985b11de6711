#include "grammar/schema/compile.h"

#include <nlohmann/json.hpp>

#include "grammar/schema/json_syntax.h"
#include "grammar/schema/validator.h"

namespace hunch::grammar {
namespace {

// As Jinja's dictsort orders keys.
bool alphabetically(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char byte) { return byte >= 'A' && byte <= 'Z' ? byte + ('a' - 'A') : int{byte}; };
  return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end(),
                                      [&](char x, char y) { return lower(x) < lower(y); });
}

class SchemaCompiler {
 public:
  SchemaCompiler(std::string_view text, const JsonStyle& style)
      : document_(text, budget_),
        terms_(budget_),
        resolver_(document_, terms_),
        validator_(resolver_, Validator::Formats::checked),
        syntax_(style, builder_, terms_) {}

  Grammar::Rules compile(std::string_view part) && {
    const NodeId root = rule({document_.at_pointer(part)});
    // A queue, since references can chain further than the stack could follow.
    while (!undefined_.empty()) {
      const Shape* shape = undefined_.back();
      undefined_.pop_back();
      builder_.define(shape_rules_.at(shape), define(*shape));
    }
    check_exclusions(resolver_, document_);
    return std::move(builder_).finish(root);
  }

 private:
  NodeId rule(const Conjunction& schemas) {
    const Shapes& shapes = resolver_.shapes(schemas);
    budget_.spend(shapes.size());
    NodeId any = kDead;
    for (const auto& shape : shapes) {
      const auto [found, is_new] = shape_rules_.try_emplace(shape.get());
      if (is_new) {
        found->second = builder_.declare();
        undefined_.push_back(shape.get());
      }
      any = builder_.either(any, found->second);
    }
    return any;
  }

  NodeId define(const Shape& shape) {
    if (shape.values) {
      std::vector<const Json*> values = *shape.values;
      std::erase_if(values, [&](const Json* value) { return !validator_.fits(shape, *value); });
      return syntax_.constants(values, kReturn);
    }
    NodeId any = kDead;
    const auto allow = [&](NodeId node) { any = builder_.either(any, node); };
    // Whoever lists properties and leaves out the type wants an object.
    const TypeSet implied = shape.names_types ? 0 : shape.types & shape.restricted;
    const TypeSet types = implied ? implied : shape.types;
    if (types & kNull) allow(builder_.literal("null", kReturn));
    if (types & kBoolean) {
      for (const char* word : {"true", "false"}) allow(builder_.literal(word, kReturn));
    }
    if (types & kNumber) allow(syntax_.number(numbers(shape.numbers), kReturn));
    if (types & kString) allow(syntax_.string(terms_.all_of({shape.pattern, shape.format}), shape.length, kReturn));
    if (types & kArray) allow(array(shape));
    if (types & kObject) allow(object(shape));
    return any;
  }

  Term numbers(const NumberRange& range) {
    const auto [found, is_new] = number_terms_.try_emplace({range.low, range.high, range.integral});
    if (is_new) found->second = number_term(terms_, range);
    return found->second;
  }

  NodeId array(const Shape& shape) {
    const Count count = shape.item_count;
    if (count.empty()) return kDead;
    const NodeId empty = count.min == 0 ? syntax_.empty("[]", kReturn) : kDead;
    if (count.max == 0) return empty;

    const uint32_t listed = std::clamp<size_t>(shape.first_items.size(), 1, count.max);
    const NodeId end = syntax_.close("]", kReturn);
    NodeId rest = builder_.repeat(syntax_.comma(rule(shape.other_items)), count.after(listed), end);
    for (uint32_t i = listed - 1; i > 0; --i)
      rest = builder_.either(syntax_.comma(builder_.call(rule(shape.item(i)), rest)), i >= count.min ? end : kDead);
    return builder_.either(empty, syntax_.open("[", builder_.call(rule(shape.item(0)), rest)));
  }

  NodeId object(const Shape& shape) {
    const Count count = shape.property_count;
    size_t required = 0;
    for (const auto& [name, property] : shape.properties) required += property.required;
    if (count.empty() || required > count.max) return kDead;
    // A grammar can neither count optional properties nor keep undeclared names from repeating.
    if (count.min > std::max<size_t>(required, 1))
      document_.refuse(shape.property_count_source, "minProperties",
                       "is not enforced above 1, or the number of required properties");
    if (count.max < shape.properties.size())
      document_.refuse(shape.property_count_source, "maxProperties", "is not enforced below the number of properties");

    const NodeId others = other_members(shape, count.after(shape.properties.size()).max);
    NodeId first = members(shape, shape.order, others);
    if (syntax_.is_dialect()) {
      // Such a model was shown the properties in alphabetical order.
      std::vector<std::string_view> sorted = shape.order;
      std::stable_sort(sorted.begin(), sorted.end(), alphabetically);
      if (sorted != shape.order) first = builder_.either(first, members(shape, sorted, others));
    }
    const NodeId empty = required == 0 && count.min == 0 ? syntax_.empty("{}", kReturn) : kDead;
    return builder_.either(empty, syntax_.open("{", first));
  }

  // From a first member to the closing brace: the declared ones in the given order, and then `others`.
  NodeId members(const Shape& shape, const std::vector<std::string_view>& order, NodeId others) {
    NodeId end = syntax_.close("}", kReturn);  // dead while a required property is still to come
    NodeId later = others;
    for (size_t i = order.size(); i-- > 0;) {
      const Shape::Property& property = shape.properties.at(order[i]);
      const NodeId value = validator_.accepts(shape.property_names, order[i]) ? rule(property.schemas) : kDead;
      const NodeId member = syntax_.key(order[i], builder_.call(value, builder_.either(syntax_.comma(later), end)));
      later = builder_.either(member, property.required ? kDead : later);
      if (property.required) end = kDead;
    }
    return later;
  }

  // From one to `most` undeclared members, and the closing brace.
  NodeId other_members(const Shape& shape, uint32_t most) {
    if (most == 0 || (shape.lists_properties && !shape.mentions_other_properties)) return kDead;
    const NodeId value = rule(shape.other_properties);
    if (value == kDead) return kDead;
    std::vector<Term> declared;
    declared.reserve(shape.order.size());
    for (const std::string_view name : shape.order) declared.push_back(terms_.literal(name));
    const Term names = terms_.all_of({strings(shape.property_names), terms_.all_but(terms_.any_of(declared))});
    const NodeId member = syntax_.key(names, value);
    const NodeId end = syntax_.close("}", kReturn);
    return builder_.call(member, builder_.repeat(syntax_.comma(member), Count{0, most}.after(1), end));
  }

  Term strings(const Conjunction& schemas) {
    std::vector<Term> choices;
    for (const auto& shape : resolver_.shapes(schemas)) {
      budget_.spend(1);
      if (shape->values) {
        for (const Json* value : *shape->values) {
          if (validator_.fits(*shape, *value) && value->is_string())
            choices.push_back(terms_.literal(value->get_ref<const std::string&>()));
        }
      } else if (shape->types & kString) {
        choices.push_back(terms_.all_of({shape->pattern, shape->format, terms_.of_length(shape->length)}));
      }
    }
    return terms_.any_of(choices);
  }

  CompileBudget budget_;
  Document document_;
  Terms terms_;
  Resolver resolver_;
  Validator validator_;
  Builder builder_;
  JsonSyntax syntax_;
  std::map<const Shape*, NodeId> shape_rules_;
  std::vector<const Shape*> undefined_;
  std::map<std::tuple<long double, long double, bool>, Term> number_terms_;
};

}  // namespace

Grammar::Rules compile_schema(std::string_view document, const JsonStyle& style, std::string_view part) {
  return SchemaCompiler(document, style).compile(part);
}

}  // namespace hunch::grammar
