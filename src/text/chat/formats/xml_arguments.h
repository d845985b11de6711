#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/chat/tool.h"

namespace hunch::text {

// Turns an XML call's values into a JSON object. A value has no quotes, so only the tool's schema tells the string "1"
// from the number. Each method returns the JSON that comes next.
class XmlArguments {
 public:
  // `tool` is null if it was not offered.
  explicit XmlArguments(const Tool* tool) : tool_(tool) {}

  // `stated` are the types that the call itself gives the value. They count unless the schema allows none of them.
  std::string begin_value(std::string_view key, uint8_t stated = Parameter::kAny);
  // `text` is the whole value so far. Text streams once it cannot be null, and any other value waits for its end.
  std::string grow_value(std::string_view text);
  // Nothing if the value must be an array or an object, and does not parse.
  std::optional<std::string> end_value(std::string_view text);
  // `json` is all that came before.
  std::string end(const std::string& json) const;

 private:
  // A value that may be a string or something else, depending on the rest of the schema and of the arguments.
  struct Undecided {
    std::string key;
    std::string as_json;
    std::string as_string;
  };

  std::string member(std::string_view key, std::string_view value);

  const Tool* tool_;
  Parameter parameter_;
  size_t streamed_ = 0;  // bytes of the value
  bool is_open_ = false;
  bool has_member_ = false;
  std::vector<Undecided> undecided_;
};

}  // namespace hunch::text
