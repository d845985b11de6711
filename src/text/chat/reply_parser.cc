#include "text/chat/reply_parser.h"

#include <algorithm>
#include <utility>

#include "text/chat/formats/json_calls.h"
#include "text/chat/scanning_parser.h"

namespace hunch::text {
namespace {

int count_of(std::string_view marker, std::string_view text) {
  int count = 0;
  for (size_t at = 0; (at = text.find(marker, at)) != text.npos; at += marker.size()) ++count;
  return count;
}

// For replies that are reasoning between two markers, and then content with calls.
class MarkerParser : public ScanningParser {
 public:
  explicit MarkerParser(ReplyPlan given) : ScanningParser(std::move(given)) {
    may_open_reasoning_ = !plan_.continues && (!plan_.is_bound || plan_.may_reason());
    may_repeat_close_ = !plan_.continues && plan_.start == ReplyStart::answer;
    thought_markers_ = {plan_.reasoning.close};
    if (plan_.tools.empty()) return;
    // A grammar does not check a call inside the reasoning, and asks for one after it anyway.
    if (!plan_.is_bound) thought_markers_.push_back(format_.opener);
    next_markers_ = {format_.opener, format_.silent_marker, format_.result_opener};
    if (!format_.debris.empty()) next_markers_.push_back(format_.bare_starts[0]);
    // A grammar insists on the opener, so what lacks one is the formatted answer.
    allow_calls(true, !plan_.is_bound || format_.opener.empty());
  }

 private:
  void allow_calls(bool with_opener, bool bare) {
    text_markers_.clear();
    if (with_opener) text_markers_ = {format_.opener, format_.silent_marker, plan_.is_bound ? "" : format_.debris};
    if (bare) text_markers_.insert(text_markers_.end(), format_.bare_starts.begin(), format_.bare_starts.end());
    awaits_result_ = false;
  }

  bool step() override {
    if (is_over_) {
      drop(std::string_view::npos);
      return false;
    }
    if (may_open_reasoning_) return read_opening();
    if (is_trying_calls()) return read_thought();
    if (may_repeat_close_) return drop_repeated_close();
    if (may_open_answer_) return read_answer_tag();
    if (may_end_answer_) return read_past_answer();
    return open_calls_ > 0 ? read_garbled_call() : read_text();
  }

  bool read_opening() {
    if (!in_.skip_space()) return false;
    const Match match = in_.accept(plan_.reasoning.open);
    if (match == Match::maybe) return false;
    if (match == Match::yes) {
      in_.mark();
      begin_section(Kind::reasoning);
    }
    may_open_reasoning_ = false;
    return true;
  }

  bool is_trying_calls() const { return kind_ == Kind::reasoning && !is_rereading_; }

  // A call in a thought is a draft, unless the model ends its reply with the thought still open. So the text from the
  // first call on is held, and in that case read again.
  bool read_thought() {
    const std::string_view marker = in_.take_until(thought_markers_).marker;
    if (!has_draft_ || marker == plan_.reasoning.close) write_marked();
    if (marker.empty()) {
      is_rereading_ = has_draft_ && in_.has_ended() && !stream_.is_cut;
      if (!is_rereading_) return false;
      in_.rewind_to_mark();
      allow_calls(true, false);
    } else if (marker == plan_.reasoning.close) {
      drop(marker.size());
      begin_section(Kind::content);
      may_repeat_close_ = true;
      may_open_answer_ = !plan_.reasoning.answer_open.empty() && !plan_.is_bound;
    } else {
      in_.take(marker.size());
      call_start_ = in_.position();
      if (call_start_ > tried_until_)
        call_ = format_.read_call(stream_, {.is_trial = true, .next_markers = thought_markers_});
    }
    return true;
  }

  // A model whose thought was closed for it may close it once more.
  bool drop_repeated_close() {
    if (!in_.skip_space()) return false;
    const Match match = in_.accept(plan_.reasoning.close);
    if (match == Match::yes) in_.mark();
    may_repeat_close_ = match != Match::no;
    return match != Match::maybe;
  }

  bool read_answer_tag() {
    const Match match = in_.accept(plan_.reasoning.answer_open);
    if (match == Match::maybe) return false;
    if (match == Match::yes) {
      in_.mark();
      text_markers_.push_back(plan_.reasoning.answer_close);
    }
    may_open_answer_ = false;
    return true;
  }

