#include "runtime/reply_request.h"

#include <map>

#include "base/repeatable_parser.h"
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

// What the replies to one chat have in common.
struct ReplyRecipe {
  std::shared_ptr<const Model> model;
  text::ReplyPlan plan;
  std::map<Token, std::string> markers;
  int reasoning_budget;
  std::optional<grammar::Grammar> grammar;

  std::shared_ptr<const Constraint> start_constraint() const {
    const Model::Parts& parts = model->parts();
    return text::limit_reasoning(grammar ? parts.token_index().start(*grammar, markers) : nullptr, plan,
                                 reasoning_budget, {model, &parts.tokenizer});
  }
};

class RecipeParser final : public RepeatableParser {
 public:
  explicit RecipeParser(std::shared_ptr<const ReplyRecipe> recipe)
      : recipe_(std::move(recipe)), parser_(text::make_reply_parser(recipe_->plan)) {}

  std::vector<ReplyDelta> feed(std::string_view text) override { return parser_->feed(text); }
  std::vector<ReplyDelta> finish(FinishReason reason) override { return parser_->finish(reason); }
  PreparedChat for_another_reply() const override {
    return {{.constraint = recipe_->start_constraint()}, std::make_unique<RecipeParser>(recipe_)};
  }

 private:
  const std::shared_ptr<const ReplyRecipe> recipe_;
  const std::unique_ptr<ReplyParser> parser_;
};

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
  std::optional<grammar::Grammar> grammar;
  if (plan.is_bound || plan.has_strict_tool())
    grammar = text::reply_grammar(plan, text::forces_call(chat.tool_choice), chat.output);
  const auto recipe = std::make_shared<const ReplyRecipe>(ReplyRecipe{
      std::make_shared<const Model>(model), std::move(plan), markers, chat.reasoning_budget, std::move(grammar)});
  request.constraint = recipe->start_constraint();
  return {std::move(request), std::make_unique<RecipeParser>(recipe)};
}

}  // namespace hunch
