// Calls that stand in a section, each with its name before a marker and its arguments in JSON behind it:
// DeepSeek V3  <｜tool▁call▁begin｜>function<｜tool▁sep｜>tide_times ```json {"port": "Brest"} ```<｜tool▁call▁end｜>
// and V3.1     <｜tool▁call▁begin｜>tide_times<｜tool▁sep｜>{"port": "Brest"}<｜tool▁call▁end｜>
// Kimi K2      <|tool_call_begin|>functions.tide_times:0<|tool_call_argument_begin|>{"port": "Brest"}<|tool_call_end|>

#include <fmt/core.h>

#include <array>

#include "text/chat/call_rules.h"
#include "text/chat/fields.h"
#include "text/chat/formats/json_calls.h"

namespace hunch::text {
namespace {

using enum Progress;
using grammar::gbnf_literal;

struct SectionSyntax {
  std::string_view call_open;
  std::string_view separator;
  std::string_view call_close;
};

constexpr SectionSyntax kDeepSeekCall = {"<｜tool▁call▁begin｜>", "<｜tool▁sep｜>", "<｜tool▁call▁end｜>"};
constexpr SectionSyntax kKimiCall = {"<|tool_call_begin|>", "<|tool_call_argument_begin|>", "<|tool_call_end|>"};
constexpr std::string_view kKimiNamespace = "functions.";

// Reads both of DeepSeek's forms, since a model does not always write the one that its template does.
class SectionCallReader : public CallReader {
 public:
  SectionCallReader(ReplyStream& stream, const CallStart& start, const SectionSyntax& syntax)
      : CallReader(stream, start), syntax_(syntax), markup_{"{", "}", "\"", syntax.call_close} {}

 private:
  enum class Next { call, head, separator, name, fence, language, brace, arguments, fence_end, call_end, next_call };

  Progress step() override {
    switch (next_) {
      case Next::call:
        return advance(progress_of(accept(syntax_.call_open)), next_, Next::head);
      case Next::head:
        return advance(read_word(head_), next_, Next::separator);
      case Next::separator:
        return advance(progress_of(accept(syntax_.separator)), next_, Next::name);
      case Next::name:
        return advance(read_name(), next_, Next::fence);
      case Next::fence:
        return advance(skip(kCodeFence), next_, Next::language);
      case Next::language:
        return advance(skip("json"), next_, Next::brace);
      case Next::brace:
        return read_brace();
      case Next::arguments:
        return end_arguments(copy_arguments(copier_));
      case Next::fence_end:
        return advance(skip(kCodeFence), next_, Next::call_end);
      case Next::call_end:
        return advance(skip(syntax_.call_close), next_, Next::next_call);
      case Next::next_call:
        break;
    }
    return read_next_call();
  }

  Progress read_word(std::string& word) {
    const auto found = in_.skip_space() ? in_.peek_word("<{` \t\r\n") : std::nullopt;
    if (found) word = in_.take(found->size());
    return found ? done : waiting;
  }

  Progress read_name() {
    std::string late_name;
    if (head_ == "function" && read_word(late_name) == waiting) return waiting;
    return set_name(late_name.empty() ? name_in_id(head_) : late_name) ? done : broken;
  }

  // Kimi writes the call's id in place of its name.
  std::string_view name_in_id(std::string_view id) const {
    if (plan_.format->ids == CallIds::any) return id;
    const size_t last = id.find_last_not_of("0123456789");
    if (last != id.npos && id[last] == ':') id = id.substr(0, last);
    return id.substr(id.starts_with(kKimiNamespace) ? kKimiNamespace.size() : 0);
  }

  Progress read_brace() {
    if (!in_.skip_space()) return waiting;
    copier_ = JsonCopier();
    if (in_.rest().starts_with('{')) return advance(done, next_, Next::arguments);
    const Match is_empty = in_.peek(syntax_.call_close);
    if (is_empty == Match::yes) write_arguments("{");
    return end_arguments(progress_of(is_empty));
  }

  Progress end_arguments(Progress progress) {
    body_end_ = in_.position();
    return advance(progress, next_, Next::fence_end);
  }

  Progress read_next_call() {
    const Match next = in_.skip_space() ? in_.peek(syntax_.call_open) : Match::maybe;
    if (next == Match::maybe && !in_.has_ended()) return waiting;
    if (next == Match::yes) return advance(end_call(), next_, Next::call);
    in_.rewind(body_end_);
    return end_body({kCodeFence, syntax_.call_close}, true);
  }

  std::span<const std::string_view> inner_markup() const override { return markup_; }

