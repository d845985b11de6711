#include "server/chat_fields.h"

#include "server/unsupported_fields.h"

namespace hunch::server {
namespace {

constexpr Unsupported kUnsupportedTemplateFields[] = {
    {"chat_template", "start the server with --chat-template-file"},
    {"add_special_tokens", "the chat template writes them"},
};

void add_variables(Json& variables, std::string_view json) {
  if (!json.empty()) variables.update(read_json(json, "chat_template_kwargs"));
}

// Turns thinking on, unless the server's settings decide that.
void invite_thinking(Json& variables) {
  if (!variables.contains("enable_thinking")) variables["enable_thinking"] = true;
}

void add_effort(Json& variables, const Field& given, bool invites_thinking) {
  const std::string effort = given.string().value_or("");
  if (effort == "none") {
    variables.erase("reasoning_effort");
    variables["enable_thinking"] = false;
  } else if (!effort.empty()) {
    variables["reasoning_effort"] = effort;
    if (invites_thinking) invite_thinking(variables);
  }
}

// Anthropic's `thinking`, which clients of DeepSeek and GLM also send with a chat completion.
void add_thinking(Json& variables, const Field& thinking) {
  if (!thinking) return;
  const std::string type = thinking["type"].text();
  if (type == "enabled" || type == "disabled") {
    variables["enable_thinking"] = type == "enabled";
  } else if (type == "adaptive" || type == "between_tools") {
    invite_thinking(variables);
  } else {
    thinking["type"].refuse("must be 'enabled', 'disabled', 'adaptive' or 'between_tools'");
  }
  if (thinking["budget_tokens"].count().value_or(0) < 0) thinking["budget_tokens"].refuse("must not be negative");
}

// Absent unless it is an object: a data set may have a column of text under the same name.
Field object_at(const Field& body, std::string_view key) {
  static const Json absent;
  return body[key].json().is_object() ? body[key] : Field(absent);
}

}  // namespace

Chat with_chat_options(const Field& body, const Settings& settings, Chat chat) {
  refuse_unsupported(body, kUnsupportedTemplateFields);
  if (const Field includes = body["include_reasoning"]; includes.boolean() == false)
    includes.refuse("is not supported: reasoning always comes with the reply");
  if (const Field documents = body["documents"]) chat.documents_json = write_json(documents.json());

  const Field reasoning = object_at(body, "reasoning");
  const Field thinking = object_at(body, "thinking");
  Json variables = Json::object();
  add_variables(variables, settings.template_kwargs_json);
  if (settings.reasoning) variables["enable_thinking"] = *settings.reasoning;
  add_effort(variables, body["reasoning_effort"], true);
  add_effort(variables, reasoning["effort"], true);
  add_effort(variables, body["output_config"]["effort"], false);
  add_thinking(variables, thinking);
  for (const Field& toggle : {reasoning["enabled"], body["thinking"], body["think"], body["enable_thinking"]}) {
    if (toggle.json().is_boolean()) variables["enable_thinking"] = toggle.json();
  }
  if (const Field kwargs = body["chat_template_kwargs"]) {
    kwargs["enable_thinking"].boolean();  // a template would take the string "false" for true
    variables.update(kwargs.json());
  }
  add_variables(variables, chat.template_kwargs_json);
  chat.template_kwargs_json = variables.empty() ? "" : write_json(variables);

  const Field budget = body.first_of({"reasoning_budget", "reasoning_budget_tokens", "thinking_budget_tokens",
                                      "thinking_token_budget", "thinking_budget"});
  for (const Field& limit : {thinking["budget_tokens"], reasoning["max_tokens"], budget}) {
    if (chat.reasoning_budget < 0) chat.reasoning_budget = limit.count().value_or(-1);
  }
  if (chat.reasoning_budget < 0) chat.reasoning_budget = settings.reasoning_budget;
  return chat;
}

}  // namespace hunch::server
