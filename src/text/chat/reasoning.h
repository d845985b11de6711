#pragma once

#include <optional>
#include <string_view>

namespace hunch::text {

struct ReasoningMarkers {
  std::string_view open;
  std::string_view close;
};

inline constexpr ReasoningMarkers kThinkTags = {"<think>", "</think>"};
inline constexpr ReasoningMarkers kAnalysisChannel = {"<|channel|>analysis<|message|>", "<|end|>"};

// Where a prompt leaves off.
enum class ReplyStart {
  undecided,  // the model may open its reasoning
  reasoning,
  answer,  // reasoning is over, or turned off
};

// The markers that a template's source mentions.
std::optional<ReasoningMarkers> find_reasoning_markers(std::string_view source);

// `continued` is the text of the message that the reply goes on from, if there is one.
ReplyStart find_reply_start(std::string_view prompt, std::string_view continued, const ReasoningMarkers& markers);

}  // namespace hunch::text
