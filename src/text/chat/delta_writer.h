#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "hunch/chat.h"
#include "text/chat/reply_plan.h"

namespace hunch::text {

// Collects a reply's deltas. It leaves out the whitespace that only frames reasoning and calls, which the template
// writes again, and the calls past the plan's limit.
class DeltaWriter {
 public:
  using Kind = ReplyDelta::Kind;

  explicit DeltaWriter(const ReplyPlan& plan);

  // `kind` is content or reasoning.
  void write_text(Kind kind, std::string_view text);
  // Markup has come between the text so far and any that follows.
  void interrupt_text();
  void begin_call(std::string_view name);
  void write_arguments(std::string_view json);

  bool has_content() const { return content_.has_text; }
  bool has_call() const { return calls_ > 0; }

  std::vector<ReplyDelta> take() { return std::exchange(deltas_, {}); }
  void finish();

 private:
  struct Section {
    bool holds_space;  // until it is known that no markup follows
    bool follows_markup;
    bool has_text = false;  // other than whitespace
    std::string space;
  };

  void add(Kind kind, std::string_view text, int call = 0);

  std::vector<ReplyDelta> deltas_;
  Section reasoning_;
  Section content_;
  int calls_ = 0;
  int max_calls_;
};

}  // namespace hunch::text
