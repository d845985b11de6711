#include "server/protocols/anthropic_chat.h"

#include <fmt/core.h>

#include "server/output_fields.h"
#include "server/protocols/anthropic_tools.h"
#include "server/protocols/transcript.h"

namespace hunch::server {
namespace {

class MessagesReader {
 public:
  explicit MessagesReader(const Field& body) : system_(body["system"]) {
    for (const Field& tool : body["tools"].items()) tools_.add(tool);
    start_transcript();
    const std::vector<Field> messages = body["messages"].required().items();
    if (messages.empty()) body["messages"].refuse("must not be empty");
    size_t last_of_user = 0;
    for (size_t i = 0; i < messages.size(); ++i) last_of_user = messages[i]["role"].text() == "user" ? i : last_of_user;
    for (size_t i = 0; i < messages.size(); ++i) add_message(messages[i], i < last_of_user);
  }

  Chat take() && {
    return {.messages_json = std::move(transcript_).take(),
            .tools_json = tools_.functions_json(),
            .template_kwargs_json = effort_ ? write_json({{"reasoning_effort", *effort_}}) : ""};
  }

 private:
  void start_transcript() {
    transcript_ = {};
    if (!system_.json().empty() && !system_.is_empty_string()) transcript_.add("system", read_parts(system_));
  }

  void add_message(const Field& message, bool is_before_users) {
    const std::string role = message["role"].text();
    if (role != "user" && role != "assistant" && role != "system" && role != "developer")
      message["role"].refuse("must be 'user', 'assistant' or 'system'");
    if (const Field effort = message["output_config"]["effort"]) effort_ = effort.text();
    const Field content = message["content"];
    if (role == "system" && !content) return;
    const bool is_cleared = is_before_users && message["clear_at"].string() == "next_user_message";
    if (!content.required().json().is_array()) {
      if (!is_cleared) transcript_.add(role, read_parts(content));
      return;
    }
    Json parts = Json::array();
    for (const Field& block : content.items()) add_block(role, block, parts);
    if (!is_cleared && (!parts.empty() || content.json().empty())) transcript_.add(role, std::move(parts));
  }

  void add_block(const std::string& role, const Field& block, Json& parts) {
    const std::string type = block.json().is_string() ? "text" : block["type"].text();
    const auto expect_role = [&](std::string_view expected) {
      if (role != expected) block.refuse(fmt::format("is a {} block, which needs the role '{}'", type, expected));
    };
    if (type == "tool_result") expect_role("user");
    if (type == "tool_use") expect_role("assistant");
    if (type == "compaction") {
      add_summary(block, parts);
    } else if (type == "tool_addition" || type == "tool_removal") {
      tools_.change(block);
    } else if (type.ends_with("_tool_use") || type.ends_with("_tool_result") || type == "mcp_tool_listing") {
      parts.push_back(hosted_record(block));
    } else if (type != "fallback") {  // which only says that another of Anthropic's models went on
      parts.push_back(read_part(block));
    }
  }

  // As at Anthropic, the summary stands for all that came before it. A compaction that failed has none.
  void add_summary(const Field& block, Json& parts) {
    if (!block["content"]) return;
    for (const Field& change : block["tool_changes"].items()) tools_.change(change);
    parts = Json::array();
    start_transcript();
    transcript_.add("user", "A summary of the conversation so far:\n" + block["content"].text());
  }

  Field system_;
  AnthropicTools tools_;
  Transcript transcript_;
  std::optional<std::string> effort_;  // of the latest system message that has one
};

ToolChoice read_tool_choice(const Field& choice) {
  const std::string type = choice ? choice["type"].text() : "auto";
  if (type == "auto") return {};
  if (type == "none") return {ToolChoice::Kind::none};
  if (type == "any") return {ToolChoice::Kind::required};
  if (type == "tool") return {ToolChoice::Kind::named, choice["name"].text()};
  choice["type"].refuse("must be 'auto', 'any', 'tool' or 'none'");
}

OutputFormat read_format(const Field& body) {
  const Field format = body["output_config"]["format"] ? body["output_config"]["format"] : body["output_format"];
  if (!format) return read_output_format(body);
  if (format["type"].text() != "json_schema") format["type"].refuse("must be 'json_schema'");
  return {OutputFormat::Kind::json_schema, write_json(format["schema"].required().json())};
}

}  // namespace

Chat read_anthropic_chat(const Field& body) {
  for (const Field& field : {body["mcp_servers"], body["container"], body["compaction"], body["thread"],
                             body["resumption"], body["output_config"]["task_budget"]}) {
    if (!field.json().empty()) field.refuse("is not supported");
  }
  Chat chat = MessagesReader(body).take();
  chat.tool_choice = read_tool_choice(body["tool_choice"]);
  chat.parallel_tool_calls = !body["tool_choice"]["disable_parallel_tool_use"].boolean().value_or(false);
  chat.output = read_format(body);
  return chat;
}

}  // namespace hunch::server
