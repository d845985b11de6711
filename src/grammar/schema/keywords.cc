#include "grammar/schema/keywords.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

#include "grammar/schema/formats.h"
#include "grammar/schema/pattern.h"

namespace hunch::grammar {
namespace {

// The keywords of JSON Schema that restrict values and are never enforced. Unknown keywords are annotations.
constexpr const char* kNotEnforced[] = {
    "if",          "contains",      "dependencies",     "dependentRequired",    "dependentSchemas",
    "$dynamicRef", "$recursiveRef", "unevaluatedItems", "unevaluatedProperties"};

class KeywordReader {
 public:
  KeywordReader(Document& document, SchemaId id, Terms& terms)
      : document_(document), id_(id), schema_(document[id]), terms_(terms), shape_(keywords_.shape) {}

  Keywords read() && {
    if (schema_.is_boolean()) {
      if (schema_ == false) shape_.types = 0;
    } else if (schema_.is_object()) {
      refuse_unenforced();
      read_types();
      read_values();
      read_number();
      read_string();
      read_array();
      read_object();
      read_combinations();
    } else {
      fail(ErrorKind::invalid_argument, "the schema at {} must be an object or a boolean", document_.place(id_));
    }
    return std::move(keywords_);
  }

 private:
  // Notes that the keyword, if it is there, restricts values of `type`.
  const Json* find(const char* keyword, TypeSet type = 0) {
    const auto found = schema_.find(keyword);
    if (found == schema_.end()) return nullptr;
    shape_.restricted |= type;
    return &*found;
  }

  void expect(bool holds, const char* keyword, std::string_view what) const {
    if (!holds) document_.refuse(id_, keyword, fmt::format("must be {}", what));
  }

  [[noreturn]] void refuse(const char* keyword, std::string_view reason = "") const {
    document_.refuse(id_, keyword, fmt::format("is not enforced{}{}", reason.empty() ? "" : ": ", reason));
  }

  std::string_view text_of(const Json& value, const char* keyword, std::string_view what = "a string") const {
    expect(value.is_string(), keyword, what);
    return value.get_ref<const std::string&>();
  }

  Conjunction subschema(const char* keyword, TypeSet type) {
    const Json* value = find(keyword, type);
    return value ? Conjunction{document_.child(id_, keyword, *value)} : Conjunction{};
  }

  std::vector<SchemaId> subschemas(const char* keyword, TypeSet type = 0) {
    std::vector<SchemaId> ids;
    if (const Json* list = find(keyword, type)) {
      expect(list->is_array() && (type == kArray || !list->empty()), keyword, "a list of schemas");
      const SchemaId parent = document_.child(id_, keyword, *list);
      for (const Json& item : *list) ids.push_back(document_.child(parent, std::to_string(ids.size()), item));
    }
    return ids;
  }

  Count count(const char* min_keyword, const char* max_keyword, TypeSet type) {
    const auto bound = [&](const char* keyword, uint32_t absent) {
      const Json* value = find(keyword, type);
      if (!value) return absent;
      expect(value->is_number() && NumberRange{.low = 0, .integral = true}.contains(number_of(*value)), keyword,
             "a whole number, not negative");
      return static_cast<uint32_t>(std::min<long double>(number_of(*value), kUnbounded - 1));
    };
    return {bound(min_keyword, 0), bound(max_keyword, kUnbounded)};
  }

  void refuse_unenforced() {
    for (const char* keyword : kNotEnforced) {
      if (find(keyword)) refuse(keyword);
    }
    if (const Json* negated = find("not")) {
      if (*negated != true && !(negated->is_object() && negated->empty())) refuse("not");
      shape_.types = 0;
    }
  }

