// gpt-oss's messages have a header that names their channel and, for a call, their recipient:
// <|start|>assistant<|channel|>commentary to=functions.tide_times json<|message|>{"port": "Brest"}<|call|>

#include <fmt/core.h>

#include "text/chat/call_rules.h"
#include "text/chat/formats/message_parser.h"

namespace hunch::text {
namespace {

constexpr std::string_view kChannel = "<|channel|>";
constexpr std::string_view kFunctions = "functions.";
constexpr std::string_view kHeaderStarts[] = {MessageParser::kStart, kChannel, MessageParser::kRecipient};
// A new header also ends a message, for a model that forgets to.
constexpr std::string_view kBodyEnds[] = {"<|end|>", "<|call|>", "<|return|>", MessageParser::kStart, kChannel};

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

class HarmonyParser : public MessageParser {
 public:
  explicit HarmonyParser(ReplyPlan plan) : MessageParser(std::move(plan), kHeaderStarts, kBodyEnds) {}

 private:
  bool is_reasoning(std::string_view header) const override {
    return called_tool(header).empty() && word_after(header, kChannel) == "analysis";
  }

  bool begin_call(std::string_view header) override {
    if (const std::string_view name = called_tool(header); !name.empty())
      call_ = std::make_unique<BodyReader>(stream_, name);
    return true;
  }

  // Empty if the recipient is no function.
  std::string_view called_tool(std::string_view header) const {
    std::string_view recipient = word_after(header, kRecipient);
    if (stream_.plan.find_tool(recipient)) return recipient;
    if (stream_.plan.tools.empty() || !recipient.starts_with(kFunctions)) return {};
    recipient.remove_prefix(kFunctions.size());
    return is_tool_name(recipient) ? recipient : std::string_view();
  }
};

// The template puts the recipient before the channel, and the model usually after it.
std::string harmony_rule(const Tool& tool, CallRules& rules) {
  return fmt::format(R"(({0} {1} | {1} {0}) (" " "<|constrain|>"? "json")? "<|message|>" {2})",
                     grammar::gbnf_literal(" to=functions." + tool.name),
                     R"("<|channel|>" ("commentary" | "analysis"))", rules.arguments(tool));
}

std::unique_ptr<ReplyParser> make_harmony_parser(ReplyPlan plan) {
  return std::make_unique<HarmonyParser>(std::move(plan));
}

constexpr MessageFormat kHarmonyMessages = {.reasoning = {"<|channel|>analysis<|message|>", "<|end|>"},
                                            .markers = "<|start|><|channel|><|constrain|><|message|><|end|>",
                                            .answer = "<|channel|>final<|message|>",
                                            .answer_rule = R"("<|channel|>final" " <|constrain|>json"? "<|message|>")",
                                            .make_parser = make_harmony_parser};

}  // namespace

const ToolFormat kHarmonyFormat = {.name = "gpt-oss",
                                   .call_start = " to=functions.",
                                   .has_one_call_a_turn = true,
                                   .messages = &kHarmonyMessages,
                                   .call_rule = harmony_rule};

}  // namespace hunch::text
