#pragma once

#include <span>
#include <vector>

#include "text/chat/chat_template.h"
#include "text/jinja/value.h"

namespace hunch::text {

// One message. Its fields always include a known `role` and a string as `content`.
class Turn {
 public:
  explicit Turn(jinja::Dict fields) : fields_(std::move(fields)) {}

  const jinja::Dict& fields() const { return fields_; }
  std::string_view role() const { return fields_.find(jinja::Value::string("role"))->as_string(); }
  const jinja::Text& content() const { return fields_.find(jinja::Value::string("content"))->as_text(); }

  void set(std::string_view name, jinja::Value value) { fields_.set(jinja::Value::string(name), std::move(value)); }
  void erase(std::string_view name) { fields_.erase(jinja::Value::string(name)); }
  void set_role(std::string_view role) { set("role", jinja::Value::string(role)); }
  void add_to_content(const jinja::Text& text);

 private:
  jinja::Dict fields_;
};

// A request that has been checked and put in the form that templates expect, with its strings marked by origin.
struct Conversation {
  std::vector<Turn> turns;  // never empty
  jinja::Dict variables;    // all but `messages` and the token texts
  bool continues_last_turn = false;
  std::optional<std::tm> now;
  bool pins_late_instructions = false;  // the template may not move a late system message to the top
};

// These throw an error that names the faulty field.
Conversation read_conversation(std::span<const Message> messages);
Conversation read_conversation(const ChatRequest& request);

}  // namespace hunch::text
