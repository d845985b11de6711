#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/call.h"

// What the protocols that describe a conversation as a row of blocks need, to put it in the shapes of hunch::Chat.
namespace hunch::server {

// Gathers blocks into messages. Neighbours of one role make one message, which is what templates were trained on.
class Transcript {
 public:
  void add_text(std::string_view role, std::string_view text);
  void add_reasoning(std::string_view text);
  void add_call(const std::string& id, const std::string& name, Json arguments);
  void add_result(const std::string& call_id, std::string text);

  bool ends_with(std::string_view role) const { return !turns_.empty() && turns_.back().role == role; }
  bool ends_with_call() const { return !turns_.empty() && !turns_.back().calls.empty(); }
  std::string messages_json() const;

 private:
  struct Turn {
    std::string role;
    std::string content;
    std::string reasoning;
    Json calls;
    std::string call_id;  // that a tool's turn answers
    std::string name;     // of that call
    size_t rank = 0;      // of that call, among all
  };

  struct PastCall {
    std::string name;
    size_t rank;
  };

  Turn& turn_of(std::string_view role);

  std::vector<Turn> turns_;
  std::map<std::string, PastCall> calls_;  // by id
  size_t call_count_ = 0;
};

// With a blank line between the two, if both hold text.
void add_paragraph(std::string& text, std::string_view paragraph);

// Refuses one that is empty or too long. A name is repeated in the prompt, with each result and each tool of a group.
std::string read_tool_name(const Field& name);
Json function_tool(const std::string& name, const std::string& description, const Field& parameters);
// Nothing if the text is not a JSON object, as when a reply was cut off inside a call.
std::optional<Json> parse_arguments(std::string_view text);

// The template's variables for a level of reasoning effort, which may be absent. `invites_thinking` turns thinking on,
// unless the server's settings or the body's `chat_template_kwargs` decide that.
Json thinking_variables(const Visit& visit, const Field& effort, bool invites_thinking);

}  // namespace hunch::server
