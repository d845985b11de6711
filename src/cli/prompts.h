#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hunch/types.h"
#include "server/json.h"

namespace hunch::cli {

// One thing to answer: a conversation as it stands, or the user's turns, each asked after the reply to the one before.
struct Prompt {
  std::string body;  // for a RequestBody: all of a line but its turns and its category; may be empty
  std::vector<std::string> turns;
  std::string origin;  // "FILE, line N" for a line of a file of prompts
  std::string category;
};

// The text of a file, or of standard input for "-", without its final line end.
std::string read_prompt_text(const std::string& path);
// The same, but its other line ends and its byte order mark stay as they are.
std::string read_verbatim_text(const std::string& path);

// The same file's bytes as they are, and its text with the final line end.
std::string read_prompt_bytes(const std::string& path);
std::string read_whole_text(const std::string& path);

// `of_no_text` is what the tokenizer adds by itself.
void warn_of_doubled_bos(std::span<const Token> tokens, std::span<const Token> of_no_text);

bool is_json_lines(std::string_view path);

// A JSON Lines file. Each line has `messages`, ShareGPT's `conversations`, `prompt`, `turns` or the Responses
// API's `input`, and may have a `category`. Its other keys are a request's. Blank lines are ignored.
std::vector<Prompt> read_prompt_lines(const std::string& path);
// The same if the file's name or its start says JSON. Otherwise each line that is not blank is a prompt.
std::vector<Prompt> read_prompt_list(const std::string& path);

// The steps of read_prompt_lines, for a caller that goes on past a bad line. Errors start with the `origin`.
std::string read_lines_text(const std::string& path);
std::string line_origin(const std::string& path, int number);
server::Json parse_line(std::string_view line, const std::string& origin);
Prompt prompt_of(server::Json line, const std::string& origin);

struct IdsLine {
  int number;
  std::optional<std::string> name;
  std::vector<Token> ids;
};

// A JSON Lines file in which each line has `ids`.
void read_id_lines(const std::string& path, const std::function<void(const IdsLine&)>& visit);

}  // namespace hunch::cli
