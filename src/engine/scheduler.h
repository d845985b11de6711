#pragma once

#include <map>
#include <optional>
#include <vector>

#include "engine/generation.h"
#include "graph/language_model.h"
#include "speculate/speculator.h"

namespace hunch {

// Prompt tokens in one pass. Enough to make reading the weights a small part of it, and few enough that other replies
// keep flowing and a cancel is felt soon. It divides evenly into the tiles of every instruction set.
inline constexpr int kPrefillRows = 120;

// The one decoding loop. A pass carries a segment for each request: a chunk of its prompt, or its last token with a
// tree of drafts, which for plain decoding is empty. hunch/engine.h describes the calls.
class Scheduler {
 public:
  static constexpr int kMaxRequests = 1024;  // unfinished at one time

  Scheduler(LanguageModel target, TokenTable table, Speculator speculator, int context,
            int prefill_rows = kPrefillRows);

  SequenceId submit(Request request);
  bool step();
  void cancel(SequenceId id);
  std::optional<Reply> take_reply(SequenceId id);

  int context() const { return context_; }
  Speculator& speculator() { return speculator_; }

 private:
  struct Job {
    Job(Request request, const TokenTable& table, int context) : generation(std::move(request), table, context) {}

    Generation generation;
    int cached = 0;                 // leading tokens of the context that the stage has committed
    double plain_milliseconds = 0;  // that its decoding passes would have taken without drafts

    bool is_decoding() const { return cached >= generation.prompt_size(); }
  };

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

  // A finished request's sequence.
  struct Prefix {
    SequenceId id;
    std::vector<Token> tokens;
    int cached;
    bool speculated;
  };

  void brief_drafters(SequenceId id, std::span<const Token> prompt, size_t known, std::string_view prediction);
  std::vector<Part> plan();
  Rows run(std::vector<Part>& parts);
  void accept(Part& part, const Draft& draft, const Rows& logits, int first_row);
  void account(const std::vector<Part>& parts, double milliseconds);
  void deliver();
  void retire(SequenceId id, Job& job);
  void abandon_all();
  void release(SequenceId id);

  LanguageModel target_;
  TokenTable table_;
  Speculator speculator_;
  int context_;
  int prefill_rows_;
  SequenceId next_id_ = 0;
  NodeId next_node_ = 0;
  std::map<SequenceId, Job> jobs_;  // in order of arrival
  std::map<SequenceId, Reply> replies_;
  std::optional<Prefix> kept_;
  bool is_delivering_ = false;
};

}  // namespace hunch
