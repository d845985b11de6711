#include "runtime/reply_request.h"

#include <map>

#include "runtime/model_parts.h"
#include "text/chat/reasoning_budget.h"
#include "text/chat/reply_grammar.h"
#include "text/chat/reply_parser.h"
#include "text/chat/reply_planner.h"

namespace hunch {
namespace {

// The control tokens among the plan's markers. Other tokens are spelled out anyway.
std::map<Token, std::string> control_markers(const text::ReplyPlan& plan, const text::Tokenizer& tokenizer) {
  std::map<Token, std::string> markers;
  for (const Token token : tokenizer.encode(text::marker_spellings(plan), {.add_special = false})) {
    if (tokenizer.type(token) == text::TokenType::control && !tokenizer.ends_generation(token))
      markers.emplace(token, tokenizer.text(token));
  }
  return markers;
}

}  // namespace

std::shared_ptr<const Constraint> constrain(const Model& model, const OutputFormat& format) {
  const std::optional<grammar::Grammar> grammar = text::output_grammar(format);
  return grammar ? model.parts().token_index().start(*grammar) : nullptr;
}

PreparedChat prepare_reply(const Model& model, const Chat& chat, std::vector<Token> prompt, text::ReplyPlan plan) {
  const Model::Parts& parts = model.parts();
  Request request{.prompt = std::move(prompt)};
  request.stop_tokens = plan.turn_openers;
  const std::map<Token, std::string> markers = control_markers(plan, parts.tokenizer);
  for (const auto& marker : markers) request.shown_markers.push_back(marker.first);
  if (plan.is_bound || plan.has_strict_tool()) {
    const grammar::Grammar grammar = text::reply_grammar(plan, text::forces_call(chat.tool_choice), chat.output);
    request.constraint = parts.token_index().start(grammar, markers);
  }
  request.constraint = text::limit_reasoning(std::move(request.constraint), plan, chat.reasoning_budget,
                                             {std::make_shared<const Model>(model), &parts.tokenizer});
  return {std::move(request), text::make_reply_parser(std::move(plan))};
}

}  // namespace hunch
