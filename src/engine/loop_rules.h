#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "hunch/types.h"

// Small models can repeat themselves without end. These rules detect that from the tokens of an answer, without its
// prompt. A token is covered when it lies in an n-gram that also starts earlier. The rules count in integers, since a
// sum of floats can misjudge a count that is exactly at a threshold.
namespace hunch::loops {

// How many of the last `tail` tokens are covered by 16-grams. Text before the tail is ignored.
size_t covered_in_tail(std::span<const Token> answer, size_t tail);

// For a growing answer: it has 256 tokens or more, and 80% of the last 256 are covered.
bool should_abort(std::span<const Token> answer);

// For a finished answer: half of its last 600 tokens are covered. An empty answer is no loop.
bool is_loop(std::span<const Token> answer);

// Where repetition begins: the start of the first span of 200 tokens with more than 30% covered by 8-grams, or the
// whole length if there is none. A shorter answer is one span.
size_t clean_prefix_len(std::span<const Token> answer);

// A teacher asks `should_abort` after every so many tokens, however many a pass gave.
inline constexpr size_t kAbortInterval = 32;

// The length at which a teacher stops this answer, if it does.
std::optional<size_t> abort_len(std::span<const Token> answer);

// How much of an answer goes into a corpus: all of it, unless it was aborted or is a loop. Then its clean prefix, if
// that has at least 256 tokens, and otherwise nothing.
size_t kept_len(std::span<const Token> answer, bool was_aborted);

}  // namespace hunch::loops