  void read_types() {
    static const std::map<std::string_view, TypeSet> kTypes = {
        {"null", kNull},     {"boolean", kBoolean}, {"integer", kNumber}, {"number", kNumber},
        {"string", kString}, {"array", kArray},     {"object", kObject}};
    const Json* type = find("type");
    if (!type) return;
    expect(type->is_string() || type->is_array(), "type", "a name or a list of names");
    TypeSet types = 0;
    bool fractions = false;
    for (const Json& entry : *type) {  // a string iterates as itself
      const auto found = kTypes.find(text_of(entry, "type", "a name or a list of names"));
      expect(found != kTypes.end(), "type", "null, boolean, integer, number, string, array or object");
      types |= found->second;
      fractions |= found->first == "number";
    }
    shape_.types &= types;
    shape_.names_types = true;
    shape_.numbers.integral = (types & kNumber) && !fractions;
    if (shape_.numbers.integral) shape_.restricted |= kNumber;
  }

  void read_values() {
    const Json* constant = find("const");
    const Json* list = find("enum");
    if (!list) {
      if (constant) shape_.values.emplace(1, constant);
      return;
    }
    expect(list->is_array(), "enum", "a list");
    std::vector<const Json*>& values = shape_.values.emplace();
    for (const Json& value : *list) {
      if (!constant || same_value(value, *constant, terms_.budget())) values.push_back(&value);
    }
  }

  // The least value that the keywords allow, of numbers that are multiplied by `sign`.
  long double least(const char* inclusive_keyword, const char* exclusive_keyword, int sign) {
    // The step is that of x86-64's 64 digits, so that the 113 of Linux on Arm give the same grammar.
    const auto just_above = [](long double value) {
      constexpr int kExtraDigits = std::max(std::numeric_limits<long double>::digits - 64, 0);
      return value + std::ldexp(std::nextafter(value, HUGE_VALL) - value, kExtraDigits);
    };
    const Json* inclusive = find(inclusive_keyword, kNumber);
    const Json* exclusive = find(exclusive_keyword, kNumber);
    expect(!inclusive || inclusive->is_number(), inclusive_keyword, "a number");
    expect(!exclusive || exclusive->is_number() || exclusive->is_boolean(), exclusive_keyword, "a number");
    const long double bound = inclusive ? sign * number_of(*inclusive) : -NumberRange::kLargest;
    if (!exclusive || *exclusive == false) return bound;
    if (exclusive->is_boolean()) return just_above(bound);  // as in draft 4
    return std::max(bound, just_above(sign * number_of(*exclusive)));
  }

  void read_number() {
    shape_.numbers.low = least("minimum", "exclusiveMinimum", 1);
    shape_.numbers.high = -least("maximum", "exclusiveMaximum", -1);
    if (const Json* factor = find("multipleOf", kNumber)) {
      expect(factor->is_number() && number_of(*factor) > 0, "multipleOf", "a number above 0");
      shape_.numbers.factor = Factor::of(number_of(*factor));
      shape_.numbers.integral |= shape_.numbers.factor->exponent() >= 0;
    }
  }

  Term read_pattern(const char* keyword, std::string_view source, Count* length = nullptr) {
    try {
      return pattern_term(terms_, source, length);
    } catch (const Error& error) {
      refuse(keyword, error.what());
    }
  }

  void read_string() {
    shape_.length = count("minLength", "maxLength", kString);
    const Json* pattern = find("pattern", kString);
    if (pattern) shape_.pattern = read_pattern("pattern", text_of(*pattern, "pattern"), &shape_.length);
    // Unknown formats and those of other types, such as int32, are annotations.
    const Json* name = shape_.types & kString ? find("format", kString) : nullptr;
    const std::optional<StringFormat> format = name ? find_format(text_of(*name, "format")) : std::nullopt;
    if (!format) return;
    const Term texts = format_term(terms_, format->pattern);
    terms_.budget().spend(format->pattern.size());
    // A pattern that contradicts its format says what the writer means, as Zod's does for a time with no zone.
    if (pattern && terms_.is_empty(terms_.all_of({shape_.pattern, texts}))) return;
    shape_.format = texts;
    shape_.length = shape_.length & Count{0, format->max_length};
  }

