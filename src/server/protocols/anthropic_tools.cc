#include "server/protocols/anthropic_tools.h"

#include <fmt/core.h>

#include "server/protocols/transcript.h"

namespace hunch::server {
namespace {

// A tool that the client runs, but that it names only by a type, since Anthropic's models know it.
struct TypedTool {
  std::string_view type;  // less the date at its end
  const char* description;
  std::string_view parameters;
};

constexpr TypedTool kTypedTools[] = {
    {"bash_", "Runs a command in a bash shell that keeps its state, or restarts the shell.",
     R"({"type": "object", "properties": {"command": {"type": "string"}, "restart": {"type": "boolean"}}})"},
    {"text_editor_",
     "Works on files. `view` shows a file or a folder, `create` writes `file_text`, `str_replace` replaces the one "
     "occurrence of `old_str` by `new_str`, and `insert` adds `insert_text` after the line `insert_line`.",
     R"({"type": "object", "required": ["command", "path"], "properties": {
         "command": {"type": "string", "enum": ["view", "create", "str_replace", "insert"]}, "path": {"type": "string"},
         "view_range": {"type": "array", "items": {"type": "integer"}}, "file_text": {"type": "string"},
         "old_str": {"type": "string"}, "new_str": {"type": "string"},
         "insert_line": {"type": "integer"}, "insert_text": {"type": "string"}}})"},
    {"memory_",
     "Keeps notes for later conversations in files under /memories. `view` shows a file or a folder, `create` writes "
     "`file_text`, `str_replace` replaces `old_str` by `new_str`, `insert` adds `insert_text` after the line "
     "`insert_line`, `delete` removes a file, and `rename` moves `old_path` to `new_path`.",
     R"({"type": "object", "required": ["command"], "properties": {
         "command": {"type": "string", "enum": ["view", "create", "str_replace", "insert", "delete", "rename"]},
         "path": {"type": "string"}, "view_range": {"type": "array", "items": {"type": "integer"}},
         "file_text": {"type": "string"}, "old_str": {"type": "string"}, "new_str": {"type": "string"},
         "insert_line": {"type": "integer"}, "insert_text": {"type": "string"},
         "old_path": {"type": "string"}, "new_path": {"type": "string"}}})"},
};

// Templates have no place for examples, so the description has them.
std::string with_examples(std::string description, const Field& examples) {
  for (const Field& example : examples.items())
    add_paragraph(description, fmt::format("Example of its arguments: {}", write_json(example.json())));
  return description;
}

}  // namespace

void AnthropicTools::add(const Field& tool) {
  const std::string type = tool["type"].string().value_or("custom");
  const auto offer = [&](std::string description, const Field& parameters) {
    add_function(function_tool(read_tool_name(tool["name"]),
                               with_examples(std::move(description), tool["input_examples"]), parameters,
                               tool["strict"].boolean()));
  };
  if (const Field function = tool["function"]) return add(function);  // OpenAI's shape
  if (type == "custom" || type == "function")
    return offer(tool["description"].string().value_or(""), tool.first_of({"input_schema", "parameters"}));
  for (const TypedTool& typed : kTypedTools) {
    if (type.starts_with(typed.type)) return offer(typed.description, Field(read_json(typed.parameters)));
  }
  if (type.starts_with("computer_") || type.starts_with("browser_"))
    tool["type"].refuse(fmt::format("is '{:.64}', which needs a model that can see", type));
}

void AnthropicTools::change(const Field& block) {
  const Field tool = block["tool"];
  if (tool["type"].text() == "tool_definition") return add(tool["definition"].required());
  if (tool["type"].text() != "tool_reference") tool["type"].refuse("must be 'tool_reference' or 'tool_definition'");
  if (const auto found = positions_.find(tool["name"].text()); found != positions_.end())
    entries_[found->second].is_offered = block["type"].text() == "tool_addition";
}

void AnthropicTools::add_function(Json function) {
  const auto [place, is_new] = positions_.emplace(function["function"]["name"].get<std::string>(), entries_.size());
  if (is_new) entries_.emplace_back();
  entries_[place->second] = {std::move(function)};
}

std::string AnthropicTools::functions_json() const {
  Json offered = Json::array();
  for (const Entry& entry : entries_) {
    if (entry.is_offered) offered.push_back(entry.function);
  }
  return offered.empty() ? std::string() : write_json(offered);
}

}  // namespace hunch::server
