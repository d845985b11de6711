#include "grammar/terms.h"

#include <algorithm>
#include <set>

#include "base/utf8.h"

namespace hunch::grammar {
namespace {

constexpr int kMaxDepth = 4 * kMaxNesting;
constexpr size_t kStepsPerTerm = 24;

void sort_unique(std::u32string& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

char32_t take_character(std::string_view& text) {
  const utf8::Decoded decoded = utf8::decode(text);
  if (decoded.status != utf8::Decoded::Status::valid) fail(ErrorKind::invalid_argument, "invalid UTF-8 in a grammar");
  text.remove_prefix(decoded.length);
  return decoded.code_point;
}

}  // namespace

Terms::Terms(CompileBudget& budget)
    : budget_(budget),
      entries_{{Kind::none, {}, false, {{0, kNoText}}},
               {Kind::empty, {}, true, {{0, kNoText}}},
               {Kind::any, {}, true, {{0, kAnyText}}}} {}

Term Terms::intern(Kind kind, std::u32string parts, bool nullable) {
  budget_.spend(parts.size());
  const auto [found, is_new] = known_.try_emplace(parts + static_cast<char32_t>(kind), entries_.size());
  if (is_new) {
    entries_.push_back({kind, std::move(parts), nullable, {}});
    budget_.spend(kStepsPerTerm);
  }
  return found->second;
}

Term Terms::chars(const CharSet& set) {
  std::u32string ends;
  for (const auto& [first, last] : set.ranges()) ends += {first, last + 1};
  return set.empty() ? kNoText : intern(Kind::chars, std::move(ends), false);
}

Term Terms::literal(std::string_view text) {
  std::vector<Term> parts;
  while (!text.empty()) {
    const char32_t character = take_character(text);
    parts.push_back(chars({character, character}));
  }
  return sequence(parts);
}

Term Terms::then(Term head, Term tail) {
  if (head == kNoText || tail == kNoText) return kNoText;
  if (head == kEmptyText) return tail;
  if (tail == kEmptyText || (head == kAnyText && nullable(tail))) return head;
  return intern(Kind::then, {head, tail}, nullable(head) && nullable(tail));
}

Term Terms::sequence(const std::vector<Term>& parts) {
  Term tail = kEmptyText;
  for (size_t i = parts.size(); i-- > 0;) tail = then(parts[i], tail);
  return tail;
}

// Flat, sorted and without repeats, which is what makes the number of derivatives finite.
Term Terms::combine(Kind kind, const std::vector<Term>& parts) {
  const Term neutral = kind == Kind::any_of ? kNoText : kAnyText;
  const Term absorbing = kind == Kind::any_of ? kAnyText : kNoText;
  std::u32string flat;
  for (const Term part : parts) {
    if (part == absorbing) return absorbing;
    if (entries_[part].kind == kind) {
      budget_.spend(entries_[part].parts.size());
      flat += entries_[part].parts;
    } else if (part != neutral) {
      flat += static_cast<char32_t>(part);
    }
  }
  sort_unique(flat);
  if (flat.size() <= 1) return flat.empty() ? neutral : flat[0];
  const size_t nullables = std::count_if(flat.begin(), flat.end(), [this](Term part) { return nullable(part); });
  const bool is_nullable = kind == Kind::any_of ? nullables > 0 : nullables == flat.size();
  return intern(kind, std::move(flat), is_nullable);
}

Term Terms::all_but(Term term) {
  if (term == kNoText) return kAnyText;
  if (term == kAnyText) return kNoText;
  return intern(Kind::all_but, {term}, !nullable(term));
}

Term Terms::repeat(Term term, Count count) {
  if (count.empty()) return kNoText;
  if (nullable(term)) count.min = 0;
  if (count.max == 0 || term == kEmptyText) return kEmptyText;
  if (count == Count{} && term == chars(CharSet::all())) return kAnyText;
  return intern(Kind::repeat, {term, count.min, count.max}, count.min == 0);
}

Term Terms::multiple(uint32_t modulus, uint32_t remainder) {
  return modulus == 1 ? kAnyText : intern(Kind::multiple, {modulus, remainder}, remainder == 0);
}

bool Terms::is_empty(Term term) {
  std::set<Term> seen{term};
  for (std::vector<Term> open{term}; !open.empty();) {
    const Term next = open.back();
    open.pop_back();
    if (nullable(next)) return false;
    budget_.spend(moves(next).size());
    for (const Move& move : moves(next)) {
      if (seen.insert(move.rest).second) open.push_back(move.rest);
    }
  }
  return true;
}

const std::vector<Terms::Move>& Terms::moves(Term term, int depth) {
  Entry& entry = entries_[term];
  if (!entry.moves.empty()) return entry.moves;
  if (depth > kMaxDepth)
    fail(ErrorKind::invalid_argument, "a pattern has more than {} optional parts in a row", kMaxDepth);

  // The term's move can change only where that of a part which may come first does.
  std::u32string_view leading = entry.parts;
  if (entry.kind == Kind::repeat || (entry.kind == Kind::then && !nullable(leading[0]))) leading = leading.substr(0, 1);
  std::u32string cuts(1, 0);
  if (entry.kind == Kind::chars) {
    cuts += entry.parts;
  } else if (entry.kind == Kind::multiple) {
    cuts += U"./0123456789:";
  } else {
    for (const Term part : leading) {
      const std::vector<Move>& inner = moves(part, depth + 1);
      budget_.spend(inner.size());
      for (const Move& move : inner) cuts += move.first;
    }
  }
  sort_unique(cuts);

  std::vector<Move> found;
  for (const char32_t cut : cuts) {
    if (cut > kLastCharacter) break;
    budget_.spend(entry.kind == Kind::chars ? 1 : leading.size());
    const Term rest = rest_after(entry, cut);
    if (found.empty() || found.back().rest != rest) found.push_back({cut, rest});
  }
  return entry.moves = std::move(found);
}

// The moves of the leading parts must be known.
Term Terms::rest_after(const Entry& entry, char32_t character) {
  const std::u32string& parts = entry.parts;
  switch (entry.kind) {
    case Kind::chars:
      return (std::upper_bound(parts.begin(), parts.end(), character) - parts.begin()) % 2 ? kEmptyText : kNoText;
    case Kind::then: {
      const Term within_head = then(follow(parts[0], character), parts[1]);
      return nullable(parts[0]) ? any_of({within_head, follow(parts[1], character)}) : within_head;
    }
    case Kind::multiple:
      if (character == '.') return multiple(parts[0], parts[1]);
      if (character < '0' || character > '9') return kNoText;
      return multiple(parts[0], (10 * parts[1] + (character - '0')) % parts[0]);
    case Kind::all_but:
      return all_but(follow(parts[0], character));
    case Kind::repeat: {
      const Term rest = follow(parts[0], character);
      return rest == kNoText ? kNoText : then(rest, repeat(parts[0], Count{parts[1], parts[2]}.after(1)));
    }
    default: {
      std::vector<Term> rests;
      for (const Term part : parts) rests.push_back(follow(part, character));
      return combine(entry.kind, rests);
    }
  }
}

Term Terms::follow(Term term, char32_t character) const {
  const std::vector<Move>& known = entries_[term].moves;
  const auto starts_by = [&](const Move& move) { return move.first <= character; };
  return std::prev(std::partition_point(known.begin(), known.end(), starts_by))->rest;
}

std::optional<Terms::Run> Terms::as_run(Term term) const {
  if (term == kAnyText) return Run{CharSet::all()};
  const Entry& entry = entries_[term];
  if (entry.kind != Kind::repeat || entries_[entry.parts[0]].kind != Kind::chars) return std::nullopt;
  const std::u32string& ends = entries_[entry.parts[0]].parts;
  std::vector<CharSet::Range> ranges;
  for (size_t i = 0; i < ends.size(); i += 2) ranges.push_back({ends[i], ends[i + 1] - 1});
  return Run{CharSet(std::move(ranges)), {entry.parts[1], entry.parts[2]}};
}

bool Terms::matches(Term term, std::string_view text) {
  budget_.spend(text.size());
  while (!text.empty()) {
    moves(term);
    term = follow(term, take_character(text));
  }
  return nullable(term);
}

}  // namespace hunch::grammar
