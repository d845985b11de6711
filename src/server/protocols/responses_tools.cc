#include "server/protocols/responses_tools.h"

#include <fmt/core.h>

#include <set>
#include <utility>

#include "server/protocols/transcript.h"

namespace hunch::server {
namespace {

bool is_callable(const Field& tool) {
  const std::string type = tool["type"].text();
  return type == "function" || type == "custom";
}

Json custom_parameters(const Field& format) {
  std::string description = "The tool's whole input, as plain text.";
  if (format["type"].string() == "grammar") {
    description +=
        fmt::format(" It must match this {} grammar:\n{}", format["syntax"].text(), format["definition"].text());
  }
  return {{"type", "object"},
          {"properties", {{kCustomInput, {{"type", "string"}, {"description", description}}}}},
          {"required", Json::array({kCustomInput})}};
}

}  // namespace

std::string ClientTool::flat_name() const {
  return group.empty() || group.ends_with("__") ? group + name : group + "__" + name;
}

ClientTool read_client_tool(const Field& item) {
  const bool has_group = !item["namespace"].string().value_or("").empty();
  return {has_group ? read_tool_name(item["namespace"]) : std::string(), read_tool_name(item["name"]),
          item["type"].text().starts_with("custom")};
}

void Toolbox::add(const Field& tools) {
  for (const Field& tool : tools.items()) {
    if (is_callable(tool)) add_one(tool, {}, {});
    if (tool["type"].text() != "namespace") continue;
    const std::string group = read_tool_name(tool["name"]);
    // It can be long, so only the first member carries it.
    std::string description = tool["description"].string().value_or("");
    for (const Field& member : tool["tools"].items()) {
      if (is_callable(member)) add_one(member, group, std::exchange(description, {}));
    }
  }
}

void Toolbox::add_one(const Field& definition, const std::string& group, std::string description) {
  ClientTool tool = read_client_tool(definition);
  tool.group = group;
  const std::string name = tool.flat_name();
  Entry& entry = entries_.try_emplace(name, Entry{tool, functions_.size()}).first->second;
  if (entry.tool.group != group) definition.refuse(fmt::format("and another tool would both be called '{}'", name));
  entry.tool = tool;
  add_paragraph(description, definition["description"].string().value_or(""));
  if (const Field output = definition["output_schema"])
    add_paragraph(description, fmt::format("The JSON schema of its result: {}", write_json(output.json())));
  const Json custom = tool.is_custom ? custom_parameters(definition["format"]) : Json();
  functions_[entry.position] = function_tool(
      name, description, tool.is_custom ? Field(custom) : definition["parameters"], definition["strict"].boolean());
}

void Toolbox::keep_only(const Field& allowed) {
  std::set<std::string> names, groups;
  for (const Field& tool : allowed.required().items()) {
    if (is_callable(tool)) names.insert(read_client_tool(tool).flat_name());
    if (tool["type"].text() == "namespace") groups.insert(read_tool_name(tool["name"]));
  }
  for (const auto& [name, entry] : entries_) {
    if (!names.contains(name) && !groups.contains(entry.tool.group)) functions_[entry.position] = nullptr;
  }
}

std::string Toolbox::functions_json() const {
  Json kept = Json::array();
  for (const Json& function : functions_) {
    if (!function.is_null()) kept.push_back(function);
  }
  return kept.empty() ? std::string() : write_json(kept);
}

ClientTool Toolbox::find(const std::string& flat_name) const {
  const auto found = entries_.find(flat_name);
  return found == entries_.end() ? ClientTool{.name = flat_name} : found->second.tool;
}

}  // namespace hunch::server
