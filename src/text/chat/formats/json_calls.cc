#include "text/chat/formats/json_calls.h"

#include <fmt/core.h>

#include <algorithm>

#include "text/chat/call_rules.h"
#include "text/chat/fields.h"
#include "text/jinja/json_reader.h"

namespace hunch::text {
namespace {

using enum Progress;
using grammar::gbnf_literal;

constexpr std::pair<std::string_view, std::string_view> kWrappers[] = {{"[", "]"},
                                                                       {"<tool_call>", "</tool_call>"},
                                                                       {"<tools>", "</tools>"},
                                                                       {"<tool>", "</tool>"},
                                                                       {"<function>", "</function>"},
                                                                       {"<function_call>", "</function_call>"},
                                                                       {"<function-call>", "</function-call>"},
                                                                       {"<json>", "</json>"},
                                                                       {"<xml>", "</xml>"},
                                                                       {"functools", ""}};
constexpr size_t kMaxWrappers = 4;

// The object in a value that was read whole. Some models write it inside a string, as the API does.
std::optional<std::string> as_arguments(const std::string& json) {
  if (json == "null" || json == "\"\"") return "{}";
  std::optional<std::string> object = json;
  if (json.starts_with('"') && json.size() <= jinja::kMaxStringBytes)
    object = mend_json(jinja::read_json(json, jinja::Origin::assistant, "arguments").as_string());
  return object && object->starts_with('{') ? object : std::nullopt;
}

std::string_view unquoted(std::string_view json) {
  return json.starts_with('"') ? json.substr(1, json.size() - 2) : std::string_view();
}

}  // namespace

JsonCallReader::JsonCallReader(ReplyStream& stream, const CallStart& start)
    : CallReader(stream, start), next_(start.is_bare ? Next::fence : Next::wrapper) {
  // In the middle of an answer, an object may well turn out to be a part of it.
  is_held_ |= start.is_bare && stream.out.has_content();
}

Progress JsonCallReader::step() {
  switch (next_) {
    case Next::fence:
      return read_fence();
    case Next::language:
      return read_language();
    case Next::wrapper:
      return read_wrapper();
    case Next::object:
      return go_after("{", start_.is_bare ? Next::first_key : Next::key);
    case Next::first_key:  // lets other text that has braces stream without delay
      return go_after(progress_of(peek_first_key()), Next::key);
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
      return go_after(copy_arguments(copier_), Next::comma);
    case Next::comma:
      return read_comma();
    case Next::ending:
      return read_ending();
    case Next::next_key:
      break;
  }
  return read_next_key();
}

Progress JsonCallReader::go(Next next) {
  next_ = next;
  return done;
}

Progress JsonCallReader::read_fence() {
  if (in_.accept(kCodeFence) != Match::yes) return go(Next::wrapper);
  closers_.push_back(kCodeFence);
  return go(Next::language);
}

Progress JsonCallReader::read_language() {
  const auto word = in_.peek_word(" \r\n{[<`");
  if (!word) return waiting;
  in_.take(word->size());
  return go(Next::wrapper);
}

Progress JsonCallReader::read_wrapper() {
  if (!in_.skip_space()) return waiting;
  for (const auto& [opener, closer] : kWrappers) {
    // After other text, the format's own opener starts a call of its own.
    if (opener == plan_.format->opener && start_.is_bare && std::ranges::count(closers_, kCodeFence) == 0) continue;
    const Match match = closers_.size() < kMaxWrappers ? in_.accept(opener) : Match::no;
    if (match == Match::yes) closers_.push_back(closer);
    if (match != Match::no) return progress_of(match);
  }
  return go(Next::object);
}

Match JsonCallReader::peek_first_key() {
  if (!in_.skip_space()) return Match::maybe;
  return std::max({in_.peek("\"name\""), in_.peek("'name'"), in_.peek("\"type\""), in_.peek("\"arguments\"")});
}

Progress JsonCallReader::begin_key() {
  if (!in_.skip_space()) return waiting;
  if (!in_.rest().starts_with('"') && !in_.rest().starts_with('\'')) return end_object();
  key_.clear();
  copier_ = JsonCopier();
  return go(Next::key_text);
}

bool JsonCallReader::is_at_arguments() const { return key_ == "\"arguments\"" || key_ == "\"parameters\""; }

// Any other key that follows the arguments is one of them, behind a brace that came too early.
bool JsonCallReader::is_metadata() const {
  if (key_ == "\"id\"" && plan_.format->ids == CallIds::nine_symbols) return true;
  if (key_ == "\"type\"" && value_ == "\"function\"") return true;
  return key_ == "\"id\"" && !(tool() && tool()->find_parameter("id"));
}

Progress JsonCallReader::begin_value() {
  if (!in_.skip_space()) return waiting;
  if (is_at_arguments() ? object_.has_arguments : key_ == "\"name\"" && object_.has_name) return broken;
  if (start_.is_bare && !is_at_arguments() && key_ != "\"name\"" && key_ != "\"type\"" && key_ != "\"id\"")
    return broken;
  value_.clear();
  copier_ = JsonCopier();
  const bool streams = is_at_arguments() && object_.has_name && in_.rest().starts_with('{');
  object_.has_arguments |= streams;
  return go(streams ? Next::arguments : Next::value_text);
}

Progress JsonCallReader::read_value() {
  if (const Progress progress = copier_.copy(in_, value_); progress != done) return progress;
  if (is_at_arguments()) {
    object_.early_arguments = as_arguments(value_).value_or("");
    if (object_.early_arguments.empty()) return broken;
    object_.early_arguments.pop_back();
    object_.has_arguments = true;
  } else if (key_ == "\"name\"") {
    if (!set_name(unquoted(value_))) return broken;
    object_.has_name = true;
  } else if (!is_metadata()) {
    if (object_.has_arguments) return broken;
    object_.other_keys.emplace_back(unquoted(key_));
  }
  object_.has_late_key = object_.has_arguments && !is_at_arguments();
  if (object_.has_name) write_arguments(std::exchange(object_.early_arguments, {}));
  return go(Next::comma);
}

Progress JsonCallReader::read_comma() {
  const Match comma = accept(",");
  if (comma == Match::maybe && (!in_.has_ended() || is_cut())) return waiting;
  return comma == Match::yes ? go(Next::key) : end_object();
}

Progress JsonCallReader::end_object() {
  const auto is_argument = [&](const std::string& key) {
    return !object_.has_arguments || (tool() && tool()->find_parameter(key));
  };
  if (!object_.has_name || std::ranges::any_of(object_.other_keys, is_argument)) return broken;
  if (in_.accept("}") != Match::yes) {
    // Models often lose the last brace. With an object among the arguments, it may have been that one's.
    const bool is_at_end = in_.rest().empty() || in_.rest().starts_with('<') || in_.rest().starts_with('`');
    const bool is_sure = object_.has_arguments && !object_.has_late_key && has_flat_arguments();
    return is_at_end && is_sure ? end_body(closers_) : broken;
  }
  if (!object_.has_arguments && start_.is_bare && !plan_.format->expects_bare_calls) return broken;
  if (!object_.has_arguments) write_arguments("{");
  body_end_ = in_.position();
  return go(Next::ending);
}

Progress JsonCallReader::read_ending() {
  const std::string_view gap = in_.take(in_.rest().find_first_not_of(",; \t\r\n"));
  if (const size_t last = gap.find_last_of(",;"); last != gap.npos) body_end_ = in_.position() - gap.size() + last + 1;
  if (in_.rest().empty() && !in_.has_ended()) return waiting;
  if (in_.accept("{") == Match::yes) return go(Next::next_key);
  in_.rewind(body_end_);
  // A list may have lost its opening bracket, but inside an answer a spare bracket is the answer's.
  const bool stands_alone = !is_held_ || start_.is_trial;
  if (stands_alone) closers_.emplace_back("]");
  return end_body(closers_, stands_alone && object_.has_arguments && !object_.has_late_key);
}

Progress JsonCallReader::read_next_key() {
  const Match key = peek_first_key();
  if (key == Match::maybe && !in_.has_ended()) return waiting;
  if (key != Match::yes) {
    in_.rewind(body_end_);
    return end_body(closers_);
  }
  const size_t at_key = in_.position();
  in_.rewind(body_end_);
  if (end_call() == broken) return broken;
  in_.rewind(at_key);
  object_ = {};
  return go(Next::key);
}

std::string open_object_rule(const Tool& tool, std::string_view arguments_key, CallRules& rules) {
  const std::string start = fmt::format(R"({{"name": "{}", "{}": )", tool.name, arguments_key);
  return fmt::format("{} {}", gbnf_literal(start), rules.arguments(tool));
}

namespace {

std::unique_ptr<CallReader> read_json_call(ReplyStream& stream, const CallStart& start) {
  return std::make_unique<JsonCallReader>(stream, start);
}

std::string tagged_rule(const Tool& tool, CallRules& rules) {
  return fmt::format(R"("<tool_call>\n" {} "}}\n</tool_call>")", open_object_rule(tool, "arguments", rules));
}

