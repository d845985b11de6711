#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/char_set.h"
#include "grammar/rules.h"

namespace hunch::grammar {

// Builds rules from back to front: each function returns a node that reads something and then goes on at `next`.
class Builder {
 public:
  Builder();

  NodeId literal(std::string_view bytes, NodeId next);
  NodeId any_literal(std::vector<std::string> texts, NodeId next);
  NodeId chars(const CharSet& set, NodeId next);
  NodeId either(NodeId first, NodeId second);
  NodeId call(NodeId rule, NodeId next);
  // For the rest of an array or object after its bracket, if its items or keys must differ. `raw_quote` is as in
  // JsonStyle. A grammar has at most one dialect.
  NodeId call_distinct(NodeId rule, std::string_view raw_quote, NodeId next);
  NodeId repeat(NodeId rule, Count count, NodeId next);

  // A call that counts, for at most `max` calls on a path up to and including it. Each such path must `leave`.
  NodeId counted(NodeId rule, uint32_t max, uint32_t tightest_max, NodeId next);
  NodeId leave(NodeId next);

  // For loops and recursion: a node that is used first and defined later.
  NodeId declare();
  void define(NodeId declared, NodeId definition) { nodes_[declared].next = definition; }

  // Copies another grammar, and returns its root as a rule.
  NodeId import(const Grammar::Rules& rules);

  // The result's root is kDead if no text matches.
  Grammar::Rules finish(NodeId root) &&;

 private:
  NodeId add(const Node& node);
  NodeId byte(uint8_t low, uint8_t high, NodeId next);
  NodeId branch(std::span<const std::string> sorted, size_t depth, NodeId next);
  NodeId range(char32_t first, char32_t last, NodeId next);

  std::vector<Node> nodes_;
  std::string raw_quote_;
};

}  // namespace hunch::grammar
