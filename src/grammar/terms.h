#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "grammar/char_set.h"
#include "grammar/count.h"
#include "grammar/limits.h"

namespace hunch::grammar {

// A regular set of texts, within one Terms.
using Term = uint32_t;
inline constexpr Term kNoText = 0;
inline constexpr Term kEmptyText = 1;
inline constexpr Term kAnyText = 2;

// Regular expressions over characters, with intersection and complement, which a grammar lacks. What is left of a term
// after a character is a term too (Brzozowski's derivative), so terms are the states of a deterministic automaton.
class Terms {
 public:
  // The characters from `first` up to the next move's lead to `rest`.
  struct Move {
    char32_t first;
    Term rest;
  };

  // Characters of one set, a number of times.
  struct Run {
    CharSet chars;
    Count count;
  };

  explicit Terms(CompileBudget& budget);

  Term chars(const CharSet& set);
  Term literal(std::string_view text);
  Term then(Term head, Term tail);
  Term sequence(const std::vector<Term>& parts);
  Term any_of(const std::vector<Term>& parts) { return combine(Kind::any_of, parts); }
  Term all_of(const std::vector<Term>& parts) { return combine(Kind::all_of, parts); }
  Term all_but(Term term);
  Term repeat(Term term, Count count);
  Term optional(Term term) { return any_of({term, kEmptyText}); }
  Term of_length(Count count) { return repeat(chars(CharSet::all()), count); }
  Term containing(std::string_view text) { return sequence({kAnyText, literal(text), kAnyText}); }
  // Digits and points, where the digits spell a multiple of `modulus` if they follow those of `remainder`.
  Term multiple(uint32_t modulus, uint32_t remainder = 0);

  bool is_empty(Term term);
  bool nullable(Term term) const { return entries_[term].nullable; }
  const std::vector<Move>& moves(Term term) { return moves(term, 0); }
  bool matches(Term term, std::string_view text);
  std::optional<Run> as_run(Term term) const;

  CompileBudget& budget() { return budget_; }

 private:
  enum class Kind : char32_t { none, empty, any, chars, then, any_of, all_of, all_but, repeat, multiple };
  struct Entry {
    Kind kind;
    // Terms. For `chars`, the ends of ranges; for `repeat`, a term and its counts; for `multiple`, its arguments.
    std::u32string parts;
    bool nullable;
    std::vector<Move> moves;  // empty until they are needed
  };

  Term intern(Kind kind, std::u32string parts, bool nullable);
  Term combine(Kind kind, const std::vector<Term>& parts);
  const std::vector<Move>& moves(Term term, int depth);
  Term rest_after(const Entry& entry, char32_t character);
  Term follow(Term term, char32_t character) const;

  CompileBudget& budget_;
  std::deque<Entry> entries_;
  std::unordered_map<std::u32string, Term> known_;
};

}  // namespace hunch::grammar