std::string llama_rule(const Tool& tool, CallRules& rules) {
  return fmt::format(R"("<|python_tag|>"? {} "}}")", open_object_rule(tool, "parameters", rules));
}

std::string listed_rule(const Tool& tool, CallRules& rules) {
  return open_object_rule(tool, "arguments", rules) + R"( "}")";
}

void write_object(const jinja::Value& name, const jinja::Value& arguments, jinja::Text& text) {
  text.append("{\"name\": ");
  text.append(to_json(name));
  text.append(", \"arguments\": ");
  text.append(to_json(arguments));
  text.append("}");
}

constexpr PastCalls kTaggedCalls = {
    {"<tool_call>\n", "\n</tool_call>\n<tool_call>\n", "\n</tool_call>"}, write_object, "\n"};
constexpr std::string_view kHowToCallInTags =
    "To call a tool, write its name and arguments in exactly this form, once for each call:\n"
    "<tool_call>\n{\"name\": \"tool_name\", \"arguments\": {\"argument_name\": \"value\"}}\n</tool_call>\n"
    "Then stop. The result will come in a <tool_response>. If you need no tool, answer in plain text.";
constexpr std::string_view kListStarts[] = {"{", "[", kCodeFence, "<tool_call>"};
constexpr std::string_view kPhiCallStarts[] = {"{", "[", kCodeFence, "functools"};

