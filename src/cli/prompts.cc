#include "cli/prompts.h"

#include <nlohmann/json.hpp>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/file.h"
#include "base/json_extent.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "cli/terminal.h"
#include "cli/words.h"

namespace hunch::cli {
namespace {

using PromptJson = nlohmann::json;  // An ordered one finds each key by a linear search.

constexpr size_t kMaxPromptBytes = 64 << 20;  // some 16 million tokens, the longest context
constexpr size_t kMaxLinesFileBytes = 1 << 30;
constexpr int kMaxJsonDepth = 64;
constexpr std::string_view kLineBlanks = " \t";

std::string source_name(const std::string& path) { return path == "-" ? "standard input" : path; }

std::string read_bytes(const std::string& path, size_t limit) {
  return path == "-" ? read_descriptor(STDIN_FILENO, source_name(path), limit) : read_file(path, limit);
}

std::string read_text(const std::string& path, size_t limit, bool keeps_utf8 = false) {
  std::string bytes = read_bytes(path, limit);
  std::string text = decode_text(bytes, source_name(path));
  return keeps_utf8 && utf8::repair(bytes) == bytes ? std::move(bytes) : std::move(text);
}

class LineReader {
 public:
  explicit LineReader(std::string origin) : origin_(std::move(origin)) {}

  Prompt read(std::string_view line) const {
    const PromptJson json = parse(line);
    const auto has = [&](const char* key) { return json.contains(key) && !json[key].is_null(); };
    Prompt prompt{.origin = origin_};
    if (has("messages")) {
      for (const PromptJson& each : list(json["messages"], "messages")) prompt.messages.push_back(message(each));
    } else if (has("conversations")) {
      for (const PromptJson& each : list(json["conversations"], "conversations"))
        prompt.messages.push_back(each.contains("role") ? message(each) : share_gpt_message(each));
    } else if (has("prompt")) {
      prompt.turns.push_back(text(json["prompt"], "\"prompt\""));
    } else if (has("turns")) {
      for (const PromptJson& turn : list(json["turns"], "turns"))
        prompt.turns.push_back(text(turn, "each of \"turns\""));
    } else {
      reject("expected an object with \"messages\", \"conversations\", \"prompt\" or \"turns\"");
    }
    if (has("category")) {
      const PromptJson& category = json["category"];  // some data sets number theirs
      prompt.category = category.is_string() ? category.get<std::string>() : category.dump();
    }
    if (std::ranges::count(prompt.turns, "") > 0) reject("the prompt is empty");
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

 private:
  [[noreturn]] void reject(std::string_view cause) const { fail(ErrorKind::bad_file, "{}: {}", origin_, cause); }

  void expect_short(std::string_view line) const {
    if (line.size() > kMaxPromptBytes) reject(fmt::format("the line is longer than {} MiB", kMaxPromptBytes >> 20));
  }

  PromptJson parse(std::string_view line) const {
    expect_short(line);
    if (extent_of_json(line).depth > kMaxJsonDepth)
      reject(fmt::format("the JSON is nested more than {} deep", kMaxJsonDepth));
    try {
      return PromptJson::parse(line);
    } catch (const PromptJson::parse_error& error) {
      reject(fmt::format("invalid JSON at byte {}; each line must be one whole object", error.byte));
    } catch (const PromptJson::exception&) {
      reject("a number is out of range");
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

  Message message(const PromptJson& value) const {
    if (!value.contains("role") || !value.contains("content"))
      reject("each message needs a \"role\" and a \"content\"");
    Message result{text(value["role"], "\"role\""), ""};
    const PromptJson& content = value["content"];
    if (!content.is_array()) return {result.role, text(content, "\"content\"")};
    for (const PromptJson& part : content) {  // OpenAI's list of parts
      if (!part.contains("text")) reject("a message has a part that is not text");
      result.content += text(part["text"], "\"text\"");
    }
    return result;
  }

  Message share_gpt_message(const PromptJson& value) const {
    if (!value.contains("from") || !value.contains("value"))
      reject("each of \"conversations\" needs a \"from\" and a \"value\"");
    std::string role = text(value["from"], "\"from\"");
    if (role == "human") role = "user";
    if (has_word("gpt chatgpt bing bard model", role)) role = "assistant";
    return {role, text(value["value"], "\"value\"")};
  }

  std::string origin_;
};

// Leaves out blank lines.
template <class Visit>
void for_each_line(const std::string& path, std::string_view text, const Visit& visit) {
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.find_first_not_of(kLineBlanks) != std::string_view::npos)
      visit(LineReader(fmt::format("{}, line {}", source_name(path), number)), line, number);
  }
}

std::vector<Prompt> prompts_in(const std::string& path, std::string_view text, bool is_json) {
  std::vector<Prompt> prompts;
  for_each_line(path, text, [&](const LineReader& reader, std::string_view line, int /*number*/) {
    prompts.push_back(is_json ? reader.read(line) : reader.read_plain(line));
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

std::string read_prompt_text(const std::string& path, bool keeps_utf8) {
  std::string text = read_text(path, kMaxPromptBytes, keeps_utf8);
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

std::string read_prompt_bytes(const std::string& path) { return read_bytes(path, kMaxPromptBytes); }

std::string read_whole_text(const std::string& path) { return read_text(path, kMaxPromptBytes); }

void warn_of_doubled_bos(std::span<const Token> tokens, std::span<const Token> of_no_text) {
  if (!of_no_text.empty() && tokens.size() > of_no_text.size() && tokens[0] == of_no_text[0] && tokens[1] == tokens[0])
    print_notice("Warning: the text starts with BOS and the model adds one, so there are two");
}

bool is_json_lines(std::string_view path) {
  const std::string extension = std::filesystem::path(path).extension();
  return strcasecmp(extension.c_str(), ".jsonl") == 0 || strcasecmp(extension.c_str(), ".ndjson") == 0;
}

std::vector<Prompt> read_prompt_lines(const std::string& path) {
  return prompts_in(path, read_text(path, kMaxLinesFileBytes), true);
}

std::vector<Prompt> read_prompt_list(const std::string& path) {
  const std::string text = read_text(path, kMaxLinesFileBytes);
  return prompts_in(path, text, is_json_lines(path) || starts_like_json(text));
}

void read_id_lines(const std::string& path, const std::function<void(const IdsLine&)>& visit) {
  for_each_line(
      path, read_text(path, kMaxLinesFileBytes),
      [&](const LineReader& reader, std::string_view line, int number) { visit(reader.read_ids(line, number)); });
}

}  // namespace hunch::cli
