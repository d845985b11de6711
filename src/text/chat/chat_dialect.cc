#include "text/chat/chat_dialect.h"

#include "text/chat/fields.h"
#include "text/chat/formats/harmony.h"
#include "text/chat/tool_definitions.h"
#include "text/chat/tool_history.h"

namespace hunch::text {
namespace {

using jinja::reject;

void apply_choice(const ToolChoice& choice, ChatDialect::Exchange& exchange) {
  std::vector<Tool>& tools = exchange.plan.tools;
  if (choice.kind == ToolChoice::Kind::none) {
    // A model that sees tools calls them, and its call would be the answer.
    set_field(exchange.conversation.variables, "tools", jinja::Value::none());
    tools.clear();
  } else if (choice.kind == ToolChoice::Kind::named) {
    std::erase_if(tools, [&](const Tool& tool) { return tool.name != choice.name; });
    if (tools.empty()) reject("tool_choice names '{}', which is not among the tools", choice.name);
    exchange.plan.allows_parallel_calls = false;
  } else if (choice.kind == ToolChoice::Kind::required && tools.empty()) {
    reject("tool_choice requires a call, but there are no tools");
  }
}

}  // namespace

ChatDialect::ChatDialect(std::string_view template_source)
    : format_(&find_tool_format(template_source)),
      reasoning_(format_ == &kHarmonyFormat ? kAnalysisChannel : find_reasoning_markers(template_source)),
      knows_developer_(template_source.find("developer") != std::string_view::npos) {}

ChatDialect::Exchange ChatDialect::read(const Chat& chat) const {
  Exchange exchange{read_conversation(ChatRequest{.messages_json = chat.messages_json,
                                                  .tools_json = chat.tools_json,
                                                  .template_kwargs_json = chat.template_kwargs_json,
                                                  .add_generation_prompt = chat.add_generation_prompt,
                                                  .continue_final_message = chat.continue_final_message})};
  exchange.conversation.pins_late_instructions = true;
  exchange.plan = {.format = format_,
                   .reasoning = reasoning_.value_or(kThinkTags),
                   .template_reasons = reasoning_.has_value(),
                   .tools = read_tools(exchange.conversation, format_->sorts_keys),
                   .allows_parallel_calls = chat.parallel_tool_calls,
                   .is_bound = forces_call(chat.tool_choice) || chat.output.kind != OutputFormat::Kind::text};
  if (exchange.plan.is_bound && chat.continue_final_message)
    reject("a continued message cannot be given an output format or a forced tool call");
  apply_choice(chat.tool_choice, exchange);
  // A template that takes any role would write one that its model has never seen.
  for (Turn& turn : exchange.conversation.turns) {
    if (!knows_developer_ && turn.role() == "developer") turn.set_role("system");
  }
  fit_tool_history(exchange.conversation, *format_);
  return exchange;
}

void ChatDialect::begin_reply(Exchange& exchange, std::string_view prompt) {
  const Conversation& conversation = exchange.conversation;
  ReplyPlan& plan = exchange.plan;
  if (plan.format == &kHarmonyFormat) {
    plan.continues = conversation.continues_last_turn;
    plan.start = plan.continues ? ReplyStart::answer : ReplyStart::undecided;
    return;
  }
  const std::string_view continued = conversation.continues_last_turn ? conversation.turns.back().content().view() : "";
  plan.continues = !continued.empty();
  plan.start = find_reply_start(prompt, continued, plan.reasoning);
}

std::string marker_spellings(const ReplyPlan& plan) {
  const ToolFormat& format = *plan.format;
  if (&format == &kHarmonyFormat) return std::string(kHarmonyMarkers);
  std::string text = std::string(plan.reasoning.open).append(plan.reasoning.close);
  if (!plan.tools.empty())
    text.append(format.opener).append(format.closer).append(format.silent_marker).append(format.raw_quote);
  return text;
}

}  // namespace hunch::text
