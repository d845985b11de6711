#include "text/chat/call_reader.h"

#include <algorithm>
#include <utility>

#include "grammar/schema/check.h"

namespace hunch::text {
namespace {

using enum Progress;

constexpr std::string_view kNameKey = "\"name\"";

// Unfinished JSON is not enough for clients that close it themselves. A bracket of the wrong kind stops those too.
std::string wrong_bracket(std::string_view arguments) {
  const JsonPlace place(arguments);
  return std::string(place.is_in_string ? "\"" : "") + (place.brackets.ends_with('{') ? ']' : '}');
}

}  // namespace

CallReader::CallReader(ReplyStream& stream, const CallStart& start)
    : plan_(stream.plan),
      in_(stream.in),
      start_(start),
      is_held_(start.is_trial),
      stream_(stream),
      body_start_(in_.position()) {}

std::optional<CallReader::Outcome> CallReader::read() {
  while (phase_ != Phase::over) {
    const Progress progress = phase_ == Phase::body      ? step()
                              : phase_ == Phase::closers ? read_closers()
                                                         : read_sequel();
    if (progress == waiting && !in_.has_ended()) {
      // A call that came in one piece goes out in one.
      if (phase_ == Phase::body || has_written_) send_arguments();
      return std::nullopt;
    }
    if (progress != done) return give_up(progress == waiting);
  }
  if (start_.is_trial) return Outcome::whole;
  for (const Call& call : held_calls_) {
    stream_.out.begin_call(call.name);
    stream_.out.write_arguments(call.arguments);
  }
  has_written_ = true;
  return Outcome::whole;
}

CallReader::Outcome CallReader::give_up(bool is_unfinished) {
  send_arguments();
  const bool has_body = in_.since(body_start_).find_first_not_of(kSpace) != std::string_view::npos;
  if (is_unfinished && has_written_) in_.take(std::string_view::npos);
  // A reply that was cut off says so in its finish reason, and keeps what there is of the arguments.
  if (has_written_ && !(is_unfinished && stream_.is_cut)) stream_.out.write_arguments(wrong_bracket(call_.arguments));
  return (start_.is_bare ? has_name_ : has_body) ? Outcome::garbled : Outcome::text;
}

std::span<const std::string_view> CallReader::inner_markup() const {
  static constexpr std::string_view kMarkup[] = {"{", "}", kNameKey, "\""};
  return kMarkup;
}

Progress CallReader::progress_of(Match match) {
  if (match == Match::maybe) return waiting;
  return match == Match::yes ? done : broken;
}

Match CallReader::accept(std::string_view literal) { return in_.skip_space() ? in_.accept(literal) : Match::maybe; }

Progress CallReader::skip(std::string_view literal) {
  return accept(literal) == Match::maybe && !in_.has_ended() ? waiting : done;
}

// A client can tell the model that a tool is unknown, but only a known name sets a bare call apart from an answer.
bool CallReader::set_name(std::string_view name) {
  tool_ = plan_.find_tool(name);
  if (!tool_ && (start_.is_bare || !is_tool_name(name))) return false;
  call_.name = name;
  return has_name_ = true;
}

void CallReader::send_arguments() {
  if (is_held_ || sent_bytes_ == call_.arguments.size()) return;
  if (!std::exchange(has_written_, true)) stream_.out.begin_call(call_.name);
  stream_.out.write_arguments(std::string_view(call_.arguments).substr(sent_bytes_));
  sent_bytes_ = call_.arguments.size();
}

Progress CallReader::copy_arguments(JsonCopier& copier) {
  std::string json;
  const Progress progress = copier.copy(in_, json);
  if (progress == done) json.pop_back();
  write_arguments(json);
  return progress;
}

Progress CallReader::end_body(std::vector<std::string_view> closers, bool allows_spare_brace) {
  closers_ = std::move(closers);
  allows_spare_brace_ = allows_spare_brace && tool_ && has_flat_arguments();
  is_closed_ = false;
  sequel_start_ = in_.position();
  phase_ = Phase::closers;
  return done;
}

Progress CallReader::end_call() {
  const std::optional<std::string> rest = rest_of_arguments();
  if (!rest) return broken;
  // A grammar binds only the usual spellings of a call.
  if (tool_ && tool_->is_strict && grammar::violates(tool_->schema, call_.arguments + *rest)) return broken;
  write_arguments(*rest);
  send_arguments();
  if (is_held_) {
    held_calls_.push_back(std::move(call_));
  } else {
    in_.mark();
  }
  call_ = {};
  tool_ = nullptr;
  has_written_ = false;
  sent_bytes_ = 0;
  return done;
}

Progress CallReader::read_closers() {
  const bool has_more = in_.skip_space();
  if (!has_more && !in_.has_ended()) return waiting;
  // Returns whether the closer was there, or what is left of it at the reply's end.
  bool is_undecided = false;
  const auto take = [&](std::string_view closer) {
    const Match match = has_more && !closer.empty() ? in_.peek(closer) : Match::no;
    is_undecided |= match == Match::maybe && !in_.has_ended();
    if (match == Match::no || is_undecided) return false;
    in_.take(closer.size());
    sequel_start_ = in_.position();
    return true;
  };
  if (take(plan_.format->closer)) {
    is_closed_ = true;
    allows_spare_brace_ = false;
    return done;
  }
  if (allows_spare_brace_ && take("}")) {
    allows_spare_brace_ = false;
    return done;
  }
  if (const auto taken = std::ranges::find_if(closers_, take); taken != closers_.end()) {
    closers_.erase(taken);
    return done;
  }
  if (is_undecided) return waiting;

  sequel_markers_.assign(start_.next_markers.begin(), start_.next_markers.end());
  sequel_markers_.push_back(plan_.format->closer);
  for (const std::string_view marker : inner_markup()) sequel_markers_.push_back(marker);
  phase_ = Phase::sequel;
  return done;
}

// Looks ahead, up to the reply's next part, for what would be the true end of the call.
Progress CallReader::read_sequel() {
  const std::string_view marker = in_.take_until(sequel_markers_).marker;
  if (marker.empty() && !in_.has_ended()) return waiting;
  if (marker.empty()) {
    const std::string_view sequel = in_.since(sequel_start_);
    const size_t first = sequel.find_first_not_of(kSpace);
    // The true end may have been cut off, unless the call was closed and its line ended.
    return end_sequel(stream_.is_cut && first != sequel.npos && (!is_closed_ || sequel.find('\n') > first));
  }
  if (std::ranges::count(start_.next_markers, marker) > 0) return end_sequel(false);
  // The next call, without an opener, unless a string has ended on the way.
  if (marker == kNameKey && sequel_braces_ > 0 && !sequel_has_quote_) return end_sequel(false);
  sequel_has_quote_ |= marker.starts_with('"');
  sequel_braces_ += (marker == "{") - (marker == "}");
  if (sequel_braces_ < 0 || marker.starts_with('<')) return end_sequel(true);
  in_.take(marker.size());
  return done;
}

Progress CallReader::end_sequel(bool is_stray) {
  const std::string_view sequel = in_.since(sequel_start_);
  const size_t first = sequel.find_first_not_of(kSpace);
  in_.rewind(sequel_start_);
  if (first != sequel.npos) {
    // These go on with a value or an object.
    is_stray |= !is_closed_ && std::string_view("\"',:\\").find(sequel[first]) != sequel.npos;
    const bool is_prose = std::string_view("`<{[").find(sequel[first]) == sequel.npos;
    if (is_prose && is_held_ && start_.is_bare && !plan_.format->expects_bare_calls) return broken;
  }
  phase_ = is_stray ? Phase::body : Phase::over;
  return is_stray ? resume_body() : end_call();
}

}  // namespace hunch::text
