#include "grammar/automaton.h"

#include <map>

namespace hunch::grammar {
namespace {

constexpr size_t kStepsPerMove = 8;

struct ExploredState {
  struct Edge {
    CharSet chars;
    size_t target;
  };

  Term term;
  std::vector<Edge> edges;
  std::vector<size_t> sources;
  uint32_t distance = kUnbounded;  // the fewest characters from here to an end
  NodeId node = kDead;
};

std::vector<ExploredState> explore(Terms& terms, Term start) {
  std::vector<ExploredState> states{{start}};
  std::map<Term, size_t> numbers{{start, 0}};
  for (size_t source = 0; source < states.size(); ++source) {
    const std::vector<Terms::Move>& moves = terms.moves(states[source].term);
    terms.budget().spend(kStepsPerMove * moves.size());
    std::map<Term, std::vector<CharSet::Range>> ranges;
    for (size_t i = 0; i < moves.size(); ++i) {
      const char32_t last = i + 1 < moves.size() ? moves[i + 1].first - 1 : kLastCharacter;
      if (moves[i].rest != kNoText) ranges[moves[i].rest].push_back({moves[i].first, last});
    }
    for (auto& [rest, list] : ranges) {
      CharSet chars(std::move(list));
      if (chars.empty()) continue;
      const auto [found, is_new] = numbers.try_emplace(rest, states.size());
      if (is_new) states.push_back({rest});
      states[source].edges.push_back({std::move(chars), found->second});
      states[found->second].sources.push_back(source);
    }
  }
  return states;
}

// Returns the greatest distance of a state from which an end can be reached.
uint32_t measure_distances(const Terms& terms, std::vector<ExploredState>& states) {
  std::vector<ExploredState*> queue;
  for (ExploredState& state : states) {
    if (!terms.nullable(state.term)) continue;
    state.distance = 0;
    queue.push_back(&state);
  }
  for (size_t i = 0; i < queue.size(); ++i) {
    for (const size_t source : queue[i]->sources) {
      if (states[source].distance != kUnbounded) continue;
      states[source].distance = queue[i]->distance + 1;
      queue.push_back(&states[source]);
    }
  }
  return queue.empty() ? 0 : queue.back()->distance;
}

}  // namespace

NodeId add_automaton(Builder& builder, Terms& terms, Term term, NodeId next, const Spelling& spell,
                     uint32_t max_length) {
  std::vector<ExploredState> states = explore(terms, term);
  const uint32_t tightest_max = max_length - std::min(max_length, measure_distances(terms, states));
  const bool counts = max_length != kUnbounded;
  for (ExploredState& state : states) {
    if (state.distance != kUnbounded && state.distance <= max_length) state.node = builder.declare();
  }

  const NodeId end = counts ? builder.leave(next) : next;
  for (const ExploredState& state : states) {
    if (state.node == kDead) continue;
    NodeId any = state.distance == 0 ? end : kDead;
    for (const ExploredState::Edge& edge : state.edges) {
      const ExploredState& target = states[edge.target];
      if (target.node == kDead) continue;
      // An edge is open only while the length leaves room to finish from its target.
      const NodeId read =
          counts ? builder.counted(spell(edge.chars, kReturn), max_length - target.distance, tightest_max, target.node)
                 : spell(edge.chars, target.node);
      any = builder.either(any, read);
    }
    builder.define(state.node, any);
  }
  return states[0].node;
}

NodeId add_automaton(Builder& builder, Terms& terms, Term term, NodeId next) {
  return add_automaton(builder, terms, term, next,
                       [&](const CharSet& set, NodeId target) { return builder.chars(set, target); });
}

}  // namespace hunch::grammar
