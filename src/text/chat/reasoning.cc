#include "text/chat/reasoning.h"

#include "text/chat/scanner.h"

namespace hunch::text {

std::optional<ReasoningMarkers> find_reasoning_markers(std::string_view source) {
  static constexpr ReasoningMarkers kKnown[] = {{"<|channel>thought", "<channel|>"},
                                                kThinkTags,
                                                {"[THINK]", "[/THINK]"},
                                                {"<|START_THINKING|>", "<|END_THINKING|>"}};
  for (const ReasoningMarkers& markers : kKnown) {
    if (source.find(markers.open) != source.npos || source.find(markers.close) != source.npos) return markers;
  }
  return std::nullopt;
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
