#include "text/chat/turn.h"

#include "text/chat/fields.h"
#include "text/jinja/strings.h"

namespace hunch::text {
namespace {

using jinja::Dict;
using jinja::Items;
using jinja::Text;
using jinja::Value;

constexpr std::string_view kBlankLine = "\n\n";

Items text_and_image_parts(const Text& content) {
  Dict image_part;
  set_field(image_part, "type", Value::string("image"));
  Items parts;
  for (auto& [text, image] : split_at_images(content))
    parts.push_back(image ? Value::dict(image_part) : content_part("text", std::move(text)));
  return parts;
}

Text trimmed_around_images(const Text& content) {
  Text trimmed;
  for (const TextOrImage& piece : split_at_images(content)) {
    const std::string_view rest = jinja::strip(piece.text.view(), jinja::Side::left);
    trimmed.append(piece.text, piece.text.size() - rest.size(), jinja::strip(rest, jinja::Side::right).size());
  }
  return trimmed;
}

}  // namespace

Value content_part(std::string_view type, Text text) {
  Dict part;
  set_field(part, "type", Value::string(type));
  set_field(part, type, Value(std::move(text)));
  return Value::dict(std::move(part));
}

Turn::Turn(std::string_view role, Text content) {
  set_role(role);
  set("content", Value(std::move(content)));
}

std::string_view Turn::text_of(std::string_view name) const {
  const Value* value = fields_.find(Value::string(name));
  return value && value->is_string() ? value->as_string() : "";
}

bool Turn::is_empty() const { return content().size() == 0 && text_of("reasoning_content").empty() && !has_calls(); }

void Turn::extend(std::string_view name, const Text& text) {
  Value value = field(fields_, name);
  if (!value.is_string()) value = Value::string("");
  set(name, Value::none());
  value.extend(text);
  set(name, std::move(value));
}

void Turn::add_to_content(const Text& text) { extend("content", text); }

void Turn::add_reasoning(const Text& text) {
  if (text.size() > 0 && !text_of("reasoning_content").empty()) extend("reasoning_content", Text(kBlankLine));
  extend("reasoning_content", text);
  // Templates differ in which name they read.
  for (const char* name : {"thinking", "reasoning"}) set(name, field(fields_, "reasoning_content"));
}

void Turn::absorb(const Turn& next) {
  if (content().size() > 0 && next.content().size() > 0) add_to_content(Text(kBlankLine));
  add_to_content(next.content());
  if (!next.text_of("reasoning_content").empty()) add_reasoning(field(next.fields_, "reasoning_content").as_text());
  if (!next.has_calls()) return;
  Items calls = has_calls() ? field(fields_, "tool_calls").as_items() : Items();
  const Value more = field(next.fields_, "tool_calls");
  calls.insert(calls.end(), more.as_items().begin(), more.as_items().end());
  set("tool_calls", Value::list(std::move(calls)));
}

void Turn::set_structured_content(Value structure) {
  structure_ = std::move(structure);
  structure_text_ = field(fields_, "content");
}

Value Turn::message(const TemplateTraits& traits) const {
  Dict fields = fields_;
  const bool has_structure = !structure_.is_none() && content().view().starts_with(structure_text_.as_string());
  const size_t spelled = has_structure ? structure_text_.as_text().size() : 0;
  if (has_structure && structure_.is(Value::Kind::dict)) {
    if (spelled == content().size()) set_field(fields, "content", structure_);
    return Value::dict(std::move(fields));
  }
  const bool has_thinking_part = traits.takes_reasoning_as_part && !text_of("reasoning_content").empty();
  const bool has_images = traits.image_style && has_image(content());
  // Markers are matched to images by their order, and some templates write a call's results before its message's text.
  const bool has_image_parts = has_images && traits.image_roles.contains(role()) && !has_calls();
  if (has_structure || has_thinking_part || has_image_parts || (traits.takes_parts && !traits.takes_text)) {
    Items parts = has_structure ? structure_.as_items() : Items();
    if (has_thinking_part)
      parts.insert(parts.begin(), content_part("thinking", field(fields_, "reasoning_content").as_text()));
    if (has_image_parts) {
      for (const Value& part : text_and_image_parts(content().substr(spelled))) parts.push_back(part);
    } else if (parts.empty() || spelled < content().size()) {
      parts.push_back(content_part("text", content().substr(spelled)));
    }
    set_field(fields, "content", Value::list(std::move(parts)));
  } else if (has_images && traits.image_style->trims_text) {
    set_field(fields, "content", Value(trimmed_around_images(content())));
  }
  return Value::dict(std::move(fields));
}

}  // namespace hunch::text
