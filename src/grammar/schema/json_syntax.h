#pragma once

#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "grammar/builder.h"
#include "grammar/schema/document.h"
#include "grammar/terms.h"

namespace hunch::grammar {

// How the pieces of a value are written, in JSON or in a dialect. Like the builder, it works from back to front.
class JsonSyntax {
 public:
  JsonSyntax(const JsonStyle& style, Builder& builder, Terms& terms);

  bool is_dialect() const { return !raw_quote_.empty(); }

  // Each with the whitespace that may stand beside it.
  NodeId open(std::string_view bracket, NodeId next) { return builder_.literal(bracket, space(next)); }
  // For a list whose items or keys must differ. `rest` is a rule, through the closing bracket.
  NodeId open_distinct(std::string_view bracket, NodeId rest) {
    return builder_.literal(bracket, builder_.call_distinct(space(rest), raw_quote_, kReturn));
  }
  NodeId close(std::string_view bracket, NodeId next) { return space(builder_.literal(bracket, next)); }
  NodeId comma(NodeId next) { return builder_.literal(",", space(next)); }
  NodeId empty(std::string_view brackets, NodeId next);

  // Both with the colon.
  NodeId key(std::string_view name, NodeId next);
  NodeId key(Term names, NodeId next);

  // true, false or null.
  NodeId word(std::string_view json, NodeId next);
  NodeId string(Term texts, Count length, NodeId next);
  NodeId number(Term texts, NodeId next);
  NodeId constants(const std::vector<const Json*>& values, NodeId next);

 private:
  NodeId space(NodeId next) { return is_dialect() ? next : builder_.call(space_, next); }
  NodeId structured_constant(const Json& value, NodeId next);
  std::vector<std::string> spellings(const Json& scalar) const;
  NodeId string_rule(Term texts, Count length, char quote);
  NodeId character_rule(const CharSet& set, char quote);
  NodeId escapes(const CharSet& set);
  NodeId unicode_escapes();

  std::string raw_quote_;
  std::string raw_opening_;
  bool allows_python_;
  Builder& builder_;
  Terms& terms_;
  NodeId space_ = kDead;
  Term raw_texts_ = kAnyText;  // those that a raw quote can close
  std::map<std::pair<CharSet, char>, NodeId> characters_;
  std::map<std::tuple<Term, uint32_t, uint32_t>, NodeId> strings_;
  std::map<Term, NodeId> numbers_;
};

}  // namespace hunch::grammar
