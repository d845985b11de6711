#include "text/chat/content.h"

#include <algorithm>
#include <initializer_list>
#include <optional>

#include "base/media_parts.h"
#include "text/chat/fields.h"
#include "text/chat/turn.h"

namespace hunch::text {
namespace {

using jinja::Dict;
using jinja::Items;
using jinja::reject;
using jinja::Text;
using jinja::Value;
using Kind = Value::Kind;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

void append_after(std::string_view separator, Text& text, const Text& more) {
  if (text.size() > 0 && more.size() > 0) text.append(separator);
  text.append(more);
}

std::string type_in(const Value& object) {
  const Value type = object.is(Kind::dict) ? field(object.as_dict(), "type") : Value::none();
  return std::string(type.is_string() ? type.as_string() : "");
}

class ContentReader {
 public:
  ContentReader(std::string_view role, const TemplateTraits& traits) : role_(role), traits_(traits) {}

  Content read(const Value& content, const std::string& place) && {
    if (content.is_string()) return {content.as_text()};
    if (content.is(Kind::dict) && reads_object(content.as_dict())) return {to_json(content), {}, content};
    if (!content.is(Kind::list)) {
      if (role_ == "tool") return {to_json(content)};
      reject("'{}' must be a string or an array of parts, not {}", place, content.kind_name());
    }
    size_t index = 0;
    for (const Value& part : content.as_items()) add_part(part, fmt::format("{}[{}]", place, index++));
    if (is_structured_) content_.structure = Value::list(std::move(parts_));
    return std::move(content_);
  }

 private:
  bool reads_object(const Dict& object) const {
    const auto is_named = [&](const Dict::Entry& entry) { return traits_.names(entry.first.as_string()); };
    return role_ != "tool" && traits_.takes_objects && object.size() > 0 && !object.find(Value::string("type")) &&
           std::ranges::all_of(object, is_named);
  }

  bool may_get_parts() const { return traits_.takes_parts || !traits_.takes_text; }

  // Whether the template reads a key that no API gives to a part of text, such as a language for a translation.
  bool reads_other_key(const Dict& part) const {
    return may_get_parts() && std::ranges::any_of(part, [&](const Dict::Entry& entry) {
             const std::string_view key = entry.first.as_string();
             return !is_one_of(key, {"type", "text", "citations", "annotations"}) && traits_.names(key);
           });
  }

  // Texts are joined by line ends, as llama.cpp and vLLM join them.
  void add_text(const Text& text) {
    append_after(follows_image_ ? "" : "\n", content_.text, text);
    follows_image_ &= text.size() == 0;
    parts_.push_back(content_part("text", text));
  }

  // Nothing stands between an image and its neighbours, as in the families' own templates.
  void add_image(const Value& part, size_t image) {
    if (traits_.refuses_system_images && is_one_of(role_, {"system", "developer"}))
      fail(ErrorKind::unsupported, "the model's chat template takes no image in a {} message", role_);
    content_.text.append(image_tag(image));
    follows_image_ = true;
    const bool is_read = traits_.names("image") && reads_other_key(part.as_dict());
    is_structured_ |= is_read;
    parts_.push_back(is_read ? part : content_part("text", image_tag(image)));
  }

  void pass_on(const Value& part, const Text& spelling) {
    append_after("\n", content_.text, spelling);
    parts_.push_back(part);
    is_structured_ = true;
  }

