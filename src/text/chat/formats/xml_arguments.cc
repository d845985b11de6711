#include "text/chat/formats/xml_arguments.h"

#include <fmt/core.h>

#include <utility>

#include "grammar/schema/check.h"
#include "text/chat/json_copier.h"

namespace hunch::text {
namespace {

using enum Parameter::Type;

constexpr size_t kNullLength = 4;    // of "null" and "None"
constexpr size_t kMaxUndecided = 4;  // each doubles the checks against the schema

uint8_t type_of_json(std::string_view json) {
  constexpr std::pair<char, uint8_t> kStarts[] = {{'"', kString}, {'t', kBoolean}, {'f', kBoolean},
                                                  {'n', kNull},   {'[', kArray},   {'{', kObject}};
  for (const auto& [start, type] : kStarts) {
    if (json.starts_with(start)) return type;
  }
  return kNumber;
}

std::string member_json(bool is_first, std::string_view key, std::string_view value) {
  return fmt::format(R"({}"{}": {})", is_first ? "" : ", ", json_escaped(key), value);
}

}  // namespace

std::string XmlArguments::begin_value(std::string_view key, uint8_t stated) {
  const Parameter* declared = tool_ ? tool_->find_parameter(key) : nullptr;
  parameter_ = declared ? *declared : Parameter{std::string(key), tool_ ? tool_->other_types : uint8_t{kAny}};
  if ((parameter_.types & stated) != 0) parameter_.types &= stated;
  streamed_ = 0;
  return std::exchange(is_open_, true) ? "" : "{";
}

std::string XmlArguments::member(std::string_view key, std::string_view value) {
  return member_json(!std::exchange(has_member_, true), key, value);
}

std::string XmlArguments::grow_value(std::string_view text) {
  if (!parameter_.is_text() || text.size() <= kNullLength) return {};
  const std::string start = streamed_ == 0 ? member(parameter_.name, "\"") : "";
  return start + json_escaped(text.substr(std::exchange(streamed_, text.size())));
}

std::optional<std::string> XmlArguments::end_value(std::string_view text) {
  if (streamed_ > 0) return grow_value(text) + '"';
  const std::string as_string = '"' + json_escaped(text) + '"';
  const std::optional<std::string> json = mend_json(text);
  const bool may_be_text = (parameter_.types & kString) != 0;
  if (!json && !may_be_text && (parameter_.types & (Parameter::kArray | Parameter::kObject)) != 0) return std::nullopt;
  // Quotes are a part of the text, wherever text is expected.
  const uint8_t types = parameter_.types == kAny ? uint8_t{kAny} : parameter_.types & ~Parameter::kString;
  if (!json || (may_be_text && (type_of_json(*json) & types) == 0)) return member(parameter_.name, as_string);
  if (!may_be_text || parameter_.is_plain || undecided_.size() == kMaxUndecided) return member(parameter_.name, *json);
  undecided_.push_back({parameter_.name, *json, as_string});
  return "";
}

std::string XmlArguments::end(const std::string& json) const {
  // Each bit of `strings` stands for one of the undecided values.
  const auto ending = [&](unsigned strings) {
    std::string rest;
    for (size_t i = 0; i < undecided_.size(); ++i) {
      const Undecided& value = undecided_[i];
      rest += member_json(!has_member_ && i == 0, value.key, (strings >> i & 1) != 0 ? value.as_string : value.as_json);
    }
    return rest + '}';
  };
  for (unsigned strings = 0; !undecided_.empty() && strings < 1U << undecided_.size(); ++strings) {
    if (!grammar::violates(tool_->schema, json + ending(strings))) return ending(strings);
  }
  return ending(0);
}

}  // namespace hunch::text
