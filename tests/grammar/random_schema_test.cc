// Random replies under random schemas, judged by a validator that shares nothing with the compiler.
#include <nlohmann/json.hpp>
#include <regex.h>

#include <set>

#include "grammar/walks.h"
#include "hunch/error.h"

namespace hunch::grammar {
namespace {

using Json = nlohmann::json;

bool has_match(const std::string& pattern, std::string text) {
  std::replace(text.begin(), text.end(), '\0', '\1');
  regex_t compiled;
  EXPECT_EQ(regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_NOSUB), 0);
  const bool found = regexec(&compiled, text.c_str(), 0, nullptr, 0) == 0;
  regfree(&compiled);
  return found;
}

bool is_valid(const Json& schema, const Json& value, const Json& root);

bool satisfies(const std::string& keyword, const Json& schema, const Json& value, const Json& root) {
  const Json& argument = schema[keyword];
  const auto count = [&](const std::function<bool(const Json&)>& test) {
    return std::count_if(argument.begin(), argument.end(), test);
  };
  const auto fits = [&](const Json& branch) { return is_valid(branch, value, root); };
  if (keyword == "$ref") return fits(root);
  if (keyword == "allOf") return count(fits) == argument.size();
  if (keyword == "anyOf") return count(fits) > 0;
  if (keyword == "oneOf") return count(fits) == 1;
  if (keyword == "enum") return count([&](const Json& listed) { return listed == value; }) > 0;
  if (keyword == "type") {
    const bool whole = value.is_number() && value == std::floor(value.get<double>());
    return count([&](const Json& type) { return type == value.type_name() || (type == "integer" && whole); }) > 0;
  }
  if (value.is_number()) {
    if (keyword == "minimum") return value.get<double>() >= argument.get<double>();
    if (keyword == "exclusiveMaximum") return value.get<double>() < argument.get<double>();
    if (keyword == "multipleOf") return std::fmod(value.get<double>(), argument.get<double>()) == 0;
  } else if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    const int length = std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xc0) != 0x80; });
    if (keyword == "minLength") return length >= argument;
    if (keyword == "maxLength") return length <= argument;
    if (keyword == "pattern") return has_match(argument, text);
  } else if (value.is_array()) {
    if (keyword == "minItems") return value.size() >= argument;
    if (keyword == "maxItems") return value.size() <= argument;
    if (keyword == "uniqueItems") return std::set<Json>(value.begin(), value.end()).size() == value.size();
    const size_t listed = schema.value("prefixItems", Json::array()).size();
    for (size_t i = 0; i < value.size(); ++i) {
      if (keyword == "prefixItems" && i < listed && !is_valid(argument[i], value[i], root)) return false;
      if (keyword == "items" && i >= listed && !is_valid(argument, value[i], root)) return false;
    }
  } else if (value.is_object()) {
    if (keyword == "required") return count([&](const Json& name) { return !value.contains(name); }) == 0;
    if (keyword == "minProperties") return value.size() >= argument;
    if (keyword == "maxProperties") return value.size() <= argument;
    for (auto member = value.begin(); member != value.end(); ++member) {
      const bool declared = schema.contains("properties") && schema["properties"].contains(member.key());
      if (keyword == "properties" && declared && !is_valid(argument[member.key()], *member, root)) return false;
      const bool patterned = schema.contains("patternProperties") && member.key().starts_with('a');
      if (keyword == "patternProperties" && patterned && !is_valid(argument["^a"], *member, root)) return false;
      if (keyword == "additionalProperties" && !declared && !patterned && !is_valid(argument, *member, root))
        return false;
    }
  }
  return true;
}

bool is_valid(const Json& schema, const Json& value, const Json& root) {
  if (schema.is_boolean()) return schema;
  for (auto keyword = schema.begin(); keyword != schema.end(); ++keyword) {
    if (!satisfies(keyword.key(), schema, value, root)) return false;
  }
  return true;
}

// Each @ becomes a schema, and each % a digit.
std::string random_schema(std::mt19937& random, int depth) {
  static constexpr const char* kLeaves[] = {R"("type": "integer")",
                                            R"("type": ["string", "null"])",
                                            R"("type": ["number", "boolean"])",
                                            R"("type": "object")",
                                            R"("type": "array")",
                                            R"("enum": [%, "ab", "b", [%], {"a": %}, null])",
                                            R"("enum": [%])",
                                            R"("minimum": -%.%)",
                                            R"("minimum": %, "exclusiveMaximum": %e%)",
                                            R"("minLength": %)",
                                            R"("maxLength": %)",
                                            R"("pattern": "^(a|b%){1,3}$")",
                                            R"("pattern": "a[0-%]+b")",
                                            R"("minItems": %)",
                                            R"("maxItems": %)",
                                            R"("required": ["a"])",
                                            R"("multipleOf": %.5)",
                                            R"("uniqueItems": true)",
                                            R"("minProperties": %)",
                                            R"("maxProperties": %)",
                                            R"("additionalProperties": false)"};
  static constexpr const char* kBranches[] = {R"("items": @)",
                                              R"("prefixItems": [@, @])",
                                              R"("properties": {"a": @, "ab": @})",
                                              R"("properties": {"b": {"$ref": "#"}, "a": @}, "required": ["a"])",
                                              R"("additionalProperties": @)",
                                              R"("patternProperties": {"^a": @})",
                                              R"("allOf": [@, @])",
                                              R"("anyOf": [@, @])",
                                              R"("oneOf": [@, @])"};
  std::string schema;
  for (int keywords = 1 + random() % 3; keywords > 0; --keywords) {
    schema += schema.empty() ? "{" : ", ";
    const bool leaf = depth == 0 || random() % 2;
    const std::string_view keyword =
        leaf ? kLeaves[random() % std::size(kLeaves)] : kBranches[random() % std::size(kBranches)];
    for (const char byte : keyword)
      schema +=
          byte == '@' ? random_schema(random, depth - 1) : std::string(1, byte == '%' ? '0' + random() % 4 : byte);
  }
  return schema + "}";
}

TEST(Schema, RandomRepliesAreValid) {
  std::mt19937 random(3);
  int replies = 0;
  for (int round = 0; round < 500; ++round) {
    const Json schema = Json::parse(random_schema(random, 2));
    SCOPED_TRACE(schema.dump());
    std::shared_ptr<const Constraint> start;
    try {
      start = test_index().start(Grammar::from_json_schema(schema.dump()));
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::ContainsRegex("allows no value|'oneOf'"));
      continue;
    }
    for (int walk = 0; walk < 8; ++walk) {
      std::optional<std::string> text;
      // Such as a set of three booleans, which shows only when they run out.
      EXPECT_THAT(error_of([&] { text = random_reply(start, random); }),
                  testing::ContainsRegex("no error|more distinct"));
      if (!text) continue;
      ++replies;
      ASSERT_TRUE(is_valid(schema, Json::parse(*text), schema)) << *text;
    }
  }
  EXPECT_GT(replies, 2000);
}

}  // namespace
}  // namespace hunch::grammar
