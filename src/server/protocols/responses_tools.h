#pragma once

#include <map>
#include <string>

#include "server/fields.h"

namespace hunch::server {

// A tool as a client of the Responses API knows it. The model sees each as a plain function, under one flat name.
struct ClientTool {
  std::string group;  // its namespace, or empty
  std::string name;
  bool is_custom = false;  // takes free text, which the model passes as the argument kCustomInput

  std::string flat_name() const;
};

inline constexpr char kCustomInput[] = "input";

// From the `name`, `namespace` and `type` of a tool, a call or a choice.
ClientTool read_client_tool(const Field& item);

// The tools of one request.
class Toolbox {
 public:
  // Skips hosted tools. A tool that is defined again replaces the first definition.
  void add(const Field& tools);
  // Drops all but these.
  void keep_only(const Field& allowed);

  // For Chat::tools_json.
  std::string functions_json() const;
  // A name that the model made up passes as a function's, for the client to reject.
  ClientTool find(const std::string& flat_name) const;

 private:
  struct Entry {
    ClientTool tool;
    size_t position;  // in functions_
  };

  void add_one(const Field& definition, const std::string& group, std::string description);

  std::map<std::string, Entry> entries_;  // by flat name
  Json functions_ = Json::array();
};

}  // namespace hunch::server
