#include "grammar/schema/compile.h"

#include <nlohmann/json.hpp>

#include "base/os/process.h"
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
  SchemaCompiler(std::string_view text, CompileBudget& budget, const JsonStyle& style, std::set<SchemaId> to_narrow)
      : budget_(budget),
        document_(text, budget_),
        terms_(budget_),
        resolver_(document_, terms_, std::move(to_narrow)),
        validator_(resolver_, Validator::Formats::checked),
        syntax_(style, builder_, terms_) {}

  // Nothing if the branches of a oneOf may overlap. It is then added to `to_narrow`, for another try.
  std::optional<Grammar::Rules> compile(std::string_view part, std::set<SchemaId>& to_narrow) && {
    const NodeId root = rule({document_.at_pointer(part)});
    // A queue, since references can chain further than the stack could follow.
    while (!undefined_.empty()) {
      const Shape* shape = undefined_.back();
      undefined_.pop_back();
      builder_.define(shape_rules_.at(shape), define(*shape));
    }
    const std::set<SchemaId> overlapping = check_exclusions(resolver_, document_);
    to_narrow.insert(overlapping.begin(), overlapping.end());
    if (!overlapping.empty()) return std::nullopt;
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
    if (types & kNull) allow(syntax_.word("null", kReturn));
    if (types & kBoolean) {
      for (const char* word : {"true", "false"}) allow(syntax_.word(word, kReturn));
    }
    if (types & kNumber) allow(syntax_.number(numbers(shape.numbers), kReturn));
    if (types & kString) allow(syntax_.string(terms_.all_of({shape.pattern, shape.format}), shape.length, kReturn));
    if (types & kArray) allow(array(shape));
    if (types & kObject) allow(object(shape));
    return any;
  }

  Term numbers(const NumberRange& range) {
    const auto [found, is_new] = number_terms_.try_emplace({range.low, range.high, range.integral, range.factor});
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
    const NodeId items = builder_.call(rule(shape.item(0)), rest);
    return builder_.either(empty, shape.unique_items ? syntax_.open_distinct("[", items) : syntax_.open("[", items));
  }

  NodeId object(const Shape& shape) {
    Count count = shape.property_count;
    size_t required = 0;
    for (const auto& [name, property] : shape.properties) required += property.required;
    if (count.empty() || required > count.max) return kDead;
    const NodeId empty = required == 0 && count.min == 0 ? syntax_.empty("{}", kReturn) : kDead;
    const NodeId other = other_member(shape);
    // Bounds that hold by themselves need no counting.
    if (count.min <= std::max<size_t>(required, 1)) count.min = 0;
    if (other == kDead && count.max >= shape.properties.size()) count.max = kUnbounded;

    NodeId first = members(shape, shape.order, count, other);
    if (syntax_.is_dialect()) {
      // Such a model was shown the properties in alphabetical order.
      std::vector<std::string_view> sorted = shape.order;
      std::stable_sort(sorted.begin(), sorted.end(), alphabetically);
      if (sorted != shape.order) first = builder_.either(first, members(shape, sorted, count, other));
    }
    // A repeated key would count only once.
    const bool counts_others = other != kDead && count.min > 0;
    return builder_.either(empty, counts_others ? syntax_.open_distinct("{", first) : syntax_.open("{", first));
  }

  // From a first member to the closing brace: the declared ones in the given order, and then any of the rule `other`.
  NodeId members(const Shape& shape, const std::vector<std::string_view>& order, Count count, NodeId other) {
    // `later[n]` reads on after n members. Numbers past `top` are impossible, or alike.
    const uint32_t top = std::min<size_t>(count.max == kUnbounded ? count.min : count.max, order.size());
    budget_.spend(top * order.size());
    NodeId end = syntax_.close("}", kReturn);  // dead while a required property is still to come
    std::vector<NodeId> later(top + 1, kDead);
    for (uint32_t n = 0; n <= top && n < count.max && other != kDead; ++n)
      later[n] = builder_.call(other, builder_.repeat(syntax_.comma(other), count.after(n + 1), end));
    for (size_t i = order.size(); i-- > 0;) {
      const Shape::Property& property = shape.properties.at(order[i]);
      const bool is_allowed = !property.forbidden && validator_.accepts(shape.property_names, order[i]);
      const NodeId value = is_allowed ? rule(property.schemas) : kDead;
      for (uint32_t n = 0; n <= top && n <= i && n < count.max; ++n) {
        const NodeId more = syntax_.comma(later[std::min(n + 1, top)]);
        const NodeId rest = builder_.either(more, n + 1 >= count.min ? end : kDead);
        later[n] =
            builder_.either(syntax_.key(order[i], builder_.call(value, rest)), property.required ? kDead : later[n]);
      }
      if (property.required) end = kDead;
    }
    return later[0];
  }

  // A rule for one undeclared member.
  NodeId other_member(const Shape& shape) {
    const bool is_open = !shape.lists_properties || shape.mentions_other_properties ||
                         (shape.patterned_names == kNoText && shape.property_count.min > shape.properties.size());
    std::vector<std::pair<Term, Conjunction>> groups;  // of names to which the same schemas apply
    if (is_open || shape.patterned_names != kNoText) groups.push_back({is_open ? kAnyText : shape.patterned_names, {}});
    for (const Shape::NameRule& name_rule : shape.name_rules) {
      std::vector<std::pair<Term, Conjunction>> split;
      for (auto& [names, schemas] : groups) {
        budget_.spend(1 + schemas.size());
        const Term outside = terms_.all_of({names, terms_.all_but(name_rule.names)});
        if (!terms_.is_empty(outside)) split.emplace_back(outside, schemas);
        schemas.push_back(name_rule.schema);
        const Term inside = terms_.all_of({names, name_rule.names});
        if (!terms_.is_empty(inside) && !resolver_.shapes(schemas).empty()) split.emplace_back(inside, schemas);
      }
      groups = std::move(split);
    }
    if (groups.empty()) return kDead;

    std::vector<Term> declared;
    declared.reserve(shape.order.size());
    for (const std::string_view name : shape.order) declared.push_back(terms_.literal(name));
    const Term allowed = terms_.all_of({strings(shape.property_names), terms_.all_but(terms_.any_of(declared))});
    NodeId any = kDead;
    for (const auto& [names, schemas] : groups)
      any = builder_.either(any, syntax_.key(terms_.all_of({names, allowed}), rule(schemas)));
    return any;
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

  CompileBudget& budget_;
  Document document_;
  Terms terms_;
  Resolver resolver_;
  Validator validator_;
  Builder builder_;
  JsonSyntax syntax_;
  std::map<const Shape*, NodeId> shape_rules_;
  std::vector<const Shape*> undefined_;
  std::map<std::tuple<long double, long double, bool, std::optional<Factor>>, Term> number_terms_;
};

}  // namespace

Grammar::Rules compile_schema(std::string_view document, const JsonStyle& style, std::string_view part) {
  os::use_full_long_double();
  CompileBudget budget;
  for (std::set<SchemaId> to_narrow;;) {
    budget.spend(to_narrow.empty() ? 0 : document.size());  // for parsing it again
    std::optional<Grammar::Rules> rules = SchemaCompiler(document, budget, style, to_narrow).compile(part, to_narrow);
    if (rules) return std::move(*rules);
  }
}

}  // namespace hunch::grammar
