#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hunch/chat.h"
#include "text/chat/conversation.h"
#include "text/chat/reply_plan.h"
#include "text/tokenizer/tokenizer.h"

namespace hunch::text {

// Plans replies from what a template's source says about its model: how it calls tools and how it marks reasoning.
class ReplyPlanner {
 public:
  // `tokenizer` must outlive this object.
  ReplyPlanner(std::string_view template_source, const Tokenizer& tokenizer);

  const ToolFormat& format() const { return *format_; }

  // Before the prompt is rendered. Hides the conversation's tools if none may be called. Throws an error that names
  // the faulty field.
  ReplyPlan plan(const Chat& chat, Conversation& conversation) const;
  // Completes the plan with where the rendered prompt leaves off.
  void begin_reply(ReplyPlan& plan, const Conversation& conversation, std::string_view prompt) const;

 private:
  const ToolFormat* format_;
  std::optional<ReasoningMarkers> reasoning_;
  ThoughtEnding thought_ending_;
  std::vector<Token> turn_openers_;
};

inline bool forces_call(const ToolChoice& choice) {
  return choice.kind == ToolChoice::Kind::required || choice.kind == ToolChoice::Kind::named;
}

// A text with each marker that the plan's parser looks for.
std::string marker_spellings(const ReplyPlan& plan);

}  // namespace hunch::text
