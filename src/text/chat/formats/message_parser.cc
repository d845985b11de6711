#include "text/chat/formats/message_parser.h"

#include <algorithm>

namespace hunch::text {
namespace {

constexpr size_t kMaxHeaderBytes = kMaxToolNameBytes + 128;

}  // namespace

MessageParser::MessageParser(ReplyPlan plan, std::span<const std::string_view> header_starts,
                             std::span<const std::string_view> body_ends)
    : ScanningParser(std::move(plan)),
      header_starts_(header_starts),
      body_ends_(body_ends),
      place_(stream_.plan.continues ? Place::body : Place::header) {}

std::string_view MessageParser::word_after(std::string_view header, std::string_view label) {
  const size_t at = header.find(label);
  if (at == header.npos) return {};
  header.remove_prefix(at + label.size());
  return header.substr(0, header.find_first_of(" <\n"));
}

bool MessageParser::step() {
  switch (place_) {
    case Place::header:
      return read_header();
    case Place::body_start:
      if (takes_calls_ && !stream_.plan.tools.empty() && !begin_call(header_)) return false;
      place_ = Place::body;
      return true;
    case Place::body:
      return read_body();
    case Place::past_the_turn:
      break;
  }
  drop(std::string_view::npos);
  return false;
}

// The rest of a garbled call may quote other calls, which must not be made.
void MessageParser::end_call(Outcome outcome) {
  write_marked();
  takes_calls_ &= outcome != Outcome::garbled;
}

bool MessageParser::is_in_markup() const { return place_ == Place::header && stream_.in.rest().starts_with("<|"); }

bool MessageParser::read_header() {
  Scanner& in = stream_.in;
  if (!in.skip_space()) return false;
  Match start = Match::no;
  for (const std::string_view marker : header_starts_) start = std::max(start, in.peek(marker));
  if (start == Match::maybe) return false;
  const std::string_view window = in.rest().substr(0, kMaxHeaderBytes);
  const size_t length = start == Match::yes ? window.find(kMessage) : window.npos;
  if (start == Match::yes && length == window.npos && window.size() < kMaxHeaderBytes) return false;

  if (length == window.npos) {
    place_ = Place::body;
    kind_ = Kind::content;
    if (start == Match::yes) in.take(1);  // or it would end the body at once
    return true;
  }
  header_ = window.substr(0, length);
  drop(length + kMessage.size());
  // The model has begun to write the user's message, or a tool's.
  const std::string_view role = word_after(header_, kStart);
  const bool is_over = role == "user" || role == "system" || role == "developer" || role == "tool" ||
                       word_after(header_, kRecipient) == "assistant";
  place_ = is_over ? Place::past_the_turn : Place::body_start;
  if (is_over) return true;
  const bool reasons = is_reasoning(header_);
  // The first message's content is whole as it stands, spaces and all.
  if (reasons || stream_.out.has_content()) stream_.out.interrupt_text();
  kind_ = reasons ? Kind::reasoning : Kind::content;
  return true;
}

bool MessageParser::read_body() {
  // Under a grammar, only the first marker ends the reasoning, and nothing ends the answer.
  const bool is_bound = stream_.plan.is_bound && !stream_.out.has_call();
  const std::string_view end = write_until(is_bound ? body_ends_.first(kind_ == Kind::reasoning ? 1 : 0) : body_ends_);
  if (end.empty()) return false;
  if (std::ranges::count(header_starts_, end) == 0) drop(end.size());
  place_ = Place::header;
  return true;
}

}  // namespace hunch::text
