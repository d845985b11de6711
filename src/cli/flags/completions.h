#pragma once

#include <CLI/CLI.hpp>

#include <span>
#include <string>

// A shell's script knows no flags. At each Tab it runs `hunch __complete WORD...`, so it cannot go stale.
namespace hunch::cli {

inline constexpr std::string_view kCompletionRequest = "__complete";

// For bash, fish or zsh.
std::string completion_script(std::string_view shell);

// What the last of `words` may become. The first line is "files" if it may also be a path, and otherwise "words". Each
// further line has a word, a tab and a description.
std::string completions(const CLI::App& program, std::span<const std::string> words);

}  // namespace hunch::cli
