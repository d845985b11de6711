#pragma once

#include <string_view>

#include "text/chat/delta_writer.h"
#include "text/chat/json_copier.h"
#include "text/chat/reply_plan.h"
#include "text/chat/scanner.h"

namespace hunch::text {

struct ReplyStream {
  explicit ReplyStream(ReplyPlan given) : plan(std::move(given)), out(plan) {}

  const ReplyPlan plan;
  Scanner in;
  DeltaWriter out;
};

// Reads what may be a call. The call begins as late as streaming allows, with its first argument, because until then
// the text since the scanner's mark can still become content.
class CallReader {
 public:
  explicit CallReader(ReplyStream& stream) : plan_(stream.plan), in_(stream.in), out_(stream.out) {}
  virtual ~CallReader() = default;

  // Returns false if it needs more text.
  bool read();
  bool has_call() const { return has_call_; }

 protected:
  // `done` asks for another step, and `broken` ends the reading.
  virtual Progress step() = 0;

  static Progress progress_of(Match match);
  // Skips whitespace first.
  Match accept(std::string_view literal);
  // Takes the closer if it is there, and ends the reading.
  Progress end_call();

  bool may_call(std::string_view name, bool is_bare) const;
  void write_arguments(std::string_view name, std::string_view json);
  // For arguments that are one object. If that breaks after the call has begun, the call keeps what came before.
  Progress copy_arguments(std::string_view name, JsonCopier& copier);
  // For a reader of several calls.
  void expect_another_call();

  const ReplyPlan& plan_;
  Scanner& in_;

 private:
  DeltaWriter& out_;
  bool has_call_ = false;
};

}  // namespace hunch::text
