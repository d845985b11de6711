#include "hunch/chat.h"

#include "runtime/message_json.h"
#include "runtime/model_parts.h"
#include "runtime/reply_request.h"
#include "text/chat/chat_template.h"
#include "text/chat/model_variables.h"

namespace hunch {

struct ChatFormat::Impl {
  Impl(Model given_model, const std::optional<std::string>& given_source) : model(std::move(given_model)) {
    const Model::Parts& parts = model.parts();
    try {
      source = given_source ? *given_source : text::model_template(parts.file.metadata(), false);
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
  std::optional<text::ChatTemplate> parsed;
  std::optional<Error> fault;  // of the model's own template, which raw prompts do not need
};

ChatFormat::ChatFormat(const Model& model, const std::optional<std::string>& source)
    : impl_(std::make_shared<const Impl>(model, source)) {}

const std::string& ChatFormat::source() const { return impl_->source; }

std::string_view ChatFormat::name() const {
  return (impl_->parsed ? impl_->parsed->tool_format() : text::kGenericFormat).name;
}

std::string ChatFormat::render(const Chat& chat) const { return impl_->chat_template().render(chat); }

PreparedChat ChatFormat::prepare(const Chat& chat) const {
  text::Prompt prompt = impl_->chat_template().write(chat);
  return prepare_reply(impl_->model, chat, std::move(prompt.tokens), std::move(prompt.plan));
}

// The template is parsed at each use, so that a model with a broken one still takes raw prompts.
std::vector<Token> Model::tokenize_chat(std::span<const Message> messages) const {
  return ChatFormat(*this).prepare({json_text(messages_json(messages))}).request.prompt;
}

}  // namespace hunch