  void read_array() {
    shape_.item_count = count("minItems", "maxItems", kArray);
    if (const Json* unique = find("uniqueItems")) {
      expect(unique->is_boolean(), "uniqueItems", "true or false");
      shape_.unique_items = *unique == true;
      if (shape_.unique_items) shape_.restricted |= kArray;
    }
    const Json* items = find("items");
    const bool old_tuple = items && items->is_array();  // as before the draft of 2020
    expect(!old_tuple || !find("prefixItems"), "items", "a schema");
    for (const SchemaId item : subschemas(old_tuple ? "items" : "prefixItems", kArray))
      shape_.first_items.push_back({item});
    shape_.other_items = subschema(old_tuple ? "additionalItems" : "items", kArray);
  }

  void read_pattern_properties() {
    const Json* patterns = find("patternProperties", kObject);
    if (!patterns) return;
    expect(patterns->is_object(), "patternProperties", "an object");
    shape_.lists_properties = true;
    const SchemaId parent = document_.child(id_, "patternProperties", *patterns);
    for (auto member = patterns->begin(); member != patterns->end(); ++member) {
      const Term names = read_pattern("patternProperties", member.key());
      shape_.name_rules.push_back({names, document_.child(parent, member.key(), *member)});
      shape_.patterned_names = terms_.any_of({shape_.patterned_names, names});
    }
  }

  void read_object() {
    shape_.property_count = count("minProperties", "maxProperties", kObject);
    shape_.property_names = subschema("propertyNames", kObject);
    read_pattern_properties();
    if (const Json* properties = find("properties", kObject)) {
      expect(properties->is_object(), "properties", "an object");
      shape_.lists_properties = true;
      const SchemaId parent = document_.child(id_, "properties", *properties);
      for (auto member = properties->begin(); member != properties->end(); ++member) {
        Conjunction schemas = shape_.property(member.key(), terms_);
        schemas.push_back(document_.child(parent, member.key(), *member));
        shape_.properties[member.key()].schemas = std::move(schemas);
        shape_.order.emplace_back(member.key());
      }
    }
    for (const SchemaId others : subschema("additionalProperties", kObject)) {
      shape_.name_rules.push_back({terms_.all_but(shape_.patterned_names), others});
      shape_.mentions_other_properties = true;
    }
    if (const Json* required = find("required", kObject)) {
      expect(required->is_array(), "required", "a list of names");
      for (const Json& entry : *required) {
        const std::string_view name = text_of(entry, "required", "a list of names");
        const auto [found, is_new] =
            shape_.properties.try_emplace(name, Shape::Property{shape_.property(name, terms_)});
        found->second.required = true;
        if (is_new) shape_.order.push_back(name);
      }
    }
  }

  void read_combinations() {
    keywords_.all_of = subschemas("allOf");
    keywords_.any_of = subschemas("anyOf");
    keywords_.one_of = subschemas("oneOf");
    if (const Json* reference = find("$ref")) {
      const std::string_view target = text_of(*reference, "$ref");
      try {
        keywords_.all_of.push_back(document_.at_reference(target));
      } catch (const Error& error) {
        document_.refuse(id_, "$ref", fmt::format("cannot be followed: {}", error.what()));
      }
    }
    if (const Json* discriminator = find("discriminator"); discriminator && discriminator->contains("propertyName"))
      keywords_.discriminator = text_of(discriminator->at("propertyName"), "propertyName");
  }

  Document& document_;
  SchemaId id_;
  const Json& schema_;
  Terms& terms_;
  Keywords keywords_;
  Shape& shape_;
};

}  // namespace

Keywords read_keywords(Document& document, SchemaId id, Terms& terms) {
  return KeywordReader(document, id, terms).read();
}

}  // namespace hunch::grammar
