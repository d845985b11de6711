#pragma once

#include <functional>

#include "grammar/builder.h"
#include "grammar/terms.h"

namespace hunch::grammar {

// Builds the nodes that read one character of a set, however it is written, and go on at `next`.
using Spelling = std::function<NodeId(const CharSet& set, NodeId next)>;

// Builds nodes that read a text of `term`, of at most `max_length` characters, and go on at `next`.
NodeId add_automaton(Builder& builder, Terms& terms, Term term, NodeId next, const Spelling& spell,
                     uint32_t max_length = kUnbounded);
// The same in plain UTF-8.
NodeId add_automaton(Builder& builder, Terms& terms, Term term, NodeId next);

}  // namespace hunch::grammar
