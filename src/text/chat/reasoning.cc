#include "text/chat/reasoning.h"

#include <algorithm>

#include "text/chat/scanner.h"

namespace hunch::text {
namespace {

enum class End { front, back };

// Takes the line ends at one end of a piece of source. Raw ones count only if a literal ends or a marker stands behind
// them, since elsewhere they are the template's own layout.
int take_line_ends(std::string_view& source, End end) {
  const auto take = [&](std::string_view text) {
    const bool is_there = end == End::front ? source.starts_with(text) : source.ends_with(text);
    if (is_there) source = source.substr(end == End::front ? text.size() : 0, source.size() - text.size());
    return is_there;
  };
  int escaped = 0, raw = 0;
  while (take("\\n")) ++escaped;
  while (take("\n")) ++raw;
  const char next = source.empty() ? ' ' : end == End::front ? source.front() : source.back();
  const bool is_literal = next == '"' || next == '\'' || next == '>';
  return std::min(escaped + (is_literal ? raw : 0), kMaxThoughtLineEnds);
}

}  // namespace

std::optional<ReasoningMarkers> find_reasoning_markers(std::string_view source) {
  // Granite 3.3 and 3.2 are told how to reason in their system message.
  if (source.find("<think></think> and write your response between <response>") != source.npos)
    return ReasoningMarkers{kThinkTags.open, kThinkTags.close, "<response>", "</response>"};
  static constexpr ReasoningMarkers kKnown[] = {{"<|channel>thought", "<channel|>"},
                                                kThinkTags,
                                                {"[THINK]", "[/THINK]"},
                                                {"<|START_THINKING|>", "<|END_THINKING|>"},
                                                {"Here is my thought process:", "Here is my response:"}};
  for (const ReasoningMarkers& markers : kKnown) {
    if (source.find(markers.open) != source.npos || source.find(markers.close) != source.npos) return markers;
  }
  return std::nullopt;
}

ThoughtEnding find_thought_ending(std::string_view source, const ReasoningMarkers& markers) {
  ThoughtEnding ending;
  for (size_t at = 0; (at = source.find(markers.close, at)) != source.npos; at += markers.close.size()) {
    std::string_view head = source.substr(0, at), tail = source.substr(at + markers.close.size());
    const int before = take_line_ends(head, End::back);
    if (head.ends_with(markers.open)) ending.in_empty_thought = std::max(ending.in_empty_thought, before);
    ending.before |= before > 0;
    ending.after = std::max(ending.after, take_line_ends(tail, End::front));
  }
  // The templates of DeepSeek-R1 and QwQ open a thought with a line end and never write a past one. Their models close
  // it as Qwen3 does.
  for (size_t at = 0; ending.before + ending.after == 0 && (at = source.find(markers.open, at)) != source.npos;) {
    std::string_view tail = source.substr(at += markers.open.size());
    if (take_line_ends(tail, End::front) > 0) ending = {.before = 1, .after = 2, .in_empty_thought = 2};
  }
  // A marker that is a sentence must not run into the thought's last word.
  if (markers.close.ends_with(':')) ending.before = 1;
  ending.in_empty_thought = std::max(ending.in_empty_thought, ending.before);
  return ending;
}

ReplyStart find_reply_start(std::string_view prompt, std::string_view continued, const ReasoningMarkers& markers) {
  if (const size_t first = continued.find_first_not_of(kSpace); first != continued.npos) {
    const bool is_open =
        continued.substr(first).starts_with(markers.open) && continued.find(markers.close) == continued.npos;
    return is_open ? ReplyStart::reasoning : ReplyStart::answer;
  }
  prompt = prompt.substr(0, prompt.find_last_not_of(kSpace) + 1);
  if (prompt.ends_with(markers.open)) return ReplyStart::reasoning;
  return prompt.ends_with(markers.close) ? ReplyStart::answer : ReplyStart::undecided;
}

}  // namespace hunch::text
