#include "text/chat/delta_writer.h"

#include <algorithm>
#include <limits>

#include "text/chat/scanner.h"

namespace hunch::text {

DeltaWriter::DeltaWriter(const ReplyPlan& plan)
    : reasoning_{.holds_space = true, .follows_markup = !plan.continues},
      content_{.holds_space = !plan.tools.empty(),
               .follows_markup = plan.start == ReplyStart::answer && !plan.continues && !plan.is_bound},
      max_calls_(plan.allows_parallel_calls ? std::numeric_limits<int>::max() : 1) {}

void DeltaWriter::write_text(Kind kind, std::string_view text) {
  Section& section = kind == Kind::reasoning ? reasoning_ : content_;
  if (section.follows_markup) text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  if (text.empty()) return;
  section.follows_markup = false;
  const size_t solid = text.find_last_not_of(kSpace) + 1;
  const size_t released = section.holds_space ? solid : text.size();
  if (released > 0) add(kind, std::exchange(section.space, {}).append(text.substr(0, released)));
  section.space += text.substr(released);
  section.has_text |= solid > 0;
}

void DeltaWriter::interrupt_text() {
  for (Section* section : {&reasoning_, &content_}) {
    section->follows_markup = true;
    if (!section->has_text) section->space.clear();
    if (section->has_text && section->space.empty()) section->space = "\n";
  }
}

void DeltaWriter::begin_call(std::string_view name) {
  interrupt_text();
  if (++calls_ <= max_calls_) add(Kind::call, name, calls_ - 1);
}

void DeltaWriter::write_arguments(std::string_view json) {
  if (calls_ <= max_calls_) add(Kind::arguments, json, calls_ - 1);
}

void DeltaWriter::finish() {
  if (!content_.follows_markup) add(Kind::content, std::exchange(content_.space, {}));
}

void DeltaWriter::add(Kind kind, std::string_view text, int call) {
  if (text.empty()) return;
  if (kind != Kind::call && !deltas_.empty() && deltas_.back().kind == kind) {
    deltas_.back().text += text;
  } else {
    deltas_.push_back({kind, std::string(text), call});
  }
}

}  // namespace hunch::text
