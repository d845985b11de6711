#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "base/utf8.h"
#include "hunch/chat.h"

namespace hunch::test {

// What a reply's deltas add up to. It throws for a delta that breaks the parser's contract.
struct ReplySum {
  struct Call {
    std::string name;
    std::string arguments;
  };

  std::string reasoning;
  std::string content;
  std::vector<Call> calls;

  void add(const std::vector<ReplyDelta>& deltas) {
    using enum ReplyDelta::Kind;
    for (const ReplyDelta& delta : deltas) {
      if (delta.text.empty() || utf8::repair(delta.text) != delta.text) throw std::logic_error("bad text in a delta");
      if (delta.kind == call) calls.push_back({delta.text, ""});
      if ((delta.kind == call || delta.kind == arguments) && (calls.empty() || delta.call + 1 != calls.size()))
        throw std::logic_error("a delta of the wrong call");
      if (delta.kind == arguments) calls.back().arguments += delta.text;
      if (delta.kind == ReplyDelta::Kind::content) this->content += delta.text;
      if (delta.kind == ReplyDelta::Kind::reasoning) this->reasoning += delta.text;
    }
  }

  // Such as: reasoning|content|name{"key": 1}|name{}
  std::string summary() const {
    std::string text = reasoning + '|' + content;
    for (const Call& call : calls) text += '|' + call.name + call.arguments;
    return text;
  }
};

// Feeds `first` bytes, and then pieces of `step`, each made longer to end on a whole character.
inline ReplySum parse_reply(ReplyParser& parser, std::string_view text, size_t first = std::string_view::npos,
                            size_t step = std::string_view::npos, FinishReason reason = FinishReason::stop) {
  ReplySum sum;
  for (size_t length = first; !text.empty(); length = step) {
    while (length < text.size() && (text[length] & 0xc0) == 0x80) ++length;
    const std::string_view piece = text.substr(0, length);
    sum.add(parser.feed(piece));
    text.remove_prefix(piece.size());
  }
  sum.add(parser.finish(reason));
  return sum;
}

}  // namespace hunch::test
