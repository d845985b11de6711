#include "hub/convert/merge_scores.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"

namespace hunch::hub {
namespace {

constexpr size_t kMaxPieceBytes = 256;  // the search for pairs is quadratic in this; the longest real piece has 93

}  // namespace

void derive_scores(const gguf::Value::Strings& merges, Vocabulary& vocabulary) {
  std::unordered_map<std::string_view, size_t> ranks;
  for (size_t rank = 0; rank < merges.size(); ++rank) ranks.emplace(merges[rank], rank);
  std::unordered_set<std::string_view> pieces;
  for (const Vocabulary::Entry& token : vocabulary.entries()) {
    if (token.type == TokenType::normal) pieces.insert(token.text);
  }

  for (Vocabulary::Entry& token : vocabulary.entries()) {
    if (token.type != TokenType::normal) continue;
    const std::string_view text = token.text;
    if (text.size() > kMaxPieceBytes) {
      fail(ErrorKind::unsupported, "the tokenizer has a token of {} bytes, and the limit is {}", text.size(),
           kMaxPieceBytes);
    }
    size_t first_rank = merges.size();
    for (size_t cut = 1; cut < text.size(); ++cut) {
      if (!pieces.contains(text.substr(0, cut)) || !pieces.contains(text.substr(cut))) continue;
      const std::string pair = fmt::format("{} {}", text.substr(0, cut), text.substr(cut));
      const auto merge = ranks.find(pair);
      if (merge == ranks.end()) {
        fail(ErrorKind::unsupported,
             "the tokenizer lacks the merge \"{}\", so SentencePiece scores would give other ids", pair);
      }
      first_rank = std::min(first_rank, merge->second);
    }
    token.score = -static_cast<float>(first_rank);  // exact, as JSON's limit keeps ranks below 2^24
  }
}

}  // namespace hunch::hub
