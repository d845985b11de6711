// Calls that are one JSON object: {"name": "tide_times", "arguments": {"port": "Brest"}}

#include <fmt/core.h>

#include "text/chat/call_reader.h"
#include "text/chat/call_rules.h"
#include "text/jinja/json_reader.h"

namespace hunch::text {
namespace {

using enum Progress;
using grammar::gbnf_literal;

// The object in a value that was read whole. Some models write it inside a string, as the API does.
std::optional<std::string> as_arguments(const std::string& json) {
  if (json == "null" || json == "\"\"") return "{}";
  std::optional<std::string> object = json;
  if (json.starts_with('"') && json.size() <= jinja::kMaxStringBytes)
    object = mend_json(jinja::read_json(json, jinja::Origin::assistant, "arguments").as_string());
  return object && object->starts_with('{') ? object : std::nullopt;
}

// Also reads several calls in a row, or in a list.
class JsonCallReader : public CallReader {
 public:
  JsonCallReader(ReplyStream& stream, bool is_bare) : CallReader(stream), is_bare_(is_bare) {}

 private:
  enum class Next { list, object, first_key, key, key_text, colon, value, value_text, arguments, comma, ending };

  Progress step() override {
    switch (next_) {
      case Next::list:
        return accept("[") == Match::maybe ? waiting : go(Next::object);
      case Next::object:
        return go_after("{", is_bare_ ? Next::first_key : Next::key);
      case Next::first_key:
        return check_first_key();
      case Next::key:
        return begin_key();
      case Next::key_text:
        return go_after(copier_.copy(in_, key_), Next::colon);
      case Next::colon:
        return go_after(":", Next::value);
      case Next::value:
        return begin_value();
      case Next::value_text:
        return read_value();
      case Next::arguments:
        return read_arguments();
      case Next::comma:
        return read_comma();
      case Next::ending:
        break;
    }
    return read_ending();
  }

  Progress go(Next next) {
    next_ = next;
    return done;
  }
  Progress go_after(Progress progress, Next next) { return progress == done ? go(next) : progress; }
  Progress go_after(std::string_view literal, Next next) { return go_after(progress_of(accept(literal)), next); }

  // Lets other text that has braces stream without delay.
  Progress check_first_key() {
    if (!in_.skip_space()) return waiting;
    return go_after(progress_of(std::max(in_.peek("\"name\""), in_.peek("\"type\""))), Next::key);
  }

  Progress begin_key() {
    if (!in_.skip_space()) return waiting;
    if (!in_.rest().starts_with('"') && !in_.rest().starts_with('\'')) return end_object();
    key_.clear();
    copier_ = JsonCopier();
    return go(Next::key_text);
  }

  bool is_at_arguments() const { return !has_call() && (key_ == "\"arguments\"" || key_ == "\"parameters\""); }

  Progress begin_value() {
    if (!in_.skip_space()) return waiting;
    if (is_bare_ && !has_call() && !is_at_arguments() && key_ != "\"name\"" && key_ != "\"type\"") return broken;
    value_.clear();
    copier_ = JsonCopier();
    return go(is_at_arguments() && !name_.empty() && in_.rest().starts_with('{') ? Next::arguments : Next::value_text);
  }

  Progress read_arguments() {
    const Progress progress = copy_arguments(name_, copier_);
    return progress == broken && has_call() ? go(Next::ending) : go_after(progress, Next::comma);
  }

  Progress read_value() {
    if (const Progress progress = copier_.copy(in_, value_); progress != done) return progress;
    if (is_at_arguments()) {
      arguments_ = as_arguments(value_).value_or("");
      if (arguments_.empty()) return broken;
    } else if (key_ == "\"name\"" && !has_call()) {
      name_ = value_.starts_with('"') ? value_.substr(1, value_.size() - 2) : "";
      if (!may_call(name_, is_bare_)) return broken;
    }
    if (!name_.empty() && !has_call()) write_arguments(name_, arguments_);
    return go(Next::comma);
  }

  Progress read_comma() {
    const Match comma = accept(",");
    return comma == Match::no ? end_object() : go_after(progress_of(comma), Next::key);
  }

  Progress end_object() {
    if (!has_call() && !name_.empty() && in_.rest().starts_with('}')) write_arguments(name_, "{}");
    return has_call() ? go(Next::ending) : broken;
  }

  Progress read_ending() {
    in_.take(in_.rest().find_first_not_of("}],; \t\r\n"));
    if (!in_.rest().starts_with('{')) return end_call();
    expect_another_call();
    name_.clear();
    arguments_.clear();
    return go(Next::object);
  }

  bool is_bare_;
  Next next_ = Next::list;
  JsonCopier copier_;
  std::string key_;  // in JSON, as is the value
  std::string value_;
  std::string name_;
  std::string arguments_;  // that could not stream
};

std::unique_ptr<CallReader> read_json_call(ReplyStream& stream, bool is_bare) {
  return std::make_unique<JsonCallReader>(stream, is_bare);
}

std::string object_rule(const Tool& tool, std::string_view key, CallRules& rules) {
  const std::string start = fmt::format(R"({{"name": "{}", "{}": )", tool.name, key);
  return fmt::format(R"({} {} "}}")", gbnf_literal(start), rules.arguments(tool));
}

std::string tagged_rule(const Tool& tool, CallRules& rules) {
  return fmt::format(R"("<tool_call>\n" {} "\n</tool_call>")", object_rule(tool, "arguments", rules));
}

std::string llama_rule(const Tool& tool, CallRules& rules) {
  return R"("<|python_tag|>"? )" + object_rule(tool, "parameters", rules);
}

constexpr ToolFormat tagged_format(std::string_view name, std::string_view bare_start) {
  return {.name = name,
          .opener = "<tool_call>",
          .closer = "</tool_call>",
          .call_start = "<tool_call>\n",
          .bare_start = bare_start,
          .result_opener = "<tool_response>",
          .read_call = read_json_call,
          .call_rule = tagged_rule};
}

}  // namespace

const ToolFormat kQwenJsonFormat = tagged_format("qwen-json", "");
// A model that has only been told about the tags often forgets them.
const ToolFormat kGenericFormat = tagged_format("generic", "{");
const ToolFormat kLlamaFormat = {.name = "llama-3",
                                 .bare_start = "{",
                                 .silent_marker = "<|python_tag|>",
                                 .has_one_call_a_turn = true,
                                 .read_call = read_json_call,
                                 .call_rule = llama_rule};

}  // namespace hunch::text
