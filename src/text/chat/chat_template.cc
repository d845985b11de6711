#include "text/chat/chat_template.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "text/jinja/strings.h"
#include "text/jinja/template.h"

namespace hunch::text {
namespace {

using jinja::Origin;
using jinja::Value;

constexpr std::string_view kRoles[] = {"system", "developer", "user", "assistant", "tool"};

constexpr std::pair<std::string_view, Role> kTokenVariables[] = {
    {"bos_token", Role::bos},       {"eos_token", Role::eos},     {"unk_token", Role::unknown},
    {"sep_token", Role::separator}, {"pad_token", Role::padding}, {"mask_token", Role::mask},
};

// The role is checked and then trusted, because some templates build a marker from it.
Value to_value(const Message& message) {
  if (std::find(std::begin(kRoles), std::end(kRoles), message.role) == std::end(kRoles)) {
    fail(ErrorKind::invalid_argument, "unknown role '{}': use system, developer, user, assistant or tool",
         message.role);
  }
  const Origin origin = message.role == "assistant" ? Origin::assistant : Origin::request;
  return Value::dict({{Value::string("role"), Value::string(message.role)},
                      {Value::string("content"), Value::string(message.content, origin)}});
}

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

}  // namespace

class ChatTemplate::Impl {
 public:
  Impl(std::string_view source, const Tokenizer& tokenizer)
      : tokenizer_(tokenizer), template_(source), markers_(find_markers(source, tokenizer)) {}

  jinja::Text render(std::span<const Message> messages) const {
    if (messages.empty()) fail(ErrorKind::invalid_argument, "the conversation has no messages");
    jinja::Items turns;
    for (const Message& message : messages) turns.push_back(to_value(message));
    jinja::Variables variables = {{"messages", Value::list(std::move(turns))},
                                  {"tools", Value::none()},
                                  {"documents", Value::none()},
                                  {"add_generation_prompt", Value::boolean(true)}};
    for (const auto& [name, role] : kTokenVariables) {
      if (const auto token = tokenizer_.token_for(role))
        variables.emplace(name, Value::string(tokenizer_.text(*token)));
    }
    return template_.render(variables);
  }

  std::vector<Token> encode(std::span<const Message> messages) const {
    const jinja::Text prompt = render(messages);
    // One pass over the whole text, so that words still merge across the edge of a message.
    std::vector<Token> tokens =
        tokenizer_.encode(prompt.view(), {.add_special = false}, [&](Token token, size_t offset) {
          return is_guarded(token, prompt.origin(offset, tokenizer_.text(token).size()));
        });
    const auto bos = tokenizer_.token_for(Role::bos);
    const auto after_bos = std::find_if(tokens.begin(), tokens.end(), [&](Token token) { return token != bos; });
    if (after_bos != tokens.begin()) tokens.erase(tokens.begin() + 1, after_bos);
    return tokens;
  }

 private:
  // An assistant's own reply may hold user-defined markers, such as <think>, which it wrote as tokens.
  bool is_guarded(Token token, Origin origin) const {
    if (tokenizer_.type(token) != TokenType::user_defined) return origin != Origin::trusted;
    return origin == Origin::request && markers_.contains(token);
  }

  const Tokenizer& tokenizer_;
  jinja::Template template_;
  std::set<Token> markers_;
};

ChatTemplate::ChatTemplate(const gguf::Metadata& metadata, const Tokenizer& tokenizer) {
  const std::string_view source = metadata.string("tokenizer.chat_template").value_or("");
  if (source.empty()) fail(ErrorKind::unsupported, "the model has no chat template");
  impl_ = std::make_shared<const Impl>(source, tokenizer);
}

std::string ChatTemplate::render(std::span<const Message> messages) const {
  return std::string(impl_->render(messages).view());
}

std::vector<Token> ChatTemplate::encode(std::span<const Message> messages) const { return impl_->encode(messages); }

}  // namespace hunch::text
