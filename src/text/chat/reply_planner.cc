#include "text/chat/reply_planner.h"

#include "text/chat/fields.h"
#include "text/chat/tool_history.h"
#include "text/chat/tool_schema.h"
#include "text/chat/turn_openers.h"

namespace hunch::text {
namespace {

using jinja::reject;

void apply_choice(const ToolChoice& choice, ReplyPlan& plan, Conversation& conversation) {
  std::vector<Tool>& tools = plan.tools;
  if (choice.kind == ToolChoice::Kind::none) {
    // A model that sees tools calls them, and its call would be the answer.
    set_field(conversation.variables, "tools", jinja::Value::none());
    tools.clear();
  } else if (choice.kind == ToolChoice::Kind::named) {
    std::erase_if(tools, [&](const Tool& tool) { return tool.name != choice.name; });
    if (tools.empty()) reject("tool_choice names '{}', which is not among the tools", choice.name);
    plan.allows_parallel_calls = false;
  } else if (choice.kind == ToolChoice::Kind::required && tools.empty()) {
    reject("tool_choice requires a call, but there are no tools");
  }
}

// The small models distilled from DeepSeek-R1 have its template, but neither its markers of calls nor their training.
const ToolFormat& format_of_model(std::string_view source, const Tokenizer& tokenizer) {
  const ToolFormat& format = find_tool_format(source);
  if (!format.has_sections || !needs_tools_described(format, source)) return format;
  return tokenizer.encode(format.opener, {.add_special = false}).size() == 1 ? format : kGenericFormat;
}

}  // namespace

ReplyPlanner::ReplyPlanner(std::string_view template_source, const Tokenizer& tokenizer)
    : format_(&format_of_model(template_source, tokenizer)),
      reasoning_(format_->messages ? format_->messages->reasoning : find_reasoning_markers(template_source)),
      thought_ending_(reasoning_ && !format_->messages ? find_thought_ending(template_source, *reasoning_)
                                                       : ThoughtEnding{}),
      turn_openers_(find_turn_openers(template_source, tokenizer)) {}

ReplyPlan ReplyPlanner::plan(const Chat& chat, Conversation& conversation) const {
  ReplyPlan plan = {.format = format_,
                    .reasoning = reasoning_.value_or(kThinkTags),
                    .thought_ending = thought_ending_,
                    .template_reasons = reasoning_.has_value(),
                    .tools = read_tools(conversation, *format_),
                    .allows_parallel_calls = chat.parallel_tool_calls,
                    .is_bound = forces_call(chat.tool_choice) || chat.output.kind != OutputFormat::Kind::text,
                    .turn_openers = turn_openers_};
  if (plan.is_bound && conversation.continues_last_turn)
    reject("a continued message cannot be given an output format or a forced tool call");
  apply_choice(chat.tool_choice, plan, conversation);
  // The first revision of SmolLM3's template knows the tools only by this name.
  if (format_ == &kSmolLm3Format && !plan.tools.empty())
    set_field(conversation.variables, "xml_tools", field(conversation.variables, "tools"));
  return plan;
}

void ReplyPlanner::begin_reply(ReplyPlan& plan, const Conversation& conversation, std::string_view prompt) const {
  if (plan.format->messages) {
    plan.continues = conversation.continues_last_turn;
    plan.start = plan.continues ? ReplyStart::answer : ReplyStart::undecided;
    return;
  }
  const std::string_view continued = conversation.continues_last_turn ? conversation.turns.back().content().view() : "";
  plan.continues = !continued.empty();
  plan.start = find_reply_start(prompt, continued, plan.reasoning);
  plan.line_ends_in_prompt = static_cast<int>(prompt.size() - (prompt.find_last_not_of('\n') + 1));
}

std::string marker_spellings(const ReplyPlan& plan) {
  const ToolFormat& format = *plan.format;
  const ReasoningMarkers& reasoning = plan.reasoning;
  std::string text(format.messages ? format.messages->markers : "");
  text.append(reasoning.open).append(reasoning.close).append(reasoning.answer_open).append(reasoning.answer_close);
  if (!plan.tools.empty())
    text.append(format.opener).append(format.closer).append(format.silent_marker).append(format.inner_markers);
  return text;
}

}  // namespace hunch::text
