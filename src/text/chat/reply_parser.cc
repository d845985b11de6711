#include "text/chat/reply_parser.h"

#include <utility>

#include "text/chat/formats/harmony.h"
#include "text/chat/scanning_parser.h"

namespace hunch::text {
namespace {

// For replies that are reasoning between two markers, and then content, with calls anywhere in either.
class MarkerParser : public ScanningParser {
 public:
  explicit MarkerParser(ReplyPlan given) : ScanningParser(std::move(given)) {
    const ReplyPlan& plan = stream_.plan;
    may_open_reasoning_ = !plan.continues && (!plan.is_bound || plan.may_reason());
    reasoning_markers_ = {plan.reasoning.close};
    if (plan.tools.empty()) return;
    content_markers_ = {plan.format->opener, plan.format->silent_marker};
    // A grammar insists on the opener, so what lacks one is the formatted answer.
    if (!plan.is_bound || plan.format->opener.empty()) content_markers_.push_back(plan.format->bare_start);
    // A grammar does not check a call inside the reasoning, and asks for one after it anyway.
    if (!plan.is_bound) reasoning_markers_.push_back(plan.format->opener);
  }

 private:
  bool step() override {
    if (is_over_) {
      drop(std::string_view::npos);
      return false;
    }
    if (may_open_reasoning_) return read_opening();
    if (stream_.out.has_call() && !std::exchange(awaits_result_, true) && !content_markers_.empty())
      content_markers_.push_back(stream_.plan.format->result_opener);
    const std::string_view marker = write_until(kind_ == Kind::reasoning ? reasoning_markers_ : content_markers_);
    if (marker.empty()) return false;
    const ToolFormat& format = *stream_.plan.format;
    if (marker == stream_.plan.reasoning.close) {
      drop(marker.size());
      begin_section(Kind::content);
    } else if (marker == format.result_opener) {
      is_over_ = true;
    } else if (stream_.plan.is_bound && stream_.out.has_content()) {
      content_markers_.clear();  // inside a formatted answer
    } else if (marker == format.silent_marker) {
      drop(marker.size());
    } else {
      const bool is_bare = marker != format.opener;
      if (!is_bare) stream_.in.take(marker.size());
      call_ = format.read_call(stream_, is_bare);
    }
    return true;
  }

  bool read_opening() {
    if (!stream_.in.skip_space()) return false;
    const Match match = stream_.in.accept(stream_.plan.reasoning.open);
    if (match == Match::maybe) return false;
    if (match == Match::yes) {
      stream_.in.mark();
      begin_section(Kind::reasoning);
    }
    may_open_reasoning_ = false;
    return true;
  }

  bool may_open_reasoning_;
  bool awaits_result_ = false;
  bool is_over_ = false;
  std::vector<std::string_view> reasoning_markers_;
  std::vector<std::string_view> content_markers_;
};

}  // namespace

std::unique_ptr<ReplyParser> make_reply_parser(ReplyPlan plan) {
  if (plan.format == &kHarmonyFormat) return make_harmony_parser(std::move(plan));
  return std::make_unique<MarkerParser>(std::move(plan));
}

}  // namespace hunch::text
