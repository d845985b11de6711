#pragma once

#include <memory>
#include <string_view>

#include "hunch/chat.h"
#include "text/chat/reply_plan.h"

// gpt-oss's replies are a row of messages, each with a header that names its channel and, for a call, its recipient:
// <|start|>assistant<|channel|>commentary to=functions.tide_times json<|message|>{"port": "Brest"}<|call|>
// The prompt holds the first "<|start|>assistant".
namespace hunch::text {

inline constexpr std::string_view kHarmonyMarkers = "<|start|><|channel|><|constrain|><|message|><|end|>";
inline constexpr std::string_view kHarmonyNextMessage = "<|start|>assistant";
inline constexpr std::string_view kHarmonyAnswer = "<|channel|>final<|message|>";
// The same in GBNF, with the content type that the model may add.
inline constexpr std::string_view kHarmonyAnswerRule = R"("<|channel|>final" " <|constrain|>json"? "<|message|>")";

std::unique_ptr<ReplyParser> make_harmony_parser(ReplyPlan plan);

}  // namespace hunch::text
