#include "text/chat/tool_definitions.h"

#include "text/chat/fields.h"
#include "text/chat/tool.h"
#include "text/jinja/json_reader.h"

namespace hunch::text {
namespace {

using jinja::Dict;
using jinja::Items;
using jinja::reject;
using jinja::Value;
using Kind = Value::Kind;

constexpr std::string_view kNoArguments = R"({"type": "object", "properties": {}, "additionalProperties": false})";

// Data sets, transformers and the other APIs leave out the object around a function.
Dict with_function_member(const Dict& tool) {
  if (!field(tool, "function").is_none() || field(tool, "name").is_none()) return tool;
  Dict function;
  for (const auto& [key, value] : tool) {
    if (key.as_string() != "type")
      function.set(key.as_string() == "input_schema" ? Value::string("parameters") : key, value);
  }
  Dict definition;
  set_field(definition, "type", Value::string("function"));
  set_field(definition, "function", Value::dict(std::move(function)));
  return definition;
}

}  // namespace

void complete_tool_definitions(Conversation& conversation) {
  const jinja::Sandbox sandbox(jinja::kMaxSteps);
  const Value tools = field(conversation.variables, "tools");
  if (tools.is_none()) return;
  Items definitions = tools.as_items();
  if (definitions.size() > kMaxTools) reject("there are more than {} tools", kMaxTools);
  for (Value& given : definitions) {
    const std::string place = fmt::format("tools[{}]", &given - definitions.data());
    Dict definition = with_function_member(expect(given, Kind::dict, place).as_dict());
    Dict function = expect(field(definition, "function"), Kind::dict, place + ".function").as_dict();
    const Value name = expect(field(function, "name"), Kind::string, place + ".function.name");
    if (!is_tool_name(name.as_string())) {
      reject("{}.function.name must have 1 to {} bytes, and no spaces, quotes, backslashes, braces or angle brackets",
             place, kMaxToolNameBytes);
    }
    if (field(function, "description").is_none()) set_field(function, "description", Value::string(""));
    if (field(function, "parameters").is_none())
      set_field(function, "parameters", jinja::read_json(kNoArguments, jinja::Origin::request, place));
    expect(field(function, "parameters"), Kind::dict, place + ".function.parameters");
    set_field(definition, "function", Value::dict(std::move(function)));
    given = Value::dict(std::move(definition));
  }
  set_field(conversation.variables, "tools", Value::list(std::move(definitions)));
}

}  // namespace hunch::text
