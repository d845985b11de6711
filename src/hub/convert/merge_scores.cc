#include "hub/convert/merge_scores.h"

#include <string>
#include <unordered_map>

namespace hunch::hub {

void derive_scores(const gguf::Value::Strings& merges, Vocabulary& vocabulary) {
  std::unordered_map<std::string, size_t> first_ranks;
  for (size_t rank = 0; rank < merges.size(); ++rank) {
    std::string joined = merges[rank];
    std::erase(joined, ' ');
    first_ranks.emplace(std::move(joined), rank);
  }
  for (Vocabulary::Entry& token : vocabulary.entries()) {
    if (token.type != TokenType::normal) continue;
    const auto merge = first_ranks.find(token.text);
    // Exact, as JSON's limit keeps ranks below 2^24.
    token.score = -static_cast<float>(merge == first_ranks.end() ? merges.size() : merge->second);
  }
}

}  // namespace hunch::hub
