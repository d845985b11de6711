#pragma once

#include <string_view>
#include <vector>

#include "text/chat/conversation.h"
#include "text/jinja/template.h"

namespace hunch::text {

// Requests steer thinking with `enable_thinking` and `reasoning_effort`. This puts them in a template's own terms.
class ThinkingSwitch {
 public:
  // `variables` are those of the trial renders, less the messages.
  ThinkingSwitch(std::string_view source, const jinja::Template& parsed, jinja::Dict variables);

  // Returns whether thinking is off and the template has no variable for that, so that the reply has to see to it.
  bool apply(Conversation& conversation) const;

 private:
  void fit_effort(jinja::Dict& variables) const;

  std::string_view variable_;  // that turns thinking on, if any
  bool reads_no_think_ = false;
  bool reads_strength_ = false;
  std::vector<std::string_view> efforts_;  // the levels that the template takes, from the lowest
};

}  // namespace hunch::text
