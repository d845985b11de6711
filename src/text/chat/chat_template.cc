#include "text/chat/chat_template.h"

#include <algorithm>
#include <set>

#include "text/chat/conversation.h"
#include "text/chat/fields.h"
#include "text/chat/model_variables.h"
#include "text/chat/prompt.h"
#include "text/chat/reply_planner.h"
#include "text/chat/thinking_switch.h"
#include "text/chat/tool_history.h"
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

jinja::Dict trial_variables(const Tokenizer& tokenizer) {
  jinja::Dict variables;
  set_field(variables, "tools", jinja::Value::list({}));  // a template that is made for tools fails on none
  set_field(variables, "documents", jinja::Value::none());
  set_field(variables, "add_generation_prompt", jinja::Value::boolean(false));
  add_token_texts(tokenizer, variables);
  return variables;
}

struct LoadedTemplate {
  LoadedTemplate(std::string_view source, const Tokenizer& tokenizer, const ToolFormat& format)
      : parsed(source),
        traits(source, parsed, trial_variables(tokenizer)),
        history(format, source, parsed, trial_variables(tokenizer)),
        thinking(source, parsed, trial_variables(tokenizer)),
        markers(find_markers(source, tokenizer)) {}

  jinja::Template parsed;
  TemplateTraits traits;
  ToolHistory history;
  ThinkingSwitch thinking;
  std::set<Token> markers;
};

}  // namespace

class ChatTemplate::Impl {
 public:
  Impl(std::string_view source, std::string_view tool_source, const Tokenizer& tokenizer)
      : tokenizer_(tokenizer), planner_(tool_source, tokenizer), usual_(source, tokenizer, planner_.format()) {
    try {
      if (tool_source != source) for_tools_.emplace(tool_source, tokenizer, planner_.format());
    } catch (const Error& error) {
      tool_template_error_.emplace(error);
    }
  }

  const ToolFormat& tool_format() const { return planner_.format(); }

  struct Rendered {
    jinja::Text text;
    ReplyPlan plan;
    const LoadedTemplate& by;
  };

  // The one way from a chat to a prompt.
  Rendered render(const Chat& chat) const {
    Conversation conversation = read_conversation(chat, usual_.traits);
    ReplyPlan plan = planner_.plan(chat, conversation);
    // One that does not parse is no obstacle if hunch describes the tools itself.
    (for_tools_ && has_tools(conversation.variables) ? *for_tools_ : usual_).history.fit(conversation);
    add_token_texts(tokenizer_, conversation.variables);
    const LoadedTemplate& chosen = choose(conversation);
    plan.skips_reasoning = chosen.thinking.apply(conversation);
    jinja::Text text = write_prompt(chosen.parsed, chosen.traits, conversation);
    planner_.begin_reply(plan, conversation, text.view());
    return {std::move(text), std::move(plan), chosen};
  }

  std::vector<Token> encode(const jinja::Text& prompt, const std::set<Token>& markers) const {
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
    return tokens;
  }

 private:
  const LoadedTemplate& choose(const Conversation& conversation) const {
    if (!has_tools(conversation.variables)) return usual_;
    if (tool_template_error_) throw Error(*tool_template_error_);
    return for_tools_ ? *for_tools_ : usual_;
  }

  const Tokenizer& tokenizer_;
  ReplyPlanner planner_;
  LoadedTemplate usual_;
  std::optional<LoadedTemplate> for_tools_;
  std::optional<Error> tool_template_error_;  // fails only the requests that have tools
};

ChatTemplate::ChatTemplate(const gguf::Metadata& metadata, const Tokenizer& tokenizer,
                           std::optional<std::string_view> source)
    : impl_(std::make_shared<const Impl>(source ? *source : model_template(metadata, false),
                                         source ? *source : model_template(metadata, true), tokenizer)) {}

const ToolFormat& ChatTemplate::tool_format() const { return impl_->tool_format(); }

std::string ChatTemplate::render(const Chat& chat) const { return std::string(impl_->render(chat).text.view()); }

Prompt ChatTemplate::write(const Chat& chat) const {
  Impl::Rendered rendered = impl_->render(chat);
  return {impl_->encode(rendered.text, rendered.by.markers), std::move(rendered.plan)};
}

}  // namespace hunch::text
