#include "text/chat/formats/harmony.h"

#include <fmt/core.h>

#include "text/chat/call_rules.h"
#include "text/chat/scanning_parser.h"

namespace hunch::text {
namespace {

constexpr std::string_view kStart = "<|start|>";
constexpr std::string_view kChannel = "<|channel|>";
constexpr std::string_view kRecipient = "to=";
constexpr std::string_view kMessage = "<|message|>";
constexpr std::string_view kFunctions = "functions.";
// A new header also ends a message, for a model that forgets to.
constexpr std::string_view kBodyEnds[] = {"<|end|>", "<|call|>", "<|return|>", kStart, kChannel};
constexpr size_t kMaxHeaderBytes = kMaxToolNameBytes + 128;

std::string_view word_after(std::string_view header, std::string_view label) {
  const size_t at = header.find(label);
  if (at == header.npos) return {};
  header.remove_prefix(at + label.size());
  return header.substr(0, header.find_first_of(" <\n"));
}

class BodyReader : public CallReader {
 public:
  BodyReader(ReplyStream& stream, std::string_view name) : CallReader(stream, {.next_markers = kBodyEnds}) {
    set_name(name);
  }

 private:
  Progress step() override {
    if (!is_open_) {
      if (!in_.skip_space()) return Progress::waiting;
      is_open_ = in_.rest().starts_with('{');
    }
    const Progress progress = is_open_ ? copy_arguments(copier_) : Progress::broken;
    return progress == Progress::done ? end_body({}, true) : progress;
  }

  JsonCopier copier_;
  bool is_open_ = false;
};

class HarmonyParser : public ScanningParser {
 public:
  explicit HarmonyParser(ReplyPlan plan) : ScanningParser(std::move(plan)), is_at_header_(!stream_.plan.continues) {}

 private:
  bool step() override {
    if (is_over_) drop(std::string_view::npos);
    return !is_over_ && (is_at_header_ ? read_header() : read_body());
  }

  // The rest of a garbled call may quote other calls, which must not be made.
  void end_call(Outcome outcome) override {
    write_marked();
    takes_calls_ &= outcome != Outcome::garbled;
  }

  bool is_in_markup() const override { return is_at_header_ && stream_.in.rest().starts_with("<|"); }

  bool read_header() {
    Scanner& in = stream_.in;
    if (!in.skip_space()) return false;
    const Match start = std::max({in.peek(kStart), in.peek(kChannel), in.peek(kRecipient)});
    if (start == Match::maybe) return false;
    const std::string_view window = in.rest().substr(0, kMaxHeaderBytes);
    const size_t length = start == Match::yes ? window.find(kMessage) : window.npos;
    if (start == Match::yes && length == window.npos && window.size() < kMaxHeaderBytes) return false;

    is_at_header_ = false;
    if (length == window.npos) {
      kind_ = Kind::content;
      if (start == Match::yes) in.take(1);  // or it would end the body at once
      return true;
    }
    const std::string_view header = window.substr(0, length);
    drop(length + kMessage.size());
    // The model has begun to write the user's message, or a tool's.
    const std::string_view role = word_after(header, kStart);
    is_over_ =
        role == "user" || role == "system" || role == "developer" || word_after(header, kRecipient) == "assistant";
    if (is_over_) return true;
    const std::string_view name = called_tool(word_after(header, kRecipient));
    const bool reasons = name.empty() && word_after(header, kChannel) == "analysis";
    // The first message's content is whole as it stands, spaces and all.
    if (reasons || stream_.out.has_content()) stream_.out.interrupt_text();
    kind_ = reasons ? Kind::reasoning : Kind::content;
    if (!name.empty() && takes_calls_) call_ = std::make_unique<BodyReader>(stream_, name);
    return true;
  }

  // Empty if the recipient is no function.
  std::string_view called_tool(std::string_view recipient) const {
    if (stream_.plan.find_tool(recipient)) return recipient;
    if (stream_.plan.tools.empty() || !recipient.starts_with(kFunctions)) return {};
    recipient.remove_prefix(kFunctions.size());
    return is_tool_name(recipient) ? recipient : std::string_view();
  }

  bool read_body() {
    // Under a grammar, only <|end|> ends the reasoning, and nothing ends the answer.
    const size_t ends = !stream_.plan.is_bound ? std::size(kBodyEnds) : kind_ == Kind::reasoning ? 1 : 0;
    const std::string_view end = write_until(std::span(kBodyEnds).first(ends));
    if (end.empty()) return false;
    if (end != kStart && end != kChannel) drop(end.size());
    is_at_header_ = true;
    return true;
  }

  bool is_at_header_;
  bool takes_calls_ = true;
  bool is_over_ = false;
};

// The template puts the recipient before the channel, and the model usually after it.
std::string harmony_rule(const Tool& tool, CallRules& rules) {
  return fmt::format(R"(({0} {1} | {1} {0}) (" " "<|constrain|>"? "json")? "<|message|>" {2})",
                     grammar::gbnf_literal(" to=functions." + tool.name),
                     R"("<|channel|>" ("commentary" | "analysis"))", rules.arguments(tool));
}

}  // namespace

const ToolFormat kHarmonyFormat = {
    .name = "gpt-oss", .call_start = " to=functions.", .has_one_call_a_turn = true, .call_rule = harmony_rule};

std::unique_ptr<ReplyParser> make_harmony_parser(ReplyPlan plan) {
  return std::make_unique<HarmonyParser>(std::move(plan));
}

}  // namespace hunch::text
