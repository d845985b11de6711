#include "hunch/chat.h"

#include "api/model_parts.h"
#include "api/reply_request.h"
#include "text/chat/chat_template.h"
#include "text/chat/model_variables.h"
#include "text/chat/reply_planner.h"
#include "text/chat/tool_definitions.h"
#include "text/chat/tool_history.h"

namespace hunch {

struct ChatFormat::Impl {
  Impl(Model given_model, const std::optional<std::string>& given_source)
      : model(std::move(given_model)), planner("", model.parts().tokenizer) {
    const Model::Parts& parts = model.parts();
    try {
      source = given_source ? *given_source : text::model_template(parts.file.metadata(), false);
      planner = text::ReplyPlanner(given_source ? source : text::model_template(parts.file.metadata(), true),
                                   parts.tokenizer);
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

  std::pair<text::Conversation, text::ReplyPlan> read(const Chat& chat) const {
    text::Conversation conversation =
        text::read_conversation({.messages_json = chat.messages_json,
                                 .tools_json = chat.tools_json,
                                 .template_kwargs_json = chat.template_kwargs_json,
                                 .add_generation_prompt = chat.add_generation_prompt,
                                 .continue_final_message = chat.continue_final_message.value_or(false)});
    conversation.pins_late_instructions = true;
    text::complete_tool_definitions(conversation);
    text::ReplyPlan plan = planner.plan(chat, conversation);
    // A template that takes any role would write one that its model has never seen.
    for (text::Turn& turn : conversation.turns) {
      if (source.find("developer") == source.npos && turn.role() == "developer") turn.set_role("system");
    }
    text::fit_tool_history(conversation, planner.format());
    return {std::move(conversation), std::move(plan)};
  }

  Model model;
  std::string source;
  text::ReplyPlanner planner;
  std::optional<text::ChatTemplate> parsed;
  std::optional<Error> fault;  // of the model's own template, which raw prompts do not need
};

ChatFormat::ChatFormat(const Model& model, const std::optional<std::string>& source)
    : impl_(std::make_shared<const Impl>(model, source)) {}

const std::string& ChatFormat::source() const { return impl_->source; }

std::string_view ChatFormat::name() const { return impl_->planner.format().name; }

std::string ChatFormat::render(const Chat& chat) const {
  return impl_->chat_template().render(impl_->read(chat).first);
}

PreparedChat ChatFormat::prepare(const Chat& chat) const {
  const text::ChatTemplate& chat_template = impl_->chat_template();
  auto [conversation, plan] = impl_->read(chat);
  text::Prompt prompt = chat_template.write(conversation);
  impl_->planner.begin_reply(plan, conversation, prompt.text);
  return prepare_reply(impl_->model, chat, std::move(prompt.tokens), std::move(plan));
}

}  // namespace hunch
