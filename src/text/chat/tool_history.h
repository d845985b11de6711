#pragma once

#include <string_view>

#include "text/chat/conversation.h"
#include "text/chat/tool_format.h"

namespace hunch::text {

// Whether a template of this format leaves the tools out, so that hunch has to put them into the system message.
bool needs_tools_described(const ToolFormat& format, std::string_view source);

// Rewrites the tools, past calls and their results into what one template can render.
class ToolHistory {
 public:
  // `variables` are those of the trial renders, less the messages.
  ToolHistory(const ToolFormat& format, std::string_view source, const jinja::Template& parsed,
              const jinja::Dict& variables);

  void fit(Conversation& conversation) const;

 private:
  // How the template has to get past calls, to write them as its model does.
  enum class CallShape { as_given, with_arguments_as_text, in_content };

  const ToolFormat* format_;
  bool describes_tools_;
  CallShape shape_ = CallShape::as_given;
};

}  // namespace hunch::text
