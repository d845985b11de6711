#pragma once

#include <memory>
#include <string_view>

#include "text/chat/call_reader.h"

namespace hunch::text {

inline constexpr std::string_view kFunctionTag = "<function=";
inline constexpr std::string_view kParameterTag = "<parameter=";
inline constexpr std::string_view kParameterEnd = "</parameter>";
inline constexpr std::string_view kLabelEnds = "<>\n";  // of the name in a tag

std::unique_ptr<CallReader> read_xml_call(ReplyStream& stream, const CallStart& start);

}  // namespace hunch::text
