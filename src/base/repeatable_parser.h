#pragma once

#include "hunch/chat.h"

namespace hunch {

// Every parser of ChatFormat::prepare is one of these, so that a chat with several replies is prepared only once.
class RepeatableParser : public ReplyParser {
 public:
  // A fresh parser, and a request with only a fresh constraint.
  virtual PreparedChat for_another_reply() const = 0;
};

}  // namespace hunch