  const SectionSyntax& syntax_;
  std::array<std::string_view, 4> markup_;
  Next next_ = Next::call;
  std::string head_;  // what stands before the separator
  JsonCopier copier_;
  size_t body_end_ = 0;
};

template <const SectionSyntax& kSyntax>
std::unique_ptr<CallReader> read_section(ReplyStream& stream, const CallStart& start) {
  return std::make_unique<SectionCallReader>(stream, start, kSyntax);
}

std::string fenced_rule(const Tool& tool, CallRules& rules) {
  return fmt::format(R"({} {} "\n```<｜tool▁call▁end｜>")",
                     gbnf_literal("<｜tool▁call▁begin｜>function<｜tool▁sep｜>" + tool.name + "\n```json\n"),
                     rules.arguments(tool));
}

std::string unfenced_rule(const Tool& tool, CallRules& rules) {
  return fmt::format(R"({} {} "<｜tool▁call▁end｜>")",
                     gbnf_literal("<｜tool▁call▁begin｜>" + tool.name + "<｜tool▁sep｜>"), rules.arguments(tool));
}

std::string kimi_rule(const Tool& tool, CallRules& rules) {
  return fmt::format(R"({} [0-9]{{1,6}} "<|tool_call_argument_begin|>" {} "<|tool_call_end|>")",
                     gbnf_literal("<|tool_call_begin|>functions." + tool.name + ':'), rules.arguments(tool));
}

template <bool kIsFenced>
void write_deepseek_call(const jinja::Value& name, const jinja::Value& arguments, jinja::Text& text) {
  text.append(kIsFenced ? "<｜tool▁call▁begin｜>function<｜tool▁sep｜>" : kDeepSeekCall.call_open);
  text.append(name.as_text());
  text.append(kIsFenced ? "\n```json\n" : kDeepSeekCall.separator);
  text.append(to_json(arguments));
  text.append(kIsFenced ? "\n```" : "");
  text.append(kDeepSeekCall.call_close);
}

// DeepSeek's own templates leave it to the system message to list the tools.
template <bool kIsFenced>
constexpr ToolFormat deepseek_format(std::string_view name, std::string_view how_to_call) {
  constexpr std::string_view kOpener = "<｜tool▁calls▁begin｜>", kCloser = "<｜tool▁calls▁end｜>";
  return {.name = name,
          .opener = kOpener,
          .closer = kCloser,
          .call_start = kOpener,
          .bare_starts = {&kDeepSeekCall.call_open, 1},
          .expects_bare_calls = true,
          .result_opener = "<｜tool▁output",
          .inner_markers = "<｜tool▁call▁begin｜><｜tool▁sep｜><｜tool▁call▁end｜>",
          .has_sections = true,
          .past_calls = {{kOpener, kIsFenced ? "\n" : "", kCloser}, write_deepseek_call<kIsFenced>},
          .how_to_call = how_to_call,
          .read_call = read_section<kDeepSeekCall>,
          .call_rule = kIsFenced ? fenced_rule : unfenced_rule};
}

constexpr ToolFormat kimi_format(CallIds ids) {
  return {.name = "kimi-k2",
          .opener = "<|tool_calls_section_begin|>",
          .closer = "<|tool_calls_section_end|>",
          .call_start = "<|tool_calls_section_begin|>",
          .bare_starts = {&kKimiCall.call_open, 1},
          .expects_bare_calls = true,
          .inner_markers = "<|tool_call_begin|><|tool_call_argument_begin|><|tool_call_end|>",
          .has_sections = true,
          .ids = ids,
          .read_call = read_section<kKimiCall>,
          .call_rule = kimi_rule};
}

}  // namespace

const ToolFormat kDeepSeekV3Format = deepseek_format<true>(
    "deepseek-v3",
    "To call tools, write exactly this, with each further call on a new line before the last marker:\n"
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>tool_name\n"
    "```json\n{\"argument_name\": \"value\"}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>\n"
    "If you need no tool, answer in plain text.");
const ToolFormat kDeepSeekV31Format = deepseek_format<false>(
    "deepseek-v3.1",
    "To call tools, write exactly this, with any further calls right before the last marker:\n"
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>tool_name<｜tool▁sep｜>{\"argument_name\": \"value\"}"
    "<｜tool▁call▁end｜><｜tool▁calls▁end｜>\n"
    "If you need no tool, answer in plain text.");
const ToolFormat kKimiFormat = kimi_format(CallIds::numbered);
const ToolFormat kFirstKimiFormat = kimi_format(CallIds::numbered_in_turn);

}  // namespace hunch::text
