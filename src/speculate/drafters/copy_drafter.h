#pragma once

#include <map>
#include <optional>

#include "speculate/drafter.h"
#include "speculate/drafters/suffix_index.h"

namespace hunch {

// Finds where the end of the path occurs in a source text, and proposes what follows there. Occurrences that go on
// differently become branches. It also remembers where the reply was copying from, because after a small edit the copy
// usually resumes just past that place, long before a match grows long again.
class CopyDrafter final : public Drafter {
 public:
  // The prompt and the reply so far, or the request's prediction.
  enum class Source { context, prediction };

  explicit CopyDrafter(Source source) : source_(source) {}

  std::string_view name() const override { return source_ == Source::context ? "suffix" : "prediction"; }
  std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) override;
  void begin(SequenceId sequence, const RequestInfo& info) override;
  void commit(SequenceId sequence, std::span<const Token> context, std::span<const TokenOutcome> outcomes) override;
  void release(SequenceId sequence) override { sequences_.erase(sequence); }
  size_t bytes(Selection selection) const override;

 private:
  // When the sequence had `length` tokens, it was copying, and the token at `source` was due next.
  struct Cursor {
    int source = 0;
    int length = 0;
  };

  struct Sequence {
    SuffixIndex index;
    std::optional<Cursor> cursor;
  };

  struct Continuation {
    int next;
    int length;
    bool resumes;
    int strength;
  };

  static std::vector<Continuation> continuations(const Sequence& sequence, const Query& query);

  Source source_;
  std::map<SequenceId, Sequence> sequences_;
};

}  // namespace hunch
