#include "hunch/chat.h"

#include <map>

#include "api/model_parts.h"
#include "text/chat/chat_dialect.h"
#include "text/chat/chat_template.h"
#include "text/chat/model_variables.h"
#include "text/chat/reasoning_budget.h"
#include "text/chat/reply_grammar.h"
#include "text/chat/reply_parser.h"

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

struct ChatFormat::Impl {
  Impl(Model given_model, const std::optional<std::string>& given_source) : model(std::move(given_model)) {
    const Model::Parts& parts = model.parts();
    try {
      source = given_source ? *given_source : text::model_template(parts.file.metadata(), false);
      dialect = text::ChatDialect(given_source ? source : text::model_template(parts.file.metadata(), true));
      parsed.emplace(parts.file.metadata(), parts.tokenizer, given_source);
    } catch (const Error& error) {
      if (given_source) throw;
      fault.emplace(error);
    }
  }

  const text::ChatTemplate& chat_template() const {
    if (fault) throw Error(*fault);
    return *parsed;
  }

  Model model;
  std::string source;
  text::ChatDialect dialect{""};
  std::optional<text::ChatTemplate> parsed;
  std::optional<Error> fault;  // of the model's own template, which raw prompts do not need
};

ChatFormat::ChatFormat(const Model& model, const std::optional<std::string>& source)
    : impl_(std::make_shared<const Impl>(model, source)) {}

const std::string& ChatFormat::source() const { return impl_->source; }

std::string_view ChatFormat::name() const { return impl_->dialect.format().name; }

std::string ChatFormat::render(const Chat& chat) const {
  return impl_->chat_template().render(impl_->dialect.read(chat).conversation);
}

PreparedChat ChatFormat::prepare(const Chat& chat) const {
  const text::ChatTemplate& chat_template = impl_->chat_template();
  const Model::Parts& parts = impl_->model.parts();
  text::ChatDialect::Exchange exchange = impl_->dialect.read(chat);
  text::Prompt prompt = chat_template.write(exchange.conversation);
  text::ChatDialect::begin_reply(exchange, prompt.text);
  const text::ReplyPlan& plan = exchange.plan;

  Request request{.prompt = std::move(prompt.tokens)};
  const std::map<Token, std::string> markers = control_markers(plan, parts.tokenizer);
  for (const auto& marker : markers) request.shown_markers.push_back(marker.first);
  if (plan.is_bound) {
    const grammar::Grammar grammar = text::reply_grammar(plan, text::forces_call(chat.tool_choice), chat.output);
    request.constraint = parts.token_index().start(grammar, markers);
  }
  request.constraint =
      text::limit_reasoning(std::move(request.constraint), plan, chat.reasoning_budget, {impl_, &parts.tokenizer});
  return {std::move(request), text::make_reply_parser(std::move(exchange.plan))};
}

}  // namespace hunch
