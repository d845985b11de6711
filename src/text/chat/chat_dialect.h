#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "hunch/chat.h"
#include "text/chat/conversation.h"
#include "text/chat/reply_plan.h"

namespace hunch::text {

// What a template's source says about its model: how it calls tools, how it marks reasoning, which roles it knows.
class ChatDialect {
 public:
  explicit ChatDialect(std::string_view template_source);

  const ToolFormat& format() const { return *format_; }

  struct Exchange {
    Conversation conversation;  // as the template needs it
    ReplyPlan plan;             // complete only after `begin_reply`
  };
  // Throws an error that names the faulty field.
  Exchange read(const Chat& chat) const;
  // Notes in the plan where the rendered prompt leaves off.
  static void begin_reply(Exchange& exchange, std::string_view prompt);

 private:
  const ToolFormat* format_;
  std::optional<ReasoningMarkers> reasoning_;
  bool knows_developer_;
};

inline bool forces_call(const ToolChoice& choice) {
  return choice.kind == ToolChoice::Kind::required || choice.kind == ToolChoice::Kind::named;
}

// A text with each marker that the plan's parser looks for.
std::string marker_spellings(const ReplyPlan& plan);

}  // namespace hunch::text
