#pragma once

#include <optional>
#include <string_view>

namespace hunch::text {

struct ReasoningMarkers {
  std::string_view open;
  std::string_view close;
  // Around the answer that follows a thought, if the model marks that too.
  std::string_view answer_open;
  std::string_view answer_close;
};

inline constexpr ReasoningMarkers kThinkTags = {"<think>", "</think>"};

// The line ends that a template writes around the closing marker.
struct ThoughtEnding {
  int before = 0;
  int after = 0;
  int in_empty_thought = 0;  // in place of `before`
};

// The most line ends on either side of a marker that a budget forces and that a grammar allows.
inline constexpr int kMaxThoughtLineEnds = 2;

// Where a prompt leaves off.
enum class ReplyStart {
  undecided,  // the model may open its reasoning
  reasoning,
  answer,  // reasoning is over, or turned off
};

// The markers that a template's source mentions.
std::optional<ReasoningMarkers> find_reasoning_markers(std::string_view source);

ThoughtEnding find_thought_ending(std::string_view source, const ReasoningMarkers& markers);

// `continued` is the text of the message that the reply goes on from, if there is one.
ReplyStart find_reply_start(std::string_view prompt, std::string_view continued, const ReasoningMarkers& markers);

}  // namespace hunch::text
