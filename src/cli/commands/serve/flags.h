#pragma once

#include <span>
#include <string_view>

// Every flag that `hunch serve` knows: its own, llama-server's, and those of ik_llama.cpp's server.
namespace hunch::cli {

struct ServeFlags {
  enum class Treatment {
    obeyed,     // the spellings of one flag, of which the parser knows the first
    on_device,  // obeyed if a GPU runs the model, and otherwise ignored
    preset,     // stands for the words of `detail`
    granted,    // asks for what hunch does anyway
    ignored,    // would change only the speed, the logs, or a feature that hunch lacks
    refused,    // for the reason in `detail`, unless its value is one of `neutral`
  };
  // For `values`: all words up to the next flag, where the servers or their versions differ in the count.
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