  void add_part(const Value& part, const std::string& place) {
    if (part.is_string()) return add_text(part.as_text());
    const std::string type = type_in(part);
    if (type.empty() && role_ == "tool") return add_text(to_json(part));
    expect(part, Kind::dict, place);
    const Dict& fields = part.as_dict();
    if (type.empty() && field(fields, "text").is_none()) reject("'{}.type' must be a string", place);

    if (const auto kind = media_kind(type, type_in(field(fields, "source")))) {
      if (const Value number = field(fields, kImageNumberKey); traits_.image_style && number.is(Kind::integer))
        return add_image(part, static_cast<uint16_t>(number.as_integer()));
      if (role_ == "tool") return add_text(Text(fmt::format("[{} omitted]", *kind)));
      if (kind == "image") fail(ErrorKind::unsupported, "'{}' is not text (image), which it must be there", place);
      fail(ErrorKind::unsupported, "'{}' {}", place, fmt::format(kMediaComplaint, *kind));
    }
    if (type == "tool_use" && role_ == "assistant") return add_call(fields, place);
    if (type == "tool_result" && role_ == "user") return add_result(fields);
    if (type == "redacted_thinking") return;  // only its maker can decrypt it
    if (is_one_of(type, {"thinking", "reasoning", "reasoning_text", "summary_text"})) return add_thought(fields, place);
    if (type == "text" && reads_other_key(fields)) return pass_on(part, text_in(fields, "text", place));
    if (!is_one_of(type, {"text", "input_text", "output_text"}) && may_get_parts() && traits_.names(type))
      return pass_on(part, to_json(part));
    if (const std::optional<Text> text = text_of_part(type, fields, place)) return add_text(*text);
    if (role_ == "tool") return add_text(to_json(part));
    fail(ErrorKind::unsupported, "'{}.type' is '{:.64}', which the model's chat template does not read", place, type);
  }

  void add_call(const Dict& block, const std::string& place) {
    Dict function;
    set_field(function, "name", expect(field(block, "name"), Kind::string, place + ".name"));
    set_field(function, "arguments", field(block, "input"));
    Dict call;
    set_field(call, "id", field(block, "id"));
    set_field(call, "type", Value::string("function"));
    set_field(call, "function", Value::dict(std::move(function)));
    content_.calls.push_back(Value::dict(std::move(call)));
  }

  void add_result(const Dict& block) {
    Dict message;
    set_field(message, "role", Value::string("tool"));
    set_field(message, "tool_call_id", field(block, "tool_use_id"));
    for (const char* key : {"content", "is_error"}) set_field(message, key, field(block, key));
    content_.results.push_back(Value::dict(std::move(message)));
  }

  void add_thought(const Dict& part, const std::string& place) {
    const char* key = nullptr;
    for (const char* name : {"summary", "content", "text", "reasoning", "thinking"})
      key = field(part, name).is_true() ? name : key;
    if (key == nullptr) return;  // it may have only a signature
    const Text text = text_in(part, key, place);
    if (role_ == "assistant") return append_after("\n", content_.reasoning, text);
    // Mistral's reasoning models have an example of thinking in their system message.
    if (role_ == "system" && traits_.takes_reasoning_as_part) return pass_on(content_part("thinking", text), text);
    add_text(text);
  }

  std::optional<Text> text_of_part(std::string_view type, const Dict& part, const std::string& place) const {
    if (is_one_of(type, {"", "text", "input_text", "output_text"})) return text_in(part, "text", place);
    if (type == "refusal") return text_in(part, "refusal", place);
    if (type == "tool_reference")
      return text_in(part, field(part, "tool_name").is_none() ? "name" : "tool_name", place);
    if (type != "document" && type != "search_result") return std::nullopt;
    Text text;
    for (const char* heading : {"title", "source", "context"}) {
      if (const Value value = field(part, heading); value.is_string()) append_after("\n\n", text, value.as_text());
    }
    const Value source = field(part, "source");
    append_after("\n\n", text,
                 type == "document"
                     ? text_in(source.as_dict(), type_in(source) == "text" ? "data" : "content", place + ".source")
                     : text_in(part, "content", place));
    return text;
  }

  // A string, or more parts.
  Text text_in(const Dict& part, const std::string& key, const std::string& place) const {
    const Value value = field(part, key);
    if (value.is(Kind::list))
      return ContentReader(role_ == "tool" ? "tool" : "user", traits_).read(value, place + '.' + key).text;
    return expect(value, Kind::string, place + '.' + key).as_text();
  }

  std::string_view role_;
  const TemplateTraits& traits_;
  Content content_;
  Items parts_;
  bool is_structured_ = false;
  bool follows_image_ = false;
};

}  // namespace

Content read_content(const Value& content, std::string_view role, const TemplateTraits& traits,
                     const std::string& place) {
  return ContentReader(role, traits).read(content, place);
}

}  // namespace hunch::text
