#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "grammar/items.h"
#include "grammar/limits.h"

namespace hunch::grammar {

// An Earley parser whose sets hold no positions, so that equal situations are one state wherever they arise. The moves
// between states are remembered, and most bytes cost one look-up. Ambiguity and left recursion take polynomial work.
//
// Work is counted as if nothing were remembered from earlier tasks. So whether a task passes the limit, and throws,
// does not depend on what else was explored.
class Parser {
 public:
  using State = uint32_t;
  static constexpr State kRejected = 0;

  explicit Parser(Grammar grammar, size_t cache_bytes = kParserCacheBytes);

  State start() const { return start_; }

  // Renews the allowance of work. If the cache is full, it forgets the states that are not pinned.
  void begin_task();
  void pin(State state) { ++states_[state].pins; }
  void unpin(State state) { --states_[state].pins; }
  // Grows whenever states are forgotten, whose numbers are then used again.
  uint64_t generation() const { return generation_; }

  State step(State state, uint8_t byte) {
    const Move& move = moves_[state * classes_ + byte_class_[byte]];
    return move.task == task_ ? move.target : first_step(state, byte);
  }

  bool complete(State state) const { return states_[state].complete; }
  // Whether the latest byte was the bracket of a list whose items must differ. Position enforces that.
  Distinct opens(State state) const { return states_[state].opens; }
  bool is_in_distinct_list(State state) const { return states_[state].in_distinct_list; }
  bool has_distinct_lists() const { return grammar_.rules().has_distinct_lists; }
  std::string_view raw_quote() const { return grammar_.rules().raw_quote; }
  // The byte that must follow, if the text can neither end nor go on with another.
  std::optional<uint8_t> only_byte(State state);
  // A state that accepts the same next `horizon` bytes, and is shared by those that differ only in counts that are far
  // from their bounds.
  State representative(State state, size_t horizon);

 private:
  // The items of a state or a context are those that began earlier. What their calls predict follows from them.
  struct StateEntry {
    ContextId context = kNoContext;  // of its own calls
    bool complete = false;
    Distinct opens = Distinct::no;
    bool in_distinct_list = false;
    uint32_t pins = 0;
    uint64_t task = 0;  // the latest that paid for it
  };
  struct Context {
    Items callers;  // by the rule that they call
    Items readers;  // the predicted items that read a byte
    size_t cost = 0;
    bool in_distinct_list = false;
  };
  struct Move {
    State target = kRejected;
    uint32_t cost = 0;  // 0 while the target is unknown
    uint64_t task = 0;  // the latest that paid for it
  };

  State first_step(State state, uint8_t byte);
  Move find_move(State state, uint8_t byte);
  Items close();
  void resume_callers(const Item& finished);
  State intern_state(Items items);
  ContextId intern_context(Items callers);
  bool any_in_distinct_list(const Items& items) const;
  void spend(size_t steps);
  void forget_unpinned();
  size_t bytes_of_state(State state) const;
  size_t bytes_of_context(ContextId context) const;

  Grammar grammar_;
  const std::vector<Node>& nodes_;
  std::array<uint8_t, 256> byte_class_;
  size_t classes_;

  ItemsTable<StateEntry> states_;
  ItemsTable<Context> contexts_;
  std::vector<Move> moves_;  // by state and class of byte
  ItemQueue queue_;
  State start_ = kRejected;

  uint64_t task_ = 1;
  size_t spent_ = 0;
  uint64_t generation_ = 0;
  size_t cache_bytes_;
  size_t bytes_ = 0;
  size_t kept_bytes_ = 0;  // by the latest forgetting
};

}  // namespace hunch::grammar
