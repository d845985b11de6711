#pragma once

#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "hunch/chat.h"
#include "hunch/engine.h"

namespace hunch::python {

// An engine for several threads. Whichever thread waits for a reply runs the next pass, for all requests. Nothing here
// calls Python, so a thread that holds the engine never waits for the GIL.
class SharedEngine {
 public:
  SharedEngine(const Model& model, const EngineOptions& options) : engine_(model, options) {}

  int context();
  int unfinished();

 private:
  friend class Job;

  std::unique_lock<std::mutex> take_turn();

  std::mutex queue_;  // held while waiting for `mutex_`, so that a thread that runs pass after pass lets others in
  std::mutex mutex_;
  Engine engine_;
  int failures_ = 0;  // of passes, each of which cancelled every request
  std::exception_ptr last_failure_;
};

// One request, which is cancelled if it is destroyed unfinished. Thread-safe.
class Job {
 public:
  struct Progress {
    std::string text;                // since the last call
    std::vector<ReplyDelta> deltas;  // what the parser has released since then
    std::optional<Reply> reply;
  };

  // Without a parser, all text is content.
  Job(std::shared_ptr<SharedEngine> engine, Request request, std::unique_ptr<ReplyParser> parser);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  // Runs one pass, unless there is news already.
  Progress advance();
  void cancel();

 private:
  bool is_finished();
  std::vector<ReplyDelta> parse_new_text();

  std::shared_ptr<SharedEngine> shared_;  // its lock guards the members below
  std::unique_ptr<ReplyParser> parser_;
  RequestId id_;
  int failures_before_;
  std::string text_;
  std::optional<Reply> reply_;
  std::exception_ptr failure_;
};

}  // namespace hunch::python