constexpr ToolFormat tagged_format(std::string_view name, bool expects_bare_calls, PastCalls past_calls) {
  return {.name = name,
          .opener = "<tool_call>",
          .closer = "</tool_call>",
          .call_start = "<tool_call>\n",
          .bare_starts = kJsonCallStarts,
          .expects_bare_calls = expects_bare_calls,
          .result_opener = "<tool_response>",
          .arguments_key = "arguments",
          .past_calls = past_calls,
          .how_to_call = past_calls.write ? kHowToCallInTags : "",
          .read_call = read_json_call,
          .call_rule = tagged_rule};
}

constexpr ToolFormat granite_format(std::string_view result_role) {
  return {.name = "granite-3",
          .opener = "<|tool_call|>",
          .call_start = "<|tool_call|>",
          .bare_starts = kListStarts,
          .arguments_key = "arguments",
          .result_role = result_role,
          .past_calls = {{"<|tool_call|>[", ", ", "]"}, write_object},
          .read_call = read_json_call,
          .call_rule = listed_rule,
          .list_rule = {R"("<|tool_call|>[")", R"("," " "?)", R"("]")"}};
}

}  // namespace

const ToolFormat kQwenJsonFormat = tagged_format("qwen-json", false, {});
const ToolFormat kSmolLm3Format = tagged_format("smollm3", false, kTaggedCalls);
// A model that has only been told about the tags often forgets them.
const ToolFormat kGenericFormat = tagged_format("generic", true, kTaggedCalls);
const ToolFormat kLlamaFormat = {.name = "llama-3",
                                 .bare_starts = kJsonCallStarts,
                                 .expects_bare_calls = true,
                                 .silent_marker = "<|python_tag|>",
                                 .arguments_key = "parameters",
                                 .has_one_call_a_turn = true,
                                 .read_call = read_json_call,
                                 .call_rule = llama_rule};
const ToolFormat kPhiFormat = {.name = "phi-4",
                               .opener = "<|tool_call|>",
                               .closer = "<|/tool_call|>",
                               .call_start = "<|tool_call|>",
                               .bare_starts = kPhiCallStarts,
                               .result_opener = "<|tool_response|>",
                               .arguments_key = "arguments",
                               .past_calls = {{"<|tool_call|>[", ", ", "]<|/tool_call|>"}, write_object, "\n"},
                               .read_call = read_json_call,
                               .call_rule = listed_rule,
                               .list_rule = {R"("<|tool_call|>[")", R"("," " "?)", R"("]" "<|/tool_call|>"?)"}};
const ToolFormat kGraniteFormat = granite_format("");
const ToolFormat kFirstGraniteFormat = granite_format("tool_response");
const ToolFormat kNemotronFormat = {.name = "nemotron-2",
                                    .opener = "<TOOLCALL>",
                                    .closer = "</TOOLCALL>",
                                    .call_start = "<TOOLCALL>[",
                                    .bare_starts = kListStarts,
                                    .result_opener = "<TOOL_RESPONSE>",
                                    .arguments_key = "arguments",
                                    .read_call = read_json_call,
                                    .call_rule = listed_rule,
                                    .list_rule = {R"("\n"? "<TOOLCALL>[")", R"("," " "?)", R"("]</TOOLCALL>")"}};

}  // namespace hunch::text
