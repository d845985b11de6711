#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hunch::text {

inline constexpr size_t kMaxToolNameBytes = 256;

// What a format that writes values without quotes must know about an argument.
struct Parameter {
  enum Type : uint8_t { kString = 1, kNumber = 2, kBoolean = 4, kNull = 8, kArray = 16, kObject = 32, kAny = 63 };

  std::string name;
  uint8_t types = kAny;
  bool is_plain = true;  // its schema states nothing but types
  bool is_required = false;
  std::vector<std::string> places;  // of the schemas that it must all satisfy, such as #/properties/port

  bool is_text() const { return (types & ~kNull) == kString; }
};

using Parameters = std::vector<Parameter>;

struct Tool {
  std::string name;
  std::string schema;  // of the arguments
  bool is_strict = false;
  Parameters parameters;                  // from wherever the schema declares them
  uint8_t other_types = Parameter::kAny;  // of the arguments that it does not declare
  std::vector<Parameters> alternatives;   // one for each branch of the schema's anyOf and oneOf
  std::string other_keyword;              // of the schema, if it says more than `alternatives` does

  const Parameter* find_parameter(std::string_view key) const {
    const auto found = std::ranges::find(parameters, key, &Parameter::name);
    return found == parameters.end() ? nullptr : &*found;
  }
};

// Whether every format can write this name.
inline bool is_tool_name(std::string_view name) {
  return !name.empty() && name.size() <= kMaxToolNameBytes && name.find_first_of("\"\\<>{}") == name.npos &&
         std::ranges::all_of(name, [](unsigned char byte) { return byte > ' '; });
}

}  // namespace hunch::text
