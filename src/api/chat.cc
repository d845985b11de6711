#include "hunch/chat.h"

#include <algorithm>

#include "base/json_reader.h"
#include "hub/library/ollama.h"
#include "runtime/chat_images.h"
#include "runtime/message_json.h"
#include "runtime/model_parts.h"
#include "runtime/reply_request.h"
#include "text/chat/chat_template.h"
#include "text/chat/model_variables.h"

namespace hunch {
namespace {

// The Modelfile's system message comes first, unless the chat opens with its own, and then the Modelfile's messages.
Chat with_stored_messages(Chat chat, const Modelfile& modelfile) {
  if (chat.messages_json.empty()) return chat;
  auto messages = parse_json<OrderedJson>(chat.messages_json, "messages", kMessagesJsonRules);
  if (!messages.is_array() || messages.empty()) return chat;
  const auto first_turn = std::find_if(messages.begin(), messages.end(), [](const OrderedJson& message) {
    const auto role = message.find("role");
    return role == message.end() || (*role != "system" && *role != "developer");
  });
  std::vector<Message> stored = modelfile.messages;
  if (first_turn == messages.begin() && !modelfile.system.empty())
    stored.insert(stored.begin(), {"system", modelfile.system});
  const OrderedJson added = messages_json(stored);
  messages.insert(first_turn, added.begin(), added.end());
  chat.messages_json = json_text(messages);
  return chat;
}

// Calls `use` with the whole conversation.
template <class Use>
auto with_whole_chat(const Chat& chat, const Modelfile& modelfile, const Use& use) {
  if (modelfile.system.empty() && modelfile.messages.empty()) return use(chat);
  try {
    return use(with_stored_messages(chat, modelfile));
  } catch (const Error&) {
    use(chat);  // if the fault is the caller's, this error numbers the messages as the caller does
    throw;
  }
}

}  // namespace

struct ChatFormat::Impl {
  Impl(Model given_model, const std::optional<std::string>& given_source) : model(std::move(given_model)) {
    const Model::Parts& parts = model.parts();
    try {
      const auto other = given_source ? given_source : hub::template_for(parts.modelfile, parts.file.metadata());
      source = other ? *other : text::model_template(parts.file.metadata(), false);
      parsed.emplace(parts.file.metadata(), parts.tokenizer, other,
                     parts.vision ? std::optional(parts.vision->settings().family) : std::nullopt);
    } catch (const Error& error) {
      if (given_source) throw;
      fault.emplace(error);
    }
  }

  const text::ChatTemplate& chat_template() const {
    model.expect(Purpose::generation);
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

std::string ChatFormat::render(const Chat& chat) const {
  const text::ChatTemplate& chat_template = impl_->chat_template();
  const ChatImages images(chat, impl_->model);
  return with_whole_chat(images.chat(), impl_->model.modelfile(),
                         [&](const Chat& whole) { return chat_template.render(whole, images.shapes()); });
}

PreparedChat ChatFormat::prepare(const Chat& chat) const {
  const text::ChatTemplate& chat_template = impl_->chat_template();
  const ChatImages images(chat, impl_->model);
  text::Prompt prompt = with_whole_chat(images.chat(), impl_->model.modelfile(),
                                        [&](const Chat& whole) { return chat_template.write(whole, images.shapes()); });
  PreparedChat prepared = prepare_reply(impl_->model, chat, std::move(prompt.tokens), std::move(prompt.plan));
  prepared.request.images = images.tiles_in(prompt.tiles);
  return prepared;
}

// The template is parsed at each use, so that a model with a broken one still takes raw prompts.
std::vector<Token> Model::tokenize_chat(std::span<const Message> messages) const {
  return ChatFormat(*this).prepare({json_text(messages_json(messages))}).request.prompt;
}

}  // namespace hunch
