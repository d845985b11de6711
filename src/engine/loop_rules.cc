#include "engine/loop_rules.h"

#include <algorithm>
#include <array>
#include <set>
#include <vector>

namespace hunch::loops {
namespace {

constexpr size_t kLoopGram = 16;
constexpr size_t kAbortTail = 256;
constexpr size_t kLoopTail = 600;
constexpr size_t kPrefixGram = 8;
constexpr size_t kPrefixSpan = 200;
constexpr size_t kShortestPrefix = 256;

template <size_t N>
std::vector<bool> coverage(std::span<const Token> tokens) {
  std::vector<bool> covered(tokens.size());
  std::set<std::array<Token, N>> seen;
  for (size_t start = 0; start + N <= tokens.size(); ++start) {
    std::array<Token, N> gram;
    std::copy_n(tokens.begin() + start, N, gram.begin());
    if (!seen.insert(gram).second) std::fill_n(covered.begin() + start, N, true);
  }
  return covered;
}

}  // namespace

size_t covered_in_tail(std::span<const Token> answer, size_t tail) {
  const std::vector<bool> covered = coverage<kLoopGram>(answer.last(std::min(tail, answer.size())));
  return std::count(covered.begin(), covered.end(), true);
}

bool should_abort(std::span<const Token> answer) {
  return answer.size() >= kAbortTail && 5 * covered_in_tail(answer, kAbortTail) >= 4 * kAbortTail;
}

bool is_loop(std::span<const Token> answer) {
  return !answer.empty() && 2 * covered_in_tail(answer, kLoopTail) >= std::min(kLoopTail, answer.size());
}

size_t clean_prefix_len(std::span<const Token> answer) {
  const std::vector<bool> covered = coverage<kPrefixGram>(answer);
  const size_t length = std::min(kPrefixSpan, answer.size());
  size_t count = std::count(covered.begin(), covered.begin() + length, true);
  for (size_t start = 0;; ++start) {
    if (10 * count > 3 * length) return start;
    if (start + length == answer.size()) return answer.size();
    count = count + covered[start + length] - covered[start];
  }
}

std::optional<size_t> abort_len(std::span<const Token> answer) {
  for (size_t length = kAbortInterval; length <= answer.size(); length += kAbortInterval) {
    if (should_abort(answer.first(length))) return length;
  }
  return std::nullopt;
}

size_t kept_len(std::span<const Token> answer, bool was_aborted) {
  if (!was_aborted && !is_loop(answer)) return answer.size();
  const size_t clean = clean_prefix_len(answer);
  return clean >= kShortestPrefix ? clean : 0;
}

}  // namespace hunch::loops
