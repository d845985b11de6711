#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "grammar/count.h"
#include "grammar/grammar.h"

namespace hunch::grammar {

// A grammar is a graph over bytes. A rule is any node: its texts are the paths from there to kReturn.
using NodeId = uint32_t;
inline constexpr NodeId kDead = 0;
inline constexpr NodeId kReturn = 1;

// Whether a call reads the rest of an array or object whose items or keys must differ, and how that is written.
enum class Distinct : uint8_t { no, in_json, in_dialect };

// A path carries one counter, so that a bounded repetition is a loop and not that many copies.
struct Node {
  enum class Kind : uint8_t {
    dead,
    ret,
    byte,     // reads a byte from `low` to `high`
    fork,     // goes on at both `next` and `other`
    call,     // reads a text of the rule `other`
    counted,  // if the counter is below `count.max`, reads a text of the rule `other`, not empty, and counts it
    leave,    // if the counter has reached `count.min`, clears it; `other` is the rule that was counted
  };

  Kind kind = Kind::dead;
  uint8_t low = 0;
  uint8_t high = 0;
  bool nullable = false;  // kReturn can be reached without reading
  Distinct distinct = Distinct::no;
  NodeId next = kDead;
  NodeId other = kDead;
  Count count;
  uint32_t tightest_max = kUnbounded;  // among the `counted` nodes that share this one's counter
};

// From every node that `root` leads to, but kDead, some text reaches the end. So a parser meets no dead ends.
struct Grammar::Rules {
  std::vector<Node> nodes;
  NodeId root = kDead;
  std::array<uint8_t, 256> byte_class{};  // no node tells the bytes of one class apart
  size_t classes = 0;
  bool has_distinct_lists = false;
  std::string raw_quote;  // of those in a dialect
};

}  // namespace hunch::grammar
