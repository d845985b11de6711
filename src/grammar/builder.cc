#include "grammar/builder.h"

#include <algorithm>
#include <bitset>
#include <string>
#include <utility>

#include "base/utf8.h"
#include "grammar/limits.h"

namespace hunch::grammar {
namespace {

using Kind = Node::Kind;

// For each node, whether a path leads from it to kReturn: any path, or only one that reads nothing.
std::vector<bool> reaches_return(const std::vector<Node>& nodes, bool may_read) {
  // The users of each node, as linked lists. Link 2n is node n's `next`, and link 2n + 1 its `other`.
  std::vector<uint32_t> first_link(nodes.size()), next_link(2 * nodes.size());
  for (NodeId id = kReturn + 1; id < nodes.size(); ++id) {
    next_link[2 * id] = std::exchange(first_link[nodes[id].next], 2 * id);
    next_link[2 * id + 1] = std::exchange(first_link[nodes[id].other], 2 * id + 1);
  }

  std::vector<bool> reaches(nodes.size());
  const auto follows = [&](const Node& node) -> bool {
    if (node.kind == Kind::byte) return may_read && reaches[node.next];
    if (node.kind == Kind::fork) return reaches[node.next] || reaches[node.other];
    return reaches[node.next] && (reaches[node.other] || (node.kind == Kind::leave && node.count.min == 0));
  };
  reaches[kReturn] = true;
  for (std::vector<NodeId> news{kReturn}; !news.empty();) {
    const NodeId found = news.back();
    news.pop_back();
    for (uint32_t link = first_link[found]; link != 0; link = next_link[link]) {
      const NodeId user = link / 2;
      if (reaches[user] || !follows(nodes[user])) continue;
      reaches[user] = true;
      news.push_back(user);
    }
  }
  return reaches;
}

void classify_bytes(Grammar::Rules& rules) {
  std::bitset<257> starts_class;
  for (const Node& node : rules.nodes) {
    if (node.kind == Kind::byte) starts_class.set(node.low).set(node.high + 1);
  }
  for (size_t value = 1; value < 256; ++value)
    rules.byte_class[value] = rules.byte_class[value - 1] + starts_class[value];
  rules.classes = rules.byte_class.back() + 1;
}

}  // namespace

Builder::Builder() : nodes_{{.kind = Kind::dead}, {.kind = Kind::ret}} {}

NodeId Builder::add(const Node& node) {
  if (nodes_.size() >= kMaxNodes)
    fail(ErrorKind::invalid_argument, "the grammar is too large: the limit is {} nodes", kMaxNodes);
  nodes_.push_back(node);
  return nodes_.size() - 1;
}

NodeId Builder::byte(uint8_t low, uint8_t high, NodeId next) {
  return next == kDead ? kDead : add({.kind = Kind::byte, .low = low, .high = high, .next = next});
}

NodeId Builder::literal(std::string_view bytes, NodeId next) {
  for (size_t i = bytes.size(); i-- > 0;) next = byte(bytes[i], bytes[i], next);
  return next;
}

NodeId Builder::any_literal(std::vector<std::string> texts, NodeId next) {
  std::sort(texts.begin(), texts.end());
  return branch(texts, 0, next);
}

// The texts agree on their first `depth` bytes. Sharing such bytes spares the parser a long list at each of them.
NodeId Builder::branch(std::span<const std::string> sorted, size_t depth, NodeId next) {
  constexpr size_t kMaxSharedBytes = 64;
  NodeId any = kDead;
  while (!sorted.empty()) {
    const std::string_view rest = std::string_view(sorted[0]).substr(depth);
    size_t alike = 1;
    if (!rest.empty() && depth < kMaxSharedBytes) {
      while (alike < sorted.size() && sorted[alike][depth] == rest[0]) ++alike;
    }
    any = either(
        any, alike == 1 ? literal(rest, next) : byte(rest[0], rest[0], branch(sorted.first(alike), depth + 1, next)));
    sorted = sorted.subspan(alike);
  }
  return any;
}

// Splits the range until each byte of its characters has a range of its own, whatever the other bytes are.
NodeId Builder::range(char32_t first, char32_t last, NodeId next) {
  const auto split_after = [&](char32_t middle) {
    const NodeId lower = range(first, middle, next);
    return either(lower, range(middle + 1, last, next));
  };
  for (const char32_t longest : {0x7f, 0x7ff, 0xffff}) {
    if (first <= longest && longest < last) return split_after(longest);
  }
  for (const char32_t tail : {0x3f, 0xfff, 0x3ffff}) {
    if (last < 0x80 || (first | tail) == (last | tail)) break;
    if ((first & tail) != 0) return split_after(first | tail);
    if ((last & tail) != tail) return split_after((last & ~tail) - 1);
  }
  std::string low, high;
  utf8::append(low, first);
  utf8::append(high, last);
  for (size_t i = low.size(); i-- > 0;) next = byte(low[i], high[i], next);
  return next;
}

NodeId Builder::chars(const CharSet& set, NodeId next) {
  NodeId any = kDead;
  for (const auto& [first, last] : set.ranges()) any = either(any, range(first, last, next));
  return any;
}

NodeId Builder::either(NodeId first, NodeId second) {
  if (first == kDead) return second;
  if (second == kDead) return first;
  return add({.kind = Kind::fork, .next = first, .other = second});
}

NodeId Builder::call(NodeId rule, NodeId next) {
  if (rule == kDead || next == kDead) return kDead;
  // A call at a rule's end is a jump, so right recursion is a loop, whose states repeat.
  if (next == kReturn) return rule;
  return add({.kind = Kind::call, .next = next, .other = rule});
}

NodeId Builder::call_distinct(NodeId rule, std::string_view raw_quote, NodeId next) {
  if (rule == kDead || next == kDead) return kDead;
  if (!raw_quote.empty()) raw_quote_ = raw_quote;
  const Distinct distinct = raw_quote.empty() ? Distinct::in_json : Distinct::in_dialect;
  return add({.kind = Kind::call, .distinct = distinct, .next = next, .other = rule});
}

NodeId Builder::repeat(NodeId rule, Count count, NodeId next) {
  if (count.empty()) return kDead;
  const NodeId loop = declare();
  const NodeId again =
      add({.kind = Kind::counted, .next = loop, .other = rule, .count = count, .tightest_max = count.max});
  define(loop, either(again, add({.kind = Kind::leave, .next = next, .other = rule, .count = count})));
  return loop;
}

NodeId Builder::counted(NodeId rule, uint32_t max, uint32_t tightest_max, NodeId next) {
  return add({.kind = Kind::counted, .next = next, .other = rule, .count = {0, max}, .tightest_max = tightest_max});
}

NodeId Builder::leave(NodeId next) { return add({.kind = Kind::leave, .next = next}); }

NodeId Builder::declare() { return add({.kind = Kind::fork}); }

NodeId Builder::import(const Grammar::Rules& rules) {
  const NodeId shift = nodes_.size() - (kReturn + 1);
  const auto moved = [&](NodeId id) { return id <= kReturn ? id : id + shift; };
  for (NodeId id = kReturn + 1; id < rules.nodes.size(); ++id) {
    Node node = rules.nodes[id];
    node.next = moved(node.next);
    node.other = moved(node.other);
    add(node);
  }
  if (!rules.raw_quote.empty()) raw_quote_ = rules.raw_quote;
  return moved(rules.root);
}

Grammar::Rules Builder::finish(NodeId root) && {
  const std::vector<bool> alive = reaches_return(nodes_, true);
  const std::vector<bool> nullable = reaches_return(nodes_, false);
  for (NodeId id = 0; id < nodes_.size(); ++id) {
    Node& node = nodes_[id];
    node.nullable = nullable[id];
    if (!alive[node.next]) node.next = kDead;
    if (!alive[node.other]) node.other = kDead;
    // Empty texts are not counted, but any number of them could be.
    if (node.kind != Kind::call && nullable[node.other]) node.count.min = 0;
  }
  Grammar::Rules rules{.nodes = std::move(nodes_), .root = alive[root] ? root : kDead};
  classify_bytes(rules);
  rules.has_distinct_lists = std::ranges::any_of(rules.nodes, [](const Node& n) { return n.distinct != Distinct::no; });
  rules.raw_quote = std::move(raw_quote_);
  return rules;
}

}  // namespace hunch::grammar
