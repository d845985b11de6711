// Muse's messages go to `self`, which is reasoning, to `user`, or to a tool:
// <|start|>assistant to=tide_times<|message|><atem:function_calls> <atem:invoke name="tide_times">
// <atem:parameter name="port">Brest</atem:parameter> </atem:invoke> </atem:function_calls><|eot|>

#include <fmt/core.h>

#include "text/chat/formats/message_parser.h"
#include "text/chat/formats/tagged_reader.h"

namespace hunch::text {
namespace {

constexpr std::string_view kAtemOpener = "<atem:function_calls>";
constexpr std::string_view kMuseHeaderStarts[] = {MessageParser::kStart, MessageParser::kRecipient,
                                                  MessageParser::kMessage};
constexpr std::string_view kMuseBodyEnds[] = {"<|eom|>", "<|eot|>", MessageParser::kStart};
constexpr TagSyntax kAtemTags = {.call_open = "<atem:invoke name=\"",
                                 .name_close = "\">",
                                 .call_close = "</atem:invoke>",
                                 .key_open = "<atem:parameter name=\"",
                                 .key_close = "\">",
                                 .value_close = "</atem:parameter>"};

class MuseParser : public MessageParser {
 public:
  explicit MuseParser(ReplyPlan plan) : MessageParser(std::move(plan), kMuseHeaderStarts, kMuseBodyEnds) {}

 private:
  bool is_reasoning(std::string_view header) const override { return word_after(header, kRecipient) == "self"; }

  // The call names its tool once more, and that name counts: the model may even address its call to the user.
  bool begin_call(std::string_view header) override {
    const std::string_view recipient = word_after(header, kRecipient);
    const bool is_tool = stream_.plan.find_tool(recipient) != nullptr;
    const bool is_for_user = !is_tool && (recipient.empty() || recipient == "user");
    if ((!is_tool && recipient == "self") || (is_for_user && stream_.plan.is_bound)) return true;
    const Match opener = stream_.in.skip_space() ? stream_.in.accept(kAtemOpener) : Match::maybe;
    if (opener == Match::yes)
      call_ = read_tagged_call(stream_, {.is_bare = is_for_user, .next_markers = kMuseBodyEnds}, kAtemTags);
    return opener != Match::maybe;
  }
};

std::unique_ptr<ReplyParser> make_muse_parser(ReplyPlan plan) { return std::make_unique<MuseParser>(std::move(plan)); }

// In free text the header is free too.
std::string muse_rule(const Tool& tool, CallRules& rules) {
  return fmt::format(R"({} "<atem:function_calls>\n" {} "\n</atem:function_calls>")",
                     rules.is_in_free_text() ? "" : grammar::gbnf_literal(" to=" + tool.name + "<|message|>"),
                     tagged_call_rule(tool, kAtemTags, rules));
}

constexpr MessageFormat kMuseMessages = {.reasoning = {"to=self<|message|>", "<|eom|>"},
                                         .reasoning_lead = R"(" ")",
                                         .markers = "<|start|><|message|><|eom|>",
                                         .answer = " to=user<|message|>",
                                         .answer_rule = R"(" to=user"? "<|message|>")",
                                         .make_parser = make_muse_parser};

}  // namespace

const ToolFormat kMuseFormat = {.name = "muse",
                                .opener = kAtemOpener,
                                .closer = "</atem:function_calls>",
                                .call_start = kAtemOpener,
                                .names_parameters = true,
                                .messages = &kMuseMessages,
                                .call_rule = muse_rule,
                                .list_rule = {.between = R"("<|eom|><|start|>assistant")"}};

}  // namespace hunch::text
