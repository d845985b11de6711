#include "text/chat/chat_template.h"

#include <algorithm>
#include <set>

#include "text/chat/conversation.h"
#include "text/chat/model_variables.h"
#include "text/chat/prompt.h"
#include "text/jinja/strings.h"

namespace hunch::text {
namespace {

using jinja::Origin;

// The user-defined tokens that the template writes itself, such as gpt-oss's <|start|>.
std::set<Token> find_markers(std::string_view source, const Tokenizer& tokenizer) {
  std::set<Token> markers;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    const std::string_view text = tokenizer.text(token);
    if (tokenizer.type(token) == TokenType::user_defined && !jinja::strip(text, jinja::Side::left).empty() &&
        jinja::find(source, text) != source.npos) {
      markers.insert(token);
    }
  }
  return markers;
}

struct LoadedTemplate {
  LoadedTemplate(std::string_view source, const Tokenizer& tokenizer)
      : parsed(source), markers(find_markers(source, tokenizer)) {}

  jinja::Template parsed;
  std::set<Token> markers;
};

}  // namespace

class ChatTemplate::Impl {
 public:
  Impl(std::string_view source, std::string_view tool_source, const Tokenizer& tokenizer)
      : tokenizer_(tokenizer), usual_(source, tokenizer) {
    try {
      if (tool_source != source) for_tools_.emplace(tool_source, tokenizer);
    } catch (const Error& error) {
      tool_template_error_.emplace(error);
    }
  }

  jinja::Text render(Conversation conversation) const {
    add_token_texts(tokenizer_, conversation.variables);
    return write_prompt(choose(conversation).parsed, conversation);
  }

  Prompt write(const Conversation& conversation) const {
    const jinja::Text prompt = render(conversation);
    const std::set<Token>& markers = choose(conversation).markers;
    const auto is_guarded = [&](Token token, size_t offset) {
      const Origin origin = prompt.origin(offset, tokenizer_.text(token).size());
      if (tokenizer_.type(token) != TokenType::user_defined) return origin != Origin::trusted;
      // An assistant's own reply may hold user-defined markers, such as <think>, which it wrote as tokens.
      return origin == Origin::request && markers.contains(token);
    };
    // One pass over the whole text, so that words still merge across the edge of a message.
    std::vector<Token> tokens = tokenizer_.encode(prompt.view(), {.add_special = false}, is_guarded);
    const auto bos = tokenizer_.token_for(Role::bos);
    const auto after_bos = std::find_if(tokens.begin(), tokens.end(), [&](Token token) { return token != bos; });
    if (after_bos != tokens.begin()) tokens.erase(tokens.begin() + 1, after_bos);
    return {std::string(prompt.view()), std::move(tokens)};
  }

 private:
  const LoadedTemplate& choose(const Conversation& conversation) const {
    if (!has_tools(conversation.variables)) return usual_;
    if (tool_template_error_) throw Error(*tool_template_error_);
    return for_tools_ ? *for_tools_ : usual_;
  }

  const Tokenizer& tokenizer_;
  LoadedTemplate usual_;
  std::optional<LoadedTemplate> for_tools_;
  std::optional<Error> tool_template_error_;  // fails only the requests that have tools
};

ChatTemplate::ChatTemplate(const gguf::Metadata& metadata, const Tokenizer& tokenizer,
                           std::optional<std::string_view> source)
    : impl_(std::make_shared<const Impl>(source ? *source : model_template(metadata, false),
                                         source ? *source : model_template(metadata, true), tokenizer)) {}

std::string ChatTemplate::render(std::span<const Message> messages) const {
  return std::string(impl_->render(read_conversation(messages)).view());
}

std::string ChatTemplate::render(const ChatRequest& request) const {
  return std::string(impl_->render(read_conversation(request)).view());
}

std::string ChatTemplate::render(const Conversation& conversation) const {
  return std::string(impl_->render(conversation).view());
}

std::vector<Token> ChatTemplate::encode(std::span<const Message> messages) const {
  return impl_->write(read_conversation(messages)).tokens;
}

std::vector<Token> ChatTemplate::encode(const ChatRequest& request) const {
  return impl_->write(read_conversation(request)).tokens;
}

Prompt ChatTemplate::write(const Conversation& conversation) const { return impl_->write(conversation); }

}  // namespace hunch::text
