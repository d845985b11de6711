#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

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
  bool is_cut = false;  // the text has ended, and not by the model's choice
};

struct CallStart {
  bool is_bare = false;   // without the format's opener
  bool is_trial = false;  // the reader only finds the call's end, and writes nothing
  // What may start the next part of the reply. It must outlast the reader.
  std::span<const std::string_view> next_markers;
};

// Reads what may be a call. The call begins as late as streaming allows, with its first argument, because until then
// the text since the scanner's mark can still become content.
//
// The brace that closes the arguments is written last, once the text after the call has shown that the call really
// ended there. So the arguments of a call that was cut off or garbled never parse.
class CallReader {
 public:
  enum class Outcome { text, whole, garbled };

  CallReader(ReplyStream& stream, const CallStart& start);
  virtual ~CallReader() = default;

  // Nothing if it needs more text.
  std::optional<Outcome> read();
  // Whether the text since the mark went out as a call.
  bool has_written() const { return has_written_; }

 protected:
  // Reads on in the call's body. `done` asks for another step, and `broken` ends the reading.
  virtual Progress step() = 0;
  // The rest of the arguments of a call that has ended, or nothing if they are garbled after all.
  virtual std::optional<std::string> rest_of_arguments() { return "}"; }
  // Markup that belongs inside a call. The default suits JSON, whose braces are counted.
  virtual std::span<const std::string_view> inner_markup() const;
  // Some of it came after the body's supposed end. A reader that can go on with the body returns `done`.
  virtual Progress resume_body() { return Progress::broken; }

  static Progress progress_of(Match match);
  // Moves a reader on to its next state once a part has been read.
  template <class State>
  static Progress advance(Progress progress, State& state, State next) {
    if (progress == Progress::done) state = next;
    return progress;
  }
  // Skips whitespace first.
  Match accept(std::string_view literal);
  // Takes the literal if it is next. `waiting` until that is known, or the reply has ended.
  Progress skip(std::string_view literal);

  // Returns false if the name makes this no call.
  bool set_name(std::string_view name);
  bool is_cut() const { return stream_.is_cut; }
  const Tool* tool() const { return tool_; }
  const std::string& arguments() const { return call_.arguments; }
  void write_arguments(std::string_view json) { call_.arguments += json; }
  // For arguments that are one object. Leaves out its closing brace.
  Progress copy_arguments(JsonCopier& copier);
  // Whether a brace too many or too few can only be the last one.
  bool has_flat_arguments() const { return JsonPlace(call_.arguments).objects == 1; }

  // Ends the body. `closers` may follow it, in any order, beside the format's own.
  Progress end_body(std::vector<std::string_view> closers = {}, bool allows_spare_brace = false);
  // For a body of several calls: this one has ended, since the next has started.
  Progress end_call();

  const ReplyPlan& plan_;
  Scanner& in_;
  const CallStart start_;
  bool is_held_;  // nothing is written until the call has ended, so all of it can still become content

 private:
  enum class Phase { body, closers, sequel, over };
  struct Call {
    std::string name;
    std::string arguments;
  };

  void send_arguments();
  Progress read_closers();
  Progress read_sequel();
  Progress end_sequel(bool is_stray);
  Outcome give_up(bool is_unfinished);

  ReplyStream& stream_;
  const size_t body_start_;
  Phase phase_ = Phase::body;
  Call call_;
  const Tool* tool_ = nullptr;
  std::vector<Call> held_calls_;
  size_t sent_bytes_ = 0;  // of its arguments
  bool has_written_ = false;
  bool has_name_ = false;

  std::vector<std::string_view> closers_;
  bool allows_spare_brace_ = false;
  bool is_closed_ = false;
  size_t sequel_start_ = 0;  // of the text after the closers
  std::vector<std::string_view> sequel_markers_;
  int sequel_braces_ = 0;
  bool sequel_has_quote_ = false;
};

}  // namespace hunch::text
