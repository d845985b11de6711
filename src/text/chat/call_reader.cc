#include "text/chat/call_reader.h"

namespace hunch::text {

bool CallReader::read() {
  Progress progress = Progress::done;
  while (progress == Progress::done) progress = step();
  return progress != Progress::waiting;
}

Progress CallReader::progress_of(Match match) {
  if (match == Match::maybe) return Progress::waiting;
  return match == Match::yes ? Progress::done : Progress::broken;
}

Match CallReader::accept(std::string_view literal) { return in_.skip_space() ? in_.accept(literal) : Match::maybe; }

Progress CallReader::end_call() {
  return has_call_ && accept(plan_.format->closer) == Match::maybe ? Progress::waiting : Progress::broken;
}

// A client can tell the model that a tool is unknown, but only a known name sets a bare call apart from an answer.
bool CallReader::may_call(std::string_view name, bool is_bare) const {
  return is_bare ? plan_.find_tool(name) != nullptr : is_tool_name(name);
}

void CallReader::write_arguments(std::string_view name, std::string_view json) {
  if (json.empty()) return;
  if (!std::exchange(has_call_, true)) out_.begin_call(name);
  out_.write_arguments(json);
}

Progress CallReader::copy_arguments(std::string_view name, JsonCopier& copier) {
  std::string json;
  const Progress progress = copier.copy(in_, json);
  write_arguments(name, json);
  return progress;
}

void CallReader::expect_another_call() {
  has_call_ = false;
  in_.mark();
}

}  // namespace hunch::text
