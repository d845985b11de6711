#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/prompts.h"
#include "hunch/error.h"

namespace hunch::cli {

inline constexpr std::string_view kChatCompletionsUrl = "/v1/chat/completions";
inline constexpr std::string_view kCompletionsUrl = "/v1/completions";
inline constexpr std::string_view kResponsesUrl = "/v1/responses";

// A line of a JSON Lines file, or a row of a table.
struct BatchLine {
  int number = 0;
  std::string ids = "{}";  // a JSON object with its `id` and its `custom_id`, if it has them
  std::string url;         // of one of OpenAI's batch lines
  Prompt prompt;
  std::optional<Error> fault;  // why it has no prompt; names the line
};

// By its name: .csv or .tsv.
bool is_table(std::string_view path);

// Reads a table with a column `prompt`, or else JSON Lines. Throws only for a fault of the whole file.
std::vector<BatchLine> read_batch(const std::string& path);

}  // namespace hunch::cli