  // The tag that closes the answer is markup only at the reply's end.
  bool read_past_answer() {
    may_end_answer_ = !in_.skip_space();
    if (may_end_answer_ && in_.has_ended()) {
      in_.mark();
      stream_.out.interrupt_text();
    }
    return !may_end_answer_;
  }

  bool read_text() {
    if (stream_.out.has_call() && !std::exchange(awaits_result_, true))
      text_markers_.insert(text_markers_.begin(), format_.result_opener);
    const std::string_view marker = write_until(text_markers_);
    if (marker.empty()) return false;
    if (marker == format_.result_opener) {
      is_over_ = true;
    } else if (marker == plan_.reasoning.answer_close) {
      in_.take(marker.size());
      may_end_answer_ = true;
    } else if (plan_.is_bound && stream_.out.has_content()) {
      allow_calls(false, false);  // inside a formatted answer
    } else if (marker == format_.silent_marker) {
      drop(marker.size());
    } else if (marker == format_.debris) {
      open_calls_ = in_.is_at_line_start() ? 1 : 0;
      in_.take(marker.size());
    } else {
      begin_call(marker);
    }
    return true;
  }

  void begin_call(std::string_view marker) {
    const bool is_bare = marker != format_.opener;
    const bool is_placed = format_.expects_bare_calls || !stream_.out.has_content() || in_.is_at_line_start();
    if (is_bare && (is_in_code_ || !is_placed)) {
      if (marker == kCodeFence && in_.is_at_line_start()) is_in_code_ = false;
      in_.take(marker.size());
      return;
    }
    opens_code_ = marker == kCodeFence && in_.is_at_line_start();
    if (!is_bare) in_.take(marker.size());
    call_start_ = in_.position();
    is_bare_ = is_bare;
    call_ = format_.read_call(stream_, {.is_bare = is_bare, .next_markers = next_markers_});
  }

  void end_call(Outcome outcome) override {
    if (is_trying_calls()) return end_draft(outcome);
    write_marked();
    if (outcome == Outcome::text) is_in_code_ |= opens_code_;
    if (outcome != Outcome::garbled) return;
    // The rest of a garbled call may quote other calls, which must not be made.
    const bool has_closer = !format_.closer.empty();
    if (is_bare_ || !has_closer) allow_calls(is_bare_, false);
    if (!has_closer || (is_bare_ && format_.debris.empty())) return;
    const std::string_view body = in_.since(call_start_);
    open_calls_ = std::max(1, 1 + count_of(format_.opener, body) - count_of(format_.closer, body));
    drops_closer_ = call_->has_written();
  }

  // A draft that broke off may have run over the end of the thought.
  void end_draft(Outcome outcome) {
    has_draft_ |= outcome != Outcome::text;
    if (outcome != Outcome::garbled) return;
    tried_until_ = in_.position();
    in_.rewind(call_start_);
  }

  bool read_garbled_call() {
    const std::string_view markers[] = {format_.opener, format_.closer};
    const std::string_view marker = write_until(markers);
    if (marker.empty()) return false;
    open_calls_ += marker == format_.opener ? 1 : -1;
    in_.take(marker.size());
    if (open_calls_ == 0 && std::exchange(drops_closer_, false)) in_.mark();
    return true;
  }

  const ReplyPlan& plan_ = stream_.plan;
  const ToolFormat& format_ = *plan_.format;
  Scanner& in_ = stream_.in;
  std::vector<std::string_view> thought_markers_;
  std::vector<std::string_view> text_markers_;
  std::vector<std::string_view> next_markers_;  // of what may follow a call

  bool may_open_reasoning_;
  bool may_repeat_close_;
  bool may_open_answer_ = false;
  bool may_end_answer_ = false;
  bool has_draft_ = false;
  bool is_rereading_ = false;
  size_t tried_until_ = 0;  // no call is tried twice, which keeps the time linear

  size_t call_start_ = 0;  // these three describe the latest call
  bool is_bare_ = false;
  bool opens_code_ = false;
  bool is_in_code_ = false;  // a fenced block that is no call
  int open_calls_ = 0;       // a garbled one, and those that it quotes
  bool drops_closer_ = false;
  bool awaits_result_ = false;
  bool is_over_ = false;
};

}  // namespace

std::unique_ptr<ReplyParser> make_reply_parser(ReplyPlan plan) {
  if (const MessageFormat* messages = plan.format->messages) return messages->make_parser(std::move(plan));
  return std::make_unique<MarkerParser>(std::move(plan));
}

}  // namespace hunch::text
