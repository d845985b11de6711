#include "engine/reply_text.h"

#include <algorithm>

#include "base/utf8.h"

namespace hunch {

bool ReplyText::append(std::string_view bytes) {
  held_ += bytes;
  size_t first_stop = std::string::npos;
  for (const std::string& stop : stops_) {
    if (const size_t found = held_.find(stop); found < first_stop) {
      first_stop = found;
      stop_found_ = stop;
    }
  }
  if (first_stop != std::string::npos) {
    held_.resize(first_stop);
    finish();
    return true;
  }

  const std::string_view held = held_;
  const auto may_become_stop = [&](size_t start) {
    return std::any_of(stops_.begin(), stops_.end(),
                       [&](const std::string& stop) { return stop.starts_with(held.substr(start)); });
  };
  size_t safe = 0;
  while (safe < held.size() && !may_become_stop(safe)) ++safe;
  release(utf8::complete_length(held.substr(0, safe)));
  return false;
}

void ReplyText::finish() { release(held_.size()); }

void ReplyText::release(size_t count) {
  released_ += utf8::repair(std::string_view(held_).substr(0, count));
  held_.erase(0, count);
}

}  // namespace hunch
