#pragma once

#include <map>

#include "speculate/drafter.h"
#include "speculate/drafters/suffix_index.h"

namespace hunch {

// Finds where the end of the path occurred earlier in the prompt or the reply, and proposes what followed there.
// Occurrences that go on differently become branches. It also remembers where the reply was copying from, because after
// a small edit the copy usually resumes just past that place, long before a match grows long again.
class SuffixDrafter final : public Drafter {
 public:
  std::string_view name() const override { return "suffix"; }
  std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) override;
  void read_prompt(SequenceId sequence, std::span<const Token> context, size_t first) override;
  void commit(SequenceId sequence, std::span<const Token> context, std::span<const Verdict> verdicts) override;
  void fork(SequenceId from, SequenceId to, size_t length) override;
  void release(SequenceId sequence) override { sequences_.erase(sequence); }

 private:
  // When the sequence had `length` tokens, it was copying, and the token at `source` was due next.
  struct Cursor {
    int source = 0;
    int length = 0;
  };

  struct Sequence {
    SuffixIndex index;
    Cursor cursor;
  };

  struct Continuation {
    int next;
    int length;
    bool resumes;
    int strength;
  };

  static std::vector<Continuation> continuations(const Sequence& sequence, const Query& query);

  std::map<SequenceId, Sequence> sequences_;
};

}  // namespace hunch
