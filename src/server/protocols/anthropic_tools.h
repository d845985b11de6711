#pragma once

#include <map>
#include <string>
#include <vector>

#include "server/fields.h"

namespace hunch::server {

// The tools of one request to Anthropic's Messages API, as functions.
class AnthropicTools {
 public:
  // Skips those that Anthropic runs, such as web search. A tool that is defined again replaces the first definition.
  void add(const Field& tool);
  // Obeys a `tool_addition` or `tool_removal` block.
  void change(const Field& block);

  // For Chat::tools_json.
  std::string functions_json() const;

 private:
  struct Entry {  // NOLINT(bugprone-exception-escape): moving JSON throws nothing
    Json function;
    bool is_offered = true;
  };

  void add_function(Json function);

  std::vector<Entry> entries_;
  std::map<std::string, size_t> positions_;  // by name
};

}  // namespace hunch::server
