#include "cli/prompts.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/file.h"
#include "base/json_reader.h"
#include "base/os/files.h"
#include "base/single_bos.h"
#include "base/text_file.h"
#include "cli/request_body.h"
#include "cli/terminal/terminal.h"
#include "cli/words.h"
#include "server/refusal.h"

namespace hunch::cli {
namespace {

using PromptJson = server::Json;

constexpr size_t kMaxPromptBytes = 64 << 20;  // some 16 million tokens, the longest context
constexpr size_t kMaxLinesFileBytes = 1 << 30;
constexpr int kMaxJsonDepth = 64;
constexpr std::string_view kLineBlanks = " \t";

std::string source_name(const std::string& path) { return path == "-" ? "standard input" : path; }

std::string read_bytes(const std::string& path, size_t limit) {
  return path == "-" ? read_descriptor(os::kStandardInput, source_name(path), limit) : read_file(path, limit);
}

std::string read_text(const std::string& path, size_t limit) {
  return decode_text(read_bytes(path, limit), source_name(path));
}

std::string without_final_line_end(std::string text) {
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class LineReader {
 public:
  explicit LineReader(std::string origin) : origin_(std::move(origin)) {}

  Prompt read(PromptJson json) const {
    const auto has = [&](const char* key) { return json.contains(key) && !json[key].is_null(); };
    Prompt prompt{.origin = origin_};
    bool has_input = false;
    if (has("messages")) {
      for (const PromptJson& each : list(json["messages"], "messages")) expect_message(each);
    } else if (has("conversations")) {
      PromptJson messages = PromptJson::array();
      for (const PromptJson& each : list(json["conversations"], "conversations")) {
        messages.push_back(each.contains("role") ? each : share_gpt_message(each));
        expect_message(messages.back());
      }
      json["messages"] = std::move(messages);
    } else if (has("prompt")) {
      prompt.turns.push_back(text(json["prompt"], "\"prompt\""));
    } else if (has("turns")) {
      for (const PromptJson& turn : list(json["turns"], "turns"))
        prompt.turns.push_back(text(turn, "each of \"turns\""));
    } else if (has("input") && !has("instruction")) {  // Alpaca's `input` is only half of a prompt
      has_input = true;
    } else {
      reject("expected an object with \"messages\", \"conversations\", \"prompt\", \"turns\" or \"input\"");
    }
    if (has("category")) {
      const PromptJson& category = json["category"];  // some data sets number theirs
      prompt.category = category.is_string() ? category.get<std::string>() : category.dump();
    }
    if (std::ranges::count(prompt.turns, "") > 0) reject("the prompt is empty");

    for (const char* key : {"conversations", "prompt", "turns", "category"}) json.erase(key);
    if (!has("messages")) json.erase("messages");
    if (!has_input) json.erase("input");
    if (has("tools") && json["tools"].is_string()) {  // data sets keep them as JSON text
      const std::string tools = json["tools"].get<std::string>();
      json["tools"] = tools.empty() ? PromptJson() : read_value(tools, "\"tools\"");
    }
    if (!json.empty()) prompt.body = server::write_json(json);
    expect_request(prompt);
    return prompt;
  }

  Prompt read_plain(std::string_view line) const {
    expect_short(line);
    line.remove_prefix(line.find_first_not_of(kLineBlanks));
    return {.turns = {std::string(line.substr(0, line.find_last_not_of(kLineBlanks) + 1))}, .origin = origin_};
  }

  IdsLine read_ids(std::string_view line, int number) const {
    const PromptJson json = parse(line);
    if (!json.contains("ids") || !json["ids"].is_array()) reject("expected an object with a list of \"ids\"");
    IdsLine result{number};
    if (json.contains("name") && json["name"].is_string()) result.name = json["name"].get<std::string>();
    constexpr Token kLargest = std::numeric_limits<Token>::max();
    for (const PromptJson& id : json["ids"]) {
      if (!id.is_number_unsigned() || id.get<uint64_t>() > kLargest)
        reject(fmt::format("each of \"ids\" must be a whole number from 0 to {}", kLargest));
      result.ids.push_back(id.get<Token>());
    }
    return result;
  }

  PromptJson parse(std::string_view line) const {
    expect_short(line);
    JsonRules rules = server::kRequestJsonRules;
    rules.max_depth = kMaxJsonDepth;
    try {
      return parse_json<PromptJson>(line, "the line", rules);
    } catch (const Error& error) {
      const std::string_view cause = error.what();
      const bool is_malformed = cause.find("not valid JSON") != std::string_view::npos;
      reject(fmt::format("{}{}", cause, is_malformed ? "; each line must be one whole object" : ""));
    }
  }

 private:
  [[noreturn]] void reject(std::string_view cause) const { fail(ErrorKind::bad_file, "{}: {}", origin_, cause); }

  void expect_short(std::string_view line) const {
    if (line.size() > kMaxPromptBytes) reject(fmt::format("the line is longer than {} MiB", kMaxPromptBytes >> 20));
  }

  PromptJson read_value(std::string_view json, std::string_view what) const {
    try {
      return server::read_json(json, what);
    } catch (const server::Refusal& refusal) {
      reject(refusal.what());
    }
  }

  void expect_request(const Prompt& prompt) const {
    if (prompt.body.empty()) return;
    try {
      RequestBody body(prompt.body);
      if (!prompt.turns.empty()) body.add({"user", ""});
      body.chat();
    } catch (const Error& error) {
      reject(error.what());
    }
  }

  const PromptJson& list(const PromptJson& value, std::string_view key) const {
    if (!value.is_array() || value.empty()) reject(fmt::format("\"{}\" must be a list that is not empty", key));
    return value;
  }

  std::string text(const PromptJson& value, std::string_view what) const {
    if (!value.is_string()) reject(fmt::format("{} must be a string", what));
    return value.get<std::string>();
  }

  void expect_message(const PromptJson& value) const {
    const bool may_lack_content = value.contains("role") && (value["role"] == "assistant" || value["role"] == "tool");
    if (!value.contains("role") || (!value.contains("content") && !may_lack_content))
      reject("each message needs a \"role\" and a \"content\"");
  }

  // One function with its arguments, or a list of them.
  PromptJson share_gpt_calls(std::string_view json) const {
    PromptJson functions = read_value(json, "the \"value\" of a \"function_call\"");
    if (!functions.is_array()) functions = PromptJson::array({std::move(functions)});
    PromptJson calls = PromptJson::array();
    for (const PromptJson& function : functions) calls.push_back({{"type", "function"}, {"function", function}});
    return calls;
  }

  PromptJson share_gpt_message(const PromptJson& value) const {
    if (!value.contains("from") || !value.contains("value"))
      reject("each of \"conversations\" needs a \"from\" and a \"value\"");
    std::string role = text(value["from"], "\"from\"");
    const std::string words = text(value["value"], "\"value\"");
    if (role == "function_call") return {{"role", "assistant"}, {"tool_calls", share_gpt_calls(words)}};
    if (role == "human") role = "user";
    if (role == "observation") role = "tool";
    if (has_word("gpt chatgpt bing bard model", role)) role = "assistant";
    return {{"role", role}, {"content", words}};
  }

  std::string origin_;
};

// Leaves out blank lines.
template <class Visit>
void for_each_line(const std::string& path, std::string_view text, const Visit& visit) {
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = take_line(text);
    if (line.find_first_not_of(kLineBlanks) != std::string_view::npos)
      visit(LineReader(line_origin(path, number)), line, number);
  }
}

std::vector<Prompt> prompts_in(const std::string& path, std::string_view text, bool is_json) {
  std::vector<Prompt> prompts;
  for_each_line(path, text, [&](const LineReader& reader, std::string_view line, int /*number*/) {
    prompts.push_back(is_json ? reader.read(reader.parse(line)) : reader.read_plain(line));
  });
  if (prompts.empty()) fail(ErrorKind::bad_file, "{} has no prompts", source_name(path));
  return prompts;
}

// With an object, or with a list of them, whose lines would otherwise pass for prompts.
bool starts_like_json(std::string_view text) {
  std::string start;
  for (size_t i = 0; i < text.size() && start.size() < 2; ++i) {
    if (text[i] != '\n' && kLineBlanks.find(text[i]) == std::string_view::npos) start += text[i];
  }
  return start == "{\"" || start == "[{" || start == "[\"";
}

}  // namespace

std::string read_prompt_text(const std::string& path) { return without_final_line_end(read_whole_text(path)); }

std::string read_verbatim_text(const std::string& path) {
  std::string bytes = read_prompt_bytes(path);
  expect_utf8_text(bytes, source_name(path));
  return without_final_line_end(std::move(bytes));
}

std::string read_prompt_bytes(const std::string& path) { return read_bytes(path, kMaxPromptBytes); }

std::string read_whole_text(const std::string& path) { return read_text(path, kMaxPromptBytes); }

void warn_of_doubled_bos(std::span<const Token> tokens, std::span<const Token> of_no_text) {
  if (has_doubled_bos(tokens, of_no_text))
    print_notice("Warning: the text starts with BOS and the model adds one, so there are two");
}

bool is_json_lines(std::string_view path) {
  const std::string extension = lowered(std::filesystem::path(path).extension().string());
  return extension == ".jsonl" || extension == ".ndjson";
}

std::vector<Prompt> read_prompt_lines(const std::string& path) { return prompts_in(path, read_lines_text(path), true); }

std::vector<Prompt> read_prompt_list(const std::string& path) {
  const std::string text = read_lines_text(path);
  return prompts_in(path, text, is_json_lines(path) || starts_like_json(text));
}

std::string read_lines_text(const std::string& path) { return read_text(path, kMaxLinesFileBytes); }

std::string line_origin(const std::string& path, int number) {
  return fmt::format("{}, line {}", source_name(path), number);
}

server::Json parse_line(std::string_view line, const std::string& origin) { return LineReader(origin).parse(line); }

Prompt prompt_of(server::Json line, const std::string& origin) { return LineReader(origin).read(std::move(line)); }

void read_id_lines(const std::string& path, const std::function<void(const IdsLine&)>& visit) {
  for_each_line(path, read_lines_text(path), [&](const LineReader& reader, std::string_view line, int number) {
    visit(reader.read_ids(line, number));
  });
}

}  // namespace hunch::cli
