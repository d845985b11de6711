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
  LoadedTemplate(std::string_view source, const Tokenizer& tokenizer, const ToolFormat& format,
                 const std::optional<ImageStyle>& images)
      : parsed(source),
        traits(source, parsed, trial_variables(tokenizer), images),
        history(format, source, parsed, trial_variables(tokenizer)),
        thinking(source, parsed, trial_variables(tokenizer)),
        markers(find_markers(images ? fmt::format("{}{}{}{}", source, images->marker, images->before, images->after)
                                    : std::string(source),
                             tokenizer)) {}

  jinja::Template parsed;
  TemplateTraits traits;
  ToolHistory history;
  ThinkingSwitch thinking;
  std::set<Token> markers;
};

}  // namespace

class ChatTemplate::Impl {
 public:
  Impl(std::string_view source, std::string_view tool_source, const Tokenizer& tokenizer,
       const std::optional<ImageStyle>& images)
      : tokenizer_(tokenizer), planner_(tool_source, tokenizer), usual_(source, tokenizer, planner_.format(), images) {
    try {
      if (tool_source != source) for_tools_.emplace(tool_source, tokenizer, planner_.format(), images);
    } catch (const Error& error) {
      tool_template_error_.emplace(error);
    }
  }

  const ToolFormat& tool_format() const { return planner_.format(); }

  struct Rendered {
    std::vector<PromptPiece> pieces;
    ReplyPlan plan;
    const LoadedTemplate& by;
  };

  // The one way from a chat to a prompt.
  Rendered render(const Chat& chat, std::span<const ImageShape> images) const {
    Conversation conversation = read_conversation(chat, usual_.traits);
    ReplyPlan plan = planner_.plan(chat, conversation);
    // One that does not parse is no obstacle if hunch describes the tools itself.
    (for_tools_ && has_tools(conversation.variables) ? *for_tools_ : usual_).history.fit(conversation);
    add_token_texts(tokenizer_, conversation.variables);
    const LoadedTemplate& chosen = choose(conversation);
    plan.skips_reasoning = chosen.thinking.apply(conversation);
    jinja::Text text = write_prompt(chosen.parsed, chosen.traits, conversation);
    planner_.begin_reply(plan, conversation, text.view());
    return {pieces_of(std::move(text), conversation, images), std::move(plan), chosen};
  }

  Token stand_in() const { return usual_.traits.image_style ? usual_.traits.image_style->stand_in : 0; }
  std::string_view stand_in_text() const { return tokenizer_.text(stand_in()); }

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
  std::vector<PromptPiece> pieces_of(jinja::Text text, const Conversation& conversation,
                                     std::span<const ImageShape> images) const {
    const std::optional<ImageStyle>& style = usual_.traits.image_style;
    std::vector<size_t> order;
    for (const Turn& turn : conversation.turns) {
      if (!style || !has_image(turn.content())) continue;
      for (const TextOrImage& piece : split_at_images(turn.content())) {
        if (piece.image) order.push_back(*piece.image);
      }
    }
    if (style && (!order.empty() || has_image(text))) return place_images(text, std::move(order), images, *style);
    std::vector<PromptPiece> whole;
    whole.push_back({std::move(text)});
    return whole;
  }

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
                           std::optional<std::string_view> source, std::optional<ImageSettings::Family> images)
    : impl_(std::make_shared<const Impl>(source ? *source : model_template(metadata, false),
                                         source ? *source : model_template(metadata, true), tokenizer,
                                         images ? std::optional(ImageStyle::of(*images, tokenizer)) : std::nullopt)) {}

const ToolFormat& ChatTemplate::tool_format() const { return impl_->tool_format(); }

std::string ChatTemplate::render(const Chat& chat, std::span<const ImageShape> images) const {
  std::string prompt;
  for (const auto& [text, tile] : impl_->render(chat, images).pieces) {
    prompt += text.view();
    for (int i = 0; tile && i < images[tile->image].positions; ++i) prompt += impl_->stand_in_text();
  }
  return prompt;
}

Prompt ChatTemplate::write(const Chat& chat, std::span<const ImageShape> images) const {
  Impl::Rendered rendered = impl_->render(chat, images);
  Prompt prompt{.plan = std::move(rendered.plan)};
  std::vector<Token>& tokens = prompt.tokens;
  for (const auto& [text, tile] : rendered.pieces) {
    const std::vector<Token> more = impl_->encode(text, rendered.by.markers);
    tokens.insert(tokens.end(), more.begin(), more.end());
    if (!tile) break;
    prompt.tiles.emplace_back(static_cast<int>(tokens.size()), *tile);
    tokens.insert(tokens.end(), images[tile->image].positions, impl_->stand_in());
  }
  return prompt;
}

}  // namespace hunch::text
