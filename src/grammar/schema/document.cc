#include "grammar/schema/document.h"

#include <nlohmann/json.hpp>

#include <charconv>

#include "base/json_reader.h"

namespace hunch::grammar {
namespace {

constexpr JsonRules kSchemaJsonRules{.max_depth = kMaxNesting, .max_keys = 5000};
constexpr size_t kKeysPerStep = 8;

Json parse(std::string_view text) {
  if (text.size() > kMaxSourceBytes)
    fail(ErrorKind::invalid_argument, "the schema is longer than the limit of {} bytes", kMaxSourceBytes);
  return parse_json<Json>(text, "the schema", kSchemaJsonRules);
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at; (at = text.find(from)) != std::string_view::npos; text.remove_prefix(at + from.size()))
    result.append(text.substr(0, at)).append(to);
  return result.append(text);
}

std::string without_percent_escapes(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const char* digits = text.data() + i + 1;
    uint8_t byte = 0;
    const bool escape =
        text[i] == '%' && i + 2 < text.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    result += escape ? static_cast<char>(byte) : text[i];
    if (escape) i += 2;
  }
  return result;
}

const Json* find_child(const Json& parent, const std::string& step) {
  if (parent.is_array()) {
    size_t index = parent.size();
    const bool numeric =
        std::from_chars(step.data(), step.data() + step.size(), index).ptr == step.data() + step.size();
    return numeric && index < parent.size() ? &parent[index] : nullptr;
  }
  const auto found = parent.find(step);
  return found == parent.end() ? nullptr : &*found;
}

}  // namespace

Document::Document(std::string_view text, CompileBudget& budget)
    : budget_(budget), root_(std::make_unique<const Json>(parse(text))), parts_{{root_.get(), 0, ""}} {}

Document::~Document() = default;

SchemaId Document::child(SchemaId parent, std::string_view step, const Json& value) {
  const auto [found, is_new] = ids_.try_emplace(&value, parts_.size());
  if (is_new) parts_.push_back({&value, parent, std::string(step)});
  return found->second;
}

SchemaId Document::at_pointer(std::string_view pointer) {
  SchemaId id = 0;
  for (std::string_view rest = pointer; !rest.empty();) {
    const size_t end = std::min(rest.find('/', 1), rest.size());
    const std::string step = replaced(replaced(rest.substr(1, end - 1), "~1", "/"), "~0", "~");
    budget_.spend((*this)[id].size() / kKeysPerStep);
    const Json* value = rest[0] == '/' ? find_child((*this)[id], step) : nullptr;
    if (!value) fail(ErrorKind::invalid_argument, "the schema has nothing at #{}", pointer);
    id = child(id, step, *value);
    rest.remove_prefix(end);
  }
  return id;
}

SchemaId Document::at_reference(std::string_view reference) {
  if (reference != "#" && !reference.starts_with("#/"))
    fail(ErrorKind::invalid_argument, "a reference must point into the schema, as #/$defs/name does");
  return at_pointer(without_percent_escapes(reference.substr(1)));
}

std::string Document::place(SchemaId id) const {
  if (id == 0) return "#";
  return place(parts_[id].parent) + '/' + replaced(replaced(parts_[id].step, "~", "~0"), "/", "~1");
}

void Document::refuse(SchemaId id, std::string_view keyword, std::string_view problem) const {
  fail(ErrorKind::invalid_argument, "the schema's '{}' at {} {}", keyword, place(id), problem);
}

long double number_of(const Json& number) {
  if (number.is_number_unsigned()) return number.get<uint64_t>();
  if (number.is_number_integer()) return number.get<int64_t>();
  return number.get<double>();
}

bool same_value(const Json& a, const Json& b, CompileBudget& budget) {
  budget.spend(1);
  if (a.is_number() && b.is_number()) return number_of(a) == number_of(b);
  if (a.type() != b.type() || a.size() != b.size()) return false;
  if (a.is_string()) budget.spend(a.get_ref<const std::string&>().size() / 64);
  if (a.is_primitive()) return a == b;
  size_t index = 0;
  for (auto member = a.begin(); member != a.end(); ++member, ++index) {
    if (a.is_object()) budget.spend(b.size() / kKeysPerStep);
    const Json* other = a.is_array() ? &b[index] : find_child(b, member.key());
    if (!other || !same_value(*member, *other, budget)) return false;
  }
  return true;
}

}  // namespace hunch::grammar
