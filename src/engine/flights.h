#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "distributed/pipelining/pace.h"
#include "engine/job.h"
#include "graph/language_model.h"

namespace hunch {

// A job's share of a pass that is to be sent: its next `certain` tokens, and the guesses of `draft`.
struct Part {
  SequenceId id;
  Job* job;
  int certain;
  std::optional<Draft> draft;  // if the drafters were asked
};

// A job's share of a pass that has been sent.
struct Window {
  SequenceId id;
  int certain;
  int outputs;  // rows in the answer
  bool is_drafted;
  bool is_decoding;
  bool is_stale = false;
  int first_row = 0;  // among all of the pass's nodes

  // Among those too, the row of the node with the first output.
  int first_output_row() const { return first_row + std::max(certain - 1, 0); }
};

// An answered pass, without its stale windows.
struct Answer {
  std::vector<Window> windows;
  Logits logits;  // for the front of the epoch of each window that has outputs
  Rows taps;      // for every node of the pass, if a drafter reads them
  double planned_at;
  double guessing;  // for how long guesses, of any pass, kept the slowest machine busy since then
};

// The passes that are on their way through the stages, oldest first. On one machine a pass is answered as it is sent.
class Flights {
 public:
  // Both outlive it. The speculator hears what each pass cost.
  Flights(LanguageModel& target, Speculator& speculator)
      : target_(target), speculator_(speculator), pace_(target.layers->machines()) {}

  // Computes this machine's layers, and opens or extends the jobs' epochs.
  void send(std::span<const Part> parts, double planned_at);
  bool has_answer(double patience_milliseconds);
  // Of the oldest pass, once it has come.
  Answer take_answer(const Jobs& jobs);
  // Cancels the windows that their jobs have no more use for. They keep their places until they are answered.
  void cancel_stale(const Jobs& jobs);
  // Gives up every answer, and what was learned of the ring.
  void start_over();

  int size() const { return static_cast<int>(flights_.size()); }
  int reading() const;   // live passes with a chunk of a prompt
  int decoding() const;  // live passes with the last token of a reply, and not only guesses or prompts
  int machines() const { return target_.layers->machines(); }
  const Pace& pace() const { return pace_; }
  // Estimates, by the speculator's clock: when the next live pass is answered, and when one more would not queue.
  double next_due() const;
  double room_at() const;

 private:
  struct Flight {
    WindowId id;
    std::vector<Window> windows;
    Pending<Values> answer;
    int rows;
    double planned_at;
    double earlier_guessing;
    double own_milliseconds;
    bool has_stalled;  // on fresh memory
    double earliest;   // that its answer can come
    double slot;
    double room_at;

    bool is_live() const;
  };

  Window place(const Part& part, std::vector<Node>& nodes, std::vector<Token>& tokens);
  int count_with_certain(bool is_decoding) const;
  void schedule(Flight& flight, double start) const;
  void observe(const Flight& flight, const Trip& trip, double head_milliseconds);

  LanguageModel& target_;
  Speculator& speculator_;
  Pace pace_;
  std::deque<Flight> flights_;
  double last_arrival_ = 0;  // of a live answer, which may have lain there for a while
  double guessing_ = 0;      // in all passes so far
  WindowId next_window_ = 1;
  NodeId next_node_ = 0;
};

}  // namespace hunch
