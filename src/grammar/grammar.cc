#include "grammar/grammar.h"

#include <algorithm>

#include "grammar/automaton.h"
#include "grammar/gbnf.h"
#include "grammar/position.h"
#include "grammar/schema/compile.h"
#include "grammar/schema/pattern.h"

namespace hunch::grammar {
namespace {

std::shared_ptr<const Grammar::Rules> share(Grammar::Rules rules, std::string_view complaint_if_empty) {
  if (rules.root == kDead) fail(ErrorKind::invalid_argument, "{}", complaint_if_empty);
  return std::make_shared<const Grammar::Rules>(std::move(rules));
}

std::shared_ptr<const Grammar::Rules> share(Terms& terms, Term term,
                                            std::string_view complaint_if_empty = "every text holds the empty marker") {
  Builder builder;
  const NodeId root = add_automaton(builder, terms, term, kReturn);
  return share(std::move(builder).finish(root), complaint_if_empty);
}

}  // namespace

Grammar Grammar::from_gbnf(std::string_view text, const Imports& imports) {
  return Grammar(share(compile_gbnf(text, imports), "the grammar matches no text: its rule 'root' can never end"));
}

Grammar Grammar::from_json_schema(std::string_view document, const JsonStyle& style, std::string_view part) {
  return Grammar(share(compile_schema(document, style, part), "the schema allows no value"));
}

Grammar Grammar::from_regex(std::string_view pattern) {
  CompileBudget budget;
  Terms terms(budget);
  return Grammar(share(terms, pattern_term(terms, fmt::format("^(?:{})$", pattern)), "the pattern matches no text"));
}

Grammar Grammar::without(std::string_view marker) {
  CompileBudget budget;
  Terms terms(budget);
  return Grammar(share(terms, terms.all_but(terms.containing(marker))));
}

Grammar Grammar::without(std::span<const Phrase> phrases) {
  CompileBudget budget;
  Terms terms(budget);
  std::vector<Term> markers;
  for (const Phrase& phrase : phrases) {
    std::vector<Term> parts;
    for (const std::vector<std::string>& texts : phrase) {
      std::vector<Term> spellings(texts.size());
      std::ranges::transform(texts, spellings.begin(), [&](const std::string& text) { return terms.literal(text); });
      parts.push_back(terms.any_of(spellings));
    }
    markers.push_back(terms.sequence(parts));
  }
  return Grammar(share(terms, terms.all_but(terms.sequence({kAnyText, terms.any_of(markers), kAnyText}))));
}

Grammar Grammar::through(std::string_view marker) {
  CompileBudget budget;
  Terms terms(budget);
  const Term ending = terms.then(kAnyText, terms.literal(marker));
  const Term overrun = terms.sequence({kAnyText, terms.literal(marker), terms.of_length({1, kUnbounded})});
  return Grammar(share(terms, terms.all_of({ending, terms.all_but(overrun)})));
}

bool Grammar::matches(std::string_view text) const {
  Parser parser(*this);
  Position position{parser.start()};
  for (const char byte : text) {
    parser.pin(position.state);
    parser.begin_task();
    parser.unpin(position.state);
    if (!position.advance(parser, byte)) return false;
  }
  return parser.complete(position.state);
}

}  // namespace hunch::grammar
