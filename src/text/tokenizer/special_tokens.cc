#include "text/tokenizer/special_tokens.h"

#include <algorithm>

namespace hunch::text {

SpecialTokens::SpecialTokens(const Vocabulary& vocabulary) {
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const TokenType type = vocabulary.type(token);
    if (type == TokenType::control || type == TokenType::unknown || type == TokenType::user_defined) {
      specials_.push_back({std::string(vocabulary.text(token)), token, type == TokenType::user_defined});
    }
  }
  // Equal lengths stay in id order. llama.cpp's sort is unstable, which shows only if two such tokens overlap.
  std::stable_sort(specials_.begin(), specials_.end(),
                   [](const Special& a, const Special& b) { return a.text.size() > b.text.size(); });
}

std::vector<Fragment> SpecialTokens::cut(std::string_view text, bool parse_control, const SpecialVeto& veto) const {
  if (text.empty()) return {};
  std::vector<Fragment> fragments = {{text}};
  for (const Special& special : specials_) {
    if ((!parse_control && !special.user_defined) || text.find(special.text) == text.npos) continue;
    std::vector<Fragment> finer;
    for (Fragment rest : fragments) {
      size_t at = rest.special ? text.npos : rest.text.find(special.text);
      while (at != text.npos) {
        if (veto && veto(special.token, rest.text.data() + at - text.data())) {
          at = rest.text.find(special.text, at + 1);
          continue;
        }
        if (at > 0) finer.push_back({rest.text.substr(0, at)});
        finer.push_back({rest.text.substr(at, special.text.size()), special.token});
        rest.text.remove_prefix(at + special.text.size());
        at = rest.text.find(special.text);
      }
      if (!rest.text.empty()) finer.push_back(rest);
    }
    fragments = std::move(finer);
  }
  return fragments;
}

}  // namespace hunch::text
