#include "text/chat/scanning_parser.h"

namespace hunch::text {

ScanningParser::ScanningParser(ReplyPlan plan)
    : stream_(std::move(plan)), kind_(stream_.plan.start == ReplyStart::reasoning ? Kind::reasoning : Kind::content) {}

std::vector<ReplyDelta> ScanningParser::feed(std::string_view text) {
  stream_.in.append(text);
  while (call_ ? read_call() : step()) continue;
  return stream_.out.take();
}

std::vector<ReplyDelta> ScanningParser::finish(FinishReason reason) {
  stream_.is_cut = reason != FinishReason::stop;
  stream_.in.end();
  while (call_ ? read_call() : step()) continue;
  if (is_in_markup()) drop(std::string_view::npos);
  stream_.in.take(std::string_view::npos);
  write_marked();
  stream_.out.finish();
  return stream_.out.take();
}

std::string_view ScanningParser::write_until(std::span<const std::string_view> markers) {
  const std::string_view marker = stream_.in.take_until(markers).marker;
  write_marked();
  return marker;
}

void ScanningParser::drop(size_t length) {
  stream_.in.take(length);
  stream_.in.mark();
}

void ScanningParser::begin_section(Kind kind) {
  kind_ = kind;
  stream_.out.interrupt_text();
}

// What was no call is not scanned again, which keeps the time linear.
bool ScanningParser::read_call() {
  const std::optional<Outcome> outcome = call_->read();
  if (!outcome) return false;
  if (call_->has_written()) stream_.in.mark();
  end_call(*outcome);
  call_.reset();
  return true;
}

}  // namespace hunch::text
