#pragma once

#include <map>
#include <optional>
#include <vector>

#include "engine/admission.h"
#include "graph/language_model.h"
#include "speculate/speculator.h"

namespace hunch {

// The one decoding loop. A pass carries a segment for each request: a chunk of its prompt, or its last token with a
// tree of drafts, which for plain decoding is empty. hunch/engine.h describes the calls.
class Scheduler {
 public:
  Scheduler(LanguageModel target, TokenTable table, Speculator speculator, const Limits& limits);

  SequenceId submit(Request request);
  bool step();
  void cancel(SequenceId id);
  std::optional<Reply> take_reply(SequenceId id);

  int context() const { return limits_.context; }
  EngineStatus status() const;
  Speculator& speculator() { return speculator_; }

 private:
  // A job's share of one pass. Its nodes have consecutive ids: the certain ones, then the drafted ones.
  struct Part {
    SequenceId id;
    Job* job;
    int certain;
    std::optional<Draft> draft;  // hangs from the last certain token; none while the prompt goes on
    bool is_decoding;
    NodeId first_node = 0;
    int tokens_gained = 0;

    bool is_drafted() const { return draft && !draft->spots.empty(); }
    NodeId root() const { return first_node + certain - 1; }
  };

  void brief_drafters(SequenceId id, const Job& job, size_t known);
  std::map<SequenceId, int> share_prefill() const;
  std::vector<Part> plan();
  Rows run(std::vector<Part>& parts);
  void accept(Part& part, const Draft& draft, const Rows& logits, int first_row);
  void account(const std::vector<Part>& parts, double milliseconds);
  void deliver();
  void abandon_all();

  LanguageModel target_;
  TokenTable table_;
  Speculator speculator_;
  Limits limits_;
  Admission admission_;
  SequenceId next_id_ = 0;
  NodeId next_node_ = 0;
  Jobs jobs_;
  std::map<SequenceId, Reply> replies_;
  uint64_t passes_ = 0;
  bool is_delivering_ = false;
};

}  // namespace hunch
