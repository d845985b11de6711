#pragma once

#include <string_view>

#include "text/chat/template_traits.h"
#include "text/jinja/value.h"

namespace hunch::text {

// One message. Its fields always include a known `role` and a string as `content`.
class Turn {
 public:
  explicit Turn(jinja::Dict fields) : fields_(std::move(fields)) {}
  Turn(std::string_view role, jinja::Text content);

  const jinja::Dict& fields() const { return fields_; }
  std::string_view role() const { return fields_.find(jinja::Value::string("role"))->as_string(); }
  const jinja::Text& content() const { return fields_.find(jinja::Value::string("content"))->as_text(); }
  // Empty if the field is absent or no string.
  std::string_view text_of(std::string_view name) const;
  bool has_calls() const { return fields_.find(jinja::Value::string("tool_calls")) != nullptr; }
  // Without content, reasoning or calls.
  bool is_empty() const;

  void set(std::string_view name, jinja::Value value) { fields_.set(jinja::Value::string(name), std::move(value)); }
  void erase(std::string_view name) { fields_.erase(jinja::Value::string(name)); }
  void set_role(std::string_view role) { set("role", jinja::Value::string(role)); }
  void add_to_content(const jinja::Text& text);
  // After a blank line, if there is reasoning already.
  void add_reasoning(const jinja::Text& text);
  // Appends the content, the reasoning and the calls of the next message.
  void absorb(const Turn& next);

  // The template gets this list of parts or this object in place of the present content, which spells it as text.
  void set_structured_content(jinja::Value structure);
  // The message in the shape that the template reads.
  jinja::Value message(const TemplateTraits& traits) const;

 private:
  // In place, so that joining many messages takes linear time.
  void extend(std::string_view name, const jinja::Text& text);

  jinja::Dict fields_;
  jinja::Value structure_ = jinja::Value::none();
  jinja::Value structure_text_;  // the content that `structure_` stands for
};

// {"type": type, type: text}, which is how templates take a part of text or of thinking.
jinja::Value content_part(std::string_view type, jinja::Text text);

}  // namespace hunch::text
