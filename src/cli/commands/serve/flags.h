#pragma once

#include <span>
#include <string_view>

// The flags of llama-server that hunch does not have. Those that it has are declared in cli/flags/serve.cc.
namespace hunch::cli {

struct ServeFlags {
  enum class Treatment {
    preset,   // stands for the words of `detail`
    granted,  // asks for what hunch does anyway
    ignored,  // would change only the speed, the logs, or a feature that hunch lacks
    refused,  // for the reason in `detail`, unless its value is one of `neutral`
  };
  // For `values`: all words up to the next flag, for a value that is optional.
  static constexpr int kAny = -1;

  Treatment treatment;
  int values;
  std::string_view names;  // between spaces
  std::string_view detail = {};
  std::string_view neutral = {};  // between spaces
};

// The row that has this spelling, or null.
const ServeFlags* find_serve_flag(std::string_view name);

struct FlagVariable {
  const char* variable;
  std::string_view flag;
};

// llama-server's environment variables, less those of flags that would be ignored.
std::span<const FlagVariable> flag_variables();

}  // namespace hunch::cli
